"""Run the Basque Country systems on labelled vectors of any origin, beside the default system.

Each folder holds dev.ark, eval.ark and an utt2spk for each. An evaluation speaker enrols with its first five vectors
in id order, and every speaker meets all the remaining vectors. A cell is the EER in percent / the least
Pmiss + 100 Pfa. W1:300 and the like are the paper's ranges of 600 eigenvectors, scaled to each set's dimension.

Usage: python benchmarks/challenge_systems.py FOLDER...
"""

import contextlib
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from speakerbox.cli import speakerbox
from speakerbox.evaluation.metrics import CHALLENGE, roc
from speakerbox.io.lists.scores import read_scores_for
from speakerbox.io.lists.text import read_map, write_rows
from speakerbox.io.lists.trials import read_key
from speakerbox.io.tables.access import read_vectors

RANGES = [(1, 600), (1, 500), (1, 400), (1, 300), (1, 200), (101, 500), (201, 400), (201, 600), (401, 600)]
SIZES = [600, 500, 400, 300, 200, 100]
ENROLLED = "--enroll-map=spk2utt eval.ark eval.ark key"


def run(*commands):
    """Run commands in this process, since most of them are over sooner than Python starts."""
    for command in commands:
        name, *args = command.split()
        if speakerbox.main([name, "--quiet", *args], standalone_mode=False):
            sys.exit(f"{command} failed")


def write_protocol():
    owners, enrolled, tests = read_map("eval.utt2spk"), defaultdict(list), []
    for name, speaker in sorted(owners.items()):
        (enrolled[speaker] if len(enrolled[speaker]) < 5 else tests).append(name)
    write_rows("spk2utt", ([speaker, *names] for speaker, names in enrolled.items()))
    write_rows("key", ((s, t, "target" if owners[t] == s else "nontarget") for s in enrolled for t in tests))


def systems(count, dim):
    """Each system's name, and the commands that make it. The last word of the last is its score file."""

    def whiten(first, last):
        return (
            f"whiten --train=dev.ark --dims={(first - 1) * dim // 600 + 1}:{last * dim // 600} --write-transform=t.h5"
        )

    def classifier(command, scores="scores"):
        train = f"{command} --transform=t.h5 --enroll-map=spk2utt dev.ark eval.ark m.h5"
        return [train, f"classifier-score m.h5 eval.ark key {scores}"]

    def lda(source):
        return [f"lda-train {source} dev.ark t.h5", cosine]

    cosine, half = f"cosine-score --transform=t.h5 {ENROLLED} scores", whiten(1, 300)
    for first, last in RANGES:
        yield f"W{first}:{last}" + " (baseline)" * (last - first == 599), [whiten(first, last), cosine]
    for size in SIZES:
        yield f"W1:{size} + LR", [whiten(1, size), *classifier("logistic-train", f"lr{size}")]
    for weight in (0.01, 0.1, 1):
        yield f"W1:300 + LR, {weight}", [half, *classifier(f"logistic-train --regularisation={weight}")]
    yield "Fusion of 600 and 300", ["scores-fuse lr600 lr300 scores"]
    yield "Fusion of six", [f"scores-fuse {' '.join(f'lr{size}' for size in SIZES)} scores"]
    yield "W1:300 + network", [half, *classifier("network-train")]
    for search, near in (("cosine", 1), ("cosine", 5), ("logistic", 5)):
        estimate = f"within-from-neighbours --search={search} --neighbours={near} --transform=t.h5 dev.ark c.h5"
        yield f"LDA, {search} neighbours, {near}", [half, estimate, *lda("--within=c.h5")]
    for paper in (500, 5000):  # classes among 36,572 vectors
        options = f"--classes={-(-paper * count // 36572)} --transform=t.h5 dev.ark"
        for metric in ("euclidean", "inner-product"):
            cluster = f"kmeans-cluster --metric={metric} {options} labels"
            yield f"LDA, {metric} k-means, {paper}", [half, cluster, *lda("--utt2spk=labels")]
        yield f"LDA, GMM, {paper}", [half, f"within-from-gmm {options} c.h5", *lda("--within=c.h5")]
    yield "**Default**", ["plda-self-train dev.ark p.h5", f"plda-score p.h5 {ENROLLED} scores"]
    yield "LDA, true labels", lda("--utt2spk=dev.utt2spk")
    yield "PLDA, true labels", ["plda-train dev.ark dev.utt2spk p.h5", f"plda-score p.h5 {ENROLLED} scores"]


def main(sources):
    table = defaultdict(list)
    for source in sources:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for name in ("dev.ark", "dev.utt2spk", "eval.ark", "eval.utt2spk"):
                Path(name).symlink_to(source / name)
            write_protocol()
            key = read_key("key")
            for name, commands in systems(*read_vectors("dev.ark").data.shape):
                run(*commands)
                curve = roc(read_scores_for(commands[-1].split()[-1], key), key.is_target)
                table[name].append(f"{100 * curve.eer().value:.2f} / {curve.min_dcf(CHALLENGE).value:.3f}")
    print(f"| System | {' | '.join(source.name for source in sources)} |\n|---|{'--:|' * len(sources)}")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]] or sys.exit(__doc__))
