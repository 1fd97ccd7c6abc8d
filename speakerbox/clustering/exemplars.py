"""From a set of exemplars to clusters."""

import numpy as np

from speakerbox.runtime.intrinsics import trailing_zeros
from speakerbox.runtime.jit import kernel
from speakerbox.runtime.threads import for_each_span, spans
from speakerbox.vectors.neighbours import Neighbours
from speakerbox.vectors.similarity import TILE, AnySimilarity, Similarity


class Assignment:
    """Each point's most similar exemplar, kept up to date as the exemplars change."""

    def __init__(self, s: AnySimilarity, neighbours: Neighbours) -> None:
        self.s, self.neighbours = s, neighbours
        self.head = neighbours.index[:, :16].copy()  # most points find an exemplar here, and it stays in the cache
        self.is_exemplar = np.zeros(len(s), np.bool_)
        self.exemplar = np.arange(len(s))
        self.value = np.zeros(len(s), np.float32)  # the similarity to it; 0 for an exemplar

    def update(self, is_exemplar: np.ndarray) -> None:
        """There must be at least one exemplar."""
        lists = self.neighbours
        far = np.flatnonzero(_first_listed(self.head, lists.index, lists.value, is_exemplar, self.exemplar, self.value))
        if len(far):
            # With none in its list, a point whose exemplar remains need look at the new ones only.
            remains = is_exemplar[self.exemplar[far]]
            self.value[far[~remains]] = -np.inf
            self._compare(far[remains], np.flatnonzero(is_exemplar & ~self.is_exemplar))
            self._compare(far[~remains], np.flatnonzero(is_exemplar))
        self.is_exemplar = is_exemplar

    def _compare(self, points: np.ndarray, exemplars: np.ndarray) -> None:
        def compare(span: slice) -> None:
            rows = points[span]
            for columns in (exemplars[part] for part in spans(len(exemplars), TILE)):
                block = self.s.block(rows, columns)
                best = block.argmax(1)
                value = block[np.arange(len(rows)), best]
                better = value > self.value[rows]
                self.exemplar[rows[better]], self.value[rows[better]] = columns[best[better]], value[better]

        if len(exemplars):
            for_each_span(compare, len(points), TILE)

    def refine(self, fixed: np.ndarray) -> None:
        """Make each cluster's exemplar the member that suits the others best, and assign again. `fixed` ones stay."""
        members = np.argsort(self.exemplar, kind="stable")
        starts = np.flatnonzero(np.diff(self.exemplar[members], prepend=-1, append=len(members)))
        if isinstance(self.s, Similarity):
            support = _support(self.s.u, self.s.q, members, starts)
        else:
            support = np.empty(len(members))
            for cluster in np.split(members, starts[1:-1]):
                block = self.s.block(cluster, cluster)
                np.fill_diagonal(block, 0)
                support[cluster] = block.sum(0, dtype=np.float64)
        support[fixed] = np.inf
        # In a tie, which every cluster of two is, the exemplar that the messages chose stays.
        ranked = np.lexsort((~self.is_exemplar, -support, self.exemplar))
        is_exemplar = np.zeros(len(members), np.bool_)
        is_exemplar[ranked[starts[:-1]]] = True
        self.update(is_exemplar)


@kernel
def _first_listed(
    head: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    is_exemplar: np.ndarray,
    exemplar: np.ndarray,
    similarity: np.ndarray,
) -> np.ndarray:
    """Assign the points that are exemplars or list one. Flags the others."""
    far = np.zeros(len(index), np.bool_)
    for i in range(len(index)):
        if is_exemplar[i]:
            exemplar[i], similarity[i] = i, 0
            continue
        flags = np.uint64(1) << np.uint64(head.shape[1])
        for p in range(head.shape[1]):  # cheaper than a branch that the processor cannot foresee
            flags |= np.uint64(is_exemplar[np.uint32(head[i, p])]) << np.uint64(p)
        for p in range(trailing_zeros(flags), index.shape[1]):
            k = head[i, p] if p < head.shape[1] else index[i, p]
            if is_exemplar[np.uint32(k)]:
                if k != exemplar[i]:
                    exemplar[i], similarity[i] = k, value[i, p]
                break
        else:
            far[i] = True
    return far


@kernel(fastmath={"reassoc"})
def _support(u: np.ndarray, q: np.ndarray, members: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each k, the sum of s(i, k) over the other members i of its cluster. Zero in clusters of one or two."""
    support, total = np.zeros(len(q)), np.empty(u.shape[1])
    for c in range(len(starts) - 1):
        cluster = members[starts[c] : starts[c + 1]]
        if len(cluster) <= 2:
            continue
        total[:], q_total = 0.0, 0.0
        for i in cluster:
            q_total += q[i]
            for d in range(len(total)):
                total[d] += u[i, d]
        for k in cluster:
            product = 0.0
            for d in range(len(total)):
                product += u[k, d] * (total[d] - u[k, d])
            support[k] = product + q_total + (len(cluster) - 2) * q[k]
    return support
