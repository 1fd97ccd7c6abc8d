"""Vectors in numbered groups: speakers, recordings or clusters."""

from collections.abc import Iterator

import numpy as np

from speakerbox.runtime.threads import spans
from speakerbox.vectors.transform import BLOCK


def number_groups(labels: np.ndarray) -> np.ndarray:
    """Number the labels from 0 as they first appear, so that results do not depend on how groups are named."""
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


def group_sums(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts and sums of the rows of x for labels 0 to K-1."""
    counts = np.bincount(labels)
    sums = np.zeros((len(counts), x.shape[1]))
    for part, rows in groups_by_size(np.argsort(labels, kind="stable"), counts):
        sums[part] = x[rows].sum(axis=1, dtype=np.float64)
    return counts, sums
