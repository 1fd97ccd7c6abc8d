"""Arrays parked on disk, for training that passes many times over more data than memory holds."""

import os
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from speakerbox.io.streams import is_replaceable
from speakerbox.runtime.errors import InputError


class Spool[T]:
    """Records of float32 arrays. Each is mapped only while in use, so the resident size stays that of a record."""

    def __init__(self, file: IO[bytes], records: Iterable[Iterable[np.ndarray]], build: Callable[..., T]) -> None:
        self.checksum = 0  # of a sample of the values: enough to tell one data set from another
        self._file, self._build = file, build
        self._places = [[self._write(array) for array in record] for record in records]
        file.flush()

    def _write(self, array: np.ndarray) -> tuple[int, tuple[int, ...]]:
        array, offset = np.ascontiguousarray(array, np.float32), self._file.tell()
        self._file.write(array.data)
        self.checksum = zlib.crc32(array.ravel()[::251].tobytes(), self.checksum)
        return offset, array.shape

    def __iter__(self) -> Iterator[T]:
        for places in self._places:
            yield self._build(*(np.asarray(np.memmap(self._file, np.float32, "r", *place)) for place in places))


@contextmanager
def spooled[T](records: Iterable[Iterable[np.ndarray]], build: Callable[..., T], beside: str) -> Iterator[Spool[T]]:
    """Store the records. Each pass over the result yields `build(*record)` for each.

    The file has no name, so even a killed process leaves nothing. It is not put in /tmp, which may be memory.
    """
    if not is_replaceable(beside):
        raise InputError(f"{beside}: expected a file, since training keeps its data and its checkpoint beside it")
    folder = os.path.dirname(os.path.abspath(beside))
    os.stat(folder)  # so that an error names the folder, and not a temporary file in it
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file, records, build)
