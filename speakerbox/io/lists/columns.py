"""The one reader of long lists: trials, keys and scores, in blocks, on threads.

Ids become numbers in a `Vocabulary`. A short list is parsed in Python, which is done before compiled code would have
loaded. A long one goes to `column_kernels`, and only its irregular blocks come back to Python.
"""

import io
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, compress, islice, repeat
from typing import IO, TypeVar

import numpy as np

from speakerbox.io.lists.layout import HEAD_LINES, find_layout
from speakerbox.io.lists.text import parse_number
from speakerbox.io.streams import Name, describe, open_input, plain_file
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import thread_map

T = TypeVar("T")

BLOCK_BYTES = 1 << 21
LONG_LIST = 200_000  # lines from which compiled code repays its start-up
LONGEST_LINE = 1 << 20
LABELS = {
    **{"nontarget": False, "target": True, "0": False, "1": True, "false": False, "true": True},
    **{"non-target": False, "non_target": False, "imp": False, "tgt": True, "impostor": False, "-1": False},
}


class Vocabulary:
    """Numbers ids from 0 as they are met. Threads may share it."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self._codes: dict[str, int] = {}
        self._lock = threading.Lock()

    def encode(self, ids: Sequence[str]) -> np.ndarray:
        with self._lock:
            codes = np.fromiter(map(self._codes.get, ids, repeat(-1)), np.int32, len(ids))
            if unknown := list(compress(ids, (codes < 0).tolist())):
                new = dict(
                    zip(dict.fromkeys(unknown), range(len(self.ids), len(self.ids) + len(unknown)), strict=False)
                )
                self._codes |= new
                self.ids += new
                codes[codes < 0] = np.fromiter(map(new.__getitem__, unknown), np.int32, len(unknown))
            return codes


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a list. A column that the list lacks is empty."""

    enroll: np.ndarray  # int32 codes
    test: np.ndarray
    label: np.ndarray  # bool, true for a target trial
    score: np.ndarray  # float64


_TYPES = {"enroll": np.int32, "test": np.int32, "label": np.bool_, "score": np.float64}


class _BadLine(Exception):
    """Arguments: the line's number within its block, and what is wrong with it."""


@contextmanager
def open_list(name: Name, job: Job | None = None) -> Iterator["ListReader"]:
    """Open a list, or one job's run of its lines."""
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(open_input(name))
        size = os.path.getsize(name) if plain_file(name) else None
        if size is None and job and job.count > 1:  # a job needs the size, and to seek
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, spool)
            stream, size = spool, spool.tell()
            stream.seek(0)
        yield ListReader(stream, describe(name), size, job or Job())


