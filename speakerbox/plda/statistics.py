"""All that PLDA training needs to know of a labelled set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerbox.plda.model import Covariances, isotropic
from speakerbox.vectors.groups import group_sums
from speakerbox.vectors.transform import scatter

# This share of the mean variance is added in every direction, as if the vectors carried faint noise. It keeps the
# within-speaker covariance invertible whatever the data's rank, and EM still climbs one fixed objective.
RIDGE = 1e-6


@dataclass(frozen=True)
class SpeakerStats:
    """Sums over vectors from which `mean` was subtracted. The vectors may have weights, which average 1."""

    mean: np.ndarray  # (D,)
    total: np.ndarray  # (D, D) sum of x x^T
    counts: np.ndarray  # (K,) vectors of each speaker
    weights: np.ndarray  # (K,) the sum of their weights
    sums: np.ndarray  # (K, D) sum of each speaker's vectors

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def freedom(self) -> int:
        """The degrees of freedom within speakers."""
        return self.size - len(self.counts)

    @property
    def pairs(self) -> int:
        """The ordered pairs of vectors that share a speaker."""
        return int(self.counts @ (self.counts - 1))

    @cached_property
    def between(self) -> np.ndarray:
        """The part of `total` that the speakers' means account for."""
        total = np.zeros_like(self.total)
        for start in range(0, len(self.sums), 8192):
            part = slice(start, start + 8192)
            scaled = self.sums[part] / np.sqrt(self.weights[part], dtype=self.sums.dtype)[:, None]
            total += scaled.T @ scaled
        return total

    def moments(self, without: SpeakerStats | None = None) -> Covariances:
        """Closed-form estimates, optionally leaving out some whole speakers."""
        total, within, weight, freedom = self.total, self.total - self.between, self.weights.sum(), self.freedom
        if without is not None:
            shift = without.mean - self.mean
            total = total - without.total - without.weights.sum() * np.outer(shift, shift)
            within = within - (without.total - without.between)
            weight, freedom = weight - without.weights.sum(), freedom - without.freedom
        total = total / weight
        within = within / freedom if freedom else total / 2  # singletons show nothing, so any split will do
        return Covariances(total - within, within + RIDGE * isotropic(total))


def speaker_stats(x: np.ndarray, labels: np.ndarray) -> SpeakerStats:
    counts, sums = group_sums(x, labels)
    mean = sums.sum(axis=0) / len(x)
    return SpeakerStats(mean, scatter(x, mean), counts, counts, sums - counts[:, None] * mean)
