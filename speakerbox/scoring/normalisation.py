"""Adaptive symmetric score normalisation (AS-norm) against an unlabelled cohort."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from operator import is_

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.scoring.scorers import ALL, Groups, Scorer, check_sides
from speakerbox.vectors.duplicates import first_twins

log = logging.getLogger(__name__)

COHORT_TOP = 300
CELLS = 1 << 22  # cohort scores that a thread holds at a time

MakeScorer = Callable[[np.ndarray, np.ndarray, Groups], Scorer]
"""From one side's vectors, the cohort and that side's groups."""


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

    def matrix(self, rows: slice = ALL, columns: slice = ALL, dtype: type = np.float64) -> np.ndarray:
        return self._normalise(self.scorer.matrix(rows, columns, dtype), (rows, None), columns)

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._normalise(self.scorer.pairs(rows, columns), rows, columns)

    def _normalise(self, s: np.ndarray, i: np.ndarray | tuple[slice, None], j: np.ndarray | slice) -> np.ndarray:
        e, t = self.enroll, self.test
        a, b = 0.5 / e.deviation[i], 0.5 / t.deviation[j]
        s *= a.astype(s.dtype) + b.astype(s.dtype)
        s -= (a * e.mean[i]).astype(s.dtype)
        s -= (b * t.mean[j]).astype(s.dtype)
        return s


def normalised(
    scorer: Scorer,
    enroll: tuple[MakeScorer, np.ndarray, Groups],
    test: tuple[MakeScorer, np.ndarray, Groups],
    cohort: np.ndarray | None,
    top: int,
) -> Scorer:
    """`scorer` normalised against the cohort, if there is one. Each side says how it is scored against that."""
    if cohort is None or 0 in scorer.shape:
        return scorer
    check_sides(enroll[1], cohort)
    if not isinstance(top, Integral) or top < 2 or len(cohort) < 2:
        raise InputError("score normalisation needs a whole number of cohort scores for each vector, and at least 2")
    if top > len(cohort):
        log.info("the cohort has only %d vectors, so all of them are used", len(cohort))
    first = cohort_statistics(*enroll, cohort, top)
    return NormalisedScorer(
        scorer, first, first if all(map(is_, enroll, test, strict=True)) else cohort_statistics(*test, cohort, top)
    )


def cohort_statistics(
    make_scorer: MakeScorer, vectors: np.ndarray, groups: Groups, cohort: np.ndarray, top: int
) -> CohortStatistics:
    """Statistics of the `top` highest scores that `make_scorer(vectors, cohort, groups)` gives each vector or group.

    A cohort vector equal to the scored one, or to one of its group, is the same recording and is left out.
    """
    scorer, twins = make_scorer(vectors, cohort, groups), _twins(vectors, cohort, groups)
    top = min(top, len(cohort))

    def work(rows: slice) -> np.ndarray:
        scores = np.empty((len(twins[rows]), len(cohort)), np.float32)
        for columns in spans(len(cohort), 1024):
            scores[:, columns] = scorer.matrix(rows, columns, np.float32)  # the rounding averages out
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
            "use a cohort of distinct recordings, or more of its scores"
        )
    return CohortStatistics(mean, deviation)


def _twins(vectors: np.ndarray, cohort: np.ndarray, groups: Groups) -> list[list[int]]:
    """For each vector or group, the rows of the cohort that are copies of it."""
    # Only rows that agree in their first value are worth copying and comparing.
    a, b = cohort[:, 0].astype(np.float32), vectors[:, 0].astype(np.float32)
    theirs, ours = np.flatnonzero(np.isin(a, b)), np.flatnonzero(np.isin(b, a))
    both = np.vstack([cohort[theirs], vectors[ours]], dtype=np.float32, casting="unsafe")
    first = first_twins(both[:, 0], both).tolist()
    places: dict[int, list[int]] = {}
    for twin, j in zip(first, theirs.tolist(), strict=False):
        places.setdefault(twin, []).append(j)
    own: list[list[int]] = [[]] * len(vectors)
    for twin, i in zip(first[len(theirs) :], ours.tolist(), strict=True):
        own[i] = places.get(twin, [])
    return own if groups is None else [[j for i in group for j in own[i]] for group in groups]
