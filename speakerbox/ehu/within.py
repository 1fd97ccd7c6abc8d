"""The within-speaker covariance, with labels or without, and the LDA and WCCN transforms that need it.

The label-free estimates are those of Penagarikano et al., section 3.5. They group vectors in one space, `search`,
and measure the covariance in another, `x`; both have a row for each vector.
"""

import logging
from dataclasses import dataclass

import numpy as np

from speakerbox.clustering.kmeans import kmeans, train_shared_gmm
from speakerbox.ehu.logistic import train_logistic
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import spans
from speakerbox.vectors.groups import group_sums
from speakerbox.vectors.similarity import cosine_similarity
from speakerbox.vectors.transform import (
    BLOCK,
    DEAD,
    Transform,
    estimate_whitening,
    fix_signs,
    length_normalise,
    scatter,
)

log = logging.getLogger(__name__)

MOST_LOGISTIC_VECTORS = 50_000  # a model for each vector, trained against all of them
UNSEEN = 1e-6  # a direction with less than this, relative to the most, has no within-speaker variance


@dataclass(frozen=True)
class Within:
    """An estimate of the within-speaker covariance."""

    covariance: np.ndarray  # (D, D)

    def __post_init__(self) -> None:
        if self.covariance.ndim != 2 or self.covariance.shape[0] != self.covariance.shape[1]:
            raise InputError(f"expected a square covariance, found shape {self.covariance.shape}")


def within_from_labels(x: np.ndarray, labels: np.ndarray) -> Within:
    """The pooled covariance about each class's mean. Classes of one vector add nothing."""
    centred = _centre(x)
    return _pool(centred, *group_sums(centred, np.unique(labels, return_inverse=True)[1]))


def within_from_gmm(x: np.ndarray, search: np.ndarray, classes: int, iterations: int = 3, seed: int = 0) -> Within:
    """The pooled covariance under the soft assignments of a shared-covariance GMM, started from k-means."""
    search, centred = _centre(search), _centre(x)
    gmm = train_shared_gmm(search, kmeans(search, classes, seed=seed), iterations)
    return _pool(centred, *gmm.statistics(search, centred))


def within_from_neighbours(x: np.ndarray, neighbours: np.ndarray) -> Within:
    """Half the mean outer product of x_i - x_j over the neighbours j (N, K) of each i, since x - y ~ N(0, 2C)."""
    total, zero = np.zeros((x.shape[1], x.shape[1])), np.zeros(x.shape[1])
    for rows in spans(len(x), BLOCK):
        for column in neighbours[rows].T:
            total += scatter(x[rows] - x[column], zero, np.float32)
    return Within(total / (2 * neighbours.size))


def cosine_neighbours(search: np.ndarray, count: int) -> np.ndarray:
    """For each vector, the `count` others with the highest cosine."""
    from speakerbox.vectors.neighbours import find_neighbours  # loads numba

    _check_count(count, len(search))
    return find_neighbours(cosine_similarity(search), count).index


def logistic_neighbours(search: np.ndarray, count: int, regularisation: float = 1.0) -> np.ndarray:
    """For each vector, the `count` others that its own one-versus-all model scores highest."""
    _check_count(count, len(search))
    if len(search) > MOST_LOGISTIC_VECTORS:
        raise InputError(
            f"the logistic search trains a model for each vector, and takes at most {MOST_LOGISTIC_VECTORS:,}; "
            f"search these {len(search):,} by cosine"
        )
    search = length_normalise(search)
    weights = train_logistic(list(search[:, None]), search, regularisation, tolerance=1e-2).weights.astype(search.dtype)
    neighbours = np.empty((len(search), count), np.int64)
    for rows in spans(len(search), 256):
        costs = -weights[rows] @ search.T
        np.fill_diagonal(costs[:, rows], np.inf)
        neighbours[rows] = np.argpartition(costs, count - 1)[:, :count]
    return neighbours


def estimate_lda(x: np.ndarray, within: Within, dim: int | None = None, smoothing: float = 0.0) -> Transform:
    """Centre, keep the `dim` directions where speakers differ most, give them unit within-speaker variance, and
    normalise the length. `smoothing` mixes that share of the total covariance into the within-speaker one.
    """
    if len(within.covariance) != x.shape[1]:
        raise InputError(f"the vectors have {x.shape[1]} dimensions, but the covariance has {len(within.covariance)}")
    if dim is not None and dim > x.shape[1]:
        raise InputError(f"cannot keep {dim} of the vectors' {x.shape[1]} dimensions")
    whitening = estimate_whitening(x)
    white = whitening.matrix
    assert white is not None
    shares, axes = np.linalg.eigh(white.T @ within.covariance @ white)  # ascending, so the best directions come first
    shares = (1 - smoothing) * shares + smoothing
    seen = shares[shares > max(UNSEEN * shares[-1], DEAD)]
    if not len(seen):
        raise InputError("the vectors of each speaker are all equal, so there is no within-speaker variance")
    if floored := len(shares) - len(seen):
        log.warning(
            "%d vectors of %d dimensions and rank %d show no within-speaker variance in %d directions, which will "
            "dominate the scores; try a smoothing of 0.1",
            *(len(x), x.shape[1], len(shares), floored),
        )
    matrix = (white @ axes / np.sqrt(np.maximum(shares, seen[0])))[:, :dim]
    return Transform(whitening.mean, fix_signs(matrix))


def estimate_wccn(x: np.ndarray, within: Within, smoothing: float = 0.0) -> Transform:
    """Centre, multiply by the symmetric inverse root of the within-speaker covariance, and normalise the length."""
    lda = estimate_lda(x, within, None, smoothing)
    assert lda.matrix is not None
    axes, scales, _ = np.linalg.svd(lda.matrix, full_matrices=False)
    return Transform(lda.mean, (axes * scales) @ axes.T)


def _centre(x: np.ndarray) -> np.ndarray:
    return np.subtract(x, x.mean(axis=0, dtype=np.float64), dtype=x.dtype)


def _pool(centred: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> Within:
    used = counts > 1e-6
    counts, sums = counts[used], sums[used].astype(np.float64)
    if len(centred) <= len(counts):
        raise InputError(f"each of the {len(centred)} vectors is alone in its class, so nothing varies within one")
    between = sums.T @ (sums / counts[:, None])
    return Within((scatter(centred, np.zeros(centred.shape[1])) - between) / (len(centred) - len(counts)))


def _check_count(count: int, vectors: int) -> None:
    if count >= vectors:
        raise InputError(f"{count} neighbours need more than {count} vectors, found {vectors}")
