"""Small text tables: utt2spk, spk2utt, utt2dur, scp files and the like."""

import io
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from speakerbox.io.lists.column_names import rank
from speakerbox.io.lists.layout import HEAD_LINES, Layout, find_layout, lines_of, not_text
from speakerbox.io.lists.sides import name_of_side, side_column
from speakerbox.io.streams import Name, describe, open_input, open_output
from speakerbox.runtime.errors import InputError

Rows = Iterator[tuple[int, list[str]]]  # each with its line number


def read_lines(name: Name, expected: str = "text") -> Iterator[str]:
    """The lines of a UTF-8 file, whatever ends them."""
    with open_input(name) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        try:
            while lines := text.readlines(1 << 16):
                yield from lines
        except UnicodeDecodeError as error:
            raise not_text(describe(name), error.object, expected) from error
        finally:
            text.detach()  # the stream is open_input's to close


def open_rows(name: Name, *readings: Sequence[str], longer: bool = False) -> tuple[Layout, Iterator[str]]:
    """The layout of a list that has the columns of one of `readings`, and its lines of data."""
    expected = lines_of(readings[0])
    lines = read_lines(name, expected)
    head = list(islice(lines, HEAD_LINES))
    layout = find_layout(head, describe(name), list(dict.fromkeys(chain(*readings))), expected)
    # A column without values does not compete for a name: Common Voice has an empty `segment` beside its `path`.
    filled = {i for line in head[layout.skip :] for i, field in enumerate(layout.row(line)) if field}
    used = replace(layout, names=tuple(name if i in filled else "-" for i, name in enumerate(layout.names)))
    layout = used if any(map(used.positions, readings)) else layout
    return layout.named(*readings, longer=longer) if readings[0] else layout, chain(head[layout.skip :], lines)


def pick_columns(
    layout: Layout, lines: Iterator[str], columns: Sequence[str], *, more: bool = False, rest: bool = False
) -> Rows:
    """The second half of `read_rows`, for a reader that looks at the layout first."""
    places = layout.positions(columns) if layout.names and columns else None
    if layout.names and columns and not places:
        raise InputError(f"{layout.source}: expected one column for each of {', '.join(columns)}")
    names = layout.names if places else columns
    width = len(names)
    last = not places or places[-1] == width - 1  # only the last column can run on
    limit = width - 1 if rest and last else -1
    plain = not (layout.separator or layout.quoted or layout.names)

    for number, line in enumerate(lines, layout.skip + 1):
        if plain and len(fields := line.strip().split(None, limit)) == width > 0 and line[0] != "\ufeff":
            yield number, fields
            continue
        if not (fields := layout.row(line, limit)):
            continue
        if len(fields) < width or (len(fields) > width > 0 and not (more and last)):
            spare = "; a header or --columns names any others" * (not places and width < len(fields) == layout.width)
            raise InputError(
                f"{layout.source}, line {number}: expected '{' '.join(f'<{name}>' for name in names)}{' ...' * more}', "
                f"found {len(fields)} field{'s' * (len(fields) > 1)}: {line.strip()[:80]!r}{spare}"
            )
        if places:
            fields = [fields[i] for i in places] + fields[width:]
        if "" in fields:
            raise InputError(f"{layout.source}, line {number}: a field is empty")
        yield number, fields


def read_rows(name: Name, columns: Sequence[str] = (), *, more: bool = False, rest: bool = False) -> Rows:
    """Yield the line number and the `columns` of each data row.

    A header, or the user's names, says where the columns are among any others. Without names a row has just these.
    With `more`, further fields may follow the last column. With `rest`, it is the rest of the line, blanks and all.
    """
    yield from pick_columns(*open_rows(name, columns, longer=more or rest), columns, more=more, rest=rest)


def once_each(name: Name, rows: Rows) -> Rows:
    """Refuse an id that comes twice in the first column."""
    first_seen: dict[str, int] = {}
    for number, fields in rows:
        if (first := first_seen.setdefault(fields[0], number)) != number:
            raise InputError(f"{describe(name)}, line {number}: duplicate id '{fields[0]}', first seen on line {first}")
        yield number, fields


