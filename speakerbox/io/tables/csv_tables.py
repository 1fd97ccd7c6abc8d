"""Vectors as the rows of a CSV file, as pandas, R and spreadsheets save them. They are read, and never written."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import numpy as np

from speakerbox.io.lists.text import read_lines
from speakerbox.io.specifiers import Specifier
from speakerbox.io.tables.named_arrays import ID_NAMES, plain_name
from speakerbox.io.tables.table import LIKE_A_VALUE, Stacked, Table
from speakerbox.runtime.errors import InputError

_SPARE_NAMES = {"", "index", "unnamed0", "label", "speaker", "speakerid", "spk", "spkid", "clas", "gender"}
_SPARE_NAMES |= {"duration", "dur", "start", "end", "stop"}
_BRACKETS = re.compile(r"(?s)(?:(?:tensor|array)\()?(\[.*\])(?:[^][]*\))?")  # as Python prints a vector
_NUMBER = re.compile(r"(?i)[-+]?((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)")
_PATH = re.compile(r"/|\.(wav|flac|sph|mp3|m4a|npy)$")
_HEAD_ROWS = 100
_SURELY_NAMES = 8  # so many values that count up from 0 or 1 are no vector, but pandas's names for the columns


class _Columns(NamedTuple):
    id: int
    values: list[int]
    has_header: bool
    named_id: bool


@contextmanager
def open_table(spec: Specifier) -> Iterator[Table]:
    rows = dropwhile(lambda row: _is_title(row[1]), _rows(spec))
    head = list(islice(rows, _HEAD_ROWS))
    ids, vectors = [], list[np.ndarray]()
    if head:
        first = head[0][1]
        columns = _find_columns([row for _, row in head], spec)
        for number, row in chain(head, rows):
            where = f"{spec}, line {number}"
            if columns.has_header and row == first:  # joined files repeat it
                continue
            if len(row) != len(first):
                raise InputError(f"{where}: expected {len(first)} fields, as in the first row, found {len(row)}")
            if not columns.named_id and LIKE_A_VALUE.fullmatch(row[columns.id]):
                raise _no_ids(spec)
            ids.append(row[columns.id])
            vectors.append(_vector([row[column] for column in columns.values], where))
            if len(vectors[-1]) != len(vectors[0]):
                raise InputError(f"{where}: has {len(vectors[-1])} values, but the first vector has {len(vectors[0])}")
    yield Stacked(ids, np.stack(vectors) if vectors else np.empty((0, 0), np.float32))


def _rows(spec: Specifier) -> Iterator[tuple[int, list[str]]]:
    """The line number and the fields of each row that has any."""
    lines = (line.lstrip("\ufeff") for line in read_lines(spec.name))
    head = list(islice(lines, _HEAD_ROWS))
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in head))
    if not any(separator in line for line in head) and any(len(line.split()) > 2 for line in head):
        raise InputError(f"{spec}: expected commas, semicolons or tabs; rows with only blanks are read with ark:")
    reader = csv.reader(chain(head, lines), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(fields := list(map(str.strip, row))):
                yield reader.line_num, fields
    except csv.Error as error:
        raise InputError(f"{spec}, line {reader.line_num}: {error}") from None


def _is_title(row: list[str]) -> bool:
    return row[0].startswith(("# ", "sep=")) or (" " in row[0] and not any(row[1:]))


def _is_value(field: str) -> bool:
    """A number, a gap, as pandas writes NaN, or a whole vector."""
    return not field or bool(_NUMBER.fullmatch(field)) or _is_vector(field)


def _is_vector(field: str) -> bool:
    """Numbers in brackets, or too many to be a decimal comma or a date."""
    items = re.split(r"[\s,]+", field)
    return bool(_BRACKETS.fullmatch(field)) or (len(items) > 3 and all(_NUMBER.fullmatch(item) for item in items))


def _find_columns(rows: list[list[str]], spec: Specifier) -> _Columns:
    first, second = rows[0], rows[:2][-1]
    filled = {column for row in rows for column, field in enumerate(row) if field}
    has_header, named = _is_header(first, second), []
    pairs = [(column, pair) for column, pair in enumerate(zip(first, second, strict=False)) if column in filled]
    numeric = [column for column, (a, b) in pairs if _is_value(b) or (_is_value(a) and not has_header)]
    texts = [column for column, _ in pairs if column not in numeric]
    whole = [column for column in numeric if _is_vector(second[column])]
    if has_header:
        names = [plain_name(field) for field in first]
        named = [names.index(name) for name in ID_NAMES if name in names]
        spare = [column for column, name in enumerate(names) if name in _SPARE_NAMES]
        values = whole or _numbered([column for column in numeric if column not in named], names)
        if not named and texts == values[:1]:  # R and pandas number the ids' column too
            values = values[1:]
        if not values and len({*named, *texts}.difference(spare)) < 2:  # with more text, it is a manifest
            values = [column for column in numeric if column not in (*named, *spare)]
            _refuse_labels(rows[1:], values, spec)
        unexplained = [column for column in numeric if column not in (*named, *values, *spare)]
        if not (whole or named or texts) and (
            len(unexplained) > len(values) or any(_PATH.search(first[c]) for c in values)
        ):
            raise InputError(
                f"{spec}: the header seems to hold the ids; expected a row for each vector, so transpose it"
            )
        ids = [column for column in (*named, *texts, *numeric) if column not in values]
    else:  # the values follow the text, or else come before it
        ids = texts or numeric[:1]
        values = whole or [column for column in numeric if column > ids[-1]] or [c for c in numeric if c < ids[0]]
        _refuse_labels(rows, values, spec)
    if not ids:
        raise _no_ids(spec)
    if not values or (not has_header and ids[-1] - ids[0] >= len(ids)):
        names_them = ", under a header such as id,x0,x1" * has_header
        raise InputError(f"{spec}: expected an id and its numbers{names_them}, found {','.join(second)[:80]!r}")
    return _Columns(ids[0], values, has_header, bool(named))


def _refuse_labels(rows: list[list[str]], values: list[int], spec: Specifier) -> None:
    """A speaker's number beside the values would be a dimension that gives the answer away."""
    columns = [[row[column] for row in rows if column < len(row)] for column in values]
    whole = [all(map(str.isdecimal, column)) and len(set(column)) > 1 for column in columns]
    if sum(whole) == 1 and (whole[0] or whole[-1]) and len(columns) > 2 and len(columns[0]) >= _SURELY_NAMES:
        raise InputError(
            f"{spec}: the {'first' if whole[0] else 'last'} value is always a whole number, as a label would be; "
            "remove that column, or add a header such as id,x0,x1,label"
        )


