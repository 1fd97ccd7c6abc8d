"""Checks the string heaps of an HDF5 file as the library reads them.

Strings of varying length, as in version 1 of our files and in those of other programs, lie in "global heap
collections", which have no checksum. One wrong size there sends the library into an endless loop that no signal
ends. The layout is section III.E of the HDF5 File Format Specification.
"""

import io
import struct
from typing import IO, Any

_START = b"GCOL\x01"
_COLLECTION = struct.Struct("<8xQ")  # its size
_OBJECT = struct.Struct("<H6xQ")  # its number, or 0 for the free space, and its size


class HeapChecker(io.RawIOBase):
    """A seekable stream for h5py to read through."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._checked = stream, set[int]()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self._stream.tell()
        count: int = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        head = bytes(memoryview(buffer)[: min(count, _COLLECTION.size)])
        if head.startswith(_START) and len(head) == _COLLECTION.size and start not in self._checked:
            self._check(start, *_COLLECTION.unpack(head))
            self._checked.add(start)
            self._stream.seek(start + count)
        return count

    def _check(self, start: int, size: int) -> None:
        if start + size > self._stream.seek(0, io.SEEK_END):
            raise OSError("its strings run past its end")
        self._stream.seek(start)
        heap, position = self._stream.read(size), _COLLECTION.size
        while position + _OBJECT.size <= size:
            number, length = _OBJECT.unpack_from(heap, position)
            step = _OBJECT.size + (length + 7) // 8 * 8 if number else length
            position += step
            if step < _OBJECT.size or position > size:
                raise OSError("the sizes of its strings do not add up")
