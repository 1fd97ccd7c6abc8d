"""Error rates of the back ends, with and without labels, beside Kaldi's PLDA.

    python benchmarks/accuracy.py real DIR...       each DIR has dev.ark, eval.ark and an utt2spk for each
    python benchmarks/accuracy.py simulated
    python benchmarks/accuracy.py parts [DIR...]    the default with one part taken out at a time
    python benchmarks/accuracy.py adaptation [DIR DIR]

Trials are all pairs of the evaluation set. Kaldi's columns need KALDI_BIN.
"""

import logging
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import ENV, kaldi, measure

import speakerbox as sb
from speakerbox.io.lists.speakers import read_speakers
from speakerbox.plda import denoising
from speakerbox.plda.shrinkage import Shrinkage
from speakerbox.selftrain import evidence, refinement

CHANNELS = "--dim=600 --speaker-rank=280 --separation=2.4 --channels=40"
STRONG_CHANNELS = f"{CHANNELS} --dev-vectors=12000 --dev-speakers=1500 --eval-vectors=3000 --eval-speakers=500"
SIMULATED = {
    "4,000 x 100, 400 speakers": "",
    "30 dimensions": "--dim=30",
    "300 dimensions": "--dim=300",
    "25 speakers": "--dev-speakers=25",
    "1,500 speakers, from singletons to hundreds": "--dev-speakers=1500 --skew=2",
    "2,700 speakers": "--dev-speakers=2700",
    "3,600 speakers": "--dev-speakers=3600",
    "2,000 pairs, no sessions": "--dev-speakers=2000 --skew=0 --session-strength=0 --speaker-rank=100",
    "10 channels of strength 0.2": "--channels=10 --channel-strength=0.2",
    "15 channels of strength 1": "--channels=15 --channel-strength=1",
}
CHALLENGE_COST = sb.OperatingPoint("challenge", 1 / 101)


class Corpus:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.name = self.folder.name
        self.dev = sb.read_vectors(str(self.folder / "dev.ark")).data
        ids, self.test = sb.read_vectors(str(self.folder / "eval.ark"))
        self.speakers = read_speakers(str(self.folder / "eval.utt2spk"), ids)

    def train(self, command):
        """The model that a command line writes to MODEL, run in the corpus's folder."""
        with tempfile.TemporaryDirectory() as scratch:
            measure(f"W={scratch}; {command.replace('MODEL', '$W/model')}", cwd=self.folder)
            return sb.read_plda(f"{scratch}/model")

    def scorer(self, model, *groups, test=None):
        test = self.test if test is None else test
        if isinstance(model, sb.Transform):
            return sb.cosine_scorer(test, test, *groups, transform=model)
        return sb.plda_scorer(model, test, test, *groups)

    def eer(self, model, test=None):
        upper = np.triu_indices(len(self.test), 1)
        scores, same = self.scorer(model, test=test).matrix(), self.speakers[:, None] == self.speakers
        return 100 * sb.roc(scores[upper], same[upper]).eer().value

    def min_dcf(self, model):
        """Each speaker's first five vectors enrol it, and the rest are tests."""
        rows = [np.flatnonzero(self.speakers == speaker) for speaker in np.unique(self.speakers)]
        tests = np.concatenate([group[5:] for group in rows])
        scores = self.scorer(model, [group[:5] for group in rows], tests[:, None]).matrix()
        same = np.unique(self.speakers)[:, None] == self.speakers[tests]
        return sb.roc(scores.ravel(), same.ravel()).min_dcf(CHALLENGE_COST).value

    def kaldi_eer(self, command):
        """Kaldi's recipes centre on the development set and scale to length sqrt(D), before and outside the model."""
        if "KALDI_BIN" not in ENV:
            return np.nan
        return self.eer(self.train(command), sb.estimate_centring(self.dev).apply(self.test) * self.dev.shape[1] ** 0.5)


def kaldi_vectors(folder):
    centre = f"{kaldi('ivector-subtract-global-mean')} ark:{str(folder / 'dev.ark')!r} ark:-"
    return f"ark:<({centre} | {kaldi('ivector-normalize-length')} ark:- ark:-)"


def kaldi_training(folder, model="MODEL"):
    if "KALDI_BIN" not in ENV:
        return ""
    lists = f"""awk '{{ u[$2] = u[$2] " " $1 }} END {{ for (s in u) print s u[s] }}' {str(folder / "dev.utt2spk")!r}"""
    return f"{kaldi('ivector-compute-plda')} ark:<({lists}) {kaldi_vectors(folder)} {model}"


