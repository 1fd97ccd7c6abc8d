"""Affinity propagation's messages, exactly as the dense algorithm has them, in memory linear in N.

Frey and Dueck, "Clustering by Passing Messages Between Data Points", Science 315, 2007. From zero, and damped:

    r(i, k) <- s(i, k) - max over k' != k of (a(i, k') + s(i, k'))
    a(i, k) <- min(0, r(k, k) + sum over i' != i, k of max(0, r(i', k)))
    a(k, k) <- sum over i' != k of max(0, r(i', k))

Call a pair i != k idle while k has never been row i's best and r(i, k) has never been positive. After t iterations
with damping lambda, an idle pair needs no storage:

    r(i, k) = (1 - lambda^t) s(i, k) - m_i    where m_i is the damped maximum of a + s in row i
    a(i, k) = a_k                             the damped min(0, r(k, k) + sum of column k's positive r)

Each row holds its stored pairs, then its nearest idle pairs in descending s. As a <= 0 off the diagonal, a scan stops
once s falls to the second-best a + s. A row that reaches the end of its list is lengthened before it is updated.
"""

from typing import Any

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.intrinsics import prefetch
from speakerbox.runtime.jit import kernel
from speakerbox.runtime.threads import for_each_span, spans
from speakerbox.vectors.neighbours import Neighbours, find_neighbours_of
from speakerbox.vectors.similarity import AnySimilarity

GROWTH = 4  # of a list that ends too soon
ROOM = 32  # messages that a row has room for at first
LIST_ENDED, ROOM_FULL = 1, 2
PAIR = np.dtype([("k", np.int32), ("s", np.float32)], align=True)
MESSAGE = np.dtype([("r", np.float64), ("a", np.float64)], align=True)
ROW = np.dtype(
    [("start", np.int64), ("length", np.int32), ("stored", np.int32), ("floor", np.float64)]
    + [("first_message", np.int64), ("room", np.int64)]
    + [(name, np.float64) for name in ("preference", "assured", "m", "r", "a")],  # r and a are the diagonal's
    align=True,
)


