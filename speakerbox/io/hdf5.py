"""HDF5 files that say what they hold: a `kind` and a `version` attribute on the root.

Every stored byte is under one of HDF5's checksums. The format of HDF5 1.10 gives one to all metadata, attributes
included. Datasets need `put_array` or `growing_dataset`. Strings must have a fixed length, as `put_ids` and
`put_attributes` give them, since others go to a heap that has no checksum.
"""

import atexit
import dataclasses
import math
import os
import re
import shutil
import tempfile
import traceback
import typing
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from speakerbox.io.atomic import identity, replacing
from speakerbox.io.hdf5_heap import HeapChecker
from speakerbox.io.streams import (
    NO_ROOM,
    Name,
    describe,
    is_replaceable,
    open_output,
    open_seekable,
    plain_file,
)
from speakerbox.runtime.errors import InputError

SIGNATURE = b"\x89HDF\r\n\x1a\n"
# Every kind of file, with the version that is written. Each has a row in docs/formats.md and a file in tests/fixtures.
VERSIONS = {
    "table": 2,
    "transform": 2,
    "plda": 2,
    "similarity": 2,
    "neighbours": 2,
    "clusters": 2,
    "share": 2,
    "calibration": 2,
    "within-covariance": 2,
    "speaker-models": 2,
    "challenge-key": 2,
    "tandem": 2,
    "tandem-stats": 2,
    "ubm": 2,
    "ubm-accumulator": 2,
    "ubm-checkpoint": 2,
    "baum-welch-statistics": 2,
    "ivector-extractor": 2,
    "extractor-accumulator": 2,
    "ivector-extractor-checkpoint": 2,
}
_BEST_PACKING = 1100  # no filter that comes with h5py shrinks data further
_CHUNK = 1 << 17  # bytes under one checksum, all of which are read for any one of them


class _Damaged(InputError):
    """A fault inside a file, to which `reading` adds the file's name."""


@contextmanager
def writing(path: Name, kind: str) -> Iterator[h5py.File]:
    """Create a file, which appears under its name only once it is whole."""
    # Without caches, a full disk fails the call that writes. With them, HDF5 finds out in a destructor and crashes.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0)
    access.set_file_locking(False, True)
    access.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_V110)
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)  # the same content gives the same bytes
    with _destination(path) as temporary:
        try:
            with h5py.File(h5py.h5f.create(os.fsencode(temporary), fcpl=creation, fapl=access)) as file:
                put_attributes(file, kind=kind, version=VERSIONS[kind])
                yield file
        except (OSError, RuntimeError) as error:
            if not (number := _write_errno(error)):
                raise
            raise InputError(f"cannot write {path}: {os.strerror(number)}") from None


@contextmanager
def _destination(path: Name) -> Iterator[Path]:
    if is_replaceable(path) and not os.fspath(path).endswith(".gz"):
        with replacing(path) as temporary:
            yield temporary
        return
    with open_output(path) as stream, tempfile.NamedTemporaryFile() as spool:  # HDF5 must be able to seek
        yield Path(spool.name)
        shutil.copyfileobj(spool, stream)


def _write_errno(error: Exception) -> int | None:
    """Why HDF5 had no room, if that is what it says. Some of its errors give the number only in their text."""
    found = re.search(r"errno = (\d+)", str(error))
    return int(found[1]) if found and int(found[1]) in NO_ROOM else None


@contextmanager
def reading(path: Name, kind: str, source: IO[bytes] | None = None, *, foreign: bool = False) -> Iterator[h5py.File]:
    """Open a file of this kind, from `source` if given. With `foreign`, also one that is not ours.

    Files never change in place, so no lock is taken.
    """
    with _opening(path, kind, source) as file:
        found, version = attribute(file, "kind"), attribute(file, "version")
        if found == kind:
            if not isinstance(version, int):
                raise _Damaged("expected an integer in its 'version' attribute")
            if version > VERSIONS[kind]:
                raise _Damaged(f"format version {version} is later than {VERSIONS[kind]}; upgrade speakerbox")
        elif not foreign or str(found) in VERSIONS:
            raise _Damaged(f"expected a {kind} file, found a {found or 'foreign'} file")
        yield file


def kind_of(path: Name) -> str | None:
    """The kind of one of our files, or None for any other file."""
    with suppress(InputError), _opening(path, "") as file:
        return attribute(file, "kind")
    return None


@contextmanager
def _opening(path: Name, kind: str, source: IO[bytes] | None = None) -> Iterator[h5py.File]:
    name = describe(path)
    with ExitStack() as stack:
        if source is None and plain_file(path) and os.access(path, os.R_OK):
            _flush_own_writers(path)
            source = stack.enter_context(open(path, "rb"))
        elif source is None:
            source = stack.enter_context(open_seekable(path))
        try:
            file = stack.enter_context(h5py.File(HeapChecker(source), "r"))
        except (OSError, OverflowError, ValueError, RuntimeError) as error:
            if "open for write" in str(error):
                raise InputError(f"{name}: a program has it open for writing, or died so; close it first") from None
            raise InputError(f"{name}: not a whole HDF5 file; expected a {kind} file") from None
        atexit.register(file.close)  # HDF5 would otherwise call into a Python that has gone
        stack.callback(atexit.unregister, file.close)
        try:
            yield file
        except _Damaged as error:
            raise InputError(f"{name}: {error}") from None
        except Exception as error:
            if not _raised_by_h5py(error) or _write_errno(error):
                raise
            reason = "its values do not match their checksum" if "filter returned failure" in str(error) else error
            raise InputError(f"{name}: a damaged {kind} file: {reason}") from None


