"""Pairwise similarities kept as factors, so that no N x N matrix is ever formed.

Equation numbers are those of Liu, Yu and Li, "An Iterative Framework for Unsupervised Learning in the PLDA based
Speaker Verification". Cosine and one-to-one PLDA scores both have the form u_i . u_j + q_i + q_j, and Eq. 2 and 3,
being affine, keep it.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.threads import for_each_span, spans, thread_map
from speakerbox.vectors.transform import as_matrix, length_normalise, scatter

# Pairs are visited in square tiles. The side is fixed, so rounding does not depend on the number of jobs or threads.
TILE = 1024

Rows = slice | np.ndarray


@dataclass(frozen=True)
class Similarity:
    """s(i, j) = u[i] . u[j] + q[i] + q[j] for i != j, with u (N, D) and q (N,) held as float32."""

    u: np.ndarray
    q: np.ndarray
    symmetric: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if np.ndim(self.u) != 2 or np.shape(self.q) != (len(self.u),):
            raise InputError(f"expected factors u (N, D) and q (N,), found {np.shape(self.u)} and {np.shape(self.q)}")
        object.__setattr__(self, "u", np.ascontiguousarray(self.u, np.float32))
        object.__setattr__(self, "q", np.ascontiguousarray(self.q, np.float32))

    def __len__(self) -> int:
        return len(self.q)

    def take(self, rows: Rows) -> Similarity:
        """The similarity among these rows only."""
        return Similarity(self.u[rows], self.q[rows])

    def products(self, rows: Rows, columns: Rows) -> np.ndarray:
        """A block of s without its q terms, which kernels add as they read it."""
        return self.u[rows] @ self.u[columns].T

    def block(self, rows: Rows = slice(None), columns: Rows = slice(None)) -> np.ndarray:
        s = self.products(rows, columns)
        if self.q[rows].any() or self.q[columns].any():
            s += self.q[rows, None] + self.q[columns]
        return s


@dataclass(frozen=True)
class DenseSimilarity:
    """A user's own N x N matrix: how well column j suits row i as an exemplar."""

    matrix: np.ndarray
    symmetric: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if np.ndim(self.matrix) != 2 or self.matrix.shape[0] != self.matrix.shape[1]:
            raise InputError(f"expected a square matrix of similarities, found shape {np.shape(self.matrix)}")
        object.__setattr__(self, "matrix", np.ascontiguousarray(self.matrix, np.float32))

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def q(self) -> np.ndarray:
        return np.zeros(len(self), np.float32)

    def take(self, rows: Rows) -> DenseSimilarity:
        return DenseSimilarity(self.block(rows, rows))

    def block(self, rows: Rows = slice(None), columns: Rows = slice(None)) -> np.ndarray:
        every = np.arange(len(self))
        return self.matrix[np.ix_(every[rows], every[columns])]

    products = block


AnySimilarity = Similarity | DenseSimilarity


def cosine_similarity(x: np.ndarray) -> Similarity:
    """Eq. 1. A zero vector has similarity 0 to every other."""
    x = as_matrix(x, least=0)
    u = np.empty(x.shape, np.float32)

    def normalise(rows: slice) -> None:
        u[rows] = length_normalise(x[rows].astype(np.float64))  # squares may leave float32's range

    for_each_span(normalise, len(x), 256)
    return Similarity(u, np.zeros(len(x), np.float32))


def best_matches(
    queries: np.ndarray, keys: np.ndarray, offsets: np.ndarray, at_once: int, barred: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each query i, the j != barred[i] with the greatest queries[i] . keys[j] + offsets[j], and that sum."""

    def search(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = queries[rows] @ keys.T
        scores += offsets
        each = np.arange(len(scores))
        if barred is not None:
            scores[each, barred[rows]] = -np.inf
        best = scores.argmax(axis=1)
        return best, scores[each, best]

    columns, values = zip(*thread_map(search, spans(len(queries), at_once)), strict=True)
    return np.concatenate(columns), np.concatenate(values)


def extremes(s: Similarity, job: Job | None = None) -> tuple[float, float]:
    """The least and the greatest s(i, j) over all pairs i != j, or one job's share. Zeros where there is no pair."""
    if len(s) < 2:
        return 0.0, 0.0
    # [u, q, 1] . [u, 1, q] leaves the sum to BLAS.
    ones = np.ones_like(s.q)
    right = np.column_stack([s.u, ones, s.q])

    def strip(rows: slice) -> tuple[float, float]:
        left = np.column_stack([s.u[rows], s.q[rows], ones[rows]])
        low, high = np.inf, -np.inf
        for start in range(rows.start, len(s), TILE):
            tile = left @ right[start : start + TILE].T
            if start == rows.start:
                np.fill_diagonal(tile, s.block(slice(0, 1), slice(1, 2)))  # any real pair leaves the extremes alone
            low, high = min(low, tile.min()), max(high, tile.max())
        return low, high

    job, strips = job or Job(), spans(len(s), TILE)
    # Strips get shorter, so jobs take them in turn. A job that is left without one repeats the last.
    lows, highs = zip(*thread_map(strip, strips[job.index - 1 :: job.count] or strips[-1:]), strict=True)
    return float(min(lows)), float(max(highs))


def rescale(s: Similarity, known_extremes: tuple[float, float] | None = None) -> Similarity:
    """Eq. 2: map the scores of all pairs i != j onto [0, 1]. Scores that are all equal become 0."""
    low, high = known_extremes or extremes(s)
    scale = 1 / (high - low) if high > low else 0.0
    return Similarity(s.u * scale**0.5, (s.q - low / 2) * scale)


def fuse(previous: Similarity, scores: Similarity, beta: float) -> Similarity:
    """Eq. 3: beta * previous + (1 - beta) * scores, with no more columns than the factors' rank.

    While both are affine in the same D-dimensional vectors, that is at most D, however many rounds were fused.
    """
    if len(previous) != len(scores):
        raise InputError(f"cannot fuse similarities of {len(previous)} and {len(scores)} vectors")
    if beta in (0, 1):
        return previous if beta else scores
    parts = (previous.u, scores.u)
    weight = np.repeat(np.sqrt([beta, 1 - beta]), [u.shape[1] for u in parts])
    mean = np.concatenate([u.mean(0, dtype=np.float64) for u in parts])

    def side_by_side(rows: slice) -> np.ndarray:
        return np.hstack([u[rows] for u in parts])

    blocks = spans(len(previous), 2 * TILE)
    total = sum(thread_map(lambda rows: scatter(side_by_side(rows), mean), blocks))
    energy, directions = np.linalg.eigh(total * np.outer(weight, weight))
    # Below this share lies only the rounding of float32 factors.
    basis = (weight[:, None] * directions[:, energy > 1e-11 * energy.max(initial=0)]).astype(np.float32)
    u = np.empty((len(previous), basis.shape[1]), np.float32)
    # With factors c_i + m, the product is c_i . c_j + c_i . m + c_j . m + m . m, and all but the first term go to q.
    m = mean * weight**2
    q = beta * previous.q.astype(np.float64) + (1 - beta) * scores.q + mean @ m / 2

    def compress(rows: slice) -> None:
        c = side_by_side(rows) - mean.astype(np.float32)
        np.matmul(c, basis, out=u[rows])
        q[rows] += c @ m.astype(np.float32)

    list(thread_map(compress, blocks))
    return Similarity(u, q)
