"""All that PLDA training needs to know of a labelled set."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerbox.plda.denoising import denoise
from speakerbox.plda.model import Covariances, isotropic
from speakerbox.runtime.threads import spans
from speakerbox.vectors.transform import BLOCK, scatter

# This share of the mean variance is added in every direction, as if the vectors carried faint noise. It keeps the
# within-speaker covariance invertible whatever the data's rank, and EM still climbs one fixed objective.
RIDGE = 1e-6


@dataclass(frozen=True)
class SpeakerStats:
    """Sums over vectors from which `mean` was subtracted."""

    mean: np.ndarray  # (D,)
    size: int  # N
    total: np.ndarray  # (D, D) sum of x x^T
    counts: np.ndarray  # (K,) vectors of each speaker
    sums: np.ndarray  # (K, D) sum of each speaker's vectors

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
        scaled = self.sums / np.sqrt(self.counts)[:, None]
        return scaled.T @ scaled

    def moments(self, without: "SpeakerStats | None" = None) -> Covariances:
        """Closed-form estimates, optionally leaving out some whole speakers."""
        total, within = self.total, self.total - self.between
        size, freedom, pairs = self.size, self.freedom, self.pairs
        if without is not None:
            shift = without.mean - self.mean
            total = total - without.total - without.size * np.outer(shift, shift)
            within = within - (without.total - without.between)
            size, freedom, pairs = size - without.size, freedom - without.freedom, pairs - without.pairs
        return denoise(split_total(total / size, within / freedom), size, freedom, pairs)


def split_total(total: np.ndarray, within: np.ndarray) -> Covariances:
    """What is not within speakers is between them. The ridge keeps `within` invertible."""
    return Covariances(total - within, within + RIDGE * isotropic(total))


def number_speakers(labels: np.ndarray) -> np.ndarray:
    """Number the labels from 0 as they first appear, so that results do not depend on how speakers are named."""
    _, first, index = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index]


def groups_by_size(members: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of equally large groups, which sum as one array: their numbers (G,) and their members (G, size).

    `members` lists those of group 0, then those of group 1, and so on. Empty groups are left out.
    """
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        same = np.flatnonzero(sizes == size)
        for part in spans(len(same), BLOCK // size + 1):
            yield same[part], members[starts[same[part], None] + np.arange(size)]


def speaker_sums(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts and sums of the rows of x for labels 0 to K-1."""
    counts = np.bincount(labels)
    sums = np.zeros((len(counts), x.shape[1]))
    for part, rows in groups_by_size(np.argsort(labels, kind="stable"), counts):
        sums[part] = x[rows].sum(axis=1, dtype=np.float64)
    return counts, sums


def speaker_stats(x: np.ndarray, labels: np.ndarray) -> SpeakerStats:
    counts, sums = speaker_sums(x, labels)
    mean = sums.sum(axis=0) / len(x)
    return SpeakerStats(mean, len(x), scatter(x, mean), counts, sums - counts[:, None] * mean)
