"""Tandem features (Li and Liu, 2014): log phone-state posteriors, reduced by PCA and normalised."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from speakerbox.runtime.errors import InputError

POSTERIOR_FLOOR = 1e-10
MIN_VARIANCE = 1e-8  # relative to the largest


@dataclass(frozen=True)
class TandemStats:
    """Sums over frames of 1, x and x x', where x is a frame's log posteriors."""

    count: int
    first: np.ndarray
    second: np.ndarray


@dataclass(frozen=True)
class Tandem:
    mean: np.ndarray
    projection: np.ndarray
    """(states, dimension): the leading principal directions, scaled to unit variance on the training frames."""
    per_utterance: bool
    """Whether each utterance is brought to zero mean and unit variance as well."""

    def apply(self, posteriors: np.ndarray) -> np.ndarray:
        if posteriors.shape[1] != len(self.mean):
            raise InputError(f"posteriors over {posteriors.shape[1]} states, but the PCA expects {len(self.mean)}")
        y = (_log(posteriors) - self.mean) @ self.projection
        if self.per_utterance:
            y -= y.mean(axis=0)
            y /= np.sqrt(np.maximum(y.var(axis=0), MIN_VARIANCE))
        return y.astype(np.float32)


def _log(posteriors: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(posteriors, POSTERIOR_FLOOR)).astype(float)


def accumulate(posteriors: np.ndarray) -> TandemStats:
    x = _log(posteriors)
    return TandemStats(len(x), x.sum(axis=0), x.T @ x)


def sum_stats(parts: Iterable[tuple[str, TandemStats]]) -> TandemStats:
    """Each part comes with a name for messages. Empty ones are passed over."""
    total = TandemStats(0, np.zeros(0), np.zeros((0, 0)))
    for name, part in parts:
        if not total.count:
            total = part
        elif len(part.first) == len(total.first):
            total = TandemStats(total.count + part.count, total.first + part.first, total.second + part.second)
        elif part.count:
            raise InputError(f"{name}: posteriors over {len(part.first)} states; earlier ones had {len(total.first)}")
    return total


def train_tandem(stats: TandemStats, dim: int, per_utterance: bool) -> Tandem:
    if not stats.count:
        raise InputError("the statistics hold no frames")
    mean = stats.first / stats.count
    variances, directions = np.linalg.eigh(stats.second / stats.count - np.outer(mean, mean))
    rank = int((variances > MIN_VARIANCE * max(variances[-1], 1)).sum())
    if dim > rank:
        raise InputError(f"{stats.count} frames of {len(mean)} states vary in {rank} directions, not {dim}")
    variances, directions = variances[::-1][:dim], directions[:, ::-1][:, :dim]
    # Fix each direction's sign, which rounding would otherwise decide.
    signs = np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(dim)])
    return Tandem(mean, directions * signs / np.sqrt(variances), per_utterance)


def as_probabilities(values: np.ndarray) -> np.ndarray:
    """Posteriors stored as p, as ln p, or as phnrec's sqrt(-2 ln p). Rows sum to 1 under only one reading."""
    if not values.size:
        raise InputError("the posteriors are empty")
    with np.errstate(over="ignore"):
        for reading in (np.asarray, np.exp, lambda x: np.exp(-0.5 * x * x)):
            p = reading(values)
            # Loosely, because Kaldi's compression keeps 8 bits and writers may prune.
            if p.min() > -0.01 and abs(p.sum(axis=1).mean() - 1) < 0.1:
                return np.maximum(p, 0)
    raise InputError("expected posteriors or their logarithms, but the rows do not sum to 1")
