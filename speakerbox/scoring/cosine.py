"""Cosine scoring, as in the baseline of NIST's i-vector challenge."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.scoring.normalisation import COHORT_TOP, normalised
from speakerbox.scoring.scorers import (
    ALL,
    FactorScorer,
    Groups,
    Scorer,
    check_groups,
    check_sides,
    group_means,
    map_rows,
)
from speakerbox.vectors.transform import Transform, length_normalise


@dataclass(frozen=True)
class _CosineScorer:
    """Rounding to single precision leaves lengths a little off 1. Unless that is undone, equal vectors miss 1."""

    dots: FactorScorer
    row_scales: np.ndarray
    column_scales: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.dots.shape

    def matrix(self, rows: slice = ALL, columns: slice = ALL, dtype: type = np.float64) -> np.ndarray:
        u, v = self.dots.u[rows], self.dots.v[columns]
        if dtype is not np.float32:
            u, v = u * self.row_scales[rows, None], v * self.column_scales[columns, None]
        return np.asarray(u @ v.T, dtype)

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.dots.pairs(rows, columns) * self.row_scales[rows] * self.column_scales[columns]


def _scales(x: np.ndarray) -> np.ndarray:
    """1 / length, to first order."""
    return (3 - np.einsum("id,id->i", x, x, dtype=np.float64)) / 2


def cosine_scorer(
    enroll: np.ndarray,
    test: np.ndarray,
    enroll_groups: Groups = None,
    test_groups: Groups = None,
    *,
    transform: Transform | None = None,
    cohort: np.ndarray | None = None,
    cohort_top: int = COHORT_TOP,
) -> Scorer:
    """Scale each vector to length 1, average each group of rows, scale again, and multiply.

    With a `cohort` of unlabelled vectors, the scores are normalised by each side's `cohort_top` highest against it.
    """
    if not isinstance(transform, Transform | None):
        raise InputError(f"expected a Transform, got a {type(transform).__name__}")
    check_sides(enroll, test)
    check_groups(enroll, enroll_groups)
    check_groups(test, test_groups)

    def unit(raw: np.ndarray, groups: Groups) -> np.ndarray:
        x = np.empty((len(raw), transform.output_dim if transform else raw.shape[1]), np.float32)
        map_rows(lambda i: length_normalise(transform.apply(raw[i]) if transform else raw[i].astype(np.float64)), x)
        return x if groups is None else length_normalise(group_means(x, groups))

    u = unit(enroll, enroll_groups)
    v = u if test is enroll and test_groups is enroll_groups else unit(test, test_groups)
    scorer = _CosineScorer(FactorScorer(u, v, np.zeros(len(u)), np.zeros(len(v))), _scales(u), _scales(v))
    plain = partial(cosine_scorer, transform=transform)
    return normalised(scorer, (plain, enroll, enroll_groups), (plain, test, test_groups), cohort, cohort_top)
