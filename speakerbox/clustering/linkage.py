"""Greedy average linkage along the edges of a neighbour graph, with a threshold of its own for each pair."""

import numpy as np

from speakerbox.runtime.jit import kernel
from speakerbox.vectors.neighbours import Neighbours


def link(
    u: np.ndarray, lists: Neighbours, chance: float, floor: np.ndarray, tags: np.ndarray | None = None
) -> np.ndarray:
    """Group unit vectors u (N, D), which are overwritten. Returns group numbers from 0.

    Edges are taken from the clearest down. An edge joins its two groups if their mean cosine exceeds both `chance` and
    the geometric mean of their `floor`s, and they hold no two different `tags` from 0 up.
    """
    limits, chance = np.column_stack([np.sqrt(floor), np.ones(len(u))]).astype(np.float32), max(chance, 1e-6)
    edges = _edges(lists.index, lists.value, chance, limits)
    edges.sort()
    tags = np.full(len(u), -1) if tags is None else tags.astype(np.int64)
    return np.unique(_join(u, lists.index, edges, chance, limits, tags), return_inverse=True)[1].astype(np.int32)


@kernel(inline="always")
def _threshold(chance: float, limits: np.ndarray, a: int, b: int) -> float:
    """A row of `limits` holds the sum of the roots of a group's floors, and its size."""
    return max(chance, limits[a, 0] * limits[b, 0] / (limits[a, 1] * limits[b, 1]))


@kernel
def _edges(index: np.ndarray, value: np.ndarray, chance: float, limits: np.ndarray) -> np.ndarray:
    """The pairs above their threshold, as keys: the bits of threshold / cosine above the place in the lists."""
    edges, count = np.empty(index.size, np.int64), 0
    for a in range(len(index)):
        for k in range(index.shape[1]):
            threshold = _threshold(chance, limits, a, index[a, k])
            if value[a, k] > threshold:
                bits = np.int64(np.float32(threshold / value[a, k]).view(np.int32))
                edges[count], count = bits << 32 | (a * index.shape[1] + k), count + 1
    return edges[:count]


@kernel
def root(parent: np.ndarray, i: int) -> int:
    """The representative of i in a union-find forest."""
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@kernel(fastmath={"reassoc", "contract"})
def _join(
    sums: np.ndarray, index: np.ndarray, edges: np.ndarray, chance: float, limits: np.ndarray, tags: np.ndarray
) -> np.ndarray:
    parent = np.arange(len(sums))
    for edge in edges:
        row, place = divmod(edge & 0xFFFFFFFF, index.shape[1])
        a, b = root(parent, row), root(parent, np.int64(index[row, place]))
        if a == b or (tags[a] != tags[b] and min(tags[a], tags[b]) >= 0):
            continue
        product = np.float32(0)
        for d in range(sums.shape[1]):
            product += sums[a, d] * sums[b, d]
        if product > _threshold(chance, limits, a, b) * limits[a, 1] * limits[b, 1]:
            a, b = min(a, b), max(a, b)
            parent[b], tags[a] = a, max(tags[a], tags[b])
            sums[a] += sums[b]
            limits[a] += limits[b]
    for i in range(len(parent)):
        parent[i] = parent[parent[i]]
    return parent
