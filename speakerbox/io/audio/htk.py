"""HTK parameter and label files, as phnrec writes them."""

import os
import struct
from collections.abc import Collection, Iterable, Iterator
from pathlib import PureWindowsPath

import numpy as np

from speakerbox.features.vad import Phone
from speakerbox.io.lists.text import read_lines, read_map
from speakerbox.io.streams import describe, open_input
from speakerbox.runtime.errors import InputError

TICKS_PER_SECOND = 10_000_000
_HEADER = struct.Struct(">iiHH")  # frames, period, bytes a frame, kind
_COMPRESSED, _CHECKSUM = 0o2000, 0o10000


def list_files(name: str, suffixes: Collection[str]) -> dict[str, str]:
    """Each id's file, from a list of `id path` lines or from a folder of files named after the ids."""
    if not os.path.isdir(name):
        return read_map(name, ("utterance", "path"), rest=True)
    files: dict[str, str] = {}
    for entry in sorted(os.listdir(name)):
        key, suffix = os.path.splitext(entry)
        if suffix.lower() in suffixes and files.setdefault(key, path := os.path.join(name, entry)) != path:
            raise InputError(f"{name}: two files for '{key}'; list the right ones as 'id path' lines")
    if not files:
        raise InputError(f"{name}: no file ends in {' or '.join(suffixes)}")
    return files


def read_htk_matrix(name: str) -> np.ndarray:
    """(frames, dimension) float32, whatever kind of parameter the header names."""
    with open_input(name) as stream:
        data = stream.read()
    frames, _, width, kind = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    size = _HEADER.size + frames * width + (2 if kind & _CHECKSUM else 0)
    if kind & _COMPRESSED or not width or width % 4 or len(data) != size:
        raise InputError(f"{name}: not a whole, uncompressed, big-endian HTK parameter file")
    return np.frombuffer(data, ">f4", frames * width // 4, _HEADER.size).reshape(-1, width // 4).astype(np.float32)


def read_htk_labels(name: str) -> list[Phone]:
    """One utterance's `start end label [score]` lines: a .rec or .lab file."""
    return [_phone(line, name, number) for number, line in _content(read_lines(name)) if line != "."]


def read_mlf(name: str) -> Iterator[tuple[str, list[Phone]]]:
    """Each entry of a master label file. Its id is the file name in the entry's pattern, less the extension."""
    source, key = describe(name), None
    phones: list[Phone] = []
    for number, line in _content(read_lines(name)):
        if key is None and line[0] == line[-1] == '"':
            key, phones = PureWindowsPath(line[1:-1]).stem, []
        elif key is None:
            raise InputError(f'{source}, line {number}: expected a quoted name such as "*/utt1.rec": {line[:80]!r}')
        elif line == ".":
            yield key, phones
            key = None
        else:
            phones.append(_phone(line, source, number))
    if key is not None:
        raise InputError(f"{source}: truncated: the entry for '{key}' has no closing '.'")


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines, without blank ones, comments or the MLF header, which joined files repeat."""
    for number, line in enumerate(lines, 1):
        if (line := line.lstrip("\ufeff").strip()) and not line.startswith("#"):
            yield number, line


def _phone(line: str, source: str, number: int) -> Phone:
    fields = line.split()
    if len(fields) < 3 or not (fields[0] + fields[1]).isdecimal() or int(fields[0]) > int(fields[1]):
        raise InputError(
            f"{source}, line {number}: expected '<start> <end> <label>', "
            f"with times as whole numbers of 100 ns: {line[:80]!r}"
        )
    return Phone(int(fields[0]) / TICKS_PER_SECOND, int(fields[1]) / TICKS_PER_SECOND, fields[2].strip('"'))
