"""Feature warping (Pelecanos and Sridharan, 2001): each value becomes the normal quantile of its rank in a window."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from speakerbox.runtime.jit import kernel


def warp(x: np.ndarray, window: int = 301) -> np.ndarray:
    """Warp each column of (frames, dimension) features over a centred window that stays inside the utterance.

    Rank R of N becomes the quantile (R - 1/2) / N. Tied values share their mean rank, so a constant column becomes 0.
    """
    if not len(x):
        return np.empty(x.shape, np.float32)
    width = min(window, len(x))
    return _warp(np.ascontiguousarray(x.T, np.float32), width, _quantiles(width))


@lru_cache(maxsize=512)
def _quantiles(width: int) -> np.ndarray:
    """Indexed by the number of smaller values plus the number of other values that are no larger."""
    return ndtri(np.arange(1, 2 * width) / (2 * width)).astype(np.float32)


@kernel
def _warp(columns: np.ndarray, width: int, quantiles: np.ndarray) -> np.ndarray:
    """Counting beats keeping the window sorted: each inner loop compares many frames in one instruction."""
    dim, frames = columns.shape
    result, counts = np.empty((frames, dim), np.float32), np.empty(frames, np.int32)
    first = width // 2
    last = first + frames - width + 1  # the window slides from frame `first` to `last`, and stands still outside
    for d in range(dim):
        x = columns[d]
        counts[:] = -1
        for i in range(width):
            _count_one(x[i], x[:first], counts[:first])
            _count_one(x[frames - width + i], x[last:], counts[last:])
        for start in range(first, last, 2048):  # stay in the fastest cache
            values, tally = x[start : min(start + 2048, last)], counts[start:]
            for i in range(width):
                others = x[start - first + i :]
                for t in range(len(values)):
                    tally[t] += (others[t] < values[t]) + (others[t] <= values[t])
        for t in range(frames):
            result[t, d] = quantiles[counts[t]]
    return result


@kernel(inline="always")
def _count_one(other: float, values: np.ndarray, tally: np.ndarray) -> None:
    for t in range(len(values)):
        tally[t] += (other < values[t]) + (other <= values[t])
