"""Adaptive symmetric score normalisation (AS-norm) against an unlabelled cohort."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.scoring.scorers import ALL, FactorScorer, Groups, Scorer

log = logging.getLogger(__name__)

CELLS = 1 << 22  # cohort scores that a thread holds at a time


@dataclass(frozen=True)
class CohortStatistics:
    """Mean and standard deviation of each enrolment's, or each test's, highest cohort scores."""

    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class NormalisedScorer:
    """The mean of the score standardised by its enrolment's statistics and by its test's."""

    scorer: Scorer
    enroll: CohortStatistics
    test: CohortStatistics

    @property
    def shape(self) -> tuple[int, int]:
        return self.scorer.shape

    def matrix(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        return self._normalise(self.scorer.matrix(rows, columns), (rows, None), columns)

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._normalise(self.scorer.pairs(rows, columns), rows, columns)

    def _normalise(self, s: np.ndarray, i: np.ndarray | tuple[slice, None], j: np.ndarray | slice) -> np.ndarray:
        e, t = self.enroll, self.test
        return ((s - e.mean[i]) / e.deviation[i] + (s - t.mean[j]) / t.deviation[j]) / 2


def cohort_statistics(
    make_scorer: Callable[[np.ndarray, np.ndarray, Groups], Scorer],
    vectors: np.ndarray,
    cohort: np.ndarray,
    groups: Groups = None,
    top: int = 300,
) -> CohortStatistics:
    """Statistics of the `top` highest scores that `make_scorer(vectors, cohort, groups)` gives each vector or group.

    A cohort vector equal to the scored one, or to one of its group, is the same recording and is left out.
    """
    if top < 2 or len(cohort) < 2:
        raise InputError("score normalisation needs at least 2 cohort scores for each vector")
    if top > len(cohort):
        log.info("the cohort has only %d vectors, so all of them are used", len(cohort))
    scorer, twins = make_scorer(vectors, cohort, groups), _twins(vectors, cohort, groups)
    top = min(top, len(cohort))
    if isinstance(scorer, FactorScorer):  # twice as fast, and the rounding averages out
        scorer = replace(scorer, precision=np.float32)

    def work(rows: slice) -> np.ndarray:
        scores = np.empty((len(twins[rows]), len(cohort)), np.float32)
        for columns in spans(len(cohort), 1024):
            scores[:, columns] = scorer.matrix(rows, columns)
        for row, own in zip(scores, twins[rows], strict=True):
            if own:
                row[own] = -np.inf
        scores.partition(-top, axis=1)
        best = scores[:, -top:].astype(np.float64)
        usable = best > -np.inf
        count = np.maximum(usable.sum(axis=1), 1)
        mean = best.sum(axis=1, where=usable) / count
        return np.array([mean, np.sqrt(np.square(best - mean[:, None]).sum(axis=1, where=usable) / count)])

    parts = spans(len(twins), min(512, max(128, CELLS // len(cohort))))
    mean, deviation = np.hstack(list(progress(thread_map(work, parts), "cohort", len(parts))))
    if flat := np.count_nonzero(deviation <= 1e-6 * np.maximum(np.abs(mean), 1)):
        raise InputError(
            f"the {top} highest cohort scores are all equal for {flat} of {len(mean)} vectors, so they give no scale; "
            "use a cohort of distinct recordings, or a larger --cohort-top"
        )
    return CohortStatistics(mean, deviation)


def _twins(vectors: np.ndarray, cohort: np.ndarray, groups: Groups) -> list[list[int]]:
    """For each vector or group, the rows of the cohort that are copies of it."""
    places: dict[int, list[int]] = {}
    for j, row in enumerate(cohort):
        places.setdefault(hash(row.astype(np.float32).tobytes()), []).append(j)
    own = [places.get(hash(row.astype(np.float32).tobytes()), []) for row in vectors]
    return own if groups is None else [[j for i in group for j in own[i]] for group in groups]