class ListReader:
    """Look at `layout` and `first_rows` to choose the columns, then call `map` or `read`, once."""

    def __init__(self, stream: IO[bytes], source: str, size: int | None, job: Job) -> None:
        self.source, self._stream, self._size, self._job = source, stream, size, job
        self._rest = self._blocks()
        self._ahead: list[bytes] = []
        lines = 0
        while lines <= max(LONG_LIST, HEAD_LINES) and (text := next(self._rest, None)):
            self._ahead.append(text)
            lines += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        self.expected_rows = lines * size // (job.count * sum(map(len, self._ahead))) if size else lines
        self.long = self.expected_rows > LONG_LIST
        self.layout = find_layout(list(islice(self._first_lines(), HEAD_LINES)), source)
        self._caches = threading.local()

    def first_rows(self) -> Iterator[list[str]]:
        """The fields of the first data rows of the whole list."""
        return filter(None, map(self._fields, islice(self._first_lines(), self.layout.skip, None)))

    def columns_named(self, *wanted: str) -> list[str] | None:
        """The columns as the header names them, with "other" for the rest; None unless it names all of `wanted`."""
        places = self.layout.positions(wanted)
        if places is None:
            return None
        return [wanted[places.index(i)] if i in places else "other" for i in range(len(self.layout.header))]

    def read(self, columns: Sequence[str], vocabulary: Vocabulary) -> Block:
        """All rows at once."""
        return concatenate(self.map(columns, vocabulary, lambda block: block), columns, self.expected_rows)

    def map(self, columns: Sequence[str], vocabulary: Vocabulary, function: Callable[[Block], T]) -> Iterator[T]:
        """Yield `function` of each block, in order. A column is "enroll", "test", "label", "score" or "other"."""
        start, texts, total = self._part()
        # Freeing one large buffer makes glibc keep smaller ones, instead of faulting in new pages for each block.
        np.empty(12 * BLOCK_BYTES, np.uint8)

        def work(item: tuple[int, bytes]) -> tuple[int, T]:
            skip = self.layout.skip if item[0] == start == 0 else 0
            text = b"".join(item[1].splitlines(keepends=True)[skip:]) if skip else item[1]
            try:
                parsed = self._parse_compiled(text, columns, vocabulary) if self.long else None
                count, block = parsed or self._parse(text, columns, vocabulary)
            except _BadLine as error:
                raise _BadLine(error.args[0] + skip, error.args[1]) from None
            return count + skip, function(block)

        lines = 0
        results = thread_map(work, enumerate(texts)) if self.long else map(work, enumerate(texts))
        try:
            for count, result in progress(results, f"reading {os.path.basename(self.source)}", total):
                lines += count
                yield result
        except _BadLine as error:
            raise InputError(
                f"{self.source}, line {self._lines_before(start) + lines + error.args[0]}{error.args[1]}"
            ) from None

    def _blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Runs of whole lines from the stream's next `size` bytes."""
        while size is None or size > 0:
            text = self._stream.read(BLOCK_BYTES if size is None else min(size, BLOCK_BYTES))
            if not text:
                return
            if not text.endswith(b"\n"):
                rest = self._stream.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise InputError(f"{self.source}: expected lines of text, found no line feed in {len(rest)} bytes")
                text += rest
            if size is not None:
                size -= len(text)
            yield text

    def _part(self) -> tuple[int, Iterable[bytes], int | None]:
        """This job's first byte, its blocks, and about how many there are."""
        if self._size is None or self._job.count == 1:
            return 0, chain(self._ahead, self._rest), self._size and self._size // BLOCK_BYTES + 1
        title = sum(len(line.encode()) for line in islice(self._first_lines(), self.layout.skip))

        def line_from(offset: int) -> int:
            if offset == 0:
                return 0
            self._stream.seek(max(offset, title) - 1)
            self._stream.readline()
            return self._stream.tell()

        part = self._job.slice(self._size)
        start, stop = line_from(part.start), line_from(part.stop)
        self._stream.seek(start)
        return start, self._blocks(stop - start), (stop - start) // BLOCK_BYTES + 1

    def _lines_before(self, start: int) -> int:
        if start == 0:
            return 0
        self._stream.seek(0)
        return sum(text.count(b"\n") for text in self._blocks(start))

    def _decode(self, text: bytes) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"{self.source}: not UTF-8 text; save it as UTF-8") from error

    def _first_lines(self) -> Iterator[str]:
        return (
            self._decode(line)
            for text in self._ahead
            for run in io.BytesIO(text)
            for line in run.splitlines(keepends=True)
        )

    def _fields(self, line: str) -> list[str]:
        # Files joined with cat repeat their byte-order marks and headers.
        fields = self.layout.split(line.lstrip("\ufeff"))
        return [] if tuple(fields) == self.layout.header else fields

    def _parse(self, text: bytes, columns: Sequence[str], vocabulary: Vocabulary) -> tuple[int, Block]:
        """The number of lines in `text`, and its rows."""
        content, width = self._decode(text).removeprefix("\ufeff"), len(columns)
        repeated_header = self.layout.header and self.layout.header[0] in content
        if not (self.layout.separator or self.layout.quoted or repeated_header or "\ufeff" in content):
            # One split of the whole block is several times as fast as one for each line.
            count, fields = content.count("\n"), content.replace("\n", " \0 ").split()
            if len(fields) == count * (width + 1) and fields[width :: width + 1] == ["\0"] * count:
                table = {column: fields[i :: width + 1] for i, column in enumerate(columns)}
                if block := _convert(table, vocabulary):
                    return count, block
        lines = list(io.StringIO(content, newline=None))
        rows = [(n, row) for n, row in enumerate(map(self._fields, lines), 1) if row]
        if all(len(row) == width and "" not in row for _, row in rows):
            table = {column: [row[i] for _, row in rows] for i, column in enumerate(columns)}
            if block := _convert(table, vocabulary):
                return len(lines), block
        raise next(_BadLine(n, fault) for n, row in rows if (fault := _fault(row, columns, lines[n - 1])))

    def _parse_compiled(self, text: bytes, columns: Sequence[str], vocabulary: Vocabulary) -> tuple[int, Block] | None:
        if self.layout.quoted or (self.layout.separator and b'"' in text):
            return None
        if not hasattr(self._caches, "parser"):
            self._caches.parser = _CompiledParser(columns, self.layout.separator or " ", vocabulary, self.layout.header)
        return self._caches.parser.parse(text)


