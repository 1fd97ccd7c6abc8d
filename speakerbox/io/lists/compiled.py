"""The fast path of long lists, and the only user of `column_kernels`.

It gives what the plain Python in `columns.py` and `scores.py` gives, or declines a block. It is hand-written because
polars and pyarrow take over twice as long, and text is most of the time of scoring: see benchmarks/parsing.py.
"""

from collections.abc import Callable, Sequence

import numpy as np

from speakerbox.io.lists import column_kernels as kernels
from speakerbox.io.lists.column_names import LABELS
from speakerbox.io.lists.layout import Layout


def formatter(ids: Sequence[str]) -> Callable[[np.ndarray, np.ndarray, np.ndarray], memoryview]:
    """A function from id codes and finite single-precision scores to the bytes of their lines."""
    names = np.frombuffer("\n".join([*ids, "\0" * kernels.PADDING]).encode(), np.uint8).copy()
    starts = np.append(0, np.flatnonzero(names == ord("\n")) + 1)
    names[starts[1:] - 1] = ord(" ")
    longest_line = 2 * int(np.diff(starts).max(initial=0)) + len("-0.0001234567\n")

    def format_lines(enroll: np.ndarray, test: np.ndarray, scores: np.ndarray) -> memoryview:
        text = np.empty(len(scores) * longest_line + kernels.PADDING, np.uint8)
        return text[: kernels.format_scores(names, starts, enroll, test, scores, text)].data

    return format_lines


class Parser:
    """One thread's way to the kernel. It numbers ids in a table of its own, and translates them to the vocabulary's."""

    def __init__(
        self, columns: Sequence[str | None], layout: Layout, encode: Callable[[list[str]], np.ndarray], known: int
    ) -> None:
        kinds = {None: kernels.SKIP, "label": kernels.LABEL, "score": kernels.NUMBER}
        self.columns, self.separator, self.encode = columns, ord(layout.separator or " "), encode
        self.header = set(layout.header)
        self.kinds = np.array([kinds.get(column, kernels.ID) for column in columns], np.uint8)
        self.id_columns = [str(column) for column in columns if column not in kinds]
        labels = {label: value for label, value in LABELS.items() if len(label) < 16}
        words = np.frombuffer("".join(label.ljust(16) for label in labels).encode(), np.uint64) | 0x2020202020202020
        self.spellings = np.column_stack([words.reshape(-1, 2), np.array(list(labels.values()), np.uint64)])
        self._make_room(0)
        self._start_table(max(1 << 15, 1 << known.bit_length()))

    def _make_room(self, size: int) -> None:
        rows = size // (2 * len(self.columns))
        self.text, self.new = np.empty(size, np.uint8), np.empty(size, np.uint8)
        ids = rows * len(self.id_columns)
        self.spans, self.ids = np.empty((ids, 3), np.uint32), np.empty(ids, np.intp)
        self.labels, self.scores = np.empty(rows, np.uint8), np.empty(rows)

    def _start_table(self, capacity: int) -> None:
        self.slots = np.zeros(4 * capacity, np.uint32)
        self.records = np.empty(12 * capacity, np.uint64)
        self.codes = np.empty(capacity, np.int32)
        self.used = np.array([0, 1, 0])  # record 0 stands for an empty slot
        self.suspect = False

    def parse(self, text: bytes) -> tuple[int, dict[str, np.ndarray]] | None:
        """The number of lines and their columns, or None for a block that needs the plain parser."""
        size = len(text) + (not text.endswith(b"\n")) + kernels.PADDING
        if size > len(self.text):
            self._make_room(2 * size)
        padded, labels, scores = self.text[:size], self.labels, self.scores
        padded[: len(text)], padded[len(text) :] = np.frombuffer(text, np.uint8), ord("\n")
        form = self.kinds, self.separator, self.spellings
        rows, lines = kernels.split_lines(padded, *form, self.spans, labels, scores)
        if rows == kernels.IRREGULAR:
            return None
        sides = self.id_columns
        ids = self._number(padded, self.spans[: rows * len(sides)])
        found: dict[str, np.ndarray] = {side: self.codes.take(ids[i :: len(sides)]) for i, side in enumerate(sides)}
        if self.suspect and any((codes < 0).any() for codes in found.values()):
            return None
        for name, values in (("label", labels), ("score", scores)):
            if name in self.columns:
                found[name] = values[:rows].copy()
        return lines, found

    def _number(self, text: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """The ids' numbers in this thread's table, with `codes` brought up to date."""
        while True:
            known, self.used[2] = self.used[0], 0
            if kernels.number_ids(text, spans, self.slots, self.records, self.used, self.ids, self.new):
                break
            self._start_table(8 * len(self.codes))
        if self.used[0] > known:
            self.codes[known : self.used[0]] = self._encode(self.new[: self.used[2] - 1].tobytes())
        return self.ids[: len(spans)]

    def _encode(self, listing: bytes) -> np.ndarray:
        """Codes of the ids in `listing`, with -1 for those that Python may read otherwise than the kernel did."""
        text = listing.decode(errors="replace")
        names = text.split("\n")
        codes = self.encode(names)
        if not (listing.isascii() and self.header.isdisjoint(names)):
            odd = [n in self.header or n.split() != [n] or "\ufeff" in n or "\ufffd" in n for n in names]
            codes[odd] = -1
            self.suspect |= any(odd)
        return codes
