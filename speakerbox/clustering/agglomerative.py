"""Exact average-linkage clustering from the factors, in memory linear in N.

The mean similarity between two clusters is the similarity of their mean factors, so a cluster is just another point.
Two clusters that are each other's nearest merge in the greedy algorithm too, so chains of nearest neighbours may find
the merges in any order.

Each cluster keeps a few candidates, and a bound on its similarity to any cluster that holds none of them. A mean
cannot exceed its terms, so merges elsewhere leave the bound true, and a candidate that reaches it is the nearest.
Once the candidates prove no more merges, the clusters that are left, by now far fewer, search for new ones.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from speakerbox.clustering.graph import NeighbourGraph, describe_clusters, distinct_points
from speakerbox.clustering.linkage import root
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jit import kernel
from speakerbox.vectors.neighbours import find_neighbours
from speakerbox.vectors.similarity import AnySimilarity, Similarity

CANDIDATES = 16
CLUSTER_SIZE = 8  # on average, in the default cut. Small, as too many clusters hurt PLDA far less than too few.


@dataclass(frozen=True)
class Cut:
    labels: np.ndarray  # (N,) cluster numbers from 0
    last_merge: float | None  # the mean similarity of the last two clusters that merged
    next_merge: float | None  # and of the two that would be next

    def summary(self) -> str:
        last = "" if self.last_merge is None else f"; last merge at {self.last_merge:.6g}"
        return describe_clusters(self.labels) + last

    def report(self) -> dict[str, Any]:
        counts = {"vectors": len(self.labels), "clusters": int(self.labels.max()) + 1}
        return {**counts, "last_merge": self.last_merge, "next_merge": self.next_merge}


@dataclass(frozen=True)
class Dendrogram:
    """All N - 1 merges by descending mean similarity. Twins come first, at infinity."""

    rows: np.ndarray  # (N - 1, 2) a row of each of the two clusters
    similarity: np.ndarray  # (N - 1,)

    def cut(self, threshold: float | None = None, num_speakers: int | None = None) -> Cut:
        """Merge while the mean similarity is at least `threshold` and more than `num_speakers` clusters are left.

        With neither, leave one cluster for every CLUSTER_SIZE distinct vectors.
        """
        size, twins = len(self.rows) + 1, int(np.isinf(self.similarity).sum())
        if threshold is None and num_speakers is None:
            num_speakers = math.ceil((size - twins) / CLUSTER_SIZE)
        if num_speakers is not None and num_speakers not in range(1, size - twins + 1):
            raise InputError(f"cannot find {num_speakers!r} speakers among {size - twins} distinct vectors")
        count = size - (num_speakers or 1)
        if threshold is not None:
            count = min(count, int(np.sum(self.similarity >= threshold)))
        labels = join_pairs(self.rows[:count], size)
        last = float(self.similarity[count - 1]) if count > twins else None
        return Cut(labels, last, float(self.similarity[count]) if count < size - 1 else None)


def average_linkage(
    similarity: AnySimilarity | NeighbourGraph, *, threshold: float | None = None, num_speakers: int | None = None
) -> Cut:
    """One clustering. For several of one similarity, cut its `dendrogram`."""
    return dendrogram(similarity).cut(threshold, num_speakers)


def dendrogram(similarity: AnySimilarity | NeighbourGraph) -> Dendrogram:
    graph = similarity if isinstance(similarity, NeighbourGraph) else None
    points = similarity.points if isinstance(similarity, NeighbourGraph) else distinct_points(similarity)
    if not isinstance(points.similarity, Similarity):
        raise InputError("average linkage needs vectors or a similarity's factors, not a dense matrix")
    twins = np.flatnonzero(points.first[points.of_row] != np.arange(len(points.of_row)))
    rows, heights = [np.column_stack([points.first[points.of_row[twins]], twins])], [np.full(len(twins), math.inf)]

    s = Similarity(points.similarity.u.copy(), points.similarity.q.copy())  # rows become their clusters' means
    row, weight = points.first, np.bincount(points.of_row).astype(np.float64)
    while (size := len(s)) > 1:
        lists = graph.neighbours if graph else find_neighbours(s, CANDIDATES)
        candidates = lists.index[:, :CANDIDATES].copy()
        bound = np.where(size - 1 > CANDIDATES, lists.value[:, candidates.shape[1] - 1].astype(np.float64), -np.inf)
        graph, parent = None, np.arange(size)
        # Where the lists prove little, as when one cluster swallows the others in turn, scan whole rows for a while.
        for scans in (0, size // 16 + 1):
            pairs, values = _merge(s.u, s.q, weight, parent, candidates, bound, scans)
            rows.append(row[pairs])
            heights.append(values)
            if len(pairs) > size // 4:
                break
        left = np.flatnonzero(parent == np.arange(size))
        s, row, weight = s.take(left), row[left], weight[left]
    height = np.concatenate(heights)
    order = np.argsort(-height, kind="stable")
    return Dendrogram(np.concatenate(rows)[order], height[order])


def join_pairs(pairs: np.ndarray, size: int) -> np.ndarray:
    """Cluster numbers from 0 for `size` rows, once these pairs of them are joined."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (size, size)), directed=False)[1].astype(int)


