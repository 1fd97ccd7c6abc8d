"""Similarities that the clustering tests share."""

from functools import cache

import numpy as np

from speakerbox.corpora.simulate import Population, simulate
from speakerbox.plda.model import Covariances, diagonalise, pair_factors
from speakerbox.vectors.similarity import Similarity, cosine_similarity, fuse, rescale
from speakerbox.vectors.transform import estimate_whitening


@cache
def speakers(size, dim=40, seed=0):
    """Whitened vectors and their true labels."""
    corpus = simulate(Population(dim=dim, seed=seed), size, size // 8)
    return estimate_whitening(corpus.data).apply(corpus.data), corpus.labels


def plda_similarity(x, labels):
    """The scores of a PLDA model made of the labels' scatter matrices."""
    means = np.array([x[labels == label].mean(0) for label in range(labels.max() + 1)])
    projection, psi = diagonalise(Covariances(np.cov(means.T), np.cov((x - means[labels]).T)))
    return Similarity(*pair_factors((x - x.mean(0)) @ projection, psi))


def similarity(kind, size, **options):
    x, labels = speakers(size, **options)
    if kind == "cosine":
        return cosine_similarity(x)
    scores = plda_similarity(x, labels)
    return scores if kind == "plda" else fuse(cosine_similarity(x), rescale(scores), 0.6)


def random_similarity(seed, size, dim, offsets=1.0):
    rng = np.random.default_rng(seed)
    return Similarity(rng.standard_normal((size, dim)) + 0.3, offsets * rng.standard_normal(size))


def dense(s):
    u, q = s.u.astype(np.float64), s.q.astype(np.float64)
    return u @ u.T + q[:, None] + q


def off_diagonal(matrix):
    return matrix[~np.eye(len(matrix), dtype=bool)]


def partition(labels):
    """Labels renumbered by first appearance, so that equal partitions compare equal."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].tolist()
