"""A byte stream with look-ahead, for parsers that must not trust the sizes that a file claims."""

import re
from typing import BinaryIO

import numpy as np

from speakerbox.io.streams import file_size

_PIECE = 1 << 22


class Malformed(Exception):
    """Bad content. Whoever knows the file and the key turns this into an InputError."""


class Scanner:
    """`buffer[position:]` has been read from the stream and not yet consumed."""

    def __init__(self, stream: BinaryIO, read_ahead: int = 1 << 12) -> None:
        self.stream, self.read_ahead = stream, read_ahead
        self.buffer, self.position = b"", 0
        self.size = file_size(stream)

    def tell(self) -> int:
        return self.stream.tell() - len(self.buffer) + self.position

    def seek(self, offset: int) -> None:
        if self.size is not None and offset > self.size:
            raise Malformed(f"truncated: the file has {self.size} bytes, and the record needs {offset}")
        self.stream.seek(offset)
        self.buffer, self.position = b"", 0

    def remaining(self) -> int | None:
        """Bytes left, where the stream is a regular file."""
        return None if self.size is None else self.size - self.tell()

    def fill(self, count: int) -> int:
        """Buffer at least `count` bytes, or all that are left, and return how many are buffered."""
        if (have := len(self.buffer) - self.position) < count:
            if self.size is not None and count > self.read_ahead:  # reading the tail again beats copying a block
                self.seek(self.tell())
                have = 0
            self.buffer = self.buffer[self.position :] + self.stream.read(max(count - have, self.read_ahead))
            self.position = 0
        return len(self.buffer) - self.position

    def peek(self, count: int) -> bytes:
        self.fill(count)
        return self.buffer[self.position : self.position + count]

    def accept(self, literal: bytes) -> bool:
        """Consume `literal` if it comes next."""
        found = self.peek(len(literal)) == literal
        self.position += found * len(literal)
        return found

    def match(self, pattern: re.Pattern[bytes], limit: int) -> re.Match[bytes]:
        """Consume a match of `pattern`, which must match any prefix of what it is meant for."""
        while True:
            found = pattern.match(self.buffer, self.position)
            assert found is not None
            have = len(self.buffer) - self.position
            if found.end() < len(self.buffer) or have > limit or self.fill(2 * have + 1) == have:
                self.position += len(found[0])
                return found

    def take(self, count: int) -> np.ndarray:
        """The next `count` bytes, in memory of their own. No more is allocated than the stream can fill."""
        left = self.remaining() if count > _PIECE else count
        if left is not None and count > left:
            raise Malformed(f"truncated: the header claims {count} bytes, and {left} follow")
        result = np.empty(_PIECE if left is None else count, np.uint8)
        filled = min(len(result), len(self.buffer) - self.position)
        result[:filled] = np.frombuffer(self.buffer, np.uint8, filled, self.position)
        self.position += filled
        while filled < count:
            if filled == len(result):
                result.resize(min(count, 2 * filled), refcheck=False)
            if not (got := self._read_into(result[filled : filled + _PIECE].data)):
                raise Malformed(f"truncated: the header claims {count} bytes, and {filled} follow")
            filled += got
        return result

    def _read_into(self, target: memoryview) -> int:
        if self.position == len(self.buffer):
            return self.stream.readinto(target)  # type: ignore[attr-defined]
        piece = self.buffer[self.position : self.position + len(target)]
        target[: len(piece)] = piece
        self.position += len(piece)
        return len(piece)
