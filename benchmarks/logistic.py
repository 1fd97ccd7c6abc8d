"""Train and score the challenge's 1,306 logistic regressions at 300 dimensions, beside a loop over scikit-learn.

Ours is timed twice: as whole processes, which also read the files and write 12.6 million scores, and in memory.
The peer is timed in memory, on whitened vectors and at its default tolerance. It trains some of the models, on one
thread and on all; the faster time is scaled to all the models.

Usage: python benchmarks/logistic.py [PEER-MODELS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Run, measure, report
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from speakerbox.corpora.challenge.trials import write_grid
from speakerbox.corpora.simulate import Population, simulate, write_corpus
from speakerbox.ehu.logistic import train_logistic
from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.plda import write_transform
from speakerbox.vectors.transform import estimate_whitening

MODELS = 1306
TRAIN = "speakerbox logistic-train --regularisation={} --transform=w.h5 --enroll-map=spk2utt dev.ark m.ark lr.h5"
SCORE = "speakerbox classifier-score lr.h5 t.ark trials scores"


def peer(targets, impostors, tests, regularisation, **settings):
    start, scores = time.perf_counter(), []
    x, y = np.vstack([targets[0], impostors]), np.arange(5 + len(impostors)) < 5
    for x[:5] in targets:
        model = LogisticRegression(alpha=regularisation, class_weight="balanced", **settings)
        scores.append(model.fit(x, y).decision_function(tests))
    return Run((time.perf_counter() - start) * MODELS / len(targets), 0), np.array(scores)


def main(folder, sample):
    population = Population(dim=600, separation=2.6)
    dev = simulate(population, 36572, 4700)
    enroll = simulate(population, 5 * MODELS, MODELS, skew=0, name="m")
    test = simulate(population, 9634, 9634, name="t")
    for corpus in (dev, enroll, test):
        write_corpus(folder, corpus)
    groups = np.argsort(enroll.labels, kind="stable").reshape(MODELS, 5)
    write_rows(folder / "spk2utt", ([f"m{m}", *(enroll.ids[i] for i in rows)] for m, rows in enumerate(groups)))
    write_grid(folder / "trials", [f"m{m}" for m in range(MODELS)], test.ids)
    whitening = estimate_whitening(dev.data, (1, 300))
    write_transform(str(folder / "w.h5"), whitening)
    apply = whitening.apply
    targets, impostors, tests = apply(enroll.data)[groups], apply(dev.data), apply(test.data)

    for regularisation in (1, 0.001):
        ours = measure(f"{TRAIN.format(regularisation)} && {SCORE}", repeats=2, cwd=folder)
        with threadpool_limits(1):
            theirs, loose = peer(targets[:sample], impostors, tests, regularisation)
        theirs = min(theirs, peer(targets[:sample], impostors, tests, regularisation)[0], key=lambda run: run.seconds)
        report(f"Logistic regression, regularisation {regularisation}", ours, "scikit-learn", theirs)
        start = time.perf_counter()
        scores = train_logistic(list(targets), impostors, regularisation).scorer(tests).matrix()
        seconds = time.perf_counter() - start
        print(f"In memory, like the peer: {seconds:.2f} s, {theirs.seconds / seconds:.1f}x")
        exact = peer(targets[:1], impostors.astype(float), tests, regularisation, tol=1e-12, max_iter=1000)[1]
        errors = (np.abs(found - exact).max() for found in (scores[:1], loose[:1]))
        print("Largest error in a converged model's scores: ours {:.4f}, the peer's {:.4f}".format(*errors))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 20)