def _is_header(first: list[str], second: list[str]) -> bool:
    """Whether names stand above the second row's values. pandas names columns by their numbers."""
    above = [name for name, field in zip(first, second, strict=False) if name and _is_value(field)]
    if not (numbers := list(filter(_is_value, above))):
        return bool(above)
    counts_up = any(numbers == [str(n) for n in range(start, start + len(numbers))] for start in (0, 1))
    names_ids = first[0] in ("", "0") or any(plain_name(field) in ID_NAMES for field in first)
    return counts_up and (names_ids or len(numbers) >= _SURELY_NAMES)


def _numbered(columns: list[int], names: list[str]) -> list[int]:
    """Those that are numbered alike, as `x0, x1, ...` are. A label or a duration beside them is not a dimension."""
    stems = [re.sub(r"\d+(?=\D*$)", "#", name) for name in names]
    numbered = Counter(stems[column] for column in columns if stems[column] != names[column])
    for stem, _ in numbered.most_common(1):
        family = [column for column, name in enumerate(names) if stems[column] == stem != name]
        if len(family) > 1:
            return sorted(family, key=lambda column: int(re.findall(r"\d+", names[column])[-1]))
    return []


def _vector(fields: list[str], where: str) -> np.ndarray:
    if len(fields) == 1 and _is_vector(fields[0]):
        inner = found[1] if (found := _BRACKETS.fullmatch(fields[0])) else fields[0]
        fields = re.sub(r"[][,)]|np\.float\d+\(", " ", inner).split()
    try:
        with np.errstate(over="ignore"):  # infinity is reported with its id
            return np.array([field or "nan" for field in fields] if "" in fields else fields, np.float32)
    except ValueError as error:
        hint = "; write decimals with a point" if any("," in field for field in fields) else ""
        raise InputError(f"{where}: {error}{hint}") from None


def _no_ids(spec: Specifier) -> InputError:
    return InputError(f"{spec}: the rows seem to have no ids; put them first, as 'csv:paste -d, IDS {spec} |' does")
