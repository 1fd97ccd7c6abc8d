"""Embeddings as neural toolkits save them: a .npy matrix with a list of ids, a .npy file for each id, or a .npz."""

import functools
import io
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import numpy as np
from numpy.lib import format as npy

from speakerbox.io import atomic
from speakerbox.io.lists.text import open_rows, pick_columns
from speakerbox.io.pickles import PICKLE_SUFFIXES, pickle_advice
from speakerbox.io.references import files_below
from speakerbox.io.scanner import Malformed, Scanner
from speakerbox.io.specifiers import Specifier
from speakerbox.io.streams import describe, open_input, open_output, open_seekable
from speakerbox.io.tables import named_arrays
from speakerbox.io.tables.archives import output_pair
from speakerbox.io.tables.table import Put, Stacked, Table, as_float, one_by_one
from speakerbox.runtime.errors import InputError

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, UnicodeDecodeError)


def read_array(scanner: Scanner, name: str) -> np.ndarray:
    """np.load, but without pickles, and without allocating what a header merely claims."""
    try:
        if not scanner.accept(npy.MAGIC_PREFIX):
            raise Malformed("not a NumPy array file")
        width = 2 if scanner.take(2)[0] == 1 else 4
        length = width + int.from_bytes(scanner.peek(width), "little")
        shape, fortran_order, dtype = _parse_header(scanner.take(length).tobytes(), width)
        if dtype.hasobject:
            raise Malformed(pickle_advice(name))
        values = scanner.take(math.prod(shape) * dtype.itemsize).view(dtype)
        return values.reshape(shape, order="F" if fortran_order else "C")
    except ValueError, SyntaxError, TypeError, tokenize.TokenError:
        raise Malformed("a damaged NumPy header") from None


def _read_array(stream: BinaryIO, name: str, where: str) -> np.ndarray:
    try:
        return read_array(Scanner(stream), name)
    except Malformed as error:
        raise InputError(f"{where}: {error}") from None


def _load(name: str) -> np.ndarray:
    with open_input(name) as stream:
        return _read_array(stream, name, describe(name))


@functools.lru_cache(maxsize=8)  # the arrays of a .npz file mostly share one header, and parsing it is slow
def _parse_header(header: bytes, width: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if width == 2 else npy.read_array_header_2_0)(io.BytesIO(header))


class _Folder(Table):
    """ID.npy for each id, which has slashes where there are folders within."""

    def __init__(self, spec: Specifier) -> None:
        with atomic.reporting(f"cannot read {spec}"):
            found = sorted(files_below(root := os.path.join(spec.name, "")))
        self.paths = [path for path in found if path.lower().endswith(".npy")]
        self.ids = [path[len(root) : -4] for path in self.paths]
        if not self.ids:
            pickles = [path for path in found if path.endswith(PICKLE_SUFFIXES)]
            hint = f"; {pickle_advice(pickles[0])}" if pickles else ", or give the table in it, such as its scp"
            raise InputError(f"{spec}: a folder without .npy files; expected one for each id{hint}")
        for path in self.paths:  # also those of other jobs
            atomic.note_input(path)

    def read(self, index: int) -> np.ndarray:
        return as_float(_load(self.paths[index]), self.paths[index])


class _Members(Table):
    def __init__(self, archive: zipfile.ZipFile, spec: Specifier) -> None:
        self.archive, self.spec = archive, spec
        self.ids = [name.removesuffix(".npy") for name in archive.namelist()]

    def stored(self, index: int) -> np.ndarray:
        with _reporting(self.spec), self.archive.open(self.archive.filelist[index]) as stream:
            return _read_array(cast(BinaryIO, stream), self.spec.name, f"{self.spec}, array '{self.ids[index]}'")

    def read(self, index: int) -> np.ndarray:
        return as_float(self.stored(index), f"{self.spec}, array '{self.ids[index]}'")


