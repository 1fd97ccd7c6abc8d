"""How a text table is laid out: its title, header row and separator.

Every reader of lists asks `find_layout`, so that all of them accept the same files.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from speakerbox.runtime.errors import InputError

HEAD_LINES = 30
"""How many of a file's first lines `find_layout` wants to see."""

# Compared without case, punctuation, or a final "id", "name" or "s".
COLUMN_NAMES = {
    "utterance": "utt utterance seg segment key file wav audio rec recording ivector vector id",
    "speaker": "spk spkr speaker model cluster class label subject person client",
    "recording": "rec reco recording file wav audio utt utterance key id",
    "path": "path filepath wavpath audiopath wav audio file location command",
    "start": "start begin starttime tbeg onset",
    "end": "end stop endtime tend offset",
    "channel": "channel chan side",
    "duration": "dur duration length second sec durationsec durationsecond",
    "gender": "gender sex",
    "count": "count num numutt n",
    "enroll": "enroll enrol enrollment enrolment enrollutt model speaker spk ref reference",
    "test": "test testutt testfile testsegment seg segment probe eval query utt utterance",
    "label": "label key target targettype istarget type trialtype truth groundtruth class answer same",
    "score": "score llr similarity",
}
_NAMES = {column: frozenset(names.split()) for column, names in COLUMN_NAMES.items()}
# `utt1 utt2 target` is a trial, but `utt1 utt2 label` can only be a header.
_NUMBERED = re.compile(r"(utt|utterance|file|path|wav|audio|id|spk|speaker)_?([12])", re.I)
_QUOTED = re.compile(r'\s*"[^"\s]+"(\s|$)')


@dataclass(frozen=True)
class Layout:
    """What `find_layout` made of a file's first lines."""

    skip: int = 0
    """Lines before the data: title, header, and blank lines among them."""
    separator: str | None = None
    """`,` or `;`, or None for runs of blanks and tabs."""
    header: tuple[str, ...] = ()
    quoted: bool = False
    """Whether blank-separated fields stand in double quotes; CSV fields always may."""

    def split(self, line: str, limit: int = -1) -> list[str]:
        """A line's fields, none for a blank row. After `limit` blanks the rest is one field."""
        if self.separator is not None:
            return _split_csv(line, self.separator)
        fields = line.strip().split(None, limit)
        return [_unquote(field) for field in fields] if self.quoted else fields

    def positions(self, columns: Sequence[str]) -> list[int] | None:
        """Where the header puts each of `columns`, or None if it does not settle that."""
        choices = [[i for i, name in enumerate(self.header) if _is_name_of(name, column)] for column in columns]
        readings: list[list[int]] = [[]]
        for places in choices:
            readings = [[*taken, i] for taken in readings for i in places if i not in taken]
        return readings[0] if len(readings) == 1 else None


def find_layout(lines: Sequence[str], source: str) -> Layout:
    """Work out the layout from the first `HEAD_LINES` lines of the file called `source`.

    A header is a row made of `COLUMN_NAMES`. Lines above it are a title, and so are
    leading `# comments`. Commas or semicolons separate fields only where every row has one
    and blanks do not already do so: ids may hold either.
    """
    rows = [(n, line.lstrip("\ufeff").strip()) for n, line in enumerate(lines, 1)]
    rows = [(n, line) for n, line in rows if line.strip(",; \t")]
    skip, header = _find_header(rows)
    if not header:
        for n, line in rows:
            if line.split()[0].strip("#") and line not in ("sep=,", "sep=;"):
                break
            skip = n
    data = [line for n, line in rows if n > skip]
    separator = next((mark for mark in ";," if _separates(mark, data, lines[skip - 1] if header else "")), None)
    quoted = separator is None and bool(data) and all(map(_QUOTED.search, data))
    layout = Layout(skip, separator, header, quoted)

    # Never drop what may be data: a title differs from the rows, or is one line that stands apart.
    above = [(n, line) for n, line in rows if n < skip and not line.startswith("#") and not _header_fields(line)]
    doubtful = [n for n, line in above if header and len(layout.split(line)) == len(header)]
    if doubtful and (len(doubtful) > 1 or doubtful[0] + 1 in dict(rows)):
        raise InputError(
            f"{source}, line {skip}: a header row below line {doubtful[-1]}, which may be data; "
            "remove the header, or the title above it"
        )
    return layout


def _find_header(rows: list[tuple[int, str]]) -> tuple[int, tuple[str, ...]]:
    one_column = bool(rows) and not re.search(r"[\s,;]", rows[-1][1])
    found: tuple[int, tuple[str, ...]] = (0, ())
    for n, line in rows[: 1 if one_column else 6]:
        fields = _header_fields(line)
        if len(fields) > 1 or (fields and one_column):
            found = (n, fields)  # keep looking: "Speaker labels" may be a title
        elif found[1]:
            break
    return found


def _header_fields(line: str) -> tuple[str, ...]:
    line = line.lstrip("# ")
    mark = next((mark for mark in ";,\t" if mark in line), None)
    fields = _split_csv(line, mark) if mark else line.split()
    others = [field for field in fields if not any(_is_name_of(field, column) for column in _NAMES)]
    # A spreadsheet may have columns of its own, such as remarks. Two of our names must then vouch for the row.
    names = [field for field in fields if field not in others and field.lower() != "target"]
    if others and (mark not in (";", ",") or len(names) < 2 or re.search(r"\d", "".join(others))):
        return ()
    plain = [field.lower() for field in fields if not _NUMBERED.fullmatch(field)]
    if len(plain) < len(fields) and (len(fields) < 3 or not {"label", "score"} & set(plain)):
        return ()
    return tuple(fields)


def _is_name_of(field: str, column: str) -> bool:
    if numbered := _NUMBERED.fullmatch(field):
        return column == ("enroll" if numbered[2] == "1" else "test")
    name = re.sub(r"[\W_]", "", field.lower())
    return not _NAMES[column].isdisjoint((name, re.sub(r"(ids?|name|s)$", "", name)))


def _separates(mark: str, lines: list[str], header: str) -> bool:
    if mark in header:
        return all(mark in line for line in lines)
    return bool(lines) and all(
        mark in line and all(len(field.split()) <= 1 for field in _split_csv(line, mark)) for line in lines
    )


def _split_csv(line: str, mark: str) -> list[str]:
    if '"' in line:
        fields = next(csv.reader([line.strip()], delimiter=mark, skipinitialspace=True))
    else:
        fields = line.split(mark)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _unquote(field: str) -> str:
    return field[1:-1] if len(field) > 2 and field[0] == field[-1] == '"' else field
