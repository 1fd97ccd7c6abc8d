"""K-means by Euclidean distance or by inner product, and a GMM whose components share one covariance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.vectors.groups import group_sums
from speakerbox.vectors.similarity import best_matches
from speakerbox.vectors.transform import length_normalise, principal_axes, scatter

Metric = Literal["euclidean", "inner-product"]

ROWS = 1024  # vectors scored against all centres at a time
CANDIDATES = 128  # seeds drawn for one pass over the vectors
SETTLED = 1e-3  # k-means stops once fewer than this share of the vectors move


def kmeans(x: np.ndarray, classes: int, metric: Metric = "euclidean", max_iter: int = 10, seed: int = 0) -> np.ndarray:
    """Lloyd's algorithm from k-means++ seeds. Returns labels from 0, without gaps.

    With the inner product, centres have length 1 and each vector joins the one that it is most aligned with.
    """
    if not 1 <= classes <= len(x):
        raise InputError(f"cannot make {classes} classes of {len(x)} vectors: choose from 1 to {len(x)}")
    if metric == "euclidean":
        x = np.subtract(x, x.mean(axis=0, dtype=np.float64), dtype=np.float32)  # or single precision would cancel
    x = x.astype(np.float32, copy=False)
    labels = _seed(x if metric == "euclidean" else length_normalise(x), classes, np.random.default_rng(seed))
    for _ in progress(range(max_iter), "K-means"):
        counts, sums = group_sums(x, labels)
        centres = sums / counts[:, None] if metric == "euclidean" else length_normalise(sums)
        previous, labels = labels, _nearest(x, centres.astype(np.float32))[0]
        moved = np.mean(labels != previous)
        labels = np.unique(labels, return_inverse=True)[1]
        if moved < SETTLED:
            break
    return labels


def _nearest(x: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre c, and x . c - |c|^2 / 2 for it."""
    return best_matches(x, centres, -np.vecdot(centres, centres) / 2, ROWS)


def _seed(x: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's nearest k-means++ seed.

    Seeds are due in proportion to the squared distance from all earlier seeds. Drawing many by stale distances, and
    keeping each with probability (true distance / stale distance), gives that law with few passes over the data.
    """
    squares = np.vecdot(x, x)
    labels, distances = np.zeros(len(x), np.int64), np.full(len(x), np.inf)
    seeds, count = [int(rng.integers(len(x)))], 0
    while True:
        nearest, scores = _nearest(x, x[seeds])
        new = squares - 2 * scores
        new[new < 1e-5 * squares] = 0  # a seed or its copy, but for rounding
        labels, distances = np.where(new < distances, count + nearest, labels), np.minimum(new, distances)
        count += len(seeds)
        if count == classes or not distances.any():
            return np.unique(labels, return_inverse=True)[1]
        drawn = rng.choice(len(x), CANDIDATES, p=distances / distances.sum())
        between = squares[drawn, None] + squares[drawn] - 2 * x[drawn] @ x[drawn].T
        true, needed, seeds = distances[drawn], distances[drawn] * rng.random(CANDIDATES), []
        for i in range(CANDIDATES):
            if true[i] > needed[i] and count + len(seeds) < classes:
                seeds.append(drawn[i])
                true = np.minimum(true, between[i])


@dataclass(frozen=True)
class SharedGmm:
    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, D)
    covariance: np.ndarray  # (D, D)

    def posteriors(self, x: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of rows of x, with their soft assignments (rows, K)."""
        variances, axes = principal_axes(self.covariance, floor=1e-6)
        whitened = self.means @ (axes / np.sqrt(variances))
        slopes = (whitened @ (axes / np.sqrt(variances)).T).astype(np.float32)
        offsets = (np.log(self.weights) - np.vecdot(whitened, whitened) / 2).astype(np.float32)

        def block(rows: slice) -> tuple[slice, np.ndarray]:
            p = x[rows] @ slopes.T
            p += offsets
            p -= p.max(axis=1, keepdims=True)
            np.exp(np.maximum(p, -60, out=p), out=p)  # the floor keeps slow subnormal numbers out of later products
            p /= p.sum(axis=1, keepdims=True)
            return rows, p

        return thread_map(block, spans(len(x), ROWS))

    def statistics(self, x: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The soft counts (K,) of the rows of x, and the soft sums (K, D') of the same rows of `measured`."""
        counts, sums = np.zeros(len(self.weights)), np.zeros((len(self.weights), measured.shape[1]))
        for rows, p in self.posteriors(x):
            counts += p.sum(axis=0)
            sums += p.T @ measured[rows]
        return counts, sums


def train_shared_gmm(x: np.ndarray, labels: np.ndarray, iterations: int) -> SharedGmm:
    """EM from hard labels, on centred vectors."""
    total = scatter(x, np.zeros(x.shape[1]))

    def maximise(counts: np.ndarray, sums: np.ndarray) -> SharedGmm:
        used = counts > 1e-6
        means = sums[used] / counts[used, None]
        return SharedGmm(counts[used] / len(x), means, (total - means.T @ sums[used]) / len(x))

    gmm = maximise(*group_sums(x, labels))
    for _ in progress(range(iterations), "GMM"):
        gmm = maximise(*gmm.statistics(x, x))
    return gmm
