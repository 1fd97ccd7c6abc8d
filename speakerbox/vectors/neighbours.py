"""Each point's most similar others: an exact search over all pairs, tile by tile, that can be split into jobs.

A list holds int64 keys, each a similarity above a point's number. Keys never tie, so the lists do not depend
on the order in which threads or jobs deliver the tiles.
"""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Lock

import numpy as np

from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.intrinsics import trailing_zeros
from speakerbox.runtime.jit import kernel
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import for_each_span, spans, thread_map
from speakerbox.vectors.similarity import TILE, AnySimilarity

NEIGHBOURS = 128  # a matter of speed only: what a list lacks is computed when it is needed
EMPTY = -0x7F800001 << 32  # the key of minus infinity
GATHER_BYTES = np.uint64(0x0102040810204080)  # a product with it holds eight 0/1 bytes as the bits of its top byte


@dataclass(frozen=True)
class Neighbours:
    """index (N, K) int32 and value (N, K) float32, each row in descending similarity."""

    index: np.ndarray
    value: np.ndarray


@dataclass(frozen=True)
class NeighbourPart:
    """What job `job` of `jobs` found among `size` points: `keys` (M, K) for the `rows` (M,) that it touched."""

    job: int
    jobs: int
    size: int
    rows: np.ndarray
    keys: np.ndarray


def find_neighbours(s: AnySimilarity, count: int = NEIGHBOURS) -> Neighbours:
    return _sorted(_search(s, _tiles(s, Job(1, 1)), count))