def read_keyed_rows(name: Name, columns: Sequence[str], *, more: bool = False, rest: bool = False) -> Rows:
    """`read_rows` for a table whose first column names each row once."""
    return once_each(name, read_rows(name, columns, more=more, rest=rest))


def read_map(name: Name, columns: tuple[str, str] = ("utterance", "speaker"), *, rest: bool = False) -> dict[str, str]:
    """A two-column table such as utt2spk; with `rest`, one such as wav.scp."""
    return {key: value for _, (key, value) in read_keyed_rows(name, columns, rest=rest)}


def read_lists(name: Name, known: Collection[str] = ()) -> dict[str, list[str]]:
    """Each speaker's utterances, from a spk2utt file or from a row for each utterance.

    `known` has the ids that the rows may mean, where they name sides of calls or hold commas.
    """
    columns = ["speaker", "utterance"]
    layout, lines = open_rows(name, columns, longer=True)
    head = list(islice(lines, HEAD_LINES))
    side = side_column(layout.names, list(filter(None, map(layout.row, head))))
    columns += [] if side is None else [layout.names[side]]
    rows = list(pick_columns(layout, chain(head, lines), columns, more=side is None))
    known = set(known)

    def ids(fields: list[str]) -> list[str]:
        """One field may list several. ASVspoof joins them with commas, which an id may also hold."""
        words = " ".join(fields).split()
        return [key for word in words for key in (word.split(",") if known and word not in known else [word])]

    if side is None:
        rows = [(number, [speaker, *ids(fields)]) for number, (speaker, *fields) in rows]
    else:
        rows = [(number, [speaker, name_of_side(call, side, known)]) for number, (speaker, call, side) in rows]
    lists: dict[str, dict[str, None]] = {}
    for number, (key, *items) in rows if all(len(row) == 2 for _, row in rows) else once_each(name, iter(rows)):
        members = lists.setdefault(key, {})
        for item in items:
            if item in members:
                raise InputError(f"{layout.source}, line {number}: '{item}' is listed twice")
            members[item] = None
    return {key: list(members) for key, members in lists.items()}


def read_segments(name: Name) -> Rows:
    """The fields of Kaldi's segments: utterance, recording, start, end and any channel. A header may give durations."""
    readings = [["utterance", "recording", "start", last] for last in ("end", "duration")]
    layout, lines = open_rows(name, *readings, longer=True)
    columns = next(filter(layout.positions, readings), readings[0])
    if any(rank(name, "channel") is not None for name in layout.names):
        columns.append("channel")
    for number, fields in once_each(name, pick_columns(layout, lines, columns, more=True)):
        if columns[3] == "duration":
            where = f"{layout.source}, line {number}"
            fields[3] = repr(round(parse_number(fields[2], where) + parse_duration(fields[3], where), 9))
        yield number, fields


def read_durations(name: Name) -> dict[str, float]:
    """An utt2dur file: each utterance's length in seconds."""
    rows, source = read_keyed_rows(name, ("utterance", "duration")), describe(name)
    return {key: parse_duration(text, f"{source}, line {number}") for number, (key, text) in rows}


def parse_duration(text: str, where: str) -> float:
    if (seconds := parse_number(text, where)) <= 0:
        raise InputError(f"{where}: expected a positive duration, found '{text}'")
    return seconds


def parse_number(text: str, where: str) -> float:
    """A finite number, or an error that starts with `where`."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{where}: {not_a_number(text)}")
    return value


def not_a_number(text: str, finite: bool = True) -> str:
    return (
        f"expected a {'finite ' * finite}number, found {text[:80]!r}{'; write decimals with a point' * (',' in text)}"
    )


def write_lines(name: Name, lines: Iterable[str]) -> None:
    with open_output(name) as stream:
        for line in lines:
            stream.write(f"{line}\n".encode())


def write_rows(name: Name, rows: Iterable[Iterable[object]]) -> None:
    """Write each row as one line of blank-separated fields."""
    write_lines(name, (" ".join(map(str, row)) for row in rows))
