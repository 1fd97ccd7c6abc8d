"""Linear calibration and fusion, trained by prior-weighted logistic regression."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speakerbox.evaluation.metrics import check_trials, softplus
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import thread_map

log = logging.getLogger(__name__)

CHUNK = 1 << 15
SAMPLE = 100_000  # trials of each kind that give the starting point
RIDGE = 1e-8  # on standardised scores; keeps the weights finite for separable trials and for identical systems


@dataclass(frozen=True)
class Calibration:
    """The log-likelihood ratio is offset + sum of weights[k] * (system k's score)."""

    weights: np.ndarray
    offset: float

    def apply(self, systems: Sequence[np.ndarray]) -> np.ndarray:
        if len(systems) != len(self.weights):
            raise InputError(f"{len(self.weights)} weights do not fit {len(systems)} systems")
        total = np.full(np.shape(systems[0]), float(self.offset))
        for weight, scores in zip(self.weights, systems, strict=True):
            total += weight * scores
        return total


def train_calibration(systems: Sequence[np.ndarray], is_target: np.ndarray, p_target: float = 0.5) -> Calibration:
    """Minimise the cross entropy at the prior `p_target`, which at 0.5 is Cllr. One system calibrates; several fuse."""
    if not 0 < p_target < 1:
        raise InputError(f"expected a prior between 0 and 1, got {p_target}")
    checked = [check_trials(scores, is_target) for scores in systems]
    systems, is_target = [scores for scores, _ in checked], checked[0][1]
    rng = np.random.default_rng(0)
    kinds = np.flatnonzero(is_target), np.flatnonzero(~is_target)
    sample = np.concatenate([rng.choice(rows, SAMPLE) if len(rows) > SAMPLE else rows for rows in kinds])
    few = [scores[sample].astype(np.float64) for scores in systems]
    centre, scale = np.array([s.mean() for s in few]), np.array([s.std() if np.ptp(s) else 1 for s in few])

    theta = _newton(few, is_target[sample], p_target, centre, scale, np.zeros(len(systems) + 1))
    if len(sample) < len(is_target):
        theta = _newton(systems, is_target, p_target, centre, scale, theta)
    weights = theta[:-1] / scale
    result = Calibration(weights, float(theta[-1] - weights @ centre))
    fused = result.apply(few)
    if fused[is_target[sample]].min() > fused[~is_target[sample]].max():
        log.warning("the training trials are separated without error, so the calibrated scores will be overconfident")
    return result


def _newton(
    systems: Sequence[np.ndarray],
    is_target: np.ndarray,
    prior: float,
    centre: np.ndarray,
    scale: np.ndarray,
    theta: np.ndarray,
) -> np.ndarray:
    """Newton's method with step halving, on the standardised scores and a constant."""
    targets = np.count_nonzero(is_target)
    # Relative to the rarer class, so that the ridge and the tolerance mean the same at any prior.
    class_weights = np.array([(1 - prior) / (len(is_target) - targets), prior / targets]) / min(prior, 1 - prior)
    log_odds = math.log(prior / (1 - prior))

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        def part(start: int) -> tuple[float, np.ndarray, np.ndarray]:
            target = is_target[start : start + CHUNK]
            x = np.ones((len(theta), len(target)))
            for k, scores in enumerate(systems):
                x[k] = (scores[start : start + CHUNK] - centre[k]) / scale[k]
            sign, weight = 1 - 2.0 * target, class_weights.take(target)
            wrong = sign * (theta @ x + log_odds)  # log odds of the wrong class
            loss = softplus(wrong)
            p = np.exp(wrong - loss)
            return weight @ loss, x @ (weight * sign * p), (x * (weight * p * (1 - p))) @ x.T

        loss, gradient, hessian = map(sum, zip(*thread_map(part, range(0, len(is_target), CHUNK)), strict=True))
        return loss + RIDGE * theta @ theta / 2, gradient + RIDGE * theta, hessian + RIDGE * np.eye(len(theta))

    loss, gradient, hessian = evaluate(theta)
    for _ in range(100):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-9 * loss:
            return theta - step
        while (trial := evaluate(theta - step))[0] > loss + 1e-14:
            step /= 2
        theta, (loss, gradient, hessian) = theta - step, trial
    log.warning("calibration has not converged after 100 Newton steps")
    return theta
