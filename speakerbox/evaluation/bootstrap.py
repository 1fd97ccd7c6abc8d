"""Confidence intervals by resampling speakers or recordings.

Trials that share a speaker or a recording are not independent, so resampling trials gives intervals that are too
narrow. Here the units are resampled, and a trial counts once for each draw of its enrolment's unit with its test's.
"""

from collections.abc import Callable, Sequence

import numpy as np

from speakerbox.evaluation.metrics import Roc, check_trials, roc
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jit import kernel
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import thread_map

CONFIDENCE = 0.95


def bootstrap(
    scores: np.ndarray,
    is_target: np.ndarray,
    statistics: Callable[[Roc], Sequence[float]],
    units: tuple[np.ndarray, np.ndarray] | None = None,
    replicates: int = 200,
    seed: int = 0,
) -> np.ndarray:
    """The 95% percentile interval, as a row (low, high), of each of `statistics`.

    `units` number the speaker or recording on the two sides of each trial. Without them, trials are resampled.
    """
    scores, is_target = check_trials(scores, is_target)
    whole = roc(scores, is_target)

    def draw_trials(rng: np.random.Generator) -> list[np.ndarray]:
        return [rng.multinomial(counts.sum(), counts / counts.sum()) for counts in (whole.targets, whole.nontargets)]

    draw = draw_trials if units is None else _unit_sampler(whole, scores, is_target, *units)

    def replicate(number: int) -> Sequence[float] | None:
        targets, nontargets = draw(np.random.default_rng([seed, number]))
        return statistics(Roc(whole.levels, targets, nontargets)) if targets.any() and nontargets.any() else None

    results = [r for r in progress(thread_map(replicate, range(replicates)), "bootstrap", replicates) if r is not None]
    if len(results) < replicates / 2:
        raise InputError("too few speakers or recordings for a bootstrap: most samples lack one kind of trial")
    return np.quantile(results, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0).T


def _unit_sampler(
    whole: Roc, scores: np.ndarray, is_target: np.ndarray, enroll: np.ndarray, test: np.ndarray
) -> Callable[[np.random.Generator], list[np.ndarray]]:
    level = whole.levels.searchsorted(scores).astype(np.int32)
    bins = 2 * level + (whole.levels.take(level, mode="clip") == scores)
    present = np.union1d(np.flatnonzero(np.bincount(enroll)), np.flatnonzero(np.bincount(test)))

    def draw(rng: np.random.Generator) -> list[np.ndarray]:
        copies = np.bincount(rng.choice(present, len(present)), minlength=present[-1] + 1)
        counts = np.zeros((2, len(whole.targets)), np.int64)
        _count_draws(bins, is_target, enroll, test, copies, counts)
        return list(counts)

    return draw


@kernel
def _count_draws(
    bins: np.ndarray, is_target: np.ndarray, enroll: np.ndarray, test: np.ndarray, copies: np.ndarray, out: np.ndarray
) -> None:
    for k in range(len(bins)):
        e, t = enroll[k], test[k]
        out[0 if is_target[k] else 1, bins[k]] += copies[e] * (1 if e == t else copies[t])
