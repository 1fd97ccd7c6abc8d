"""How a list is laid out: its title, header row and separator, and which column is which.

Every reader of lists asks `find_layout`, so that all of them accept the same files.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from speakerbox.io.lists.column_names import (
    ANY,
    COLUMN_NAMES,
    LABELS,
    NUMBERED,
    is_number,
    may_be_name,
    positions,
    rank,
)
from speakerbox.io.lists.given_columns import given_columns
from speakerbox.runtime.errors import InputError

HEAD_LINES = 30
"""How many of a file's first lines `find_layout` wants to see."""
TITLE_LINES = 5  # at most, comments aside

_QUOTED = re.compile(r'\s*"[^"\s]+"(\s|$)')
_JSON = re.compile(r'\s*(\[\s*)*(\{\s*"[^"]*"\s*:|\[\s*"[^"]*"\s*,)')
_COUNTED_NAME = re.compile(r"(v|x|var|col|column|field)?_?\d+", re.I)  # as R, pandas and spreadsheets make them up
_COUNTED = re.compile(rf"(?={_COUNTED_NAME.pattern} )(?P<stem>\D*)(0 (?P=stem)1|1 (?P=stem)2)\b", re.I)
_SIGNATURES = {
    (b"RIFF", b"RF64", b"NIST_1A", b"fLaC", b"OggS", b"ID3"): "audio",
    (b"\x89HDF",): "an HDF5 file",
    (b"\x93NUMPY",): "a NumPy array",
    (b"PK\x03\x04",): "a zip file, such as a spreadsheet or a .npz",
    (b"\x1f\x8b",): "gzip data, which is unpacked only if its name ends in .gz",
}

Rows = list[tuple[int, str]]  # lines that are not blank, with their numbers


@dataclass(frozen=True)
class Layout:
    """What `find_layout` made of a file's first lines."""

    source: str = ""
    skip: int = 0
    """Lines before the data: title, header, and blank lines among them."""
    separator: str | None = None
    """A comma, a semicolon or a tab, or None for runs of blanks and tabs."""
    quoted: bool = False
    """Whether blank-separated fields stand in double quotes; CSV fields always may."""
    header: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """What the columns are called, by the header or by the user."""
    width: int = 0
    """The usual number of fields in a row."""

    def split(self, line: str, limit: int = -1) -> list[str]:
        """A line's fields, none for a blank row. After `limit` blanks the rest is one field."""
        if self.separator is not None and (self.separator != "\t" or "\t" in line):
            return _split_csv(line, self.separator)
        fields = line.strip().split(None, limit)
        return [_unquote(field) for field in fields] if self.quoted else fields

    def row(self, line: str, limit: int = -1) -> list[str]:
        """As `split` for a line below the header, with a field for each name even if the last ones are empty."""
        # Files joined with cat repeat their byte-order marks and headers.
        fields = self.split(line.lstrip("\ufeff"), limit)
        if not fields or tuple(fields) == self.header:
            return []
        return fields + [""] * (len(self.names) - len(fields)) if self.separator else fields

    def positions(self, columns: Sequence[str]) -> list[int] | None:
        """Where the names put each of `columns`, or None if they do not settle that."""
        return positions(self.names, columns)

    def named(self, *readings: Sequence[str], longer: bool = False) -> Layout:
        """This layout with the user's names, if any are meant for it.

        If there are names, they must have the columns of one of `readings`. Rows may be `longer` than the names.
        """

        def fits(names: Sequence[str]) -> bool:
            wide_enough = len(names) == self.width or (longer and len(names) < self.width)
            complete = any(positions(names, columns, usual=True) for columns in readings)
            return wide_enough and complete and not any(map(self.positions, readings))

        given = given_columns(self.source, fits)
        layout = replace(self, names=given) if given else self
        if not layout.names or any(map(layout.positions, readings)):
            return layout
        columns = readings[0]
        missing = [column for column in columns if all(rank(name, column) is None for name in layout.names)]
        fault = f"has no {' or '.join(missing)} column" if missing else "leaves in doubt which column is which"
        if given:
            raise InputError(f"{self.source}: --columns={','.join(given)} {fault}; expected {', '.join(columns)}")
        raise InputError(
            f"{self.source}, line {self.skip}: the header {' '.join(self.header)[:120]!r} {fault}; use the names "
            f"{', '.join(columns)} there or in --columns, or start the line with '# ' if it is a title"
        )


def not_text(source: str, start: bytes, expected: str = "a list") -> InputError:
    """The error for a file that begins with `start` and is not UTF-8 text."""
    found = next((kind for marks, kind in _SIGNATURES.items() if start.startswith(marks)), None)
    if found is None and re.match(rb"\S+ \0B", start):
        found = "a binary Kaldi archive, not UTF-8 text"
    if found is None:
        return InputError(f"{source}: not UTF-8 text; save it as UTF-8")
    return InputError(f"{source}: expected {expected}, found {found}")


