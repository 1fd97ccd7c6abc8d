"""Detection metrics on arrays. A trial is accepted when its score is at least the threshold.

Equal scores are always accepted or rejected together, so no figure depends on the order of the trials.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import num_threads, thread_map

CHUNK = 1 << 20


@dataclass(frozen=True)
class OperatingPoint:
    """The prior of a target, and the costs of a miss and of a false alarm."""

    name: str
    p_target: float
    c_miss: float = 1.0
    c_fa: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.p_target < 1 and 0 < self.c_miss < math.inf and 0 < self.c_fa < math.inf):
            raise InputError("an operating point needs a prior between 0 and 1, and positive costs")

    @property
    def beta(self) -> float:
        """How many times a false-alarm rate outweighs a miss rate."""
        return self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target)

    def cost(self, p_miss: np.ndarray, p_fa: np.ndarray) -> np.ndarray:
        """The detection cost over that of the better of accepting everything and rejecting everything."""
        return (p_miss + self.beta * p_fa) / min(1, self.beta)


SRE08 = OperatingPoint("sre08", 0.01, c_miss=10)
SRE10 = OperatingPoint("sre10", 0.001)
CHALLENGE = OperatingPoint("challenge", 1 / 101)  # Pmiss + 100 Pfa
STANDARD_POINTS = (SRE08, SRE10, CHALLENGE)


@dataclass(frozen=True)
class Result:
    value: float
    threshold: float  # infinite where it is best to reject every trial


@dataclass(frozen=True)
class Roc:
    """Every corner of the ROC curve, as trial counts in 2K + 1 bins of ascending score.

    Bin 2k + 1 holds the trials that equal `levels[k]`, the k-th distinct target score. The even bins hold the
    non-targets in between.
    """

    levels: np.ndarray
    targets: np.ndarray
    nontargets: np.ndarray

    @cached_property
    def p_miss(self) -> np.ndarray:
        """The miss rate when bins i and up are accepted, for i from 0 to 2K + 1."""
        return np.append(0, self.targets.cumsum()) / self.targets.sum()

    @cached_property
    def p_fa(self) -> np.ndarray:
        return np.append(self.nontargets[::-1].cumsum()[::-1], 0) / self.nontargets.sum()

    def eer(self) -> Result:
        """The rate, as a fraction, at which the curve crosses Pmiss = Pfa, with straight lines between its corners."""
        gap = self.p_miss - self.p_fa
        i = int(np.argmax(gap >= 0))  # the crossing is within bin i - 1
        rate = self.p_miss[i - 1] + (self.p_miss[i] - self.p_miss[i - 1]) * gap[i - 1] / (gap[i - 1] - gap[i])
        return Result(float(rate), float(self.levels[min((i - 1) // 2, len(self.levels) - 1)]))

    def min_dcf(self, point: OperatingPoint) -> Result:
        """The least normalised detection cost over all thresholds."""
        # Raising a threshold to the next target score can only remove false alarms.
        costs = point.cost(np.append(self.p_miss[1:-1:2], 1), np.append(self.p_fa[1:-1:2], 0))
        best = int(costs.argmin())
        return Result(float(costs[best]), float(self.levels[best]) if best < len(self.levels) else math.inf)

    def min_cllr(self) -> float:
        """Cllr in bits after the best order-preserving calibration, found by pooling adjacent violators."""
        t, n = _pool_violators(self.targets, self.nontargets)
        t, n = t / t.sum(), n / n.sum()
        mixed = (t > 0) & (n > 0)
        t, n = t[mixed], n[mixed]
        return float(t @ np.log2(1 + n / t) + n @ np.log2(1 + t / n)) / 2


def check_trials(scores: np.ndarray, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Finite scores and boolean labels of both kinds, or an error."""
    scores, is_target = np.asarray(scores), np.asarray(is_target)
    if scores.shape != is_target.shape or (is_target.dtype != bool and not np.isin(is_target, (0, 1)).all()):
        raise InputError("expected one label, true or false, for each score")
    count = np.count_nonzero(is_target)
    if not 0 < count < is_target.size:
        raise InputError(f"expected both kinds of trial, found {count} target and {is_target.size - count} nontarget")
    if not np.isfinite(scores).all():
        raise InputError("some scores are NaN or infinite")
    return scores.ravel(), is_target.ravel().astype(bool, copy=False)


def roc(scores: np.ndarray, is_target: np.ndarray) -> Roc:
    """The ROC curve of these trials, from which the EER, minDCF and minCllr follow."""
    scores, is_target = check_trials(scores, is_target)
    levels, ties = np.unique(scores[is_target], return_counts=True)
    # Runs that fit the cache sort fastest, but each must be searched for every level.
    size = max(CHUNK, min(16 * len(levels), -(-len(scores) // num_threads())))

    def count_below(start: int) -> np.ndarray:
        run = scores[start : start + size][~is_target[start : start + size]]
        run.sort()
        return np.append(np.column_stack([run.searchsorted(levels), run.searchsorted(levels, "right")]), len(run))

    starts = range(0, len(scores), size)
    below = sum(thread_map(count_below, starts)) if len(starts) > 1 else count_below(0)
    targets = np.zeros(2 * len(levels) + 1, np.int64)
    targets[1::2] = ties
    return Roc(levels, targets, np.diff(below, prepend=0))


def actual_dcf(scores: np.ndarray, is_target: np.ndarray, point: OperatingPoint) -> Result:
    """The normalised cost of Bayes decisions, which take the scores to be natural-log likelihood ratios."""
    scores, is_target = check_trials(scores, is_target)
    threshold = math.log(point.beta)
    accepted, targets = scores >= threshold, np.count_nonzero(is_target)
    hits = np.count_nonzero(accepted & is_target)
    p_fa = (np.count_nonzero(accepted) - hits) / (len(scores) - targets)
    return Result(float(point.cost(np.array(1 - hits / targets), np.array(p_fa))), threshold)


def cllr(scores: np.ndarray, is_target: np.ndarray) -> float:
    """The cost in bits of taking the scores to be natural-log likelihood ratios: 1 for scores that are all 0."""
    scores, is_target = check_trials(scores, is_target)

    def losses(start: int) -> np.ndarray:
        s, target = scores[start : start + CHUNK].astype(np.float64, copy=False), is_target[start : start + CHUNK]
        return np.array([softplus(-s[target]).sum(), softplus(s[~target]).sum()])

    targets = np.count_nonzero(is_target)
    totals = np.sum(list(thread_map(losses, range(0, len(scores), CHUNK))), axis=0)
    return float(totals[0] / targets + totals[1] / (len(scores) - targets)) / (2 * math.log(2))


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + e^x) without overflow, and several times as fast as numpy's logaddexp."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _pool_violators(targets: np.ndarray, nontargets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge neighbouring bins until the share of targets rises throughout: the ROC's convex hull."""
    filled = targets + nontargets > 0
    t, n = targets[filled], nontargets[filled]
    while True:  # whole-array passes while they pay, which leaves little for the loop below
        starts = np.flatnonzero(np.append(True, t[1:] * n[:-1] > t[:-1] * n[1:]))
        if len(starts) > 0.9 * len(t):
            break
        t, n = np.add.reduceat(t, starts), np.add.reduceat(n, starts)
    pools: list[tuple[int, int]] = []
    for a, b in zip(t.tolist(), n.tolist(), strict=True):
        while pools and pools[-1][0] * b >= a * pools[-1][1]:
            last = pools.pop()
            a, b = a + last[0], b + last[1]
        pools.append((a, b))
    return np.array([a for a, _ in pools]), np.array([b for _, b in pools])
