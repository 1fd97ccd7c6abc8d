"""Time derivatives and sliding mean subtraction of (frames, dimension) features, as Kaldi defines them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

CHUNK_FRAMES = 4096


@dataclass(frozen=True)
class DeltaOptions:
    delta_order: int = 2
    delta_window: int = 2


@dataclass(frozen=True)
class CmnOptions:
    cmn_window: int = 600
    min_cmn_window: int = 100
    center: bool = False
    norm_vars: bool = False


@cache
def _delta_taps(options: DeltaOptions) -> np.ndarray:
    """Row i is the regression filter applied i times."""
    slope = np.arange(-options.delta_window, options.delta_window + 1.0)
    taps = [np.ones(1)]
    for _ in range(options.delta_order):
        taps.append(np.convolve(taps[-1], slope / (slope @ slope)))
    return np.array([np.pad(row, (len(taps[-1]) - len(row)) // 2) for row in taps], np.float32)


def add_deltas(x: np.ndarray, options: DeltaOptions) -> np.ndarray:
    """x with its derivatives beside it. The first and last frames repeat beyond the ends."""
    taps = _delta_taps(options)
    (frames, dim), (orders, width) = x.shape, taps.shape
    result = np.empty((frames, orders, dim), np.float32)
    if frames:
        padded = np.asarray(x, np.float32).take(np.arange(frames + width - 1) - width // 2, axis=0, mode="clip")
        row, item = padded.strides
        np.matmul(taps, np.ndarray((frames, width, dim), np.float32, padded, strides=(row, row, item)), out=result)
    return result.reshape(frames, orders * dim)


def subtract_sliding_mean(x: np.ndarray, options: CmnOptions, keep: np.ndarray | None = None) -> np.ndarray:
    """Each frame less the mean of a window that stays inside the utterance. `keep` marks the frames to return."""
    x, frames = np.asarray(x, np.float32), len(x)
    t = np.arange(frames)
    if options.center:
        start = np.maximum(t - options.cmn_window // 2, 0)
        stop = start + options.cmn_window
    else:
        start, stop = np.maximum(t - options.cmn_window, 0), np.maximum(t + 1, options.min_cmn_window)
    start, stop = np.maximum(start - np.maximum(stop - frames, 0), 0), np.minimum(stop, frames)

    parts = [x[:0]]
    for first in range(0, frames, CHUNK_FRAMES):
        part = slice(first, first + CHUNK_FRAMES)
        kept = t[part] - first if keep is None else np.flatnonzero(keep[part])
        means, window = _window_means(x, start[part], stop[part], squared=False)
        rows = x[part].take(kept, axis=0)
        rows -= means.astype(np.float32).take(window[kept], axis=0)
        if options.norm_vars:
            squares, _ = _window_means(x, start[part], stop[part], squared=True)
            rows /= np.sqrt(np.maximum(squares - means**2, 1e-10))[window[kept]]
        parts.append(rows)
    return np.concatenate(parts)


def _window_means(x: np.ndarray, start: np.ndarray, stop: np.ndarray, squared: bool) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each distinct window, and which of them each frame has. A bound moves by at most 1 a frame."""
    covered = x[start[0] : stop[-1]]
    values = covered.astype(float) ** 2 if squared else covered
    start, stop = start - start[0], stop - start[0]
    moved = np.concatenate([[True], stop[1:] + start[1:] > stop[:-1] + start[:-1]])
    start, stop = start[moved], stop[moved]
    # Once a bound has begun to move, it moves whenever the window does.
    sums = np.zeros((len(start), x.shape[1]))
    sums[0] = values[: stop[0]].sum(axis=0, dtype=float)
    sums[len(sums) - (stop[-1] - stop[0]) :] = values[stop[0] :]
    sums[len(sums) - start[-1] :] -= values[: start[-1]]
    np.cumsum(sums, axis=0, out=sums)
    sums /= (stop - start)[:, None]
    return sums, np.cumsum(moved) - 1
