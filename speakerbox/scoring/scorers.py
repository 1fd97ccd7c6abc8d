"""Scorers: what gives the score of enrolment i against test j, as a matrix or for a list of pairs.

Factors are stored in single precision and summed in double, so a score is the same by either route.
"""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np

from speakerbox.plda.statistics import groups_by_size
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import for_each_span, spans
from speakerbox.vectors.transform import LONGEST, Transform, check_scale, length_normalise

Groups = Sequence[Sequence[int]] | None
"""The rows that make up each enrolment or test; None means one row each."""

ALL = slice(None)


class Scorer(Protocol):
    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of enrolments and of tests."""

    def matrix(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        """These enrolments against these tests."""

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Enrolment rows[k] against test columns[k], for each k."""


@dataclass(frozen=True)
class FactorScorer:
    """s_ij = u_i . v_j + a_i + b_j, the form of cosine, PLDA and linear classifiers."""

    u: np.ndarray  # (enrolments, K)
    v: np.ndarray  # (tests, K)
    a: np.ndarray  # (enrolments,)
    b: np.ndarray  # (tests,)
    precision: type = np.float64  # of `matrix`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.u), len(self.v)

    def matrix(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        scores: np.ndarray = np.asarray(self.u[rows], self.precision) @ np.asarray(self.v[columns], self.precision).T
        scores += self.a[rows, None].astype(self.precision)
        scores += self.b[columns].astype(self.precision)
        return scores

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows, columns = check_pairs(rows, columns)
        scores = np.add(self.a[rows], self.b[columns], dtype=np.float64)  # this also checks the indices
        if worth_compiling(len(rows) * self.u.shape[1]):
            from speakerbox.scoring.kernels import add_dots

            add_dots(self.u, self.v, rows, columns, scores)
        else:
            for part in spans(len(rows), 256):
                scores[part] += np.einsum("kd,kd->k", self.u[rows[part]], self.v[columns[part]], dtype=np.float64)
        return scores


def check_pairs(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two equally long arrays of numbers. Kernels would read past the end of one that numpy broadcasts."""
    rows, columns = np.asarray(rows), np.asarray(columns)
    if rows.ndim != 1 or rows.shape != columns.shape or not {rows.dtype.kind, columns.dtype.kind} <= {"i", "u"}:
        raise InputError(f"expected a row number and a column number for each pair, got {rows.shape}, {columns.shape}")
    return rows, columns


def check_sides(enroll: np.ndarray, test: np.ndarray) -> None:
    """Vectors to score must be the finite rows of a matrix."""
    for x in (enroll,) if test is enroll else (enroll, test):
        if not isinstance(x, np.ndarray) or x.ndim != 2:
            raise InputError(f"expected vectors as the rows of a numpy matrix, got shape {np.shape(x)}")
        if x.size:
            check_scale(x, LONGEST)


def worth_compiling(operations: int) -> bool:
    """Whether a kernel would beat numpy, given that loading numba takes about half a second."""
    return operations > 300_000_000 or "numba" in sys.modules


def map_rows(function: Callable[[slice], np.ndarray], out: np.ndarray) -> np.ndarray:
    """Set out[part] = function(part) a few rows at a time, so that a large set needs no temporary copy."""

    def fill(part: slice) -> None:
        out[part] = function(part)

    for_each_span(fill, len(out), 1024)
    return out


def group_means(x: np.ndarray, groups: Groups) -> np.ndarray:
    """The mean row of each group."""
    if groups is None:
        return x
    sizes, members = group_sizes(x, groups), np.fromiter(chain.from_iterable(groups), np.intp)
    if len(members) and not 0 <= members.min() <= members.max() < len(x):
        raise InputError(f"expected groups of rows from 0 to {len(x) - 1}, got {members.min()} to {members.max()}")
    means = np.empty((len(groups), *x.shape[1:]), np.result_type(x, np.float32))
    for part, rows in groups_by_size(members, sizes):
        means[part] = x[rows].mean(axis=1, dtype=np.float64)
    return means


def group_sizes(x: np.ndarray, groups: Groups) -> np.ndarray:
    sizes = np.ones(len(x), np.int64) if groups is None else np.array([len(group) for group in groups], np.int64)
    if not sizes.all():
        raise InputError(f"group {sizes.argmin()} has no vectors")
    return sizes


def cosine_scorer(
    enroll: np.ndarray,
    test: np.ndarray,
    enroll_groups: Groups = None,
    test_groups: Groups = None,
    *,
    transform: Transform | None = None,
) -> FactorScorer:
    """NIST's baseline scoring: scale each vector to length 1, average each group, scale again, and multiply."""
    check_sides(enroll, test)
    if enroll.shape[1] != test.shape[1]:
        raise InputError(f"cannot score vectors of {enroll.shape[1]} dimensions against vectors of {test.shape[1]}")

    def unit(raw: np.ndarray, groups: Groups) -> np.ndarray:
        x = np.empty((len(raw), transform.output_dim if transform else raw.shape[1]), np.float32)
        map_rows(lambda i: length_normalise(transform.apply(raw[i]) if transform else raw[i].astype(np.float64)), x)
        return x if groups is None else length_normalise(group_means(x, groups))

    u = unit(enroll, enroll_groups)
    v = u if test is enroll and test_groups is enroll_groups else unit(test, test_groups)
    return FactorScorer(u, v, np.zeros(len(u)), np.zeros(len(v)))


class TileCache:
    """Scores the pairs of a long list, block by block, by whichever route suits that list. Threads may share it.

    A matrix product gives a score some thirty times as cheaply as a lone dot product does, but only if all its scores
    are wanted. So the matrix is cut into tiles. Pairs are scored singly until their tile has been asked for as much as
    it would cost whole; then it is computed and kept. Whatever the list's order, that is within twice the better route.
    """

    TILE_BITS = 8
    GAIN = 32
    MEMORY = 256 << 20

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._lock = scorer, threading.Lock()
        # Larger tiles for a huge matrix keep the bookkeeping small.
        self._bits = max(self.TILE_BITS, ((scorer.shape[0] * scorer.shape[1]).bit_length() - 19) // 2)
        side = 1 << self._bits
        heights, widths = (np.minimum(side, size - np.arange(0, size, side)) for size in scorer.shape)
        self._price = np.outer(heights, widths) // self.GAIN + 1
        self._owed = self._price.copy()  # single pairs that each tile may still serve
        self._slots = np.full(self._price.shape, -1, np.int32)
        self._kept: OrderedDict[int, int] = OrderedDict()  # tile -> slot, least recently used first
        capacity = max(1, min(self._price.size, self.MEMORY // (4 * side * side)))
        self._tiles = np.empty((capacity, side, side), np.float32)
        self._free = list(range(capacity))
        self._claimed: set[int] = set()  # kept, or being computed

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if worth_compiling(0):
            from speakerbox.scoring.kernels import gather, visit
        else:
            gather, visit = _gather, _visit
        with self._lock:
            due = visit(rows, columns, self._bits, self._owed)
            absent = self._slots.take(due) < 0
            for tile in due[~absent].tolist():
                self._kept.move_to_end(tile)
        needed = set(due.tolist())
        for tile in due[absent].tolist():
            if (slot := self._claim(tile, needed)) is not None:
                self._fill(tile, slot)
        with self._lock:
            scores, left = gather(rows, columns, self._bits, self._slots, self._tiles)
        if len(left):
            scores[left] = self._scorer.pairs(rows[left], columns[left])
        return scores

    def _claim(self, tile: int, needed: set[int]) -> int | None:
        """A slot for the tile, unless another thread has taken the tile on, or room would cost a needed one."""
        with self._lock:
            if tile in self._claimed:
                return None
            if not self._free and self._kept and (oldest := next(iter(self._kept))) not in needed:
                self._free.append(self._kept.pop(oldest))
                self._claimed.remove(oldest)
                self._slots.flat[oldest], self._owed.flat[oldest] = -1, self._price.flat[oldest]
            if not self._free:
                return None
            self._claimed.add(tile)
            return self._free.pop()

    def _fill(self, tile: int, slot: int) -> None:
        i, j = divmod(tile, self._slots.shape[1])
        scores = self._scorer.matrix(*(slice(k << self._bits, k + 1 << self._bits) for k in (i, j)))
        self._tiles[slot, : len(scores), : scores.shape[1]] = scores
        with self._lock:
            self._slots[i, j] = self._kept[tile] = slot


def _visit(rows: np.ndarray, columns: np.ndarray, bits: int, owed: np.ndarray) -> np.ndarray:
    """Charge the pairs to their tiles, and return those of them that owe nothing more."""
    counts = np.bincount((rows >> bits) * owed.shape[1] + (columns >> bits), minlength=owed.size).reshape(owed.shape)
    owed -= counts
    return np.flatnonzero((counts > 0) & (owed <= 0))


def _gather(
    rows: np.ndarray, columns: np.ndarray, bits: int, slots: np.ndarray, tiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores that kept tiles hold, and the positions of the others."""
    slot, mask = slots[rows >> bits, columns >> bits], (1 << bits) - 1
    return tiles[slot, rows & mask, columns & mask], np.flatnonzero(slot < 0)
