"""Small text tables: utt2spk, spk2utt, utt2dur, scp files and the like."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from speakerbox.io.lists.layout import HEAD_LINES, find_layout
from speakerbox.io.streams import Name, describe, open_input, open_output
from speakerbox.runtime.errors import InputError


def read_lines(name: Name) -> Iterator[str]:
    """The lines of a UTF-8 file, whatever ends them."""
    with open_input(name) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        try:
            while lines := text.readlines(1 << 16):
                yield from lines
        except UnicodeDecodeError as error:
            raise InputError(f"{describe(name)}: not UTF-8 text; save it as UTF-8") from error
        finally:
            text.detach()  # the stream is open_input's to close


def read_rows(
    name: Name, columns: Sequence[str] = (), *, more: bool = False, rest: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of each data row.

    `columns` are keys of `layout.COLUMN_NAMES`. Each row must have that many fields, and they
    come back in that order even if a header gives another. With `more`, further fields may
    follow. With `rest`, the last column is the rest of the line, blanks and all.
    """
    source = describe(name)
    lines = read_lines(name)
    head = list(islice(lines, HEAD_LINES))
    layout = find_layout(head, source)
    header = list(layout.header)
    order = layout.positions(columns) if header and columns else None
    if order and more:
        order += [i for i in range(len(header)) if i not in order]
    if order == list(range(len(header))):
        order = None
    width = len(header) if order else len(columns)
    least = max(order) + 1 if order else width
    limit = width - 1 if rest else -1
    plain = not (layout.separator or layout.quoted or header)

    for number, line in enumerate(chain(head[layout.skip :], lines), layout.skip + 1):
        if plain and len(fields := line.strip().split(None, limit)) == width > 0 and line[0] != "\ufeff":
            yield number, fields
            continue
        # Files joined with cat repeat their byte-order marks and headers.
        fields = layout.split(line.lstrip("\ufeff"), limit)
        if not fields or fields == header:
            continue
        if len(fields) < least or (width and len(fields) > width and not more):
            expected = " ".join(f"<{column}>" for column in (header if order else columns))
            raise InputError(
                f"{source}, line {number}: expected '{expected}{' ...' * more}', "
                f"found {len(fields)} field{'s' * (len(fields) > 1)}: {line.strip()[:80]!r}"
            )
        if order:
            fields = [fields[i] for i in order] + fields[width:]
        if "" in fields:
            raise InputError(f"{source}, line {number}: a field is empty")
        yield number, fields


def read_keyed_rows(
    name: Name, columns: Sequence[str], *, more: bool = False, rest: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """`read_rows` for a table whose first column names each row once."""
    first_seen: dict[str, int] = {}
    for number, fields in read_rows(name, columns, more=more, rest=rest):
        if (first := first_seen.setdefault(fields[0], number)) != number:
            raise InputError(f"{describe(name)}, line {number}: duplicate id '{fields[0]}', first seen on line {first}")
        yield number, fields


def read_map(name: Name, columns: tuple[str, str] = ("utterance", "speaker"), *, rest: bool = False) -> dict[str, str]:
    """A two-column table such as utt2spk; with `rest`, one such as wav.scp."""
    return {key: value for _, (key, value) in read_keyed_rows(name, columns, rest=rest)}


def read_lists(name: Name) -> dict[str, list[str]]:
    """A spk2utt file: each speaker's utterances."""
    lists = {}
    for number, (key, *items) in read_keyed_rows(name, ("speaker", "utterance"), more=True):
        if len(set(items)) < len(items):
            twice = next(item for item in items if items.count(item) > 1)
            raise InputError(f"{describe(name)}, line {number}: '{twice}' is listed twice")
        lists[key] = items
    return lists


def read_durations(name: Name) -> dict[str, float]:
    """An utt2dur file: each utterance's length in seconds."""
    durations = {}
    for number, (key, text) in read_keyed_rows(name, ("utterance", "duration")):
        where = f"{describe(name)}, line {number}"
        durations[key] = parse_number(text, where)
        if durations[key] <= 0:
            raise InputError(f"{where}: expected a positive duration, found '{text}'")
    return durations


def parse_number(text: str, where: str) -> float:
    """A finite number, or an error that starts with `where`."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        hint = "; write decimals with a point" if "," in text else ""
        raise InputError(f"{where}: expected a finite number, found '{text}'{hint}")
    return value


def write_lines(name: Name, lines: Iterable[str]) -> None:
    with open_output(name) as stream:
        for line in lines:
            stream.write(f"{line}\n".encode())


def write_rows(name: Name, rows: Iterable[Iterable[object]]) -> None:
    """Write each row as one line of blank-separated fields."""
    write_lines(name, (" ".join(map(str, row)) for row in rows))
