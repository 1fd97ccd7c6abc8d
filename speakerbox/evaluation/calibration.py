"""Linear calibration and fusion, trained by prior-weighted logistic regression."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from speakerbox.evaluation.metrics import as_labels, as_numbers, check_trials, softplus
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import spans, thread_map

log = logging.getLogger(__name__)

CHUNK = 1 << 15
SAMPLE = 100_000  # trials of each kind that give the starting point
RIDGE = 1e-8  # on standardised scores; keeps the weights finite for separable trials and for identical systems


@dataclass(frozen=True)
class Calibration:
    """The log-likelihood ratio is offset + sum of weights[k] * (system k's score).

    With durations, each weight and the offset also move in proportion to log durations: that of the test, or those of
    the shorter and the longer side. Durations beyond those of training count as the nearest that was seen.
    """

    weights: np.ndarray  # (K,)
    offset: float
    duration_weights: np.ndarray | None = None  # (J, K + 1): a row for each duration, with the offset's last
    duration_range: np.ndarray | None = None  # (J, 2) seconds

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", as_numbers(self.weights, "weights"))
        shapes = [np.shape(array) for array in (self.duration_weights, self.duration_range) if array is not None]
        if self.weights.ndim != 1 or not isinstance(self.offset, Real):
            raise InputError("expected a weight for each system, and one offset")
        if shapes and shapes not in ([(j, len(self.weights) + 1), (j, 2)] for j in (1, 2)):
            raise InputError("the durations' weights and ranges do not fit the systems")

    def apply(self, scores: ArrayLike, durations: ArrayLike | None = None) -> np.ndarray:
        """The log-likelihood ratios. The arguments are as for `train_calibration`."""
        systems = _systems(scores, single=len(self.weights) == 1)
        if len(systems) != len(self.weights):
            raise InputError(f"{len(self.weights)} weights do not fit {len(systems)} systems")
        sides = _durations(durations, systems[0].shape)
        if len(sides) != (wanted := 0 if self.duration_range is None else len(self.duration_range)):
            kinds = "no durations", "the tests' durations", "the durations of both sides"
            raise InputError(f"the calibration takes {kinds[wanted]}, but was given {kinds[len(sides)]}")
        theta = np.append(self.weights, self.offset)
        if self.duration_weights is not None:
            theta = np.append(theta, self.duration_weights)
        flat = [scores.ravel() for scores in systems]
        llrs = np.empty(systems[0].shape)

        def fill(rows: slice) -> None:
            llrs.reshape(-1)[rows] = theta @ _features(flat, sides, self.duration_range, rows)

        list(thread_map(fill, spans(llrs.size, CHUNK)))
        return llrs


def train_calibration(
    scores: ArrayLike, is_target: ArrayLike, p_target: float = 0.5, *, durations: ArrayLike | None = None
) -> Calibration:
    """Minimise the cross entropy at the prior `p_target`, which at 0.5 is Cllr.

    `scores` has a score for each trial, or is a list of several systems' such arrays, which are then fused.
    `durations` has the seconds of each trial's test, or is a pair of arrays: the enrolments' and the tests'.
    """
    if not (isinstance(p_target, Real) and 0 < p_target < 1):
        raise InputError(f"expected a prior between 0 and 1, got {p_target!r}")
    systems = _systems(scores, single=as_labels(is_target).ndim > 1)
    sides = _durations(durations, systems[0].shape)
    labels = check_trials(systems[0], is_target)[1]
    systems = [scores.ravel() for scores in systems]
    ordered = [np.minimum(*sides), np.maximum(*sides)] if len(sides) == 2 else sides
    limits = np.array([[side.min(), side.max()] for side in ordered], float) if sides else None

    rng = np.random.default_rng(0)
    kinds = np.flatnonzero(labels), np.flatnonzero(~labels)
    sample = np.concatenate([rng.choice(rows, SAMPLE) if len(rows) > SAMPLE else rows for rows in kinds])
    x = _features(systems, sides, limits, sample)
    # The solver sees standardised features, `change @ x`. Row K is the constant, which takes up the means.
    varies = np.ptp(x, axis=1) > 0
    change = np.diag(varies / np.where(varies, x.std(axis=1), 1))
    change[:, len(systems)] = -change @ x.mean(axis=1)
    change[len(systems), len(systems)] = 1

    theta = _minimise(lambda rows: change @ x[:, rows], labels[sample], p_target, np.zeros(len(x)))
    if len(sample) < len(labels):
        theta = _minimise(lambda rows: change @ _features(systems, sides, limits, rows), labels, p_target, theta)
    theta = theta @ change
    llrs = theta @ x
    if llrs[labels[sample]].min() > llrs[~labels[sample]].max():
        log.warning("the training trials are separated without error, so the calibrated scores will be overconfident")
    table = theta.reshape(-1, len(systems) + 1)
    return Calibration(table[0, :-1], float(table[0, -1]), table[1:] if sides else None, limits)


def _systems(scores: ArrayLike, single: bool) -> list[np.ndarray]:
    """Each system's scores. A matrix is a system in each row, unless a `single` one is expected."""
    if isinstance(scores, list | tuple) and len(scores) and np.ndim(as_numbers(scores[0], "scores")):
        systems = [as_numbers(system, "scores") for system in scores]
    else:
        array = as_numbers(scores, "scores")
        systems = list(array) if array.ndim > 1 and not single and len(array) else [array]
    if len({system.shape for system in systems}) > 1:
        raise InputError("expected the same number of scores from each system")
    if not all(np.isfinite(system).all() for system in systems):
        raise InputError("some scores are NaN or infinite")
    return systems


def _durations(durations: ArrayLike | None, shape: tuple[int, ...]) -> list[np.ndarray]:
    if durations is None:
        return []
    seconds = as_numbers(durations, "durations")
    if seconds.shape not in (shape, (1, *shape), (2, *shape)):
        raise InputError("expected a duration for each trial's test, or two arrays: the enrolments' and the tests'")
    if not ((seconds > 0) & (seconds < np.inf)).all():
        raise InputError("expected durations in seconds, above 0")
    return list(seconds.reshape(-1, math.prod(shape) or 1))


def _features(
    systems: Sequence[np.ndarray], sides: Sequence[np.ndarray], limits: np.ndarray | None, rows: slice | np.ndarray
) -> np.ndarray:
    """A column for each trial: its scores and 1, and then the same times each log duration."""
    first = systems[0][rows]
    x = np.stack([first, *(scores[rows] for scores in systems[1:]), np.ones(len(first))])
    if limits is None:
        return x
    seconds = np.sort([side[rows] for side in sides], axis=0).clip(limits[:, :1], limits[:, 1:])
    return np.concatenate([x, *(x * np.log(row) for row in seconds)])


def _minimise(
    features: Callable[[slice], np.ndarray], is_target: np.ndarray, prior: float, start: np.ndarray
) -> np.ndarray:
    """Logistic regression by Newton steps within a trust region."""
    from scipy.optimize import minimize

    targets = np.count_nonzero(is_target)
    # Relative to the rarer class, so that the ridge and the tolerance mean the same at any prior.
    class_weights = np.array([(1 - prior) / (len(is_target) - targets), prior / targets]) / min(prior, 1 - prior)
    log_odds = math.log(prior / (1 - prior))

    @lru_cache(maxsize=1)  # one pass gives all three
    def evaluate(*point: float) -> tuple[float, np.ndarray, np.ndarray]:
        theta = np.array(point)

        def part(rows: slice) -> tuple[float, np.ndarray, np.ndarray]:
            x, target = features(rows), is_target[rows]
            sign, weight = 1 - 2.0 * target, class_weights.take(target)
            wrong = sign * (theta @ x + log_odds)  # log odds of the wrong class
            loss = softplus(wrong)
            p = np.exp(wrong - loss)
            return weight @ loss, x @ (weight * sign * p), (x * (weight * p * (1 - p))) @ x.T

        loss, gradient, hessian = map(sum, zip(*thread_map(part, spans(len(is_target), CHUNK)), strict=True))
        return loss + RIDGE * theta @ theta / 2, gradient + RIDGE * theta, hessian + RIDGE * np.eye(len(theta))

    result = minimize(
        lambda theta: evaluate(*theta)[:2],
        start,
        jac=True,
        hess=lambda theta: evaluate(*theta)[2],
        method="trust-exact",
        options={"gtol": 1e-7, "initial_trust_radius": 10},
    )
    if np.linalg.norm(result.jac) > 1e-5:
        log.warning("calibration has not converged: %s", result.message)
    return result.x
