"""Detection metrics on arrays. A trial is accepted when its score is at least the threshold.

Equal scores are always accepted or rejected together, so no figure depends on the order of the trials.
"""

import math
import reprlib
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import num_threads, spans, thread_map

CHUNK = 1 << 20


@dataclass(frozen=True)
class OperatingPoint:
    """The prior of a target, and the costs of a miss and of a false alarm."""

    name: str
    p_target: float
    c_miss: float = 1.0
    c_fa: float = 1.0

    def __post_init__(self) -> None:
        numeric = all(isinstance(value, Real) for value in (self.p_target, self.c_miss, self.c_fa))
        if not (numeric and 0 < self.p_target < 1 and 0 < self.c_miss < math.inf and 0 < self.c_fa < math.inf):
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
        costs = _checked(point).cost(np.append(self.p_miss[1:-1:2], 1), np.append(self.p_fa[1:-1:2], 0))
        best = int(costs.argmin())
        return Result(float(costs[best]), float(self.levels[best]) if best < len(self.levels) else math.inf)

    def min_cllr(self) -> float:
        """Cllr in bits after the best order-preserving calibration, found by pooling adjacent violators."""
        from scipy.optimize import isotonic_regression

        filled = self.targets + self.nontargets > 0
        t, n = self.targets[filled], self.nontargets[filled]
        pools = isotonic_regression(t / (t + n), weights=t + n).blocks[:-1]
        t, n = np.add.reduceat(t, pools), np.add.reduceat(n, pools)
        t, n = t / t.sum(), n / n.sum()
        mixed = (t > 0) & (n > 0)
        t, n = t[mixed], n[mixed]
        return float(t @ np.log2(1 + n / t) + n @ np.log2(1 + t / n)) / 2

    def looks_reversed(self) -> bool:
        """Whether targets score lower than non-targets, by much or by more than luck explains."""
        return self.eer().value > 0.5 + min(0.1, min(self.targets.sum(), self.nontargets.sum()) ** -0.5)


def _checked(point: OperatingPoint) -> OperatingPoint:
    if not isinstance(point, OperatingPoint):
        raise InputError(f"expected an operating point, such as OperatingPoint('mine', 0.01), got {point!r}")
    return point


def as_numbers(values: ArrayLike, what: str) -> np.ndarray:
    """A caller's argument as an array of real numbers, or an error that calls it `what`."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"expected {what} in rows of one length") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"expected {what} as numbers, got {reprlib.repr(values)}")
    return array


def as_labels(is_target: ArrayLike) -> np.ndarray:
    labels = as_numbers(is_target, "labels (true or 1 for a target, false or 0 otherwise)")
    if labels.dtype != bool and not np.isin(labels, (0, 1)).all():
        raise InputError("expected labels that are true or 1 for a target, and false or 0 otherwise, after the scores")
    return labels.astype(bool, copy=False)


def check_trials(scores: ArrayLike, is_target: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Scores, which may be infinite, and boolean labels of both kinds, or an error."""
    scores, is_target = as_numbers(scores, "scores"), as_labels(is_target)
    if scores.shape != is_target.shape:
        raise InputError(f"expected one label for each score, got the shapes {is_target.shape} and {scores.shape}")
    count = np.count_nonzero(is_target)
    if not 0 < count < is_target.size:
        raise InputError(f"expected both kinds of trial, found {count} target and {is_target.size - count} nontarget")
    if np.isnan(scores.max()):
        raise InputError("some scores are NaN")
    return scores.ravel(), is_target.ravel()


def roc(scores: ArrayLike, is_target: ArrayLike) -> Roc:
    """The ROC curve of these trials, from which the EER, minDCF and minCllr follow."""
    scores, is_target = check_trials(scores, is_target)
    levels, ties = np.unique(scores[is_target], return_counts=True)
    # Runs that fit the cache sort fastest, but each must be searched for every level.
    size = max(CHUNK, min(16 * len(levels), -(-len(scores) // num_threads())))

    def count_below(rows: slice) -> np.ndarray:
        run = scores[rows][~is_target[rows]]
        run.sort()
        return np.append(np.column_stack([run.searchsorted(levels), run.searchsorted(levels, "right")]), len(run))

    parts = spans(len(scores), size)
    below = sum(thread_map(count_below, parts)) if len(parts) > 1 else count_below(parts[0])
    targets = np.zeros(2 * len(levels) + 1, np.int64)
    targets[1::2] = ties
    return Roc(levels, targets, np.diff(below, prepend=0))


def actual_dcf(scores: ArrayLike, is_target: ArrayLike, point: OperatingPoint) -> Result:
    """The normalised cost of Bayes decisions, which take the scores to be natural-log likelihood ratios."""
    scores, is_target = check_trials(scores, is_target)
    threshold = math.log(_checked(point).beta)
    accepted, targets = scores >= threshold, np.count_nonzero(is_target)
    hits = np.count_nonzero(accepted & is_target)
    p_fa = (np.count_nonzero(accepted) - hits) / (len(scores) - targets)
    return Result(float(point.cost(np.array(1 - hits / targets), np.array(p_fa))), threshold)


def cllr(scores: ArrayLike, is_target: ArrayLike) -> float:
    """The cost in bits of taking the scores to be natural-log likelihood ratios: 1 for scores that are all 0."""
    scores, is_target = check_trials(scores, is_target)

    def losses(rows: slice) -> np.ndarray:
        s, target = scores[rows].astype(np.float64, copy=False), is_target[rows]
        return np.array([softplus(-s[target]).sum(), softplus(s[~target]).sum()])

    targets = np.count_nonzero(is_target)
    totals = np.sum(list(thread_map(losses, spans(len(scores), CHUNK))), axis=0)
    return float(totals[0] / targets + totals[1] / (len(scores) - targets)) / (2 * math.log(2))


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + e^x) without overflow, and several times as fast as numpy's logaddexp."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
