"""Kaldi scp files: each line names a key and where its record is."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from speakerbox.io.atomic import protect
from speakerbox.io.lists.text import read_map
from speakerbox.io.pickles import PICKLE_SUFFIXES, pickle_advice
from speakerbox.io.scanner import Malformed, Scanner
from speakerbox.io.specifiers import Specifier
from speakerbox.io.streams import is_command, open_input, open_output, plain_file, split_offset
from speakerbox.io.tables import records
from speakerbox.io.tables.archives import encode
from speakerbox.io.tables.table import Put, Run, Table, as_float, one_by_one
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

_OPEN_FILES = 64
_BLOCK = 1 << 18
_RANGE = re.compile(r"(?::|(\d+):(\d+))(?:,(?::|(\d+):(\d+)))?")
_IN_HDF5 = re.compile(r"(.+?\.h(?:df)?5)(?::(.+))?")  # ESPnet names the dataset, and Hyperion leaves it to the key
_ALL = re.compile(rb".*", re.DOTALL)
_ROW_SLACK = 3  # Kaldi lets a range end this far past the last row, as segment times are rounded


def _read_script(spec: Specifier) -> dict[str, str]:
    return read_map(spec.name, ("utterance", "path"), rest=True)


class _Script(Table):
    def __init__(self, spec: Specifier) -> None:
        places = _read_script(spec)
        self.spec, self.ids, self.places = spec, list(places), list(places.values())
        self.files: dict[str, tuple[Scanner, ExitStack]] = {}
        self.whole: tuple[str | None, np.ndarray] = None, np.empty(0)  # successive ranges mostly cut one recording
        self.hdf5: dict[str, tuple[Table, dict[str, int]]] = {}
        self.hdf5_files = ExitStack()

    def close(self) -> None:
        self.hdf5_files.close()
        while self.files:
            self.files.popitem()[1][1].close()

    def _scanner(self, path: str) -> Scanner | None:
        """The file, kept open for later entries; None if it is not a plain file."""
        if path not in self.files:
            if is_command(path) or not plain_file(path):
                return None
            if len(self.files) == _OPEN_FILES:
                self.files.popitem()[1][1].close()
            stack = ExitStack()
            self.files[path] = Scanner(stack.enter_context(open_input(path))), stack
        return self.files[path][0]

    def read(self, index: int) -> np.ndarray:
        place = self.places[index]
        try:
            if place.endswith("]") and "[" in place:
                name, _, span = place[:-1].rpartition("[")
                if name != self.whole[0]:
                    self.whole = name, self._read_place(name)
                return _cut(self.whole[1], span)
            if (found := _IN_HDF5.fullmatch(place)) and not is_command(place):
                return self._read_hdf5(found[1], found[2] or self.ids[index])
            return self._read_place(place)
        except Malformed as error:
            raise InputError(f"{self.spec}, key '{self.ids[index]}': {place}: {error}") from None
        except InputError as error:
            raise InputError(f"{self.spec}, key '{self.ids[index]}': {error}") from None

    def _read_hdf5(self, path: str, key: str) -> np.ndarray:
        from speakerbox.io.tables import hdf5_tables

        if path not in self.hdf5:
            if len(self.hdf5) == _OPEN_FILES:
                self.hdf5_files.close()
                self.hdf5.clear()
            protect(path)
            table = self.hdf5_files.enter_context(hdf5_tables.open_table(Specifier("h5", path)))
            self.hdf5[path] = table, {name: index for index, name in enumerate(table.ids)}
        table, indices = self.hdf5[path]
        if key not in indices:
            raise Malformed(f"no entry for '{key}'")
        return table.read(indices[key])

    def _read_place(self, name: str) -> np.ndarray:
        if name.startswith("|"):
            raise Malformed("an output pipe cannot be read")
        if name.endswith(PICKLE_SUFFIXES):
            raise Malformed(pickle_advice(name))
        path, offset = split_offset(name)
        if scanner := self._scanner(path):
            scanner.seek(offset)
            return _read_object(scanner, offset, name)
        with open_input(name) as stream:
            return _read_object(Scanner(stream), offset, name)

    def _read_or_skip(self, index: int) -> np.ndarray | None:
        try:
            return self.read(index)
        except InputError as error:
            if not self.spec.permissive:
                raise
            log.warning("%s; skipping it, as option p asks", error)
            return None

    def entries(self, part: slice) -> Iterator[tuple[str, np.ndarray]]:
        for index in range(len(self.ids))[part]:
            if (array := self._read_or_skip(index)) is not None:
                yield self.ids[index], array

    def runs(self) -> Iterator[Run]:
        index = 0
        while index < len(self.ids):
            first = self._read_or_skip(index)
            index += 1
            if first is None:
                continue
            yield Run([self.ids[index - 1]], first[None], len(self.ids) - index)
            if first.ndim == 1 and first.size and first.dtype.kind == "f":
                while len(data := self._binary_run(index, first)) or len(data := self._text_run(index, first)):
                    yield Run(self.ids[index : index + len(data)], data)
                    index += len(data)

    def _raw(self, start: int, count: int, size: int) -> Iterator[bytes]:
        """Up to `size` bytes of each entry from `start` on, for as long as they lie at offsets in plain files."""
        last, descriptor = None, -1
        for place in self.places[start : start + count]:
            path, _, offset = place.rpartition(":")
            if not offset.isdecimal() or len(offset) > 15:
                return
            if path != last:
                if not os.access(path, os.R_OK) or not (scanner := self._scanner(path)):
                    return
                last, descriptor = path, scanner.stream.fileno()
            yield os.pread(descriptor, size, int(offset))

    def _binary_run(self, start: int, like: np.ndarray) -> np.ndarray:
        header = records.vector_header(like)
        size, pieces = len(header) + like.nbytes, []
        for piece in self._raw(start, _BLOCK // size + 1, size):
            if len(piece) < size or not piece.startswith(header):
                break
            pieces.append(piece)
        return np.frombuffer(b"".join(pieces), np.uint8).reshape(-1, size)[:, len(header) :].view(like.dtype)

    def _text_run(self, start: int, like: np.ndarray) -> np.ndarray:
        size, rows = 24 * len(like) + 16, []
        for piece in self._raw(start, 64 * _BLOCK // size + 1, size):
            before, _, after = piece.partition(b"[")
            row, bracket, _ = after.partition(b"]")
            if before.strip() or not bracket or b"\n" in row or (row := row.strip()).count(b" ") != len(like) - 1:
                break
            rows.append(row)
        try:
            data = records.parse_numbers(rows, np.float32) if all(rows) else like[:0]
        except Malformed:
            return like[:0]
        return data if data.shape[1:] == like.shape else like[:0]


def _read_object(scanner: Scanner, offset: int, name: str) -> np.ndarray:
    if offset:
        return records.read_record(scanner)
    start = scanner.peek(256)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        from speakerbox.io.tables.numpy_tables import read_array

        return as_float(read_array(scanner, name), name)
    if re.match(rb"[^\s\0[]+ (\0B|\s*\[)", start):
        raise Malformed("this is an archive, so the entry needs the record's offset, as in file.ark:12")
    if re.match(rb"\s*[-+.\d]", start):  # as np.savetxt writes them, one to a line
        lines = scanner.match(_ALL, records.MAX_RECORD_BYTES)[0].splitlines()
        matrix = records.parse_numbers([row for line in lines if (row := line.strip())], np.float32)
        return matrix.reshape(-1) if 1 in matrix.shape else matrix
    return records.read_record(scanner)


def _cut(array: np.ndarray, span: str) -> np.ndarray:
    """Apply a range such as `0:99` or `:,0:12`, which includes both ends."""
    if not (found := _RANGE.fullmatch(span)) or (array.ndim == 1 and "," in span):
        raise Malformed("expected a range such as [0:99], [0:99,0:12] or [:,0:12]")
    parts = []
    for size, first, last, slack in zip(
        array.shape, found.groups()[::2], found.groups()[1::2], (_ROW_SLACK, 0), strict=False
    ):
        if first and not (int(first) <= int(last) < size + slack and int(first) < size):
            raise Malformed(f"the range does not fit {' x '.join(map(str, array.shape))} values")
        parts.append(slice(int(first), int(last) + 1) if first else slice(None))
    return array[tuple(parts)].copy()


@contextmanager
def open_table(spec: Specifier) -> Iterator[Table]:
    table = _Script(spec)
    try:
        yield table
    finally:
        table.close()


@contextmanager
def writer(spec: Specifier, compress: bool) -> Iterator[Put]:
    """Write each entry to the file that an existing scp names for it, as Kaldi does."""
    try:
        places = _read_script(spec)
    except InputError as error:
        raise InputError(
            f"{error}; scp: alone writes to the files that an existing scp names, and ark,scp:A,S makes a new one"
        ) from None

    def put(key: str, array: np.ndarray) -> None:
        if key not in places:
            if spec.permissive:
                return
            raise InputError(f"{spec}: no line says where to write '{key}'")
        if split_offset(places[key])[0] != places[key]:
            raise InputError(f"{spec}, key '{key}': cannot write into an archive; ark,scp:A,S makes a new pair")
        with open_output(places[key]) as stream:
            stream.write(encode(array, spec, compress))

    yield one_by_one(put)
