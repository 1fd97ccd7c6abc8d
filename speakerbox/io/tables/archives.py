"""Kaldi archives: a key, a blank and a record, over and over."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from speakerbox.io import atomic
from speakerbox.io.pickles import pickle_advice
from speakerbox.io.scanner import Malformed, Scanner
from speakerbox.io.specifiers import Specifier
from speakerbox.io.streams import is_replaceable, open_input, open_output, open_seekable
from speakerbox.io.tables import records
from speakerbox.io.tables.table import LIKE_A_VALUE, Put, Run, Table
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

MAX_KEY_BYTES = 4096
_BINARY_BLOCK = 1 << 19  # stays in the cache while it is cut up
_TEXT_BLOCK = 1 << 23
_KEY_BYTE = rb"[^\x00-\x20\x7f]"
_BEFORE_KEY = rb"\s*+(?:\xef\xbb\xbf\s*+)?+"  # a byte-order mark may open any of several joined files
_KEY = re.compile(_BEFORE_KEY + rb"(" + _KEY_BYTE + rb"*)")
_TEXT_VECTOR = re.compile(_BEFORE_KEY + rb"(" + _KEY_BYTE + rb"++)[ \t]++\[")
_BARE_NUMBERS = re.compile(rb"[ \t]*[-+.\d]\S*[ \t]+[-+.\d]")
_HEADER_ROW = re.compile(rb"(?i)(utt\w*|id|key|name|file\w*)\s+0\s+1\s+2\s+3\s")  # pandas numbers the columns
_OTHER_FILES = {
    b"\x89HDF": "an HDF5 file; read it with h5:",
    b"\x93NUMPY": "a .npy file; read it with npy:",
    b"PK\3\4": "a zip file; read a .npz file with npz:",
    b"\x1f\x8b": "gzip data; name the file *.gz or read it with 'ark:gunzip -c FILE |'",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "UTF-16 text; save it as UTF-8",
    records.BINARY: "a single Kaldi object without a key",
}


class _Walk:
    """A pass over an archive's keys, which knows where it is when something is wrong."""

    def __init__(self, stream: BinaryIO, spec: Specifier) -> None:
        self.scanner, self.spec = Scanner(stream), spec
        self.place = "at its start"

    def __iter__(self) -> Iterator[str]:
        """Yield each key with the scanner at its record, which the caller must consume."""
        scanner = self.scanner
        while raw := scanner.match(_KEY, MAX_KEY_BYTES)[1] or scanner.peek(1):
            if len(raw) > MAX_KEY_BYTES or scanner.peek(1) not in (b" ", b"\t") or not _is_utf8(raw):
                raise Malformed(self._not_a_key(raw))
            scanner.position += 1
            key = raw.decode()
            if LIKE_A_VALUE.fullmatch(key) and _BARE_NUMBERS.match(scanner.peek(256)):
                raise Malformed(
                    f"the rows seem to have no ids, since one starts with {key}; put them first, as "
                    f"'ark:paste IDS {self.spec} |' does. If that is an id, put the values in [ ]"
                )
            if self.place == "at its start" and _HEADER_ROW.match(raw + b" " + scanner.peek(32)):
                raise Malformed("an archive has no header row; remove it")
            self.place = f"key '{key}'"
            yield key
            self.place = f"after {self.place}"

    def _not_a_key(self, raw: bytes) -> str:
        found = (raw if raw > b" " else b"") + self.scanner.peek(20)
        if re.match(rb"\x80[\2-\5]", found):
            return pickle_advice(self.spec.name)
        if re.match(rb"[^\s,]*,[^\s,]*,|[^\s;]*;[^\s;]*;", found) and found.isascii():
            return "expected a Kaldi archive, found CSV; read it with csv:"
        for mark, what in _OTHER_FILES.items():
            if found.startswith(mark):
                return f"expected a Kaldi archive, found {what}"
        if not self.scanner.peek(1):
            return f"truncated: no value follows {raw[:40]!r}"
        return f"expected a key in UTF-8, a blank and a value, found {found[:40]!r}"

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Malformed as error:
            message = f"{self.spec}, {self.place}: {error}"
            if not self.spec.permissive:
                raise InputError(message) from None
            log.warning("%s; ignoring the rest, as option p asks", message)


def _is_utf8(raw: bytes) -> bool:
    return raw.isascii() or raw.decode(errors="replace").encode() == raw