def find_neighbours_of(s: AnySimilarity, rows: np.ndarray, count: int) -> Neighbours:
    """The lists of these rows alone."""
    lists = _Lists(len(rows), count)
    groups, q = spans(len(rows), TILE), s.q
    locks = [Lock() for _ in groups]
    width = TILE * min(TILE // len(rows[:TILE]), 8)

    def visit(tile: tuple[int, slice]) -> None:
        group, columns = groups[tile[0]], tile[1]
        products = s.products(rows[group], columns)
        with locks[tile[0]]:
            lists.offer(products, q, rows[group], columns.start, group.start, mirror=False)

    list(thread_map(visit, [(g, columns) for columns in spans(len(s), width) for g in range(len(groups))]))
    return _sorted(lists.greatest())


def find_part(s: AnySimilarity, job: Job) -> NeighbourPart:
    keys = _search(s, _tiles(s, job), NEIGHBOURS)
    rows = np.flatnonzero((keys != EMPTY).any(1))
    return NeighbourPart(job.index, job.count, len(s), rows, keys[rows])


def merge_parts(s: AnySimilarity, parts: Iterable[NeighbourPart]) -> Neighbours:
    """The same lists as `find_neighbours`, from the parts of all jobs in any order."""
    keys = np.full((len(s), min(NEIGHBOURS, len(s) - 1)), EMPTY)
    seen = []
    for part in parts:
        if part.size != len(s) or part.keys.shape != (len(part.rows), keys.shape[1]) or not _agrees(s, part):
            raise InputError(
                f"the neighbours of job {part.job}/{part.jobs} belong to other vectors or another similarity; "
                "give every job the same input and options"
            )
        seen.append((part.job, part.jobs))
        for span in spans(len(part.rows), TILE):
            both = np.hstack([keys[part.rows[span]], part.keys[span]])
            keys[part.rows[span]] = np.sort(both)[:, keys.shape[1] :]
    if not seen or sorted(seen) != [(job, seen[0][1]) for job in range(1, seen[0][1] + 1)]:
        found = some([f"{job}/{jobs}" for job, jobs in sorted(seen)], 20)
        raise InputError(f"expected the neighbours of every job once, found {found or 'none'}")
    return _sorted(keys)


def _agrees(s: AnySimilarity, part: NeighbourPart) -> bool:
    """Recompute some listed values. A checksum would refuse parts from a processor that rounds differently."""
    if not len(part.rows):
        return True
    probe = slice(None, None, len(part.rows) // 256 + 1)
    best = _sorted(part.keys[probe].max(1, keepdims=True))
    block = s.block(part.rows[probe], best.index[:, 0])
    return np.allclose(block.diagonal(), best.value[:, 0], rtol=0, atol=1e-4 * np.abs(block).max())


def _tiles(s: AnySimilarity, job: Job) -> list[tuple[int, int]]:
    """A job's share of the tiles: a compact patch, so that it touches few rows and its part stays small."""
    side = len(spans(len(s), TILE))
    patch = math.ceil(side / math.sqrt(2 * job.count))
    tiles = [(a, b) for a in range(side) for b in range(a if s.symmetric else 0, side)]
    tiles.sort(key=lambda tile: (tile[0] // patch, tile[1] // patch))
    # Along diagonals, successive tiles share no rows, and threads seldom wait for each other.
    return sorted(tiles[job.slice(len(tiles))], key=lambda tile: tile[1] - tile[0])


def _search(s: AnySimilarity, tiles: list[tuple[int, int]], count: int) -> np.ndarray:
    lists = _Lists(len(s), min(count, len(s) - 1))
    blocks, every, q = spans(len(s), TILE), np.arange(len(s)), s.q
    locks = [Lock() for _ in blocks]

    def visit(tile: tuple[int, int]) -> None:
        rows, columns = blocks[tile[0]], blocks[tile[1]]
        products = s.products(rows, columns)
        with ExitStack() as held:
            for block in sorted(set(tile)):
                held.enter_context(locks[block])
            lists.offer(products, q, every[rows], columns.start, rows.start, mirror=s.symmetric)

    if len(s) > 1:
        list(progress(thread_map(visit, tiles), "neighbours", len(tiles)))
    return lists.greatest()


class _Lists:
    """For each row, candidates that include its `count` greatest so far. No key below its `floor` is needed."""

    def __init__(self, rows: int, count: int) -> None:
        self.count = count
        self.keys = np.empty((rows, 2 * count + 8), np.int64)  # a power of two would crowd the rows into few cache sets
        self.filled, self.floor = np.zeros(rows, np.uint32), np.full(rows, -np.inf, np.float32)

    def offer(
        self, products: np.ndarray, q: np.ndarray, points: np.ndarray, column: int, row: int, mirror: bool
    ) -> None:
        _offer(products, q, points, column, row, mirror, self.keys, self.filled, self.floor, self.count)

    def greatest(self) -> np.ndarray:
        """(rows, count) keys, with EMPTY where too few were offered."""

        def select(rows: slice) -> None:
            keys = self.keys[rows]
            keys[np.arange(keys.shape[1]) >= self.filled[rows, None]] = EMPTY
            keys.partition(keys.shape[1] - self.count - 1)

        for_each_span(select, len(self.keys), TILE)
        return self.keys[:, self.keys.shape[1] - self.count :]


def _sorted(keys: np.ndarray) -> Neighbours:
    index, bits = np.empty(keys.shape, np.int32), np.empty(keys.shape, np.int32)

    def unpack(rows: slice) -> None:
        descending = np.sort(keys[rows])[:, ::-1]
        index[rows] = ~descending.astype(np.int32)
        high = (descending >> 32).astype(np.int32)
        bits[rows] = high ^ ((high >> 31) & 0x7FFFFFFF)

    for_each_span(unpack, len(keys), TILE)
    return Neighbours(index, bits.view(np.float32))


@kernel
def _select(keys: np.ndarray, least: int, most: int) -> int:
    """Move the n greatest keys to the front, the least of them last, for some n from `least` to `most`. Returns n."""
    low, high = 0, len(keys)
    while True:
        a, b, c = low + (high - low) // 4, (low + high) // 2, high - 1 - (high - low) // 4
        ab, bc, ac = keys[a] < keys[b], keys[b] < keys[c], keys[a] < keys[c]
        middle = b if ab == bc else c if ab == ac else a
        pivot = keys[middle]
        keys[middle] = keys[high - 1]
        at = np.uint64(low)  # unsigned indices skip the test for negative ones
        for p in range(np.uint64(low), np.uint64(high - 1)):
            key = keys[p]
            keys[p], keys[at] = keys[at], key
            at += np.uint64(key > pivot)
        keys[high - 1] = keys[at]
        keys[at] = pivot
        kept = int(np.int64(at)) + 1
        if least <= kept <= most:
            return kept
        low, high = (kept, high) if kept < least else (low, kept - 1)


@kernel(inline="always")
def _key(value: float, point: int) -> np.int64:
    bits = np.int64(np.float32(value).view(np.int32))
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (~point & 0xFFFFFFFF)  # integers ordered as the floats are


@kernel
def _trim(keys: np.ndarray, count: int) -> tuple[int, np.float32]:
    """Make room in a full list. Returns how many keys stay, and their least similarity."""
    kept = _select(keys, count, count + count // 4)
    bits = keys[kept - 1] >> 32
    return kept, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)


@kernel
def _offer(
    products: np.ndarray,
    q: np.ndarray,
    points: np.ndarray,
    first_column: int,
    first_list: int,
    mirror: bool,
    keys: np.ndarray,
    filled: np.ndarray,
    floor: np.ndarray,
    count: int,
) -> None:
    """Offer a tile's pairs to the lists of its rows, which are `points`, and with `mirror` to its columns' too."""
    width, room = products.shape[1], keys.shape[1]
    q_column = q[first_column : first_column + width]
    floor_column = floor[first_column : first_column + width] if mirror else np.full(width, np.inf, np.float32)
    passed = np.zeros(-(-width // 64) * 64, np.uint8)
    words = passed.view(np.uint64)
    for r, point in enumerate(points):
        i, q_row, row = first_list + r, q[point], products[r]
        # Few pairs reach a floor, and a branch on each would cost more than the product did. So flag them all at
        # once, pack the flags into bits, and visit the bits that are set.
        floor_row = floor[i]
        for j in range(width):
            s = row[j] + (q_row + q_column[j])
            passed[j] = (s >= floor_row) | (s >= floor_column[j])
        own = point - first_column
        if 0 <= own < width:
            passed[0 if mirror else own : own + 1] = 0
        for group in range(len(words) // 8):
            mask = np.uint64(0)
            for w in range(8):
                mask |= (words[8 * group + w] * GATHER_BYTES) >> np.uint64(56) << np.uint64(8 * w)
            while mask:
                j = 64 * group + trailing_zeros(mask)
                mask &= mask - np.uint64(1)
                s = row[j] + (q_row + q_column[j])
                keys[i, filled[i]] = _key(s, first_column + j)  # it stays only if it is counted
                filled[i] += s >= floor[i]
                if filled[i] == room:
                    filled[i], floor[i] = _trim(keys[i], count)
                if s >= floor_column[j]:
                    k = first_column + j
                    keys[k, filled[k]] = _key(s, point)
                    filled[k] += 1
                    if filled[k] == room:
                        filled[k], floor[k] = _trim(keys[k], count)