def lines_of(columns: Sequence[str]) -> str:
    """What a message says that a list should hold."""
    return f"'{' '.join(f'<{column}>' for column in columns)}' lines" if columns else "a list"


def find_layout(lines: Sequence[str], source: str, columns: Sequence[str] = (), expected: str = "") -> Layout:
    """Work out the layout from the first `HEAD_LINES` lines of the file called `source`, which may hold `columns`.

    Lines above a header are a title, and so are leading `# comments`. Commas or semicolons separate fields only where
    every row has one and blanks do not already do so: ids may hold either.
    """
    text, expected = "".join(lines).lstrip("\ufeff"), expected or lines_of(columns)
    if "\0" in text:
        raise not_text(source, text.encode(), expected)
    if _JSON.match(text):
        raise InputError(f"{source}: expected {expected}, found JSON")
    rows = [(n, line.lstrip("\ufeff").strip(" \r\n")) for n, line in enumerate(lines, 1)]
    rows = [(n, line) for n, line in rows if re.search(r"[^\s,;]", line)]
    comments = next((i for i, (_, line) in enumerate(rows) if not _is_comment(line)), len(rows))
    skip, header = _find_header(rows, comments, columns or list(COLUMN_NAMES))
    header_line = dict(rows).get(skip, "")
    if comments and not header:
        skip = rows[comments - 1][0]
    data = [line for n, line in rows if n > skip]
    separator = next((mark for mark in ";,\t" if _separates(mark, data, header_line, len(header))), None)
    quoted = separator is None and bool(data) and all(map(_QUOTED.search, data))
    layout = Layout(source, skip, separator, quoted, header, header)
    table = [layout.split(line) for line in data]
    widths = Counter(map(len, table)).most_common(1)
    layout = replace(layout, width=len(header) or (widths[0][0] if widths else 0))

    # Never drop what may be data: a title differs from the rows, or is one line that stands apart.
    above = [(n, line) for n, line in rows[comments:] if n < skip and not _is_header(line, [], list(COLUMN_NAMES))]
    doubtful = [n for n, line in above if len(layout.split(line)) == len(header) and not line.startswith("#")]
    if doubtful and (len(doubtful) > 1 or doubtful[0] + 1 in dict(rows)):
        raise InputError(
            f"{source}, line {skip}: a header row below line {doubtful[-1]}, which may be data; "
            "remove the header, or the title above it"
        )
    if not header and len(table) > 2:
        (number, line), (following, _) = rows[comments : comments + 2]
        rest = Layout(separator=next((mark for mark in ";," if _separates(mark, data[1:], "", 0)), None), quoted=quoted)
        fields = rest.split(line)
        likely = following > number + 1 or (rest.separator is not None and _all_words(fields))
        if _may_be_title(fields, list(map(rest.split, data[1:])), likely, columns):
            if len(given_columns(source, lambda names: False)) == len(fields):
                return replace(layout, skip=number, header=tuple(fields), names=tuple(fields))
            raise InputError(
                f"{source}, line {number}: {line.strip()[:80]!r} looks like a title, or a header of unknown names; "
                "start it with '# ' or give --columns=FILE=NAMES, or if it is data, put a header above it"
            )
    return layout


def _is_comment(line: str) -> bool:
    return not line.split()[0].strip('#"') or line in ("sep=,", "sep=;")


def _find_header(rows: Rows, comments: int, columns: Sequence[str]) -> tuple[int, tuple[str, ...]]:
    one_column = bool(rows) and not re.search(r"[\s,;]", rows[-1][1].strip())
    table = [_fields(line) for _, line in rows]
    found: tuple[int, tuple[str, ...]] = (0, ())
    for i, (n, line) in enumerate(rows[: comments + 1 + TITLE_LINES * (not one_column)]):
        below = [row for row in table[max(i + 1, comments) :] if row != table[i]]
        if (len(table[i]) > 1 or one_column) and _is_header(line, below, columns):
            found = (n, tuple(table[i]))  # keep looking: "Speaker labels" may be a title
        elif found[1] and i >= comments:
            break
    return found


def _fields(line: str) -> list[str]:
    """The fields of a line whose separator is not known yet."""
    line = line.lstrip("# ")
    mark = next((mark for mark in ";,\t" if mark in line), None)
    fields = _split_csv(line, mark) if mark else list(map(_unquote, line.split()))
    return list(filter(None, fields)) if mark == "\t" and "\t\t" in line else fields


