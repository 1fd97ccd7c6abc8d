"""Confidence intervals by resampling speakers.

Trials that share a speaker are not independent, so resampling trials gives intervals that are too narrow. Here the
speakers are drawn with replacement, and a trial counts once for each draw of its enrolment's speaker with its test's.
Every system meets the same draws, so the differences between two systems' samples give a paired interval.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from speakerbox.evaluation.metrics import Roc
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import thread_map

Statistics = Callable[[Roc], Sequence[float]]


def linked_speakers(enroll: np.ndarray, test: np.ndarray, is_target: np.ndarray, count: int) -> np.ndarray:
    """A speaker for each of `count` ids: those that a chain of target trials joins are one person."""
    ends = enroll[is_target], test[is_target]
    links = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
    return connected_components(links, directed=False)[1]


class SpeakerBootstrap:
    """The draws for one list of trials. `enroll` and `test` number the speakers on the two sides of each trial."""

    def __init__(self, enroll: np.ndarray, test: np.ndarray, is_target: np.ndarray, replicates: int) -> None:
        # The trials of one kind between two speakers always weigh the same, so they are added up beforehand.
        count = int(max(enroll.max(), test.max())) + 1
        cells, self._cell = _distinct((enroll.astype(np.int64) * count + test) * 2 + is_target)
        speakers, sides = _distinct(np.concatenate(np.divmod(cells // 2, count)))
        self.speakers, self.replicates = len(speakers), replicates
        self._enroll, self._test = sides.astype(np.intp).reshape(2, -1)
        self._test[self._test == self._enroll] = self.speakers  # stands for a factor of 1: each draw meets only itself
        self._is_target, self._kind = is_target, cells % 2

    def samples(
        self, curve: Roc, scores: np.ndarray, statistics: Statistics, costs: Sequence[Callable[[], np.ndarray]]
    ) -> np.ndarray:
        """A row for each replicate: the `statistics` of its curve, then a figure for each of `costs`.

        A cost is given for each trial, and its figure is its mean over targets plus its mean over non-targets.
        """
        size = len(curve.targets)
        level = curve.levels.searchsorted(scores).astype(np.int32)
        bins = 2 * level + (curve.levels.take(level, mode="clip") == scores) + np.int32(size) * self._is_target
        tally = sparse.csc_array((np.ones(len(bins)), (bins, self._cell)), (2 * size, len(self._kind)))
        sums = np.array([np.bincount(self._cell, cost()) for cost in costs]).reshape(-1, len(self._kind))

        def replicate(rng: np.random.Generator) -> Sequence[float] | None:
            drawn = np.append(rng.integers(self.speakers, size=self.speakers), self.speakers)
            copies = np.bincount(drawn).astype(float)
            weights = copies.take(self._enroll) * copies.take(self._test)
            nontargets, targets = counts = (tally @ weights).reshape(2, size)
            if not (totals := counts.sum(axis=1)).all():
                return None
            with np.errstate(invalid="ignore"):  # an infinite cost that is not drawn
                means = sums @ (weights / totals.take(self._kind)) if costs else []
            return [*statistics(Roc(curve.levels, targets, nontargets)), *means]

        return _repeat(replicate, self.replicates)


def resample_trials(curve: Roc, statistics: Statistics, replicates: int) -> np.ndarray:
    """A row of `statistics` for each replicate, where nothing is known of the speakers."""

    def replicate(rng: np.random.Generator) -> Sequence[float]:
        drawn = (rng.multinomial(counts.sum(), counts / counts.sum()) for counts in (curve.targets, curve.nontargets))
        return statistics(Roc(curve.levels, *drawn))

    return _repeat(replicate, replicates)


def _repeat(replicate: Callable[[np.random.Generator], Sequence[float] | None], count: int) -> np.ndarray:
    results = thread_map(lambda number: replicate(np.random.default_rng([0, number])), range(count))
    rows = [row for row in progress(results, "bootstrap", count) if row is not None]
    if len(rows) < count / 2:
        raise InputError("too few speakers for a bootstrap: most samples lack one kind of trial")
    return np.array(rows)


def _distinct(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes, and each code's place among them. Counting is ten times as fast as sorting, where it fits."""
    if codes.max() > 4 * len(codes):
        values, places = np.unique(codes, return_inverse=True)
        return values, places.astype(np.int32)
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (present.cumsum(dtype=np.int32) - 1)[codes]