def _flush_own_writers(path: Name) -> None:
    """A Python caller may still have the file open, with some of it in HDF5's caches."""
    for handle in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        if handle.get_intent() != h5py.h5f.ACC_RDONLY and identity(os.fsdecode(handle.name)) == identity(path):
            h5py.h5f.flush(handle)


def _raised_by_h5py(error: Exception) -> bool:
    return any("h5py" in Path(frame.f_code.co_filename).parts for frame, _ in traceback.walk_tb(error.__traceback__))


def dataset(group: h5py.Group, name: str) -> h5py.Dataset:
    """A dataset that holds the values that its shape claims. HDF5 would make up any that were never stored."""
    found = group[name] if name in group else None
    if not isinstance(found, h5py.Dataset):
        raise _Damaged(f"{name} is missing")
    if found.nbytes > found.id.get_storage_size() * (_BEST_PACKING if found.compression else 1):
        raise _Damaged(f"{name} claims the shape {found.shape}, but holds fewer values")
    return found


def put_array(group: h5py.Group, name: str, array: np.ndarray) -> None:
    if not array.size:
        group[name] = array
        return
    rows = math.ceil(len(array) / math.ceil(array.nbytes / _CHUNK))  # chunks of equal size, since the last is padded
    group.create_dataset(name, data=array, chunks=(rows, *array.shape[1:]), fletcher32=True)


def growing_dataset(group: h5py.Group, name: str, like: np.ndarray) -> h5py.Dataset:
    """An empty dataset to `append` to. `like` is a first block of rows: a small one makes a small file."""
    row = like.shape[1:]
    rows = max(1, min(len(like), _CHUNK // (math.prod(row) * like.itemsize)))
    return group.create_dataset(
        name, (0, *row), like.dtype, maxshape=(None, *row), chunks=(rows, *row), fletcher32=True
    )


def append(data: h5py.Dataset, rows: np.ndarray) -> None:
    data.resize(len(data) + len(rows), axis=0)
    data[len(data) - len(rows) :] = rows


def _strings(texts: Sequence[str]) -> np.ndarray:
    encoded = np.array([text.encode() for text in texts], "S")
    return encoded.view(h5py.string_dtype("utf-8", encoded.itemsize))


def put_attributes(group: h5py.Group, **values: Any) -> None:
    """Numbers and short strings."""
    for name, value in values.items():
        group.attrs[name] = _strings([value]).reshape(()) if isinstance(value, str) else value


def attribute(group: h5py.Group, name: str) -> Any:
    """A Python number or string, or None if there is no such attribute."""
    if name not in group.attrs:
        return None
    stored = group.attrs.get_id(name).get_type()
    if stored.get_class() == h5py.h5t.VLEN:  # a string's type, damaged: reading it would crash
        raise _Damaged(f"its '{name}' attribute is damaged")
    value = np.asarray(group.attrs[name]).tolist()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def put_ids(file: h5py.File, ids: Sequence[str]) -> None:
    put_array(file, "ids", _strings(ids))


def get_ids(file: h5py.File) -> list[str]:
    ids = dataset(file, "ids")
    if ids.ndim != 1 or not h5py.check_string_dtype(ids.dtype):
        raise _Damaged("expected a list of strings in 'ids'")
    try:
        return [key.decode() for key in ids[()].tolist()]
    except UnicodeDecodeError:
        raise _Damaged("its ids are not UTF-8") from None


def save(path: Name, kind: str, value: Any) -> None:
    """Store a dataclass: arrays as datasets, scalars as attributes, dataclasses as groups, and None not at all."""
    with writing(path, kind) as file:
        put(file, value)


def load[T](path: Name, kind: str, cls: type[T], source: IO[bytes] | None = None) -> T:
    with reading(path, kind, source) as file:
        return get(file, cls)


def put(group: h5py.Group, value: Any) -> None:
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if dataclasses.is_dataclass(item):
            put(group.create_group(field.name), item)
        elif isinstance(item, np.ndarray) and item.ndim:
            put_array(group, field.name, item)
        elif item is not None:
            put_attributes(group, **{field.name: item})


def get[T](group: h5py.Group, cls: type[T]) -> T:
    """The dataclass that `put` stored. Within `reading`, a fault is reported under the file's name."""
    values: dict[str, Any] = {}
    for name, hint in typing.get_type_hints(cls).items():
        choices = typing.get_args(hint)
        if name in group.attrs:
            values[name] = attribute(group, name)
        elif name not in group:
            if type(None) not in choices:
                raise _Damaged(f"{name} is missing")
            values[name] = None
        elif isinstance(group[name], h5py.Group):
            values[name] = get(group[name], choices[0] if choices else hint)
        else:
            values[name] = np.asarray(dataset(group, name)[()])
            if values[name].dtype.kind == "f" and not np.isfinite(values[name]).all():
                raise _Damaged(f"{name} holds NaN or infinity")
    try:
        return cls(**values)
    except InputError as error:
        raise _Damaged(str(error)) from None