def _is_header(line: str, below: list[list[str]], columns: Sequence[str]) -> bool:
    fields = _fields(line)
    names = [field for field in fields if field and field.lower() not in LABELS]  # "target" is a name and a value
    if not names or not all(map(may_be_name, names)) or _recurs(fields, below):
        return False
    known = [field for field in fields if any(rank(field, c) is not None for c in {*COLUMN_NAMES, *columns} - {ANY})]
    if any(field.lower() in LABELS for field in fields if field not in known):
        return False
    if any(map(NUMBERED.fullmatch, fields)):  # `utt1 utt2 target` is a trial, but `utt1 utt2 label` is a header
        vouched = any(rank(name, column) is not None for name in names for column in ("label", "score"))
        known = known if vouched and len(fields) > 2 else []
    as_wide = not below or len(fields) == len(below[0]) or bool(re.search(r"[,;\t]", line))
    wanted = [{column for column in columns if rank(name, column) is not None} for name in known if name in names]
    enough = min(sum(map(bool, wanted)), len(set().union(*wanted))) >= min(2, len(columns))
    if line.startswith("#"):
        return as_wide and enough and len(known) >= min(2, len(fields))
    if len(known) == len(fields) or (as_wide and enough and len(known) > 1):
        return True
    # Whatever its names are, a row of words is no data above a column of numbers or labels.
    if len(names) < len(fields) or not {"score", "label", "start", "duration"} & set(columns):
        return False
    if len(below) < 2 or any(len(row) != len(fields) for row in below):
        return False
    shapes = [set(map(_shape, column)) for column in zip(*below, strict=True)]
    ids = (_shape(name) == "code" and not NUMBERED.fullmatch(name) for name in names)
    return {"value"} in shapes and not any(is_id and "code" in shape for is_id, shape in zip(ids, shapes, strict=True))


def _recurs(fields: list[str], below: list[list[str]]) -> bool:
    """Whether a field comes again in its column, as ids do and names do not."""
    pairs = (pair for row in below if len(row) == len(fields) for pair in zip(fields, row, strict=True))
    return any(field == value and field and field.lower() not in LABELS for field, value in pairs)


def _shape(field: str) -> str:
    if is_number(field) or field.lower() in LABELS:
        return "value"
    if re.search(r"[\d/]|\.\w", field):
        return "digits" if field[0].isdigit() else "code"
    return "Word" if field[:1].isupper() else "word"


def _all_words(fields: list[str]) -> bool:
    return all(_shape(field).lower() == "word" for field in fields)


def _may_be_title(fields: list[str], below: list[list[str]], likely: bool, columns: Sequence[str]) -> bool:
    """Whether a first line has words where all the rows below it have something else.

    One odd id proves nothing without a second sign. `likely` is one: the line stands apart, or heads a CSV file.
    """
    words = " ".join(fields).split()
    if words[1:] == words[:1] or re.search(r"/|\.\w", " ".join(words[:2])) or _recurs(fields, below):
        return False
    if _COUNTED.match(" ".join(words)) and not any(row and _COUNTED_NAME.fullmatch(row[0]) for row in below):
        return True
    shapes = [set(map(_shape, column)) for column in zip(*below, strict=False)]
    regular = [(word, *shape) for word, shape in zip(words, shapes, strict=False) if len(shape) == 1]
    odd = [word for word, shape in regular if _shape(word) != shape]
    plain = [word for word in odd if _shape(word).lower() == "word"]
    if any(_shape(word) == shape == "value" for word, shape in regular) and not likely:
        return False
    if plain and (likely or any(rank(word, column) is not None for word in plain for column in {*columns} - {ANY})):
        return True
    if words[0] not in plain or any(_shape(word) == shape and shape.lower() != "word" for word, shape in regular):
        return False
    return len(odd) > 1 or (len(words) > 1 and words[0][0].isupper())


def _separates(mark: str, lines: list[str], header: str, width: int) -> bool:
    if mark == "\t":  # unless tabs merely line the columns up, a field between them may be empty or hold blanks
        return mark in header and all(line.count(mark) == width - 1 for line in [header, *lines])
    if mark in header:
        return all(mark in line for line in lines)
    return bool(lines) and all(
        mark in line and all(len(field.split()) <= 1 for field in _split_csv(line, mark)) for line in lines
    )


def _split_csv(line: str, mark: str) -> list[str]:
    if '"' in line and len(line) < csv.field_size_limit():
        fields = next(csv.reader([line.strip(" \r\n")], delimiter=mark, skipinitialspace=True))
    else:
        fields = line.split(mark)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _unquote(field: str) -> str:
    return field[1:-1] if len(field) > 2 and field[0] == field[-1] == '"' else field
