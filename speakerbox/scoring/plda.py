"""PLDA log-likelihood ratios for any numbers of enrolment and test vectors (Liu, Yu and Li, Eq. 5 and 9).

Where the within-speaker covariance is I and the between-speaker covariance diag(psi), n vectors with sum s have,
up to terms that cancel, the log likelihood of coming from one speaker

    L(n, s) = 1/2 sum_d ( psi_d s_d^2 / (1 + n psi_d) - log(1 + n psi_d) ),

so Eq. 9 is L(n1 + n2, s1 + s2) - L(n1, s1) - L(n2, s2), with no block matrix.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from speakerbox.plda.model import Plda, pair_factors
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import spans
from speakerbox.scoring.scorers import (
    ALL,
    FactorScorer,
    Groups,
    Scorer,
    check_pairs,
    check_sides,
    group_means,
    group_sizes,
    map_rows,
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
) -> Scorer:
    """Score raw `enroll` vectors against raw `test` vectors, singly or in groups of rows.

    "joint" is the generalised hypothesis test, "vector-mean" scores each group's mean as one vector, and "score-mean"
    averages the scores of all pairs. `enroll_counts` says of how many vectors each enrolment is already the mean, as
    Kaldi's --num-utts does. `kaldi_norm` applies to models read from Kaldi's files only.
    """
    if mode not in ("joint", "vector-mean", "score-mean"):
        raise InputError(f"expected the mode joint, vector-mean or score-mean, got {mode}")
    if enroll_counts is not None and (mode != "joint" or enroll_groups is not None):
        raise InputError("--num-utts describes vectors that are already means: it excludes --enroll-map and --mode")
    check_sides(enroll, test)
    psi = model.speaker_psi.astype(np.float64)

    def side(raw: np.ndarray, groups: Groups, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The sum s and the count n of each thing to score."""
        x = map_rows(lambda i: model.project(raw[i]), np.empty((len(raw), len(psi)), np.float32))
        x = x if mode == "score-mean" else group_means(x, groups)
        n = group_sizes(x, groups if mode == "joint" else None) if counts is None else counts
        if model.kaldi_norm:
            map_rows(lambda i: _kaldi_normalise(x[i], n[i], psi, kaldi_norm), x)
        if (n > 1).any():
            x *= n[:, None]
        return x, n

    s1, n1 = side(enroll, enroll_groups, enroll_counts)
    same = test is enroll and test_groups is enroll_groups and enroll_counts is None
    s2, n2 = (s1, n1) if same else side(test, test_groups)
    if len(np.unique(n1)) != 1 or len(np.unique(n2)) != 1:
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

    def matrix(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        s1, n1, s2, n2 = self.s1[rows].astype(np.float64), self.n1[rows], self.s2[columns], self.n2[columns]
        scores = -self.l1[rows, None] - self.l2[columns]
        for count in np.unique(n2):
            same = ALL if (n2 == count).all() else n2 == count
            t = s2[same].astype(np.float64)
            weights, constants, which = _terms(self.psi, n1 + count)
            weighted = weights[which] * s1
            by_row = np.vecdot(weighted, s1) + constants[which]
            scores[:, same] += 2 * weighted @ t.T + by_row[:, None] + (weights @ np.square(t).T)[which]
        return scores

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows, columns = check_pairs(rows, columns)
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
