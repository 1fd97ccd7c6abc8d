"""HDF5 files that say what they hold: a `kind` and a `version` attribute on the root."""

import dataclasses
import os
import re
import shutil
import tempfile
import traceback
import typing
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import h5py
import numpy as np

from speakerbox.io.atomic import replacing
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

T = TypeVar("T")

SIGNATURE = b"\x89HDF\r\n\x1a\n"
# Every kind of file, with the version that is written. Each has a row in docs/formats.md and a file in tests/fixtures.
VERSIONS = {
    "table": 1,
    "transform": 1,
    "plda": 1,
    "similarity": 1,
    "neighbours": 1,
    "calibration": 1,
    "within-covariance": 1,
    "speaker-models": 1,
    "challenge-key": 1,
    "tandem": 1,
    "tandem-stats": 1,
    "ubm": 1,
    "ubm-accumulator": 1,
    "ubm-checkpoint": 1,
    "baum-welch-statistics": 1,
    "ivector-extractor": 1,
    "extractor-accumulator": 1,
    "ivector-extractor-checkpoint": 1,
}
_BEST_PACKING = 1100  # no filter that comes with h5py shrinks data further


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
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)  # the same content gives the same bytes
    with _destination(path) as temporary:
        try:
            with h5py.File(h5py.h5f.create(os.fsencode(temporary), fcpl=creation, fapl=access)) as file:
                file.attrs["kind"], file.attrs["version"] = kind, VERSIONS[kind]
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
def reading(path: Name, kind: str, source: IO[bytes] | None = None) -> Iterator[h5py.File]:
    """Open a file of this kind, from `source` if given. Files never change in place, so no lock is taken."""
    name = describe(path)
    with ExitStack() as stack:
        if source is None and not (plain_file(path) and os.access(path, os.R_OK)):
            source = stack.enter_context(open_seekable(path))
        try:
            file = stack.enter_context(h5py.File(source, "r") if source else h5py.File(path, "r", locking=False))
        except (OSError, OverflowError, ValueError):
            raise InputError(f"{name}: not a whole HDF5 file; expected a {kind} file") from None
        try:
            _check_kind(file, kind, name)
            yield file
        except _Damaged as error:
            raise InputError(f"{name}: {error}") from None
        except Exception as error:
            if not _raised_by_h5py(error) or _write_errno(error):
                raise
            raise InputError(f"{name}: a damaged {kind} file: {error}") from None


def kind_of(path: Name) -> str | None:
    """The kind of one of our files, or None for any other file."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return str(file.attrs["kind"])
    except (OSError, KeyError):
        return None


def _check_kind(file: h5py.File, kind: str, name: str) -> None:
    found, version = (np.asarray(file.attrs.get(key, "")).tolist() for key in ("kind", "version"))
    found = found.decode(errors="replace") if isinstance(found, bytes) else found
    if found != kind:
        raise InputError(f"{name}: expected a {kind} file, found a {found or 'foreign'} file")
    if not isinstance(version, int):
        raise InputError(f"{name}: expected an integer in its 'version' attribute")
    if version > VERSIONS[kind]:
        raise InputError(f"{name}: format version {version} is later than {VERSIONS[kind]}; upgrade speakerbox")


def _raised_by_h5py(error: Exception) -> bool:
    return any("h5py" in Path(frame.f_code.co_filename).parts for frame, _ in traceback.walk_tb(error.__traceback__))


def dataset(group: h5py.Group, name: str) -> h5py.Dataset:
    """A dataset that holds the values that its shape claims. HDF5 would make up any that were never stored."""
    found = group.get(name)
    if not isinstance(found, h5py.Dataset):
        raise _Damaged(f"{name} is missing")
    if found.nbytes > found.id.get_storage_size() * (_BEST_PACKING if found.compression else 1):
        raise _Damaged(f"{name} claims the shape {found.shape}, but holds fewer values")
    return found


def put_ids(file: h5py.File, ids: Sequence[str]) -> None:
    file.create_dataset("ids", data=np.array(ids, object), dtype=h5py.string_dtype())


def get_ids(file: h5py.File) -> list[str]:
    ids = dataset(file, "ids")
    if ids.ndim != 1 or not h5py.check_string_dtype(ids.dtype):
        raise _Damaged("expected a list of strings in 'ids'")
    return ids.asstr("utf-8")[()].tolist()


def save(path: Name, kind: str, value: Any) -> None:
    """Store a dataclass: arrays as datasets, scalars as attributes, dataclasses as groups, and None not at all."""
    with writing(path, kind) as file:
        put(file, value)


def load(path: Name, kind: str, cls: type[T], source: IO[bytes] | None = None) -> T:
    with reading(path, kind, source) as file:
        return get(file, cls)


def put(group: h5py.Group, value: Any) -> None:
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if dataclasses.is_dataclass(item):
            put(group.create_group(field.name), item)
        elif isinstance(item, np.ndarray):
            group[field.name] = item
        elif item is not None:
            group.attrs[field.name] = item


def get(group: h5py.Group, cls: type[T]) -> T:
    """The dataclass that `put` stored. Within `reading`, a fault is reported under the file's name."""
    values: dict[str, Any] = {}
    for name, hint in typing.get_type_hints(cls).items():
        choices = typing.get_args(hint)
        if name in group.attrs:
            item = group.attrs[name]
            values[name] = item.item() if isinstance(item, np.generic) else item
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
