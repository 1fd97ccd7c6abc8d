"""Error rates of the back ends, with and without labels, beside Infomap's labels and Kaldi's PLDA.

    python benchmarks/accuracy.py real DIR...        each DIR has dev.ark, eval.ark and an utt2spk for each
    python benchmarks/accuracy.py labels DIR...      the default's labels and thresholds, and what utt2reco adds
    python benchmarks/accuracy.py left_out DIR...    each set with the constants that are best on the others
    python benchmarks/accuracy.py search DIR [ARK]   the partitioned search beside the exact one, ARK added to dev.ark
    python benchmarks/accuracy.py simulated
    python benchmarks/accuracy.py adaptation [DIR DIR]

Trials are all pairs of the evaluation set, less those within a recording of its utt2reco. Kaldi needs KALDI_BIN.
"""

import logging
import random
import sys
import tempfile
from unittest.mock import patch

import numpy as np
from corpus import Corpus, header, row
from harness import ENV, kaldi

import speakerbox as sb
from speakerbox.selftrain import default
from speakerbox.selftrain.constants import CONSTANTS
from speakerbox.selftrain.settings import Settings
from speakerbox.vectors import partition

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
    "Four recordings a speaker, two copies of each vector": "--recordings=4 --copies=2",
    "10 channels of strength 0.2": "--channels=10 --channel-strength=0.2",
    "15 channels of strength 1": "--channels=15 --channel-strength=1",
}
CHALLENGE_COST = sb.OperatingPoint("challenge", 1 / 101)


def kaldi_vectors(folder):
    centre = f"{kaldi('ivector-subtract-global-mean')} ark:{str(folder / 'dev.ark')!r} ark:-"
    return f"ark:<({centre} | {kaldi('ivector-normalize-length')} ark:- ark:-)"


def kaldi_training(folder, model="MODEL"):
    if "KALDI_BIN" not in ENV:
        return ""
    lists = f"""awk '{{ u[$2] = u[$2] " " $1 }} END {{ for (s in u) print s u[s] }}' {str(folder / "dev.utt2spk")!r}"""
    return f"{kaldi('ivector-compute-plda')} ark:<({lists}) {kaldi_vectors(folder)} {model}"


def kaldi_eer(corpus, command):
    """Kaldi's recipes centre on the development set and scale to length sqrt(D), before and outside the model."""
    if "KALDI_BIN" not in ENV:
        return np.nan
    x = sb.estimate_centring(corpus.dev.x).apply(corpus.test.x)
    return corpus.eer(corpus.train(command), x * x.shape[1] ** 0.5)


def min_dcf(corpus, model):
    """Each speaker's first five vectors enrol it, and the rest are tests."""
    speakers = corpus.test.speakers
    rows = [np.flatnonzero(speakers == speaker) for speaker in np.unique(speakers)]
    tests = np.concatenate([group[5:] for group in rows])
    scores = corpus.scorer(model, [group[:5] for group in rows], tests[:, None]).matrix()
    return (
        sb.roc(scores.ravel(), (np.unique(speakers)[:, None] == speakers[tests]).ravel()).min_dcf(CHALLENGE_COST).value
    )


def infomap(x, count=20):
    """Communities in the graph of mutual nearest neighbours by centred cosine, as VoxSRC systems find them."""
    import igraph
    from scipy.sparse import triu
    from sklearn.neighbors import kneighbors_graph

    u = sb.estimate_centring(x).apply(x)
    graph = kneighbors_graph(u, count)
    edges = np.column_stack(triu(graph.multiply(graph.T)).nonzero())
    random.seed(0)
    weights = np.maximum((u[edges[:, 0]] * u[edges[:, 1]]).sum(axis=1), 1e-3)
    return np.array(igraph.Graph(len(u), edges).community_infomap(edge_weights=weights, trials=1).membership)


SYSTEMS = "Centred cosine", "Whitened cosine", "Paper's loop", "Infomap", "Default", "True labels"


def models(corpus):
    x = corpus.dev.x
    cosines = sb.estimate_centring(x), sb.estimate_whitening(x)
    communities = infomap(x)
    peer = sb.train_plda(x, communities) if communities.any() else cosines[0]  # one community teaches nothing
    label_free = sb.self_train(x, sb.PldaOptions("paper")), peer, sb.self_train(x)
    return *cosines, *label_free, sb.train_plda(x, corpus.dev.speakers)


def compare(corpora):
    header("EER %", *SYSTEMS, "Kaldi, true labels")
    for corpus in corpora:
        row(corpus.name, *map(corpus.eer, models(corpus)), kaldi_eer(corpus, kaldi_training(corpus.folder)))


def real(work, *folders):
    compare(map(Corpus.read, folders))


