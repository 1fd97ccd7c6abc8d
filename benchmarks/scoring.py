"""Time scoring and evaluation beside Kaldi's programs, as whole processes.

    KALDI_BIN=... python benchmarks/scoring.py [--work DIR] [challenge] [scattered] [small] [fusion]

Kaldi scores each trial on its own, so it is timed on the first PEER_TRIALS of a long list. That time, less the time
of a one-line list, is scaled to the whole.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import kaldi, measure, report

from speakerbox.io.lists.columns import Vocabulary
from speakerbox.io.lists.scores import read_scores, write_scores
from speakerbox.io.lists.trials import Trials
from speakerbox.io.tables.access import read_vectors, write_vectors

PEER_TRIALS = 200_000
REPEATS = 3


def prepare(folder, dim, dev, speakers, evaluation):
    """Simulate a corpus and train a full-rank model on it with Kaldi and with plda-train."""
    if (folder / "plda.h5").exists():
        return
    sizes = f"--dev-vectors={dev} --dev-speakers={speakers} --eval-vectors={evaluation}"
    measure(f"speakerbox simulate --dim={dim} {sizes} --eval-speakers={evaluation // 5} .", cwd=folder)
    spk2utt = "awk '{u[$2] = u[$2] \" \" $1} END {for (s in u) print s u[s]}' dev.utt2spk > dev.spk2utt"
    measure(f"{spk2utt}; {kaldi('ivector-compute-plda')} --num-em-iters=1 ark:dev.spk2utt ark:dev.ark plda", cwd=folder)
    measure(f"plda-train --rank={dim} dev.ark dev.utt2spk plda.h5", cwd=folder)


def measure_writing(command, output):
    """The fastest of several runs, none of which pays for deleting the output of the one before."""
    runs = []
    for _ in range(REPEATS):
        output.unlink(missing_ok=True)
        runs.append(measure(f"{command} {output.name}", cwd=output.parent))
    return min(runs, key=lambda run: run.seconds)


def time_scoring(folder, title, trials, count, vectors="eval.ark", model="plda.h5", peer=None):
    ours = measure_writing(f"plda-score {model} {vectors} {vectors} {trials}", folder / f"{trials}.scores")
    if peer is None:
        part = min(count, PEER_TRIALS)
        measure(f"head -n {part} {trials} | cut -d' ' -f1,2 > part; head -n 1 part > one", cwd=folder)
        program = f"{kaldi('ivector-plda-scoring')} plda ark:{vectors} ark:{vectors}"
        start, peer = (measure(f"{program} {name} kaldi.scores", cwd=folder) for name in ("one", "part"))
        peer = replace(peer, seconds=start.seconds + (peer.seconds - start.seconds) * count / part)
    report(f"plda-score, {title}", ours, "ivector-plda-scoring" + ", scaled" * (count > PEER_TRIALS), peer)
    return peer


def time_eer(folder, key):
    ours = measure(f"compute-eer {key}.scores {key}", REPEATS, folder)
    peer = measure(f"paste {key}.scores {key} | awk '{{print $3, $6}}' | {kaldi('compute-eer')} -", cwd=folder)
    report(
        f"compute-eer, the same: {ours.stdout.strip()}%", ours, f"paste, awk, compute-eer: {peer.stdout.strip()}%", peer
    )


def challenge(folder):
    prepare(folder, 600, 36_572, 4_700, 6_530)
    report("trials-all-pairs, 21.3 million", measure("speakerbox trials-all-pairs eval.utt2spk key", cwd=folder))
    count = 6_530 * 6_529 // 2
    peer = time_scoring(folder, "Kaldi's model, 21.3 million pairs of 6,530 x 600", "key", count, model="plda")
    time_scoring(folder, "our model, the same", "key", count, peer=peer)
    time_eer(folder, "key")
    command = "speakerbox scores-report --bootstrap=200 key a=key.scores b=key.scores"
    report("scores-report, two systems and 200 samples of speakers", measure(command, cwd=folder))
    measure("shuf key > shuffled", cwd=folder)
    time_scoring(folder, "the same, shuffled", "shuffled", count, peer=peer)
    report("compute-eer, scores in another order", measure("compute-eer shuffled.scores key", REPEATS, folder))


def scattered(folder):
    prepare(folder, 256, 10_000, 1_000, 150_000)
    names = [f"id{i // 120:05d}/{i * 7919 % 10**11:011x}-interview/{i:06d}.wav" for i in range(150_000)]
    write_vectors(folder / "long.ark", names, read_vectors(folder / "eval.ark").data)
    speakers = dict(line.split() for line in (folder / "eval.utt2spk").read_text().splitlines())
    by_speaker = np.argsort([speakers[name] for name in read_vectors(folder / "eval.ark").ids]).reshape(-1, 5)
    rng, count = np.random.default_rng(0), 3_000_000
    first = rng.integers(30_000, size=count)
    second = np.where(rng.random(count) < 0.05, first, rng.integers(30_000, size=count))
    sides = by_speaker[first, rng.integers(2, size=count)], by_speaker[second, rng.integers(2, 5, size=count)]
    labels = np.where(first == second, "target", "nontarget")
    lines = dict.fromkeys(f"{names[e]} {names[t]} {label}\n" for e, t, label in zip(*sides, labels, strict=True))
    (folder / "key").write_text("".join(lines))
    time_scoring(folder, "3 million scattered among 150,000 x 256, 40-byte ids", "key", len(lines), "long.ark")
    time_eer(folder, "key")


def small(folder):
    prepare(folder, 192, 4_000, 400, 2_000)
    measure("speakerbox trials-all-pairs eval.utt2spk - | shuf > all", cwd=folder)
    for count in (2_000, 40_000, 500_000):
        measure(f"head -n {count} all > key", cwd=folder)
        time_scoring(folder, f"{count:,} among 2,000 x 192", "key", count)
        time_eer(folder, "key")


def fusion(folder):
    vocabulary, rng = Vocabulary(), np.random.default_rng(0)
    models, tests = (vocabulary.encode([f"{side}{i:04d}" for i in range(n)]) for side, n in (("m", 1306), ("t", 9634)))
    trials = Trials("all", vocabulary, np.repeat(models, len(tests)), np.tile(tests, len(models)))
    is_target = rng.random(len(trials)) < 0.001
    write_scores(folder / "key", trials, is_target)  # the scores 1 and 0 are labels
    for k in range(6):
        write_scores(folder / f"s{k}", trials, rng.standard_normal(len(trials)) + 2 * is_target)
    files = " ".join(f"s{k}" for k in range(6))
    ours = measure_writing(f"speakerbox scores-fuse {files}", folder / "sum")
    peer = measure(f"paste {files} | awk '{{print $1, $2, $3 + $6 + $9 + $12 + $15 + $18}}' > awk-sum", cwd=folder)
    assert np.allclose(read_scores(folder / "sum")[1], read_scores(folder / "awk-sum")[1], atol=1e-4)
    report("scores-fuse, sum of 6 x 12.6 million", ours, "paste, awk", peer)
    report("scores-fuse, trained on them", measure(f"speakerbox scores-fuse --key=key {files} trained", cwd=folder))


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (challenge, scattered, small, fusion)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, help="keep the files here, and reuse the corpora")
    parser.add_argument("suites", nargs="*", default=list(suites))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.suites:
            folder = (arguments.work or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            suites[name](folder)
