"""Compiled forms of the per-trial loops of the scorers and the tile cache, for long lists."""

import numpy as np

from speakerbox.runtime.intrinsics import prefetch
from speakerbox.runtime.jit import kernel

_U = np.uint64  # an unsigned index spares numba's test for a negative one


@kernel(inline="always")
def _fetch_row(x: np.ndarray, rows: np.ndarray, k: int) -> None:
    """Scattered trials wait on memory, so ask early for the row that a later trial needs."""
    start = np.int64(x.ctypes.data) + rows[min(k + 2, len(rows) - 1)] * x.strides[0]
    for offset in range(0, x.shape[1] * x.itemsize, 64):
        prefetch(start + offset)


@kernel(fastmath={"reassoc", "contract"})
def add_dots(u: np.ndarray, v: np.ndarray, rows: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> None:
    """scores[k] += u[rows[k]] . v[columns[k]]"""
    for k in range(len(rows)):
        _fetch_row(u, rows, k)
        _fetch_row(v, columns, k)
        i, j, total = rows[k], columns[k], 0.0
        for d in range(u.shape[1]):
            total += np.float64(u[i, d]) * np.float64(v[j, d])
        scores[k] += total


@kernel(fastmath={"reassoc", "contract"})
def add_weighted_squares(
    u: np.ndarray,
    v: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    scores: np.ndarray,
) -> None:
    """scores[k] += weights[which[k]] . (u[rows[k]] + v[columns[k]])^2"""
    for k in range(len(rows)):
        _fetch_row(u, rows, k)
        _fetch_row(v, columns, k)
        i, j, n, total = rows[k], columns[k], which[k], 0.0
        for d in range(u.shape[1]):
            total += weights[n, d] * (np.float64(u[i, d]) + np.float64(v[j, d])) ** 2
        scores[k] += total


@kernel
def visit(rows: np.ndarray, columns: np.ndarray, bits: int, owed: np.ndarray) -> np.ndarray:
    """As `tiles._visit`."""
    seen, due, count = np.zeros(owed.shape, np.bool_), np.empty(len(rows), np.int64), 0
    for k in range(len(rows)):
        i, j = _U(rows[k] >> bits), _U(columns[k] >> bits)
        if not seen[i, j]:
            owed[i, j] -= 1
            if owed[i, j] <= 0:
                seen[i, j] = True
                due[count] = i * _U(owed.shape[1]) + j
                count += 1
    return due[:count]


@kernel
def gather(
    rows: np.ndarray, columns: np.ndarray, bits: int, slots: np.ndarray, tiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `tiles._gather`."""
    scores, left, count = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64), 0
    mask = (1 << bits) - 1
    for k in range(len(rows)):
        slot = slots[_U(rows[k] >> bits), _U(columns[k] >> bits)]
        if slot >= 0:
            scores[k] = tiles[_U(slot), _U(rows[k] & mask), _U(columns[k] & mask)]
        else:
            left[count] = k
            count += 1
    return scores, left[:count]