@kernel(fastmath={"reassoc", "contract"})
def _similarity(u: np.ndarray, q: np.ndarray, a: int, b: int) -> float:
    product = np.float32(0)
    for d in range(u.shape[1]):
        product += u[a, d] * u[b, d]
    return float(product + (q[a] + q[b]))


@kernel
def _rank(
    u: np.ndarray,
    q: np.ndarray,
    parent: np.ndarray,
    a: int,
    among: np.ndarray,
    candidates: np.ndarray,
    bound: np.ndarray,
    values: np.ndarray,
) -> None:
    """Make a's candidates the nearest clusters that hold `among`, in order, with -1 for none.

    `values` gets their similarities, and a's bound rises to cover those that did not fit.
    """
    best = candidates[a]
    best[:], values[:] = -1, -np.inf
    for member in among:
        b = root(parent, member) if member >= 0 else a
        known = b == a
        for c in best:
            known |= b == c
        if known:
            continue
        s = _similarity(u, q, a, b)
        bound[a] = max(bound[a], min(s, values[-1]))
        at = len(best)
        while at > 0 and s > values[at - 1]:
            if at < len(best):
                best[at], values[at] = best[at - 1], values[at - 1]
            at -= 1
        if at < len(best):
            best[at], values[at] = b, s


@kernel
def _merge(
    u: np.ndarray,
    q: np.ndarray,
    weight: np.ndarray,
    parent: np.ndarray,
    candidates: np.ndarray,
    bound: np.ndarray,
    scans: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Make, in place, the merges that the candidates and up to `scans` whole rows prove. Returns them."""
    size, width = candidates.shape
    pairs, heights, merges = np.empty((size, 2), np.int64), np.empty(size), 0
    chain, link = np.empty(size, np.int64), np.empty(size)  # link: each one's similarity to the one before
    blocked = np.zeros(size, np.bool_)  # in the chain, or in an earlier one that ended unproven
    everyone, among, values = np.arange(size).astype(np.int32), np.empty(2 * width, np.int32), np.empty(width)
    scanned = 0
    for start in range(size):
        length = 0
        while length or not blocked[root(parent, start)]:
            if not length:
                chain[0], link[0], length = root(parent, start), -np.inf, 1
            a, before = chain[length - 1], link[length - 1]
            blocked[a] = True
            among[:width] = candidates[a]
            _rank(u, q, parent, a, among[:width], candidates, bound, values)
            if max(values[0], before) < bound[a]:
                if not scans or (scanned >= scans and merges):  # go over the budget rather than merge nothing
                    break
                scanned += 1
                bound[a] = -np.inf
                _rank(u, q, parent, a, everyone, candidates, bound, values)
            b = candidates[a, 0]
            if values[0] > before and not blocked[b]:
                chain[length], link[length] = b, values[0]
                length += 1
                continue
            # Only rounding can lead back into the chain, so that is a tie with the one before.
            if length == 1 or (values[0] > before and not (chain[:length] == b).any()):
                break
            b, length = chain[length - 2], length - 2
            pairs[merges, 0], pairs[merges, 1], heights[merges] = a, b, before
            merges += 1
            share = weight[b] / (weight[a] + weight[b])
            for d in range(u.shape[1]):
                u[a, d] += share * (u[b, d] - u[a, d])
            q[a] += share * (q[b] - q[a])
            bound[a] = (1 - share) * bound[a] + share * bound[b]
            weight[a] += weight[b]
            parent[b], blocked[a] = a, False
            among[:width], among[width:] = candidates[a], candidates[b]
            _rank(u, q, parent, a, among, candidates, bound, values)
    return pairs[:merges].copy(), heights[:merges].copy()