class Messages:
    def __init__(
        self, s: AnySimilarity, neighbours: Neighbours, preference: np.ndarray, damping: float, max_bytes: float
    ) -> None:
        size, count = neighbours.index.shape
        self.s, self.damping, self.iterations = s, damping, 0
        self.rows = np.zeros(size, ROW)
        self.rows["start"], self.rows["length"] = np.arange(size) * count, count
        self.rows["floor"], self.rows["preference"] = neighbours.value[:, -1], preference
        self.rows["assured"] = -np.inf
        self.rows["first_message"], self.rows["room"] = np.arange(size) * min(ROOM, count), min(ROOM, count)
        self.pairs, self.messages = np.empty(size * count, PAIR), np.empty(size * min(ROOM, count), MESSAGE)
        self.used = {PAIR: len(self.pairs), MESSAGE: len(self.messages)}
        self.spare_bytes = max_bytes
        self.pairs["k"], self.pairs["s"] = neighbours.index.ravel(), neighbours.value.ravel()
        self.a_idle, self.column = np.zeros(size), np.zeros(size)
        self.short = np.zeros(size, np.uint8)
        # Each share of the rows sums its own columns. Their number depends on N alone, and so does the rounding.
        self.shares = np.array_split(np.arange(size), 8 if size > 50_000 else 4 if size > 10_000 else 1)
        self.positive = np.zeros((len(self.shares), size))

    def fix_exemplars(self, points: np.ndarray, preference: float) -> None:
        """Before the first step, give these points a preference above every similarity, so that they are exemplars.

        They are then always available, and no other message depends on their responsibilities. So a row need not look
        beyond the best of them, even for its second choice.
        """
        for part in spans(len(points), 16):
            self.rows["assured"] = np.maximum(self.rows["assured"], self.s.block(slice(None), points[part]).max(1))
        self.rows["preference"][points], self.rows["assured"][points] = preference, -np.inf

    def step(self) -> np.ndarray:
        """One iteration. Returns a(k, k) + r(k, k), positive for exemplars."""
        a_max = self.a_idle.max()

        def update(which: np.ndarray, positive: np.ndarray, first_try: bool = True) -> None:
            state = self.rows, self.pairs, self.messages, self.a_idle, self.column, self.short
            _update_rows(*state, which, positive, a_max, self.damping, self.iterations, first_try)

        count = len(self.shares)
        for_each_span(lambda share: update(self.shares[share.start], self.positive[share.start]), count, 1, least=2)
        while len(which := np.flatnonzero(self.short)):
            self._lengthen(which[self.short[which] == LIST_ENDED])
            self._widen(which[self.short[which] == ROOM_FULL])
            update(which, self.positive[0], False)
        self.iterations += 1
        return _update_columns(self.rows, self.positive, self.a_idle, self.column, self.damping)

    def _claim(self, pool: np.ndarray, count: int) -> int:
        """Take `count` places at a pool's end, and return the first."""
        self.spare_bytes -= count * pool.itemsize
        if self.spare_bytes < 0:
            raise InputError(
                "the preference gives so few clusters that the messages outgrow their memory limit; "
                "raise the preference or the limit, or use average linkage"
            )
        first = self.used[pool.dtype]
        self.used[pool.dtype] = end = first + count
        if end > len(pool):
            pool.resize(end + end // 32, refcheck=False)
        return first

    def _widen(self, which: np.ndarray) -> None:
        room = 2 * self.rows["room"][which]
        _move_messages(self.rows, self.messages, which, room, self._claim(self.messages, int(room.sum())))

    def _lengthen(self, which: np.ndarray) -> None:
        lengths = np.minimum(GROWTH * self.rows["length"][which], len(self.rows) - 1)
        to = self._claim(self.pairs, int(lengths.sum()))
        for length in np.unique(lengths).tolist():
            rows = which[lengths == length]
            for span in spans(len(rows), max(2**23 // length, 1)):
                found = find_neighbours_of(self.s, rows[span], length)
                _move_rows(self.rows, self.pairs, rows[span], found.index, found.value, to)
                to += found.index.size


@kernel
def _update_rows(
    rows: np.ndarray,
    pairs: np.ndarray,
    messages: np.ndarray,
    a_idle: np.ndarray,
    column: np.ndarray,
    short: np.ndarray,
    which: np.ndarray,
    positive: np.ndarray,
    a_max: float,
    damping: float,
    t: int,
    first_try: bool,
) -> None:
    """Finish the last iteration's a, then update r, adding what is positive to `positive`. Flags the short rows."""
    at: Any
    p: Any
    step, one = 1 - damping, np.uint64(1)  # unsigned indices skip the test for negative ones
    c_old, c_new = 1 - damping**t, 1 - damping ** (t + 1)
    for w, i in enumerate(which):
        ahead = rows[which[min(w + 6, len(which) - 1)]]  # the hardware does not foresee the jumps between rows
        for line in range(6):  # cache lines hold 8 pairs or 4 messages
            prefetch(np.int64(pairs.ctypes.data) + pairs.itemsize * (ahead.start + min(8 * line, ahead.stored + 16)))
        for line in range(12):
            message_at = ahead.first_message + min(4 * line, ahead.stored)
            prefetch(np.int64(messages.ctypes.data) + messages.itemsize * message_at)
        row = rows[i]
        start = np.uint64(row.start)
        idle, end = start + np.uint64(row.stored), start + np.uint64(row.length)
        shift = np.uint64(row.first_message) - start  # from a pair to its message, modulo 2^64
        diagonal = row.preference + row.a
        best, second = max(diagonal, row.assured), row.assured
        at = end  # the best pair; the diagonal has no place in the list
        for p in range(start, idle):
            message = messages[p + shift]
            if first_try:
                others = column[np.uint32(pairs[p].k)] - max(message.r, 0.0)
                message.a = damping * message.a + step * min(others, 0.0)
            v = message.a + pairs[p].s
            at = p if v > best else at
            best, second = max(best, v), max(second, min(best, v))
        p = idle
        while p < end and pairs[p].s + a_max > second:
            v = a_idle[np.uint32(pairs[p].k)] + pairs[p].s
            at = p if v > best else at
            best, second = max(best, v), max(second, min(best, v))
            p += one
        m = damping * row.m + step * best
        stored = idle
        while stored < end and c_new * pairs[stored].s > m:
            stored += one
        ended = row.length < len(rows) - 1 and (row.floor + a_max > second or c_new * row.floor > m)
        full = np.int64(stored - start) + (stored <= at < end) > row.room
        short[i] = LIST_ENDED if ended else ROOM_FULL if full else 0
        if short[i]:
            continue

        if stored <= at < end:  # move the best up to the stored pairs, keeping the others sorted
            k, s = pairs[at].k, pairs[at].s
            while at > stored:
                pairs[at].k, pairs[at].s = pairs[at - one].k, pairs[at - one].s
                at -= one
            pairs[at].k, pairs[at].s = k, s
            stored += one
        for p in range(idle, stored):
            messages[p + shift].r, messages[p + shift].a = c_old * pairs[p].s - row.m, a_idle[pairs[p].k]
        for p in range(start, stored):
            r = damping * messages[p + shift].r + step * (pairs[p].s - (second if p == at else best))
            messages[p + shift].r = r
            positive[np.uint32(pairs[p].k)] += max(r, 0.0)
        row.r = damping * row.r + step * (row.preference - (second if at == end else best))
        row.m, row.stored = m, stored - start


@kernel
def _update_columns(
    rows: np.ndarray, positive: np.ndarray, a_idle: np.ndarray, column: np.ndarray, damping: float
) -> np.ndarray:
    evidence = np.empty(len(rows))
    for k in range(len(rows)):
        row, total = rows[k], 0.0
        for share in range(len(positive)):
            total += positive[share, k]
            positive[share, k] = 0.0
        column[k] = row.r + total
        a_idle[k] = damping * a_idle[k] + (1 - damping) * min(column[k], 0.0)
        row.a = damping * row.a + (1 - damping) * total
        evidence[k] = row.a + row.r
    return evidence


@kernel
def _move_messages(rows: np.ndarray, messages: np.ndarray, which: np.ndarray, room: np.ndarray, to: int) -> None:
    """Give these rows' messages more room at the pool's free end, at `to`."""
    for w, i in enumerate(which):
        row = rows[i]
        for p in range(row.stored):
            old, new = messages[row.first_message + p], messages[to + p]
            new.r, new.a = old.r, old.a
        row.first_message, row.room = to, room[w]
        to += room[w]


@kernel
def _move_rows(
    rows: np.ndarray,
    pairs: np.ndarray,
    which: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    to: int,
) -> None:
    """Copy these rows to the pool's free end, at `to`, and add the neighbours that they lack."""
    listed_by = np.full(len(rows), -1, np.int32)
    length = index.shape[1]
    for w, i in enumerate(which):
        row = rows[i]
        for p in range(row.length):
            old, new = row.start + p, to + p
            pairs[new].k, pairs[new].s = pairs[old].k, pairs[old].s
            listed_by[pairs[new].k] = i
        for p in range(length):
            if listed_by[index[w, p]] != i and row.length < length:
                row.floor = min(row.floor, value[w, p])  # another product may round a near tie the other way
                pairs[to + row.length].k, pairs[to + row.length].s = index[w, p], row.floor
                row.length += 1
        row.start = to
        to += length
