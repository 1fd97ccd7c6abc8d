"""Scores for the pairs of a long trial list."""

import threading
from collections import OrderedDict

import numpy as np

from speakerbox.scoring.scorers import Scorer, worth_compiling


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
        if not len(due) and not self._kept:  # a scattered list
            return self._scorer.pairs(rows, columns)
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
        rows, columns = (slice(k << self._bits, k + 1 << self._bits) for k in (i, j))
        scores = self._scorer.matrix(rows, columns)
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
