"""Finding corpora, tables and audio on LDC's discs, whatever their depth and letter case."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from speakerbox.io.lists.layout import Layout
from speakerbox.io.lists.text import read_lines
from speakerbox.runtime.errors import InputError

CATALOGUE = {
    "swb2-phase1": ("LDC98S75",),
    "swb2-phase2": ("LDC99S79",),
    "swb2-phase3": ("LDC2002S06",),
    "sre04": ("LDC2006S44",),
    "sre05": ("LDC2011S01", "LDC2011S04"),
    "sre06": ("LDC2011S09", "LDC2011S10", "LDC2012S01"),
    "sre08": ("LDC2011S05", "LDC2011S08"),
    "sre10": ("LDC2017S06",),
}
CHANNELS = {"a": 0, "b": 1}


def corpus_of(folder_name: str) -> str | None:
    """The corpus that a folder called like LDC2011S05, SRE2008 or swbd2_phase1 holds."""
    name = re.sub(r"[\W_]", "", folder_name).lower()
    for corpus, numbers in CATALOGUE.items():
        if any(number.lower() in name for number in numbers):
            return corpus
    if match := re.fullmatch(r"(?:nist)?sre(?:20)?(04|05|06|08|10)(?:train|test|eval)?\d?", name):
        return f"sre{match[1]}"
    if match := re.fullmatch(r"(?:swbd?|switchboard)(?:2|ii)?p(?:hase)?([123])", name):
        return f"swb2-phase{match[1]}"
    return None


def find_corpora(root: Path, depth: int = 2) -> dict[str, list[Path]]:
    """The folders of each corpus that is in `root`, or in a folder of it."""
    found: dict[str, list[Path]] = {}
    for folder in sorted(path for path in root.iterdir() if os.access(path, os.R_OK) and path.is_dir()):
        if corpus := corpus_of(folder.name):
            found.setdefault(corpus, []).append(folder)
        elif depth > 1:
            for corpus, folders in find_corpora(folder, depth - 1).items():
                found.setdefault(corpus, []).extend(folders)
    return found


class Disc:
    """The files of one corpus, by their lower-case paths within it."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, folders))
        self.files: list[tuple[str, Path]] = []
        seen: set[str] = set()
        for root in folders:
            if not root.is_dir():
                raise InputError(f"{root}: not a folder")
            for folder, subfolders, names in os.walk(root.absolute(), onerror=_raise, followlinks=True):
                if (real := os.path.realpath(folder)) in seen:  # a link to a folder that we have walked
                    subfolders.clear()
                    continue
                seen.add(real)
                subfolders.sort()
                paths = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
                self.files += [(f"/{path.relative_to(root.absolute())}".lower(), path) for path in paths]

    def matching(self, pattern: str) -> list[tuple[str, Path]]:
        """The files whose paths end in this regular expression."""
        regex = re.compile(f"/(?:{pattern})$")
        return [(name, path) for name, path in self.files if regex.search(name)]

    def table(self, name: str) -> Path:
        """The file of this name. Sets of CDs repeat their tables on each."""
        if not (found := self.matching(re.escape(name))):
            raise InputError(f"{self.name}: found no {name} in it")
        return found[0][1]


def _raise(error: OSError) -> None:
    raise error


@dataclass(frozen=True)
class Row:
    """A line of a table. Its columns count from 1, as the corpora's documents do."""

    where: str
    fields: list[str]

    def text(self, column: int, what: str) -> str:
        if column > len(self.fields) or len(self.fields[column - 1].split()) != 1:
            raise self.error(f"expected {what} in column {column}, found {' | '.join(self.fields)[:80]!r}")
        return self.fields[column - 1]

    def choice[T](self, column: int, choices: dict[str, T]) -> T:
        try:
            return choices[self.fields[column - 1].lower()]
        except LookupError:
            what = " or ".join(choices)
            raise self.error(f"expected {what} in column {column}, found '{self.text(column, what)}'") from None

    def file_and_channel(self, text: str) -> tuple[str, int]:
        """Split `name.sph:B`."""
        name, _, side = text.rpartition(":")
        if not name or side.lower() not in CHANNELS:
            raise self.error(f"expected a file and its side, as in tabcd.sph:A, found '{text}'")
        return name, CHANNELS[side.lower()]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.where}: {message}")


def read_table(
    path: Path, separator: str | None = None, *, header: bool = True, skip: Callable[[str], object] | None = None
) -> Iterator[Row]:
    """The rows of a table. Models, calls and speakers are numbered: leading rows with no number are a header.

    `skip` passes over a line before it is split, for the extended lists' millions of trials.
    """
    layout, empty = Layout(separator=separator), True
    for number, line in enumerate(read_lines(path), 1):
        if skip and skip(line):
            empty = False
            continue
        if separator and separator not in line:  # a spreadsheet has saved it again
            line = re.sub(r"[;\t]", separator, line)
        fields = layout.split(line)
        if not fields or fields[0].startswith("#") or (header and empty and not re.search(r"\d", fields[0])):
            continue
        empty = False
        yield Row(f"{path}, line {number}", fields)
    if empty:
        raise InputError(f"{path}: found no rows in it")


def stem(name: str) -> str:
    """What the tables and the discs agree on of a file's name."""
    return name.rpartition("/")[2].lower().removesuffix(".sph")


class Side(NamedTuple):
    """One speaker's channel of one recording: an utterance of a Kaldi data folder."""

    utterance: str
    speaker: str
    gender: str
    source: str
    """Its entry in wav.scp."""
    fault: str = ""
    """Why it cannot be used."""