def _npz_table(archive: zipfile.ZipFile, spec: Specifier) -> Table:
    """One array an id, unless a few arrays turn out to be a list of ids and a matrix."""
    members = _Members(archive, spec)
    if any(name.endswith("/data.pkl") for name in members.ids):  # torch.save writes a zip file too
        raise InputError(f"{spec}: {pickle_advice(spec.name, 'torch')}")
    few = len(members.ids) <= named_arrays.MOST_ARRAYS
    arrays = {name: members.stored(index) for index, name in enumerate(members.ids)} if few else {}
    if not (pair := named_arrays.find_pair(arrays, spec)):
        return members
    if len(arrays) > 2:
        atomic.protect(spec.name)
    return _stack(named_arrays.as_ids(arrays[pair[0]], spec), arrays[pair[1]], spec)


def _stack(ids: list[str], data: np.ndarray, spec: Specifier) -> Table:
    return Stacked(ids, named_arrays.stacked(as_float(data, spec), len(ids), spec))


def _read_ids(name: str, spec: Specifier) -> list[str]:
    if name.lower().endswith(".npy"):
        return named_arrays.as_ids(_load(name), name)
    if name.endswith(".ids") and not os.path.exists(name):
        raise InputError(f"{spec}: its ids belong in {name}, one a line, or say npy:{spec.name},LIST")
    layout, lines = open_rows(name, ["utterance"], longer=True)
    text = list(lines)
    joined = "".join(text)
    plain = not (layout.names or layout.separator or layout.quoted or "\ufeff" in joined)
    if plain and (ids := joined.split()) == joined.splitlines():  # just an id on each line, which needs no parsing
        return ids
    rows = [row for _, row in pick_columns(layout, iter(text), ["utterance"], more=True)]
    if any(len(row) > 1 for row in rows):  # such as an utt2spk
        atomic.protect(name)
    return [row[0] for row in rows]


@contextmanager
def open_table(spec: Specifier) -> Iterator[Table]:
    if os.path.isdir(spec.name):
        yield _Folder(spec)
    elif spec.index:
        data = _load(spec.name)
        yield _stack(_read_ids(spec.index, spec), data, spec)
    else:
        with open_seekable(spec.name) as stream, _reporting(spec), zipfile.ZipFile(stream) as archive:
            yield _npz_table(archive, spec)


@contextmanager
def _reporting(spec: Specifier) -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise InputError(f"{spec}: not a whole .npz file ({error})") from None


def write_vectors(spec: Specifier, ids: list[str], data: np.ndarray) -> None:
    """Write a .npy file and its id list."""
    with output_pair(spec.name, spec.index) as (matrix, id_list):
        assert id_list is not None
        data = np.ascontiguousarray(data)
        npy.write_array_header_1_0(matrix, npy.header_data_from_array_1_0(data))
        matrix.write(data.reshape(-1).data)
        if str(spec.index).lower().endswith(".npy"):
            npy.write_array(id_list, np.array(ids, str))
        else:
            id_list.write("".join(f"{key}\n" for key in ids).encode())


@contextmanager
def writer(spec: Specifier, compress: bool) -> Iterator[Put]:
    with _npy_writer(spec) if spec.index else _npz_writer(spec) as put:
        yield put


@contextmanager
def _npy_writer(spec: Specifier) -> Iterator[Put]:
    ids: list[str] = []
    rows: list[np.ndarray] = []

    def put(key: str, array: np.ndarray) -> None:
        if rows and array.shape != rows[0].shape:
            raise InputError(f"{spec}: '{key}' has shape {array.shape}, but a .npy file's entries all have one shape")
        ids.append(key)
        rows.append(array.copy())

    yield one_by_one(put)
    write_vectors(spec, ids, np.stack(rows) if rows else np.empty((0, 0), np.float32))


@contextmanager
def _npz_writer(spec: Specifier) -> Iterator[Put]:
    with open_output(spec.name) as stream, zipfile.ZipFile(stream, "w") as archive:

        def put(key: str, array: np.ndarray) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)

        yield one_by_one(put)
