"""PLDA log-likelihood ratios for any numbers of enrolment and test vectors (Liu, Yu and Li, Eq. 5 and 9).

Where the within-speaker covariance is I and the between-speaker covariance diag(psi), n vectors with sum s have,
up to terms that cancel, the log likelihood of coming from one speaker

    L(n, s) = 1/2 sum_d ( psi_d s_d^2 / (1 + n psi_d) - log(1 + n psi_d) ),

so Eq. 9 is L(n1 + n2, s1 + s2) - L(n1, s1) - L(n2, s2), with no block matrix.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np

from speakerbox.plda.model import Plda, pair_factors
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import spans
from speakerbox.scoring.normalisation import COHORT_TOP, normalised
from speakerbox.scoring.scorers import (
    ALL,
    FactorScorer,
    Groups,
    Scorer,
    check_groups,
    check_pairs,
    check_sides,
    group_means,
    group_sizes,
    map_rows,
    room_for,
    worth_compiling,
)

Mode = Literal["joint", "vector-mean", "score-mean"]
KaldiNorm = Literal["model", "simple", "none"]


def plda_scorer(
    model: Plda,
    enroll: np.ndarray,
    test: np.ndarray,
    enroll_groups: Groups = None,
    test_groups: Groups = None,
    *,
    mode: Mode = "joint",
    enroll_counts: np.ndarray | None = None,
    kaldi_norm: KaldiNorm = "model",
    cohort: np.ndarray | None = None,
    cohort_top: int = COHORT_TOP,
    overwrite: bool = False,
) -> Scorer:
    """Score raw `enroll` vectors against raw `test` vectors, singly or in groups of rows.

    "joint" is the generalised hypothesis test, "vector-mean" scores each group's mean as one vector, and "score-mean"
    averages the scores of all pairs. `enroll_counts` says of how many vectors each enrolment is already the mean, as
    Kaldi's num_utts.ark does. `kaldi_norm` applies to models read from Kaldi's files only. With a `cohort` of
    unlabelled vectors, the scores are normalised by each side's `cohort_top` highest against it. `overwrite` lets
    the scorer use the memory of `enroll` and `test`.
    """
    if not isinstance(model, Plda):
        raise InputError(f"expected a Plda, as read_plda gives, got a {type(model).__name__}")
    for name, value, choices in ("mode", mode, get_args(Mode)), ("kaldi_norm", kaldi_norm, get_args(KaldiNorm)):
        if not isinstance(value, str) or value not in choices:
            raise InputError(f"expected a {name} of {', '.join(choices)}, got {value!r}")
    check_sides(enroll, test)
    check_groups(enroll, enroll_groups)
    check_groups(test, test_groups)
    plain = counted = partial(_scorer, model, mode, kaldi_norm, None)
    if enroll_counts is not None:
        if mode != "joint" or enroll_groups is not None:
            raise InputError("counts describe vectors that are already means, so they exclude groups and other modes")
        counts = np.asarray(enroll_counts)
        if (
            counts.shape != (len(enroll),)
            or counts.dtype.kind not in "fiu"
            or not ((counts >= 1) & (counts < np.inf)).all()
        ):
            raise InputError(f"expected a count of at least 1 for each of the {len(enroll)} enrolment vectors")
        counted = partial(_scorer, model, mode, kaldi_norm, counts)
    scorer = counted(enroll, test, enroll_groups, test_groups, overwrite and cohort is None)
    return normalised(scorer, (counted, enroll, enroll_groups), (plain, test, test_groups), cohort, cohort_top)


def _scorer(
    model: Plda,
    mode: Mode,
    kaldi_norm: KaldiNorm,
    enroll_counts: np.ndarray | None,
    enroll: np.ndarray,
    test: np.ndarray,
    enroll_groups: Groups,
    test_groups: Groups = None,
    overwrite: bool = False,
) -> Scorer:
    psi = model.speaker_psi.astype(np.float64)
    same = test is enroll and test_groups is enroll_groups and enroll_counts is None
    overwrite = overwrite and (same or not np.may_share_memory(enroll, test))

    def side(raw: np.ndarray, groups: Groups, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The sum s and the count n of each thing to score."""
        x = map_rows(lambda i: model.project(raw[i]), room_for(raw, len(psi), overwrite))
        x = x if mode == "score-mean" else group_means(x, groups)
        n = group_sizes(x, groups if mode == "joint" else None) if counts is None else counts
        if model.kaldi_norm:
            map_rows(lambda i: _kaldi_normalise(x[i], n[i], psi, kaldi_norm), x)
        if (n > 1).any():
            x *= n[:, None]
        return x, n

    s1, n1 = side(enroll, enroll_groups, enroll_counts)
    s2, n2 = (s1, n1) if same else side(test, test_groups)
    if not (len(n1) and len(n2)) or np.ptp(n1) or np.ptp(n2):
        return JointScorer(psi, s1, n1, _likelihood(psi, n1, s1), s2, n2, _likelihood(psi, n2, s2))

    def factor(s: np.ndarray, own: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        """One side's share of the score, overwriting s."""

        def part(i: slice) -> np.ndarray:
            s[i], offset = pair_factors(s[i].astype(np.float64), psi, own, other)
            return offset

        return s, map_rows(part, np.empty(len(s)))

    u, a = factor(s1, n1[0], n2[0])
    v, b = (u, a) if same else factor(s2, n2[0], n1[0])
    if mode == "score-mean":  # the score is linear in each side's factors
        u, a = group_means(u, enroll_groups), group_means(a, enroll_groups)
        v, b = group_means(v, test_groups), group_means(b, test_groups)
    return FactorScorer(u, v, a, b)


def _kaldi_normalise(x: np.ndarray, n: np.ndarray, psi: np.ndarray, how: KaldiNorm) -> np.ndarray:
    """Scale means of n vectors as ivector-plda-scoring does: to the length that the model expects, or to sqrt(D)."""
    if how == "none":
        return x
    counts, which = np.unique(n, return_inverse=True)
    precision = (1 / (psi + 1 / counts[:, None])).astype(x.dtype)[which] if how == "model" else 1
    squares = np.vecdot(x * precision, x)
    return x * np.sqrt(x.shape[1] / np.where(squares > 0, squares, 1))[:, None]


def _terms(psi: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """L(n[i], s) = weights[which[i]] . s^2 + constants[which[i]]"""
    counts, which = np.unique(n, return_inverse=True)
    spread = 1 + counts[:, None] * psi
    return psi / spread / 2, -np.log(spread).sum(axis=1) / 2, which


def _likelihood(psi: np.ndarray, n: np.ndarray, s: np.ndarray) -> np.ndarray:
    weights, constants, which = _terms(psi, n)

    def part(i: slice) -> np.ndarray:
        squares = np.square(s[i], dtype=np.float64)
        return constants[which[i]] + np.vecdot(squares, weights if len(weights) == 1 else weights[which[i]])

    return map_rows(part, np.empty(len(s)))


@dataclass(frozen=True)
class JointScorer:
    """Eq. 9 where the counts vary, so that the score has no single pair of factors."""

    psi: np.ndarray
    s1: np.ndarray  # (enrolments, rank) sums
    n1: np.ndarray  # counts
    l1: np.ndarray  # L(n1, s1)
    s2: np.ndarray
    n2: np.ndarray
    l2: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.s1), len(self.s2)

    def matrix(self, rows: slice = ALL, columns: slice = ALL, dtype: type = np.float64) -> np.ndarray:
        s1: np.ndarray = np.asarray(self.s1[rows], dtype)
        s2: np.ndarray = np.asarray(self.s2[columns], dtype)
        n2, l2 = self.n2[columns], self.l2[columns]

        def against(same: slice | np.ndarray, count: int) -> np.ndarray:
            """The columns of the tests that have this count."""
            weights, constants, which = _terms(self.psi, self.n1[rows] + count)
            weights = weights.astype(dtype)
            twice = (2 * weights)[which] * s1
            block = twice @ s2[same].T
            block += (np.vecdot(twice, s1) / 2 + constants[which] - self.l1[rows]).astype(dtype)[:, None]
            block += (weights @ np.square(s2[same]).T - l2[same]).astype(dtype)[which]
            return block

        if len(counts := np.unique(n2)) == 1:
            return against(ALL, counts[0])
        scores: np.ndarray = np.empty((len(s1), len(s2)), dtype)
        for count in counts:
            scores[:, n2 == count] = against(n2 == count, count)
        return scores

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows, columns = check_pairs(rows, columns, self.shape)
        weights, constants, which = _terms(self.psi, self.n1[rows] + self.n2[columns])
        scores = constants[which] - self.l1[rows] - self.l2[columns]
        if worth_compiling(2 * len(rows) * len(self.psi)):
            from speakerbox.scoring.kernels import add_weighted_squares

            add_weighted_squares(self.s1, self.s2, rows, columns, weights, which, scores)
        else:
            for part in spans(len(rows), 256):
                s = np.add(self.s1[rows[part]], self.s2[columns[part]], dtype=np.float64)
                scores[part] += np.vecdot(s * s, weights[which[part]])
        return scores
