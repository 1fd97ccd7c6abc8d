"""What the table formats have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from speakerbox.runtime.errors import InputError

_NOT_IN_ID = re.compile(r"[\x00-\x20\x7f\ud800-\udfff]")
LIKE_A_VALUE = re.compile(r"-\d+|[-+]?(\d+\.\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\d+[eE][-+]\d+")
"""In a row of numbers, such a first field is a value and no id."""

Put = Callable[[list[str], np.ndarray], None]
"""Writes checked entries of one shape, stacked: float32 or float64, vectors or matrices."""


class Run(NamedTuple):
    """Consecutive entries of one shape, stacked."""

    ids: list[str]
    data: np.ndarray
    to_come: int = 0  # at most this many entries follow, where that is known


class Table(ABC):
    """An open table whose entries can be read in any order."""

    ids: list[str]

    @abstractmethod
    def read(self, index: int) -> np.ndarray: ...

    def entries(self, part: slice) -> Iterator[tuple[str, np.ndarray]]:
        for index in range(len(self.ids))[part]:
            yield self.ids[index], self.read(index)

    def runs(self) -> Iterator[Run]:
        """Every entry, in runs as long as the format can read at once."""
        for index, (key, array) in enumerate(self.entries(slice(None)), 1):
            yield Run([key], array[None], len(self.ids) - index)


class Stacked(Table):
    """A table in memory, with a row of `data` for each id."""

    def __init__(self, ids: list[str], data: np.ndarray) -> None:
        self.ids, self.data = ids, np.ascontiguousarray(data)

    def read(self, index: int) -> np.ndarray:
        return self.data[index].copy()

    def runs(self) -> Iterator[Run]:
        if self.ids:
            yield Run(self.ids, self.data)


def one_by_one(write: Callable[[str, np.ndarray], None]) -> Put:
    def put(ids: list[str], data: np.ndarray) -> None:
        for key, array in zip(ids, data, strict=True):
            write(key, array)

    return put


def as_float(array: np.ndarray, source: object) -> np.ndarray:
    """Double precision stays double; any other real numbers become single."""
    if array.dtype.kind not in "fiub":
        raise InputError(f"{source}: expected real numbers, found {array.dtype}")
    return array.astype(np.float64 if array.dtype.kind == "f" and array.itemsize >= 8 else np.float32, copy=False)


def check_ids(ids: list[str], source: object, seen: set[str] | None = None) -> None:
    """Refuse ids that a list or an archive could not hold, and duplicates, also of those `seen` earlier."""
    text = "".join(ids)
    if "" in ids or (not (text.isprintable() and " " not in text) and _NOT_IN_ID.search(text)):
        key = next(key for key in ids if not key or _NOT_IN_ID.search(key))
        raise InputError(f"{source}: the id {key!r} is empty or holds a blank or a control character")
    remember(ids, set() if seen is None else seen, source)


def remember(ids: list[str], seen: set[str], source: object) -> None:
    """Add `ids` to `seen`, refusing any that is there already."""
    expected, earlier = len(seen) + len(ids), seen.intersection(ids)
    seen.update(ids)
    if len(seen) < expected:
        for key in ids:
            if key in earlier:
                raise InputError(f"{source}: duplicate id '{key}'")
            earlier.add(key)
