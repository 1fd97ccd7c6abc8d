"""Nearest neighbours by inner product, in time close to linear in the number of vectors.

Spherical k-means cuts a large set into cells. A vector is compared with the members of the few cells whose centres are
nearest to it. Queries are taken in fixed chunks, so the result depends on neither jobs nor threads.
"""

import math
from dataclasses import dataclass

import numpy as np

from speakerbox.runtime.jit import kernel
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import for_each_span, spans, thread_map
from speakerbox.vectors.groups import group_sums
from speakerbox.vectors.neighbours import Neighbours, find_neighbours
from speakerbox.vectors.similarity import Similarity
from speakerbox.vectors.transform import length_normalise

EXACT = 40_000  # up to this many vectors, all pairs are compared
COMPARISONS = 4096  # the least for each vector of a larger set


@dataclass(frozen=True)
class Partition:
    probes: np.ndarray  # (N, P) the cells that each vector searches, its own first. P = 0: search all pairs.


def partition(u: np.ndarray, comparisons: int | None = None) -> Partition:
    """For unit vectors (N, D), each to be compared with about so many others."""
    if comparisons is None:
        if len(u) <= EXACT:
            return Partition(np.zeros((len(u), 0), np.int32))
        comparisons = max(COMPARISONS, EXACT**2 // (3 * len(u)))
    cells = math.ceil(1.5 * math.sqrt(len(u)))
    sample = u[np.random.default_rng(0).permutation(len(u))[: 40 * cells]]
    centres = sample[:cells]
    for _ in range(4):
        nearest = np.unique(_nearest_centres(sample, centres, 1)[:, 0], return_inverse=True)[1]
        centres = length_normalise(group_sums(sample, nearest)[1].astype(np.float32))
    return Partition(_nearest_centres(u, centres, min(max(6, comparisons * len(centres) // len(u)), len(centres))))


def _nearest_centres(u: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    index, value = _empty_lists(len(u), count)
    columns, nobody = np.arange(len(centres), dtype=np.int32), np.full(256, -1)

    def search(rows: slice) -> None:
        _keep_greatest(u[rows] @ centres.T, np.arange(rows.start, rows.stop), nobody, columns, index, value)

    for_each_span(search, len(u), 256, least=1)
    return index


def _empty_lists(rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((rows, count), np.int32), np.full((rows, count), -1, np.float32)


def search(u: np.ndarray, cells: Partition, count: int, job: Job | None = None) -> Neighbours:
    """The lists of one job's run of the rows. A place that no neighbour filled has the value -1."""
    job, count = job or Job(), min(count, len(u) - 1)
    if not cells.probes.shape[1]:
        whole = job.index == 1 and count
        lists = find_neighbours(Similarity(u, np.zeros(len(u))), count) if whole else None
        return lists or Neighbours(*_empty_lists(len(u) * (job.index == 1), count))
    own = cells.probes[:, 0]
    members = _split(np.argsort(own, kind="stable").astype(np.int32), np.bincount(own))
    chunks = spans(len(u), min(max(len(u) // 16 + 1, 8192), 1 << 17))
    chunks = chunks[job.slice(len(chunks))]
    first = chunks[0].start if chunks else 0
    index, value = _empty_lists(sum(chunk.stop - chunk.start for chunk in chunks), count)

    def visit(chunk: slice) -> None:
        probes = cells.probes[chunk].ravel()
        askers = chunk.start + np.argsort(probes, kind="stable") // cells.probes.shape[1]
        for keys, queries in zip(members, _split(askers, np.bincount(probes)), strict=False):
            for part in spans(len(keys) if len(queries) else 0, 2048):
                right = u[keys[part]].T
                for rows in (queries[start : start + 512] for start in range(0, len(queries), 512)):
                    _keep_greatest(u[rows] @ right, rows - first, rows, keys[part], index, value)

    list(progress(thread_map(visit, chunks), "neighbours", len(chunks)))
    return Neighbours(index, value)


def _split(items: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    return np.split(items, np.cumsum(sizes)[:-1])


@kernel
def _keep_greatest(
    scores: np.ndarray, lists: np.ndarray, barred: np.ndarray, columns: np.ndarray, index: np.ndarray, value: np.ndarray
) -> None:
    """Merge row r of the scores, but for the column named barred[r], into the descending list lists[r]."""
    last, width = index.shape[1] - 1, scores.shape[1]
    flags = np.zeros(-(-width // 8) * 8, np.uint8)
    words = flags.view(np.uint64)
    for r in range(len(scores)):
        at_list, row = lists[r], scores[r]
        # Few scores reach the list, so flag them without a branch, in vector registers, and skip eight at a time.
        # An empty list would let all through, so its row is taken in growing runs.
        start, stop = 0, width if value[at_list, last] > -1 else min(width, 32)
        while start < width:
            floor, run, marks = value[at_list, last], row[start:stop], flags[start:stop]
            for j in range(len(run)):
                marks[j] = run[j] > floor
            for word in range(start // 8, (stop + 7) // 8):
                if words[word]:
                    for j in range(8 * word, min(8 * word + 8, stop)):
                        score, at = row[j], last
                        if score > value[at_list, last] and columns[j] != barred[r]:
                            while at and value[at_list, at - 1] < score:
                                index[at_list, at], value[at_list, at] = index[at_list, at - 1], value[at_list, at - 1]
                                at -= 1
                            index[at_list, at], value[at_list, at] = columns[j], score
            start, stop = stop, min(width, 4 * stop)
