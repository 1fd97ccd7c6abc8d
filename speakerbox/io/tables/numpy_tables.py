"""Embeddings as neural toolkits save them: a .npy matrix with a list of ids, or a .npz file."""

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

from speakerbox.io.lists.text import read_rows
from speakerbox.io.scanner import Malformed, Scanner
from speakerbox.io.specifiers import Specifier
from speakerbox.io.streams import open_input, open_output, open_seekable
from speakerbox.io.tables.archives import output_pair
from speakerbox.io.tables.table import Put, Run, Table, as_float, one_by_one
from speakerbox.runtime.errors import InputError

_ID_ARRAYS = ("ids", "keys", "names", "utts", "utt_ids")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, UnicodeDecodeError)


def _read_array(stream: BinaryIO, where: str) -> np.ndarray:
    """np.load, but without pickles, and without allocating what a header merely claims."""
    scanner = Scanner(stream)
    try:
        if not scanner.accept(npy.MAGIC_PREFIX):
            raise Malformed("not a NumPy array file")
        width = 2 if scanner.take(2)[0] == 1 else 4
        length = width + int.from_bytes(scanner.peek(width), "little")
        shape, fortran_order, dtype = _parse_header(scanner.take(length).tobytes(), width)
        if dtype.hasobject:
            raise Malformed("pickled objects are never loaded, as they could run code; save plain numbers or strings")
        values = scanner.take(math.prod(shape) * dtype.itemsize).view(dtype)
        return values.reshape(shape, order="F" if fortran_order else "C")
    except Malformed as error:
        raise InputError(f"{where}: {error}") from None
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError):
        raise InputError(f"{where}: a damaged NumPy header") from None


@functools.lru_cache(maxsize=8)  # the arrays of a .npz file mostly share one header, and parsing it is slow
def _parse_header(header: bytes, width: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if width == 2 else npy.read_array_header_2_0)(io.BytesIO(header))


class _Stacked(Table):
    def __init__(self, ids: list[str], data: np.ndarray, spec: Specifier) -> None:
        if data.ndim not in (2, 3) or len(data) != len(ids):
            raise InputError(f"{spec}: expected a row for each of the {len(ids)} ids, found shape {data.shape}")
        self.ids, self.data = ids, np.ascontiguousarray(as_float(data, spec))

    def read(self, index: int) -> np.ndarray:
        return self.data[index].copy()

    def runs(self) -> Iterator[Run]:
        if self.ids:
            yield Run(self.ids, self.data)


class _Members(Table):
    def __init__(self, archive: zipfile.ZipFile, spec: Specifier) -> None:
        self.archive, self.spec = archive, spec
        self.ids = [name.removesuffix(".npy") for name in archive.namelist()]

    def stored(self, index: int) -> np.ndarray:
        with _reporting(self.spec), self.archive.open(self.archive.filelist[index]) as stream:
            return _read_array(cast(BinaryIO, stream), f"{self.spec}, array '{self.ids[index]}'")

    def read(self, index: int) -> np.ndarray:
        return as_float(self.stored(index), f"{self.spec}, array '{self.ids[index]}'")


def _npz_table(archive: zipfile.ZipFile, spec: Specifier) -> Table:
    """One array an id, unless a few arrays turn out to be a list of ids and a matrix."""
    members = _Members(archive, spec)
    if len(members.ids) > 8:
        return members
    arrays = {name: members.stored(index) for index, name in enumerate(members.ids)}
    lists = [name for name, array in arrays.items() if array.dtype.kind in "SU"]
    lists = [name for name in arrays if name in _ID_ARRAYS and arrays[name].dtype.kind in "SUiu"] or lists
    if not lists:
        return members
    matrices = [array for array in arrays.values() if array.ndim > 1 and array.dtype.kind == "f"]
    if len(lists) > 1 or len(matrices) != 1 or arrays[lists[0]].ndim != 1:
        raise InputError(f"{spec}: expected one matrix and a list called 'ids', found {', '.join(arrays)}")
    ids = [key.decode(errors="replace") if isinstance(key, bytes) else str(key) for key in arrays[lists[0]].tolist()]
    return _Stacked(ids, matrices[0], spec)


@contextmanager
def open_table(spec: Specifier) -> Iterator[Table]:
    if spec.index:
        with open_input(spec.name) as stream:
            data = _read_array(stream, str(spec))
        if spec.index.endswith(".ids") and not os.path.exists(spec.index):
            raise InputError(f"{spec}: its ids belong in {spec.index}, one a line, or say npy:{spec.name},LIST")
        yield _Stacked([row[0] for _, row in read_rows(spec.index, ["utterance"], more=True)], data, spec)
        return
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
