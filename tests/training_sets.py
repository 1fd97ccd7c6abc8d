"""Simulated training sets for the tests of the loop."""

import numpy as np

import speakerbox as sb
from speakerbox.corpora.simulate import Population, simulate


def eer(scorer, labels, recordings=None):
    recordings = np.arange(len(labels)) if recordings is None else np.array(recordings)
    trials = np.triu(recordings[:, None] != recordings, 1)
    return 100 * sb.roc(scorer.matrix()[trials], (labels[:, None] == labels)[trials]).eer().value


def corpus(vectors=1200, speakers=120, skew=0.8, recordings=None, copies=0, **population):
    """A training set, and a function that gives the EER on other speakers of a model, or of a transform's cosines."""
    population = Population(**{"dim": 40, **population})
    dev = simulate(population, vectors, speakers, skew=skew, recordings=recordings, copies=copies)
    test = simulate(population, 800, 160, skew=0, name="eval", recordings=recordings)

    def error(model):
        if isinstance(model, sb.Transform):
            return eer(sb.cosine_scorer(test.data, test.data, transform=model), test.labels, test.recordings)
        return eer(sb.plda_scorer(model, test.data, test.data), test.labels, test.recordings)

    return dev, error


def better_cosine(x, error):
    return min(error(sb.estimate_centring(x)), error(sb.estimate_whitening(x)))