def concatenate(blocks: Iterable[Block], columns: Sequence[str], expected_rows: int) -> Block:
    """Join blocks as they come, so that the rows are not in memory twice. Untouched spare room costs nothing."""
    room, done = expected_rows * 5 // 4, 0
    arrays: dict[str, np.ndarray] = {name: np.empty(room, _TYPES[name]) for name in columns if name in _TYPES}

    def touch() -> None:
        """New pages are slow to get. Take them on another core while the first block waits for numba to load."""
        for array in arrays.values():
            array[:expected_rows].fill(0)

    touching = threading.Thread(target=touch)
    touching.start()
    for block in blocks:
        touching.join()
        start, done = done, done + max(len(getattr(block, name)) for name in arrays)
        for name, array in arrays.items():
            if done > len(array):
                arrays[name] = np.empty(2 * done, array.dtype)
                arrays[name][:start] = array[:start]
            arrays[name][start:done] = getattr(block, name)
    return Block(*(arrays[name][:done] if name in arrays else np.empty(0, kind) for name, kind in _TYPES.items()))


def _convert(table: dict[str, list[str]], vocabulary: Vocabulary) -> Block | None:
    """None if a label or a score is not one."""
    labels, scores = table.get("label", []), table.get("score", [])
    try:
        meaning = {label: LABELS[label.lower()] for label in set(labels)}
        values = np.fromiter(map(float, scores), np.float64, len(scores))
    except (KeyError, ValueError):
        return None
    if not np.isfinite(values).all():
        return None
    enroll, test = (vocabulary.encode(table.get(side, [])) for side in ("enroll", "test"))
    return Block(enroll, test, np.fromiter(map(meaning.__getitem__, labels), np.bool_, len(labels)), values)


def _fault(row: list[str], columns: Sequence[str], line: str) -> str | None:
    """What is wrong with a row, as the end of a message."""
    if len(row) != len(columns) or "" in row:
        return f": expected '{' '.join(f'<{column}>' for column in columns)}', found {line.strip()[:80]!r}"
    fields = dict(zip(columns, row, strict=True))
    if fields.get("label", "1").lower() not in LABELS:
        return f": expected target, nontarget, 1 or 0, found {fields['label'][:80]!r}"
    try:
        parse_number(fields.get("score", "0"), "")
    except InputError as error:
        return str(error)
    return None


