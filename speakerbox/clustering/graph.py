"""What clustering needs to know about one similarity, computed once and shared by any number of runs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.vectors.duplicates import first_twins
from speakerbox.vectors.neighbours import NeighbourPart, Neighbours, find_neighbours, merge_parts
from speakerbox.vectors.similarity import AnySimilarity, Similarity, extremes

EXACT_QUANTILES = 5000  # up to this many points, a quantile is that of all pairs
SAMPLE_GROUP = 256  # above, it is that of the pairs within at most this many random groups of this size


@dataclass(frozen=True)
class Points:
    """The distinct vectors. Twins tie exactly and add no evidence, so they are clustered as one point."""

    similarity: AnySimilarity  # among the P points
    first: np.ndarray  # (P,) each point's first row
    of_row: np.ndarray  # (N,) each row's point
    shuffled: np.ndarray  # (P,) a seeded random order of the points, the same whatever the order of the rows


def distinct_points(s: AnySimilarity) -> Points:
    if not isinstance(s, AnySimilarity):
        raise InputError(f"expected a similarity, such as cosine_similarity(vectors), got {type(s).__name__}")
    if len(s) == 0:
        raise InputError("there are no vectors to cluster")
    # The mean similarity to all points depends on no order of rows or dimensions, and twins share it.
    if isinstance(s, Similarity):
        key = np.einsum("ij,j->i", s.u, s.u.mean(0, dtype=np.float64).astype(np.float32)) + s.q
        described_by = s.u, s.q
    else:
        key, described_by = s.matrix.mean(1, dtype=np.float64), (s.matrix, s.matrix.T)
    if not np.isfinite(key).all():
        raise InputError("the similarities hold NaN or infinity")
    first, of_row = np.unique(first_twins(key, *described_by), return_inverse=True)
    if len(first) < len(s):
        s = s.take(first)
    return Points(s, first, of_row, np.random.default_rng(0).permutation(np.argsort(key[first], kind="stable")))


@dataclass(frozen=True)
class NeighbourGraph:
    points: Points
    neighbours: Neighbours

    @cached_property
    def pairs(self) -> np.ndarray:
        """The sorted similarities of all pairs i != j, or of a seeded sample of them."""
        s, order = self.points.similarity, self.points.shuffled
        exact = len(s) <= EXACT_QUANTILES

        def values(span: slice) -> np.ndarray:
            rows = order[span]
            columns = order[span.start if s.symmetric else 0 :] if exact else rows
            offset = span.start if exact and not s.symmetric else 0
            i, j = np.ogrid[offset : offset + len(rows), : len(columns)]
            return s.block(rows, columns)[i < j if s.symmetric else i != j]

        pairs = np.concatenate(list(thread_map(values, spans(len(s), SAMPLE_GROUP)[:SAMPLE_GROUP])))
        pairs.sort()
        return pairs

    def quantile(self, share: float) -> float:
        """A quantile of the similarities of pairs i != j, interpolated as numpy's is. 0 and 1 are always exact."""
        s = self.points.similarity
        if len(s) < 2:
            return 0.0
        if share == 1:
            return float(self.neighbours.value[:, 0].max())
        if share == 0 and len(s) > EXACT_QUANTILES:
            return extremes(s)[0] if isinstance(s, Similarity) else float(s.matrix[~np.eye(len(s), dtype=bool)].min())
        copies = 1 + s.symmetric  # one value stands for both (i, j) and (j, i)
        at = share * (copies * len(self.pairs) - 1)
        return float(np.interp(at % 1, [0, 1], self.pairs[[math.floor(at) // copies, math.ceil(at) // copies]]))


def neighbour_graph(s: AnySimilarity, parts: Iterable[NeighbourPart] | None = None) -> NeighbourGraph:
    """Search for the neighbours, or merge the `parts` that jobs found among the distinct points."""
    points = distinct_points(s)
    s = points.similarity
    return NeighbourGraph(points, find_neighbours(s) if parts is None else merge_parts(s, parts))


def describe_clusters(labels: np.ndarray) -> str:
    sizes = np.bincount(labels)
    return (
        f"{len(labels)} vectors in {len(sizes)} clusters of {sizes.min()} to {sizes.max()} "
        f"(median {np.median(sizes):g}, {np.sum(sizes == 1)} singletons)"
    )