def read_runs(spec: Specifier, in_bulk: bool) -> Iterator[Run]:
    """Every entry. With `in_bulk`, vectors like the one just read are cut out a block at a time.

    Anything unusual ends the run and meets the careful parser, which alone reports faults.
    """
    with open_input(spec.name) as stream, (walk := _Walk(stream, spec)).reporting():
        scanner = walk.scanner
        for key in walk:
            binary = in_bulk and scanner.peek(2) == records.BINARY
            first = records.read_record(scanner)
            yield Run([key], first[None], (scanner.remaining() or 0) // max(first.nbytes, 1) if binary else 0)
            if in_bulk and first.ndim == 1 and first.size and first.dtype.kind == "f":
                in_bulk = False  # unless it pays: a failed attempt costs a whole block
                for run in (_binary_runs if binary else _text_runs)(scanner, first):
                    in_bulk, walk.place = True, f"key '{run.ids[-1]}'"
                    yield run


def _binary_runs(scanner: Scanner, like: np.ndarray) -> Iterator[Run]:
    header = b" " + records.vector_header(like)
    # The last branch swallows whatever is not such a record, so that matches cannot start inside one.
    pattern = re.compile(rb"(%s{1,%d}+)%s.{%d}|.+" % (_KEY_BYTE, MAX_KEY_BYTES, re.escape(header), like.nbytes), re.S)
    while scanner.fill(_BINARY_BLOCK + like.nbytes):
        keys = pattern.findall(scanner.buffer, scanner.position)
        if not keys[-1]:
            keys.pop()
        if not keys or not _is_utf8(joined := b" ".join(keys)):
            return
        ends = scanner.position + np.cumsum(_lengths(joined) + (len(header) + like.nbytes))
        scanner.position = int(ends[-1])
        values = _windows(scanner.buffer, like.nbytes)[ends - like.nbytes]
        yield Run(joined.decode().split(" "), values.view(like.dtype).reshape(len(keys), -1))


def _lengths(joined: bytes) -> np.ndarray:
    """The lengths of keys that blanks separate."""
    return np.diff(np.flatnonzero(np.frombuffer(b" %s " % joined, np.uint8) == 32)) - 1


def _windows(buffer: bytes, width: int) -> np.ndarray:
    """Item i is the `width` bytes from i on, so that one indexing moves many records that lie at odd offsets."""
    return np.ndarray(len(buffer) - width + 1, f"V{width}", buffer, strides=(1,))


def _text_runs(scanner: Scanner, like: np.ndarray) -> Iterator[Run]:
    while scanner.fill(_TEXT_BLOCK):
        text, position = scanner.buffer, scanner.position
        keys, rows = [], []
        while (found := _TEXT_VECTOR.match(text, position)) and (end := text.find(b"]", found.end())) > 0:
            row = text[found.end() : end]
            if b"\n" in row or b"\r" in row or not (row := row.strip()):
                break
            keys.append(found[1])
            rows.append(row)
            position = end + 1
        try:
            data = records.parse_numbers(rows, np.float32)
        except Malformed:
            return
        if not rows or data.shape[1] != len(like) or not _is_utf8(joined := b" ".join(keys)):
            return
        scanner.position = position
        yield Run(joined.decode().split(" "), data)


class _IndexedArchive(Table):
    def __init__(self, stream: BinaryIO, spec: Specifier) -> None:
        self.walk = _Walk(stream, spec)
        self.ids, self.offsets = [], []
        with self.walk.reporting():
            for key in self.walk:
                offset = self.walk.scanner.tell()
                records.skip_record(self.walk.scanner)
                self.ids.append(key)
                self.offsets.append(offset)

    def read(self, index: int) -> np.ndarray:
        try:
            self.walk.scanner.seek(self.offsets[index])
            return records.read_record(self.walk.scanner)
        except Malformed as error:
            raise InputError(f"{self.walk.spec}, key '{self.ids[index]}': {error}") from None


@contextmanager
def open_table(spec: Specifier) -> Iterator[Table]:
    with open_seekable(spec.name) as stream:
        yield _IndexedArchive(stream, spec)


def encode(array: np.ndarray, spec: Specifier, compress: bool) -> bytes:
    return records.encode_text(array) if spec.text else records.encode_binary(array, compress)


@contextmanager
def writer(spec: Specifier, compress: bool) -> Iterator[Put]:
    """Write an archive, and its scp if the specifier names one."""
    with output_pair(spec.name, spec.index) as (archive, script):
        path, offset = os.fsencode(spec.name), 0

        def put(ids: list[str], data: np.ndarray) -> None:
            nonlocal offset
            step = max(1, _BINARY_BLOCK // max(data[0].nbytes, 1))
            for start in range(0, len(ids), step):
                keys, arrays = [key.encode() for key in ids[start : start + step]], data[start : start + step]
                if data.ndim == 2 and not spec.text:  # vectors of one length share a header, and need no encoding
                    header = b" " + records.vector_header(data[0])
                    bodies = (
                        np.ascontiguousarray(arrays).view(f"V{data[0].nbytes}").ravel().tolist()
                        if data.size
                        else [b""] * len(keys)
                    )
                else:
                    header, bodies = b" ", [encode(array, spec, compress) for array in arrays]
                if script:
                    for key, body in zip(keys, bodies, strict=True):
                        script.write(b"%s %s:%d\n" % (key, path, offset + len(key) + 1))
                        offset += len(key) + len(header) + len(body)
                pieces = [header] * (3 * len(keys))
                pieces[::3], pieces[2::3] = keys, bodies
                archive.write(b"".join(pieces))
            if spec.flush:
                archive.flush()

        yield put


@contextmanager
def output_pair(name: str, index_name: str | None) -> Iterator[tuple[BinaryIO, BinaryIO | None]]:
    """Open a data file and its index so that no kill can leave an old index beside new data."""
    with ExitStack() as stack:
        if index_name:
            stack.enter_context(atomic.together())
        index = stack.enter_context(open_output(index_name)) if index_name else None
        data = stack.enter_context(open_output(name))
        yield data, index
        if index and index_name and is_replaceable(index_name):
            atomic.remove(Path(index_name).resolve())
