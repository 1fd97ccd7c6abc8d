"""The one reader of long lists: trials, keys and scores, in blocks, on threads.

Ids become numbers in a `Vocabulary`. A short list is parsed in Python, which is done before compiled code would have
loaded. A long one goes to `compiled`, and only its irregular blocks come back to Python.
"""

import io
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, compress, islice, repeat
from typing import IO

import numpy as np

from speakerbox.io.lists.column_names import LABELS
from speakerbox.io.lists.layout import HEAD_LINES, find_layout, not_text
from speakerbox.io.lists.sides import HINT, name_of_side, spellings
from speakerbox.io.lists.text import not_a_number
from speakerbox.io.streams import Name, describe, open_input, plain_file
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.memory import keep_freed_memory
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import thread_map

Table = dict[str, np.ndarray]

BLOCK_BYTES = 1 << 21
LONG_LIST = 200_000  # lines from which compiled code repays its start-up
LONGEST_LINE = 1 << 20
TRIAL_COLUMNS = ("enroll", "test", "label", "score")
IGNORED = "-"
_TYPES = {"label": np.uint8, "score": np.float64}  # any other column holds ids
_IDS = ("enroll", "test", "side")
_EXPECTED = "lines of trials or scores"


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

    def encode_sides(self, calls: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """The code of each side of a call, given the codes of both. From then on all its spellings have that code."""
        pairs, places = np.unique(calls.astype(np.int64) << 32 | sides, return_inverse=True)
        named = [(self.ids[pair >> 32], self.ids[pair & 0xFFFFFFFF]) for pair in pairs.tolist()]
        codes = self.encode([name_of_side(call, side, self._codes) for call, side in named])
        with self._lock:
            for pair, code in zip(named, codes.tolist(), strict=True):
                for name in spellings(*pair):
                    self._codes.setdefault(name, code)
        return codes[places]


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a list. A column that the list lacks is empty."""

    enroll: np.ndarray  # int32 codes
    test: np.ndarray
    label: np.ndarray  # the values of LABELS
    score: np.ndarray
    others: dict[str, np.ndarray] = field(default_factory=dict)  # the codes of further columns

    @classmethod
    def of(cls, table: dict[str, np.ndarray]) -> Block:
        others = dict(table)
        main = {name: others.pop(name, np.empty(0, _TYPES.get(name, np.int32))) for name in TRIAL_COLUMNS}
        return cls(**main, others=others)

    def column(self, name: str) -> np.ndarray:
        return getattr(self, name) if name in TRIAL_COLUMNS else self.others[name]


class _BadLine(Exception):
    """Arguments: the line's number within its block, and what is wrong with it."""


@contextmanager
def open_list(name: Name, job: Job | None = None) -> Iterator[ListReader]:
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
    """Choose the columns with `trial_layouts.find_columns`, then call `map` or `read`, once."""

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
        self.layout = find_layout(list(islice(self._first_lines(), HEAD_LINES)), source, TRIAL_COLUMNS, _EXPECTED)
        self.infinite = False  # whether a score may be
        self.hint = ""  # for the end of a message about ids that are not found
        self._caches = threading.local()

    def first_rows(self) -> Iterator[list[str]]:
        """The fields of the first data rows of the whole list."""
        return filter(None, map(self.layout.row, islice(self._first_lines(), self.layout.skip, None)))

    def read(self, columns: Sequence[str], vocabulary: Vocabulary) -> Block:
        """All rows at once."""
        return concatenate(self.map(columns, vocabulary, lambda block: block), columns, self.expected_rows)

    def map[T](self, columns: Sequence[str], vocabulary: Vocabulary, function: Callable[[Block], T]) -> Iterator[T]:
        """Yield `function` of each block, in order.

        A column is one of TRIAL_COLUMNS, IGNORED, "side", which becomes part of the test's id, or any other name.
        """
        self.hint = HINT * ("side" in columns)
        start, texts, total = self._part()
        keep_freed_memory()

        def work(item: tuple[int, bytes]) -> tuple[int, T]:
            skip = self.layout.skip if item[0] == start == 0 else 0
            text = b"".join(item[1].splitlines(keepends=True)[skip:]) if skip else item[1]
            try:
                parsed = self._parse_compiled(text, columns, vocabulary) if self.long else None
                count, table = parsed or self._parse(text, columns, vocabulary)
            except _BadLine as error:
                raise _BadLine(error.args[0] + skip, error.args[1]) from None
            if "side" in table:
                table["test"] = vocabulary.encode_sides(table["test"], table["side"])
            return count + skip, function(Block.of(table))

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
            raise not_text(self.source, self._ahead[0], _EXPECTED) from error

    def _first_lines(self) -> Iterator[str]:
        return (
            self._decode(line)
            for text in self._ahead
            for run in io.BytesIO(text)
            for line in run.splitlines(keepends=True)
        )

    def _parse(self, text: bytes, columns: Sequence[str], vocabulary: Vocabulary) -> tuple[int, Table]:
        """The number of lines in `text`, and its rows."""
        content, width = self._decode(text).removeprefix("\ufeff"), len(columns)
        if self.infinite:
            content = content.replace("1.#INF", "inf")  # as Kaldi reads it
        layout, kept = self.layout, {column: i for i, column in enumerate(columns) if column != IGNORED}
        repeated_header = layout.header and layout.header[0] in content
        if not (layout.separator or layout.quoted or repeated_header or "\ufeff" in content):
            # One split of the whole block is several times as fast as one for each line.
            count, fields = content.count("\n"), content.replace("\n", " \0 ").split()
            regular = len(fields) == count * (width + 1) and fields[width :: width + 1] == ["\0"] * count
            texts = {name: fields[i :: width + 1] for name, i in kept.items()}
            if regular and (table := self._convert(texts, vocabulary)):
                return count, table
        lines = list(io.StringIO(content, newline=None))
        rows = [(n, row) for n, row in enumerate(map(layout.row, lines), 1) if row]
        regular = all(len(row) == width for _, row in rows)
        if regular and (table := self._convert({c: [row[i] for _, row in rows] for c, i in kept.items()}, vocabulary)):
            return len(lines), table
        raise next(_BadLine(n, fault) for n, row in rows if (fault := self._fault(row, columns, lines[n - 1])))

    def _convert(self, texts: dict[str, list[str]], vocabulary: Vocabulary) -> Table | None:
        """None if an id is empty, or a label or a score is not one."""
        table: Table = {}
        try:
            if (labels := texts.pop("label", None)) is not None:
                meaning = {label: LABELS[label.lower()] for label in set(labels)}
                table["label"] = np.fromiter(map(meaning.__getitem__, labels), np.uint8, len(labels))
            if (scores := texts.pop("score", None)) is not None:
                table["score"] = values = np.fromiter(map(float, scores), np.float64, len(scores))
                if (np.isnan(values) if self.infinite else ~np.isfinite(values)).any():
                    return None
        except KeyError, ValueError:
            return None
        if self.layout.separator and any("" in texts.get(name, ()) for name in _IDS):
            return None
        return table | {name: vocabulary.encode(ids) for name, ids in texts.items()}

    def _fault(self, row: list[str], columns: Sequence[str], line: str) -> str | None:
        """What is wrong with a row, as the end of a message."""
        fields = dict(zip(columns, row, strict=False))
        if len(row) != len(columns) or "" in map(fields.get, _IDS):
            names = self.layout.names or ["other" if column == IGNORED else column for column in columns]
            return f": expected '{' '.join(f'<{name}>' for name in names)}', found {line.strip()[:80]!r}"
        if fields.get("label", "1").lower() not in LABELS:
            return f": expected target, nontarget, 1 or 0, found {fields['label'][:80]!r}"
        if self._convert({"score": [fields.get("score", "0")]}, Vocabulary()) is None:
            return f": {not_a_number(fields['score'], finite=not self.infinite)}"
        return None

    def _parse_compiled(self, text: bytes, columns: Sequence[str], vocabulary: Vocabulary) -> tuple[int, Table] | None:
        layout = self.layout
        if layout.quoted or (layout.separator and b'"' in text):
            return None
        if not hasattr(self._caches, "parser"):
            from speakerbox.io.lists.compiled import Parser

            kinds = [None if column == IGNORED else column for column in columns]
            self._caches.parser = Parser(kinds, layout, vocabulary.encode, len(vocabulary.ids))
        return self._caches.parser.parse(text)


def concatenate(blocks: Iterable[Block], columns: Sequence[str], expected_rows: int) -> Block:
    """Join blocks as they come, so that the rows are not in memory twice. Untouched spare room costs nothing."""
    room, done = expected_rows * 5 // 4, 0
    arrays: Table = {name: np.empty(room, _TYPES.get(name, np.int32)) for name in columns if name != IGNORED}

    def touch() -> None:
        """New pages are slow to get. Take them on another core while the first block waits for numba to load."""
        for array in arrays.values():
            array[:expected_rows].fill(0)

    touching = threading.Thread(target=touch)
    touching.start()
    for block in blocks:
        touching.join()
        start, done = done, done + max(len(block.column(name)) for name in arrays)
        for name, array in arrays.items():
            if done > len(array):
                arrays[name] = np.empty(2 * done, array.dtype)
                arrays[name][:start] = array[:start]
            arrays[name][start:done] = block.column(name)
    return Block.of({name: array[:done] for name, array in arrays.items()})
