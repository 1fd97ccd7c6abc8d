"""The default's similarity: the cosine between two clusters' speaker factors, and how high it gets by chance.

Where the within-speaker covariance is I and the between-speaker one diag(psi), a cluster of n units with the sum s has

    the speaker factor   E[beta]_d = sqrt(psi_d) s_d / (1 + n psi_d)          (beta as in Liu, Yu and Li's Eq. 6)
    the reliability      r = sum_d r_d^2 / sum_d r_d,   r_d = n psi_d / (1 + n psi_d)

Two clusters of one speaker would have the cosine sqrt(r r') if all their units were independent.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from speakerbox.plda.model import Covariances
from speakerbox.plda.shrinkage import Estimate, Shrinkage, first_guess
from speakerbox.plda.statistics import SpeakerStats
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.vectors.transform import Spectrum, length_normalise, steepness

BLOCK = 2048


@dataclass(frozen=True)
class Metric:
    """A PLDA model in its diagonal form."""

    projection: np.ndarray
    psi: np.ndarray

    @classmethod
    def first(cls, total: np.ndarray, count: int) -> Metric:
        """Before any cluster: partial whitening, with a third of the variance between speakers in every direction."""
        projection = Spectrum.of(total, count).capping()
        within = 2 / 3 * np.vdot(projection, total @ projection) / (count * len(total))
        psi = np.full(len(total), 0.5, np.float32)
        return cls((projection / np.sqrt(within or 1)).astype(np.float32), psi)

    @classmethod
    def trained(cls, estimate: Estimate, counts: np.ndarray) -> Metric:
        """The fewer the clusters, the more psi is flattened: a model that fits each of them would keep all apart."""
        variances = np.linalg.eigvalsh(np.add(*estimate.covariances))
        model = estimate.shrunk(Shrinkage(first_guess(variances, counts).within, 0))
        room = len(variances) * (1 + steepness(variances))
        weight = room / (room + np.count_nonzero(counts > 1))
        psi = np.maximum((1 - weight) * model.psi + weight * model.psi.mean(), 1e-4)
        return cls(np.ascontiguousarray(model.projection, np.float32), psi.astype(np.float32))

    def rescaled(self, covariances: Covariances) -> Metric:
        """The same directions, with one psi for all that fits these covariances."""
        precision = self.projection @ self.projection.T
        between, within = (np.vdot(precision, c) / len(self.psi) for c in covariances)
        psi = np.full(len(self.psi), max(between / within, 1e-4), np.float32)
        return Metric(self.projection / np.float32(np.sqrt(within)), psi)

    def reliability(self, n: np.ndarray) -> np.ndarray:
        grid = np.geomspace(1 / 16, 1 << 16, 161)[:, None]
        r = grid * self.psi / (1 + grid * self.psi)
        return np.interp(np.log(n), np.log(grid[:, 0]), (r * r).sum(axis=1) / r.sum(axis=1))


@dataclass(frozen=True)
class Factors:
    """Of K clusters."""

    u: np.ndarray  # (K, D) speaker factors at length 1
    weight: np.ndarray  # (K,) n
    spread: float  # the standard deviation of the cosine between two of them

    @classmethod
    def of(cls, stats: SpeakerStats, metric: Metric) -> Factors:
        """Takes over the array of sums."""
        u, n, psi = stats.sums, stats.weights.astype(np.float32), metric.psi

        def project(rows: slice) -> np.ndarray:
            beta = u[rows] @ metric.projection
            beta *= np.sqrt(psi) / (1 + n[rows, None] * psi)
            u[rows] = length_normalise(beta)
            return u[rows].T @ u[rows]

        gram = sum(thread_map(project, spans(len(u), BLOCK)), np.zeros((u.shape[1],) * 2))
        squares = (np.vdot(gram, gram) - len(u)) / len(u) ** 2  # of all cosines, less each one's with itself
        return cls(u, n, float(np.sqrt(max(squares, 0.25 / u.shape[1]))))


def deviations(cosine: np.ndarray, spread: float) -> np.ndarray:
    """Cosines in standard deviations from 0. Fisher's transformation makes them normal in few dimensions too."""
    return np.arctanh(np.clip(cosine, -0.9999, 0.9999)) / spread


def chance_level(best: np.ndarray, among: int, false_discoveries: float) -> float:
    """The least deviation to accept, given each point's `best` `among` so many, by Benjamini and Hochberg's rule.

    Chance then explains at most `false_discoveries` of those accepted. If most speakers appear once, the level rises.
    """
    p = np.sort(-np.expm1(among * np.log1p(-ndtr(-np.maximum(best, -5, dtype=np.float64)))))
    passed = np.flatnonzero(p <= false_discoveries * np.arange(1, len(p) + 1) / len(p))
    limit = false_discoveries * (passed[-1] + 1 if len(passed) else 0.1) / len(p)
    return float(-ndtri(-np.expm1(np.log1p(-limit) / among)))
