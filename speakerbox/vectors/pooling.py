"""The means of groups of vectors, computed a block at a time, so that a large set is never held twice."""

from collections.abc import Callable, Iterator

import numpy as np

from speakerbox.runtime.jit import kernel
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.vectors.transform import Transform, length_normalise

BLOCK = 2048


class Pooled:
    """Row g is the mean of the transformed vectors whose `group` is g, at their length. Group -1 is left out."""

    def __init__(self, raw: np.ndarray, transform: Transform, group: np.ndarray, weights: np.ndarray) -> None:
        self.raw, self.transform = raw, transform
        self.sizes = np.bincount(group + 1)[1:]
        self.members = np.argsort(group, kind="stable")[len(group) - self.sizes.sum() :]
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.weights = (np.bincount(group + 1, weights)[1:] / self.sizes).astype(np.float32)

    def __len__(self) -> int:
        return len(self.sizes)

    def first(self, values: np.ndarray) -> np.ndarray:
        """Each group's value, given each vector's."""
        return values[self.members[self.starts]]

    def __getitem__(self, groups: np.ndarray) -> np.ndarray:
        sizes = self.sizes[groups]
        owner = np.repeat(np.arange(len(groups)), sizes)
        rows = self.members[(self.starts[groups] - np.cumsum(sizes) + sizes)[owner] + np.arange(len(owner))]
        if len(rows) == len(groups):
            return self.transform.apply(self.raw[rows]).astype(np.float32, copy=False)
        sums = np.zeros((len(groups), self.transform.output_dim), np.float32)
        for part in spans(len(rows), BLOCK):
            x = self.transform.apply(self.raw[rows[part]]).astype(np.float32, copy=False)
            add_rows(sums, owner[part], x, np.ones(len(x), np.float32))
        return length_normalise(sums) if self.transform.length_norm else sums / sizes[:, None].astype(np.float32)

    def map[T](self, function: Callable[[np.ndarray, np.ndarray], T], groups: np.ndarray | None = None) -> Iterator[T]:
        """`function(numbers, rows)` for each block of these groups, or of all, in order and on all threads."""
        chosen = np.arange(len(self)) if groups is None else groups
        return thread_map(lambda part: function(chosen[part], self[chosen[part]]), spans(len(chosen), BLOCK))

    def moments(self, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean of the rows, and their weighted scatter about it."""

        def block(numbers: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            root = np.sqrt(self.weights[numbers])
            x *= root[:, None]
            return root @ x, x.T @ x, float(root @ root)

        dim = self.transform.output_dim
        first, second, weight = np.zeros(dim), np.zeros((dim, dim)), 0.0
        for part in self.map(block, groups):
            first, second, weight = first + part[0], second + part[1], weight + part[2]
        return first / weight, second - np.outer(first, first) / weight

    def sums(self, labels: np.ndarray, mean: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """The weighted sum of row - mean for each label. `labels` has one for each of `groups`."""
        sums, centre = np.zeros((labels.max() + 1, len(mean)), np.float32), mean.astype(np.float32)
        blocks = self.map(lambda numbers, x: (np.subtract(x, centre, out=x), self.weights[numbers]), groups)
        for part, (x, weights) in zip(spans(len(labels), BLOCK), blocks, strict=True):
            add_rows(sums, labels[part], x, weights)
        return sums


@kernel
def add_rows(sums: np.ndarray, labels: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(x)):
        row, weight = sums[labels[i]], weights[i]
        for d in range(x.shape[1]):
            row[d] += weight * x[i, d]