def simulated_corpus(work, options, name="simulated"):
    folder = tempfile.mkdtemp(dir=work)
    measure(f"speakerbox simulate {options} {folder}")
    corpus = Corpus(folder)
    corpus.name = name
    return corpus


def header(*names):
    print(f"\n| {' | '.join(names)} |\n|---{'|---:' * (len(names) - 1)}|")


def row(name, *values, digits=2):
    print(f"| {name} | {' | '.join('' if np.isnan(v) else f'{v:.{digits}f}' for v in values)} |", flush=True)


SYSTEMS = "Centred cosine", "Whitened cosine", "Paper's loop", "Default", "plda-train, true labels"


def models(corpus):
    return [
        sb.estimate_centring(corpus.dev),
        sb.estimate_whitening(corpus.dev),
        corpus.train("speakerbox plda-self-train --preset=paper dev.ark MODEL"),
        corpus.train("speakerbox plda-self-train dev.ark MODEL"),
        corpus.train("speakerbox plda-train dev.ark dev.utt2spk MODEL"),
    ]


def compare(corpora):
    header("EER %", *SYSTEMS, "Kaldi, true labels")
    for corpus in corpora:
        row(corpus.name, *map(corpus.eer, models(corpus)), corpus.kaldi_eer(kaldi_training(corpus.folder)))


def real(work, *folders):
    compare(map(Corpus, folders))


def simulated(work):
    compare(simulated_corpus(work, options, name) for name, options in SIMULATED.items())
    header("minDCF, five-vector enrolment", *SYSTEMS)
    for strength in 0.04, 0.5:
        corpus = simulated_corpus(work, f"{STRONG_CHANNELS} --channel-strength={strength}")
        row(f"12,000 x 600, 40 channels of strength {strength}", *map(corpus.min_dcf, models(corpus)), digits=3)


def parts(work, *folders):
    hard = "3,600 speakers", "2,000 pairs, no sessions", "15 channels of strength 1"
    corpora = [*map(Corpus, folders), *(simulated_corpus(work, SIMULATED[name], name) for name in hard)]
    ordinary = nullcontext()
    changes = {
        "The default": (ordinary, {}),
        "No care for channels: plain cosine first": (
            patch.multiple(
                evidence, first_similarity=sb.cosine_similarity, estimate_channel_removal=sb.estimate_centring
            ),
            {},
        ),
        "Chance links kept": (patch.object(evidence, "cut_chance_links", lambda points, labels: labels), {}),
        "Clusters not refined": (patch.object(refinement, "UPDATES", 0), {}),
        "All that clusters differ in taken as voice": (patch.object(refinement, "SESSION_SHARE", 0), {}),
        "Sampling noise kept": (patch.object(denoising, "MOSTLY_NOISE", np.inf), {}),
        "No shrinkage": (ordinary, {"options": sb.PldaOptions(shrinkage=Shrinkage(0.001, 0))}),
        "One round": (ordinary, {"rounds": 1}),
    }
    header("EER %", *(corpus.name for corpus in corpora))
    for name, (change, settings) in changes.items():
        with change:
            row(name, *(c.eer(list(sb.self_training_rounds(c.dev, **settings))[-1].model) for c in corpora))


def adaptation(work, *folders):
    source = simulated_corpus(work, "--dev-vectors=8000 --dev-speakers=800")
    pairs = [(Corpus(old), Corpus(new)) for old in folders for new in folders if old != new]
    for vectors, speakers in (4000, 400), (400, 60), (1500, 1400):
        options = f"--mismatch=0.5 --dev-vectors={vectors} --dev-speakers={speakers}"
        pairs.append((source, simulated_corpus(work, options, f"{vectors:,} vectors of {speakers:,} speakers")))
    header("EER %", "Centred cosine", "Old model", "Kaldi's, adapted", "Default", "Default with --adapt")
    for old, new in pairs:
        model = old.train("speakerbox plda-train dev.ark dev.utt2spk MODEL")
        sb.write_plda(f"{work}/old.h5", model)
        theirs = "KALDI_BIN" in ENV and (
            f"{kaldi_training(old.folder, '$W/old')} && "
            f"{kaldi('ivector-adapt-plda')} $W/old {kaldi_vectors(new.folder)} MODEL"
        )
        ours = [new.train(f"speakerbox plda-self-train {how} dev.ark MODEL") for how in ("", f"--adapt={work}/old.h5")]
        cosine = new.eer(sb.estimate_centring(new.dev))
        row(f"{old.name} to {new.name}", cosine, new.eer(model), new.kaldi_eer(theirs), *map(new.eer, ours))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (real, simulated, parts, adaptation)}
    if len(sys.argv) < 2 or sys.argv[1] not in tables:
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        tables[sys.argv[1]](scratch, *sys.argv[2:])
