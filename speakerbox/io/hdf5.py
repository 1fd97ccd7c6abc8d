"""HDF5 files that say what they hold: a `kind` and a `version` attribute on the root."""

import dataclasses
import os
import typing
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

import h5py
import numpy as np

from speakerbox.errors import InputError

T = TypeVar("T")

SIGNATURE = b"\x89HDF\r\n\x1a\n"
VERSION = 1


@contextmanager
def writing(path: str, kind: str) -> Iterator[h5py.File]:
    """Create a file, which appears under its name only once it is whole."""
    temporary = f"{path}.{os.getpid()}.tmp"
    try:
        with h5py.File(temporary, "w", locking=False) as file:
            file.attrs["kind"], file.attrs["version"] = kind, VERSION
            yield file
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)


@contextmanager
def reading(path: str, kind: str, source: IO[bytes] | None = None) -> Iterator[h5py.File]:
    """Open a file of this kind, from `source` if given. Files never change in place, so no lock is taken."""
    try:
        file = h5py.File(source, "r") if source else h5py.File(path, "r", locking=False)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else f"not a whole HDF5 file; expected a {kind} file"
        raise InputError(f"{path}: {reason}") from None
    with file:
        found, version = file.attrs.get("kind"), file.attrs.get("version", 0)
        if found != kind:
            raise InputError(f"{path}: expected a {kind} file, found {f'a {found}' if found else 'a foreign'} file")
        if version > VERSION:
            raise InputError(f"{path}: format version {version} is later than {VERSION}; upgrade speakerbox")
        yield file


def save(path: str, kind: str, value: Any) -> None:
    """Store a dataclass: arrays as datasets, scalars as attributes, dataclasses as groups, and None not at all."""
    with writing(path, kind) as file:
        put(file, value)


def load(path: str, kind: str, cls: type[T], source: IO[bytes] | None = None) -> T:
    with reading(path, kind, source) as file:
        try:
            return get(file, cls)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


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
    values: dict[str, Any] = {}
    for name, hint in typing.get_type_hints(cls).items():
        choices = typing.get_args(hint)
        if name in group.attrs:
            item = group.attrs[name]
            values[name] = item.item() if isinstance(item, np.generic) else item
        elif name not in group:
            if type(None) not in choices:
                raise InputError(f"{name} is missing")
            values[name] = None
        elif isinstance(group[name], h5py.Group):
            values[name] = get(group[name], choices[0] if choices else hint)
        else:
            values[name] = group[name][()]
            if values[name].dtype.kind == "f" and not np.isfinite(values[name]).all():
                raise InputError(f"{name} holds NaN or infinity")
    return cls(**values)
