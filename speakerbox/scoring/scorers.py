"""Scorers: what gives the score of enrolment i against test j, as a matrix or for a list of pairs.

Factors are stored in single precision and summed in double, so a score is the same by either route.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import index
from typing import Protocol

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.memory import keep_freed_memory
from speakerbox.runtime.threads import for_each_span, spans
from speakerbox.vectors.groups import groups_by_size
from speakerbox.vectors.transform import LONGEST, check_scale

Groups = Sequence[Sequence[int]] | None
"""The rows that make up each enrolment or test; None means one row each."""

ALL = slice(None)


class Scorer(Protocol):
    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of enrolments and of tests."""

    def matrix(self, rows: slice = ALL, columns: slice = ALL, dtype: type = np.float64) -> np.ndarray:
        """These enrolments against these tests. Single precision is twice as fast."""

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Enrolment rows[k] against test columns[k], for each k."""


@dataclass(frozen=True)
class FactorScorer:
    """s_ij = u_i . v_j + a_i + b_j, the form of cosine, PLDA and linear classifiers."""

    u: np.ndarray  # (enrolments, K)
    v: np.ndarray  # (tests, K)
    a: np.ndarray  # (enrolments,)
    b: np.ndarray  # (tests,)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.u), len(self.v)

    def matrix(self, rows: slice = ALL, columns: slice = ALL, dtype: type = np.float64) -> np.ndarray:
        scores: np.ndarray = np.asarray(self.u[rows], dtype) @ np.asarray(self.v[columns], dtype).T
        scores += self.a[rows, None].astype(dtype)
        scores += self.b[columns].astype(dtype)
        return scores

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows, columns = check_pairs(rows, columns, self.shape)
        scores = np.add(self.a[rows], self.b[columns], dtype=np.float64)
        if worth_compiling(len(rows) * self.u.shape[1]):
            from speakerbox.scoring.kernels import add_dots

            add_dots(self.u, self.v, rows, columns, scores)
        else:
            for part in spans(len(rows), 256):
                scores[part] += np.einsum("kd,kd->k", self.u[rows[part]], self.v[columns[part]], dtype=np.float64)
        return scores


def check_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Two equally long arrays of numbers within `shape`. Kernels check nothing."""
    rows, columns = np.asarray(rows), np.asarray(columns)
    if rows.ndim != 1 or rows.shape != columns.shape or not {rows.dtype.kind, columns.dtype.kind} <= {"i", "u"}:
        raise InputError(f"expected a row number and a column number for each pair, got {rows.shape}, {columns.shape}")
    for numbers, size in zip((rows, columns), shape, strict=True):
        _check_range(numbers, size, "pairs")
    return rows, columns


def _check_range(rows: np.ndarray, size: int, what: str) -> None:
    if len(rows) and not 0 <= rows.min() <= rows.max() < size:
        raise InputError(f"expected {what} of rows from 0 to {size - 1}, got {rows.min()} to {rows.max()}")


def check_sides(*sides: np.ndarray) -> None:
    """Vectors to score must be the finite, non-zero rows of matrices of one width."""
    for x in {id(x): x for x in sides}.values():
        if not isinstance(x, np.ndarray) or x.ndim != 2 or x.dtype.kind not in "fiu" or not x.shape[1]:
            found = f"{x.dtype} of shape {x.shape}" if isinstance(x, np.ndarray) else f"a {type(x).__name__}"
            raise InputError(f"expected vectors as the rows of a numpy matrix of numbers, got {found}")
        if x.shape[1] != sides[0].shape[1]:
            raise InputError(f"cannot score vectors of {sides[0].shape[1]} dimensions against vectors of {x.shape[1]}")
        lengths = check_scale(np.asarray(x, np.promote_types(x.dtype, np.float32)), LONGEST) if len(x) else np.ones(0)
        if zero := [row for row in np.flatnonzero(lengths == 0) if not x[row].any()]:
            raise InputError(f"vector {zero[0] + 1} of {len(x)} is all zeros, so it says nothing about its speaker")


def worth_compiling(operations: int) -> bool:
    """Whether a kernel would beat numpy, given that loading numba takes about half a second."""
    return operations > 300_000_000 or "numba" in sys.modules


def map_rows(function: Callable[[slice], np.ndarray], out: np.ndarray) -> np.ndarray:
    """Set out[part] = function(part) a few rows at a time, so that a large set needs no temporary copy."""

    def fill(part: slice) -> None:
        out[part] = function(part)

    keep_freed_memory()
    for_each_span(fill, len(out), 512)
    return out


def room_for(raw: np.ndarray, width: int, overwrite: bool) -> np.ndarray:
    """A single-precision matrix with a row for each of `raw`. With `overwrite`, that is `raw` itself if it fits."""
    fits = raw.dtype == np.float32 and raw.shape[1] == width and raw.flags.carray
    return raw if overwrite and fits else np.empty((len(raw), width), np.float32)


def group_means(x: np.ndarray, groups: Groups) -> np.ndarray:
    """The mean row of each group."""
    if groups is None:
        return x
    sizes, members = group_sizes(x, groups), np.fromiter(chain.from_iterable(groups), np.intp)
    means = np.empty((len(groups), *x.shape[1:]), np.result_type(x, np.float32))
    for part, rows in groups_by_size(members, sizes):
        means[part] = x[rows].mean(axis=1, dtype=np.float64)
    return means


def group_sizes(x: np.ndarray, groups: Groups) -> np.ndarray:
    return np.ones(len(x), np.int64) if groups is None else np.fromiter(map(len, groups), np.int64)


def check_groups(x: np.ndarray, groups: Groups) -> None:
    if groups is None:
        return
    try:
        sizes, members = group_sizes(x, groups), np.fromiter(map(index, chain.from_iterable(groups)), np.intp)
    except TypeError:
        raise InputError("expected groups as lists of row numbers, such as [[0, 1, 2], [3, 4]]") from None
    if not sizes.all():
        raise InputError(f"group {sizes.argmin()} has no vectors")
    _check_range(members, len(x), "groups")