def labels(work, *folders):
    names = "Speakers", "Found", "ARI", "ARI, confident half", "False alarms % for 1%", "For 0.1%", "EER %, --utt2reco"
    header("Set", *names)
    for corpus in map(Corpus.read, folders):
        dev, found = corpus.dev, sb.SelfTrainedPlda().fit(corpus.dev.x)
        half = np.argsort(-found.confidence_, kind="stable")[: len(dev.x) // 2]
        rates = [corpus.false_alarms(found.model_, value or np.inf) for value in found.report_["thresholds"].values()]
        hinted = (
            np.nan
            if dev.recordings is None
            else corpus.eer(sb.self_train(dev.x, hints=sb.Hints(recordings=dev.recordings)))
        )
        aris = corpus.ari(found.labels_), corpus.ari(found.labels_, half)
        row(corpus.name, len(np.unique(dev.speakers)), found.n_speakers_, *aris, *rates, hinted)


def left_out(work, *folders, draws=30):
    """Draws of all tuned constants, each within a fifth of its value. The defaults themselves do not take part."""
    corpora, rng = list(map(Corpus.read, folders)), np.random.default_rng(0)
    tuned = {name: value for name, value in vars(CONSTANTS).items() if isinstance(value, float)}
    rates = []
    for _ in range(draws):
        with patch.multiple(CONSTANTS, **{name: value * rng.uniform(0.8, 1.2) for name, value in tuned.items()}):
            rates.append([corpus.eer(sb.self_train(corpus.dev.x)) for corpus in corpora])
    rates = np.array(rates)
    header("EER %", "Default", "Chosen on the other sets", "Median draw", "Worst draw")
    for i, corpus in enumerate(corpora):
        chosen = np.log(np.delete(rates, i, axis=1)).sum(axis=1).argmin()
        row(
            corpus.name,
            corpus.eer(sb.self_train(corpus.dev.x)),
            rates[chosen, i],
            np.median(rates[:, i]),
            rates[:, i].max(),
        )


def search(work, folder, *more):
    corpus = Corpus.read(folder)
    x = np.vstack([corpus.dev.x, *(sb.read_vectors(name).data for name in more)])
    u = default.first_similarity(x, Settings()).u
    exact = partition.search(u, partition.partition(u), 16).index
    header(f"{len(x):,} vectors", "Recall of the nearest", "Of the 16 nearest", "EER %")
    row("All pairs", 1.0, 1.0, corpus.eer(sb.self_train(x)))
    # A million vectors are each compared with 0.4% of the others, and at least with six cells.
    for comparisons in partition.COMPARISONS, len(x) // 250:
        with patch.multiple(partition, EXACT=2000, COMPARISONS=comparisons):
            found = partition.search(u, partition.partition(u), 16).index
            hits = (exact[:, :, None] == found[:, None, :]).any(axis=2)
            row(f"At least {comparisons:,} comparisons", hits[:, 0].mean(), hits.mean(), corpus.eer(sb.self_train(x)))


def simulated(work):
    compare(Corpus.simulate(work, options, name) for name, options in SIMULATED.items())
    header("minDCF, five-vector enrolment", *SYSTEMS)
    for strength in 0.04, 0.5:
        corpus = Corpus.simulate(work, f"{STRONG_CHANNELS} --channel-strength={strength}")
        row(
            f"12,000 x 600, 40 channels of strength {strength}", *(min_dcf(corpus, m) for m in models(corpus)), digits=3
        )


def adaptation(work, *folders):
    source = Corpus.simulate(work, "--dev-vectors=8000 --dev-speakers=800")
    pairs = [(Corpus.read(old), Corpus.read(new)) for old in folders for new in folders if old != new]
    for vectors, speakers in (4000, 400), (400, 60), (1500, 1400):
        options = f"--mismatch=0.5 --dev-vectors={vectors} --dev-speakers={speakers}"
        pairs.append((source, Corpus.simulate(work, options, f"{vectors:,} vectors of {speakers:,} speakers")))
    header("EER %", "Centred cosine", "Old model", "Kaldi's, adapted", "Default", "Default with --adapt")
    for old, new in pairs:
        model = old.train("speakerbox plda-train dev.ark dev.utt2spk MODEL")
        sb.write_plda(f"{work}/old.h5", model)
        theirs = "KALDI_BIN" in ENV and (
            f"{kaldi_training(old.folder, '$W/old')} && "
            f"{kaldi('ivector-adapt-plda')} $W/old {kaldi_vectors(new.folder)} MODEL"
        )
        ours = [new.train(f"speakerbox plda-self-train {how} dev.ark MODEL") for how in ("", f"--adapt={work}/old.h5")]
        cosine = new.eer(sb.estimate_centring(new.dev.x))
        row(f"{old.name} to {new.name}", cosine, new.eer(model), kaldi_eer(new, theirs), *map(new.eer, ours))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (real, labels, left_out, search, simulated, adaptation)}
    if len(sys.argv) < 2 or sys.argv[1] not in tables:
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        tables[sys.argv[1]](scratch, *sys.argv[2:])