class _CompiledParser:
    """One thread's way to the kernel. It numbers ids in a table of its own, and translates them to the vocabulary's."""

    def __init__(self, columns: Sequence[str], separator: str, vocabulary: Vocabulary, header: Sequence[str]) -> None:
        from speakerbox.io.lists import column_kernels as kernels

        kinds = {"enroll": kernels.ID, "test": kernels.ID, "label": kernels.LABEL, "score": kernels.NUMBER}
        self.kernels, self.columns, self.separator, self.vocabulary = kernels, columns, ord(separator), vocabulary
        self.header = set(header)
        self.kinds = np.array([kinds.get(column, kernels.SKIP) for column in columns], np.uint8)
        words = np.frombuffer("".join(label.ljust(16) for label in LABELS).encode(), np.uint64) | 0x2020202020202020
        self.spellings = np.column_stack([words.reshape(-1, 2), np.array(list(LABELS.values()), np.uint64)])
        self._make_room(0)
        self._start_table(max(1 << 15, 1 << len(vocabulary.ids).bit_length()))

    def _make_room(self, size: int) -> None:
        rows = size // (2 * len(self.columns))
        self.text, self.new = np.empty(size, np.uint8), np.empty(size, np.uint8)
        self.spans, self.ids = np.empty((2 * rows, 3), np.uint32), np.empty(2 * rows, np.intp)
        self.labels, self.scores = np.empty(rows, np.bool_), np.empty(rows)

    def _start_table(self, capacity: int) -> None:
        self.slots = np.zeros(4 * capacity, np.uint32)
        self.records = np.empty(12 * capacity, np.uint64)
        self.codes = np.empty(capacity, np.int32)
        self.used = np.array([0, 1, 0])  # record 0 stands for an empty slot
        self.suspect = False

    def parse(self, text: bytes) -> tuple[int, Block] | None:
        """As `ListReader._parse`, or None for a block that needs it."""
        size = len(text) + (not text.endswith(b"\n")) + self.kernels.PADDING
        if size > len(self.text):
            self._make_room(2 * size)
        padded, labels, scores = self.text[:size], self.labels, self.scores
        padded[: len(text)], padded[len(text) :] = np.frombuffer(text, np.uint8), ord("\n")
        form = self.kinds, self.separator, self.spellings
        rows, lines = self.kernels.split_lines(padded, *form, self.spans, labels, scores)
        if rows == self.kernels.IRREGULAR:
            return None
        sides = [column for column in self.columns if column in ("enroll", "test")]
        ids = self._number(padded, self.spans[: rows * len(sides)])
        found: dict[str, np.ndarray] = {side: self.codes.take(ids[i :: len(sides)]) for i, side in enumerate(sides)}
        if self.suspect and any((codes < 0).any() for codes in found.values()):
            return None
        for name, values in (("label", labels), ("score", scores)):
            if name in self.columns:
                found[name] = values[:rows].copy()
        return lines, Block(*(found.get(name, np.empty(0, kind)) for name, kind in _TYPES.items()))

    def _number(self, text: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """The ids' numbers in this thread's table, with `codes` brought up to date."""
        while True:
            known, self.used[2] = self.used[0], 0
            if self.kernels.number_ids(text, spans, self.slots, self.records, self.used, self.ids, self.new):
                break
            self._start_table(8 * len(self.codes))
        if self.used[0] > known:
            self.codes[known : self.used[0]] = self._encode(self.new[: self.used[2] - 1].tobytes())
        return self.ids[: len(spans)]

    def _encode(self, listing: bytes) -> np.ndarray:
        """Codes of the ids in `listing`, with -1 for those that Python may read otherwise than the kernel did."""
        text = listing.decode(errors="replace")
        names = text.split("\n")
        codes = self.vocabulary.encode(names)
        if not (listing.isascii() and self.header.isdisjoint(names)):
            odd = [n in self.header or n.split() != [n] or "\ufeff" in n or "\ufffd" in n for n in names]
            codes[odd] = -1
            self.suspect |= any(odd)
        return codes
