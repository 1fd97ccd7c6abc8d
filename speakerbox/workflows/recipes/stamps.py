"""A step is finished while its words are the same, and the files that they name are as it left them."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from speakerbox.io.references import files_read
from speakerbox.io.specifiers import parse_wspecifier
from speakerbox.runtime.errors import InputError

# Up to these limits files count by content, so that writing the same list again does not outdate later work.
MOST_FILES = 500
MOST_BYTES = 64 << 20


def fingerprint(words: Sequence[str]) -> list[str]:
    """The words, a line for each file that they name, and one for all the files that those list."""
    named: dict[str, None] = {}
    listed: dict[str, None] = {}
    for name in _names(words):
        named |= dict.fromkeys(files_read(name, ()))
        listed |= dict.fromkeys(files_read(name))
    files = list(filter(_is_file, named))
    compared = dict.fromkeys(files if len(files) <= MOST_FILES else ())
    others = "\n".join(f"{_size_and_time(path)} {path}" for path in listed if path not in compared and _is_file(path))
    lines = [*words, *(f"{_content(path)} {path}" for path in compared)]
    return [*lines, f"{zlib.crc32(os.fsencode(others))} for the files that these list"] if others else lines


def _names(words: Sequence[str]) -> Iterator[str]:
    """What the words may name: `--option=FILE`, both files of `ark,scp:`, and a folder's own files."""
    for word in words[2:] if words[:1] == ["speakerbox"] else words:
        if word.startswith("--") or not (os.path.exists(word) or word.rstrip().endswith("|")):
            option, equals, value = word.partition("=")
            word = value if equals and "/" not in option else word
        folder = word if os.path.isdir(word) else word.partition(":")[2]
        if os.path.isdir(folder):
            yield from sorted(entry.path for entry in os.scandir(folder) if entry.is_file())
            continue
        if word.startswith("ark,scp"):
            with suppress(InputError):
                spec = parse_wspecifier(word)
                yield f"ark:{spec.name}"
                word = f"scp:{spec.index}"
        yield word


def _is_file(path: str) -> bool:
    return path != "/dev/stdin" and os.path.isfile(path)


def _size_and_time(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns}"


def _content(path: str) -> str:
    if (size := os.path.getsize(path)) > MOST_BYTES:
        return _size_and_time(path)
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return f"{size} {checksum}"


def read_note(path: Path) -> dict:
    """What `write_note` wrote. A note that is missing, or that a kill cut short, is empty."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return {}


def write_note(path: Path, note: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(note, indent=1))


class Stamp:
    """`LOG.done`, the record of a finished step."""

    def __init__(self, log: str, words: Sequence[str]) -> None:
        self.path, self.words = Path(f"{log}.done"), list(words)

    def holds(self) -> bool:
        noted = read_note(self.path).get("fingerprint", [])
        return noted[: len(self.words)] == self.words and noted == fingerprint(self.words)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def write(self) -> None:
        write_note(self.path, {"fingerprint": fingerprint(self.words)})
