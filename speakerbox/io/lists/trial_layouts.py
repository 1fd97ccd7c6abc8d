"""Which column of a trial list, a key or a score file is which.

Names decide, from a header or from the user. Without names, the two ids stand side by side, first or after the label
and the score, and those two are known by their values.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from speakerbox.io.lists.column_names import BONA_FIDE, LABELS, PLAIN_LABELS, SPOOF, is_number
from speakerbox.io.lists.columns import IGNORED, ListReader
from speakerbox.io.lists.layout import lines_of
from speakerbox.io.lists.sides import are_sides, side_column
from speakerbox.runtime.errors import InputError

SAMPLE = 100  # rows that are looked at, unless they leave a doubt
BEFORE_THE_IDS = ((), ("label",), ("score",), ("score", "label"), ("label", "score"))
_PLAIN, _SPOOFING, _TARGETS = 1, 2, 3  # kinds of label, from the least telling


class _Doubt(Exception):
    """The values allow two readings."""


@dataclass(frozen=True)
class _Values:
    """What a column's first values look like. One bad row does not change that, so that its line can be named."""

    label_kind: int  # 0 unless most are labels
    label_share: float
    numbers: bool
    decimals: bool
    sides: bool

    @classmethod
    def of(cls, values: Sequence[str]) -> _Values:
        labels = [value.lower() for value in values if value.lower() in LABELS]
        words = {LABELS[label] for label in labels if label not in PLAIN_LABELS}
        kind = _TARGETS if words - {SPOOF, BONA_FIDE} else _SPOOFING if words else _PLAIN
        numbers = list(filter(is_number, values))
        numeric = 2 * len(numbers) > len(values)
        decimals = numeric and bool(re.search(r"\.|e-|inf", " ".join(numbers), re.I))
        share = len(labels) / len(values)
        return cls(kind * (share > 0.5), share, numeric, decimals, are_sides(values))


def find_columns(reader: ListReader, needed: Sequence[str]) -> list[str]:
    """For each column, which of `needed` it is, or "side", or IGNORED."""
    rows = list(islice(reader.first_rows(), SAMPLE))
    # ASVspoof has a column for each of three scores, with dashes in those that a system lacks.
    unused = {i for i, column in enumerate(zip(*rows, strict=False)) if set(column) == {"-"}}
    names = tuple(IGNORED if i in unused else name for i, name in enumerate(reader.layout.names))
    reader.layout = layout = replace(reader.layout, names=names).named(needed)
    if places := layout.positions(needed):
        found = dict(zip(places, needed, strict=True))
        if "test" in needed and (side := side_column(layout.names, rows)) is not None:
            found[side] = "side"
        return [found.get(i, IGNORED) for i in range(len(layout.names))]
    if not rows:
        return list(needed)
    first = next(row for row in rows if len(row) == layout.width)
    how = f"add a header or --columns, with the names {', '.join(needed)} and - for any other"
    try:
        try:
            columns = _by_values(rows, layout.width, needed)
        except _Doubt:
            columns = _by_values(reader.first_rows(), layout.width, needed)
    except _Doubt as doubt:
        raise InputError(f"{reader.source}: in rows such as {' '.join(first)[:80]!r}, {doubt}; {how}") from None
    if columns:
        return [
            column if column in needed or (column == "side" and "test" in needed) else IGNORED for column in columns
        ]
    values = list(map(_Values.of, zip(*(row for row in rows if len(row) == layout.width), strict=True)))
    if "score" in needed and len(first) > 2 and any(column.label_kind for column in values):
        fault = "there are labels but no scores, as in a key"
    elif "test" in needed and len(first) == 3 and values[1].label_kind > _PLAIN:
        fault = "there are not two ids, so it can only be given to compute-eer, without a key"
    elif "label" in needed and (len(first) == len(needed) - 1 == 2 or (values[-1].numbers and len(first) > 2)):
        fault = "a key needs labels" if "test" in needed else "there are no labels, so give the key too"
    elif len(first) <= len(needed):
        return list(needed)  # the parser names the line
    else:
        fault = f"cannot tell which column is which; {how}"
    raise InputError(f"{reader.source}: expected {lines_of(needed)}, found {' '.join(first)[:80]!r}: {fault}")


def _by_values(rows: Iterable[list[str]], width: int, needed: Sequence[str]) -> list[str] | None:
    columns_of_values = list(zip(*(row for row in rows if len(row) == width), strict=True))
    values = list(map(_Values.of, columns_of_values))
    if width > 5 and values[-3].sides and set(columns_of_values[-2]) <= set("tfTF") and values[-1].numbers:
        # NIST's submissions until 2010 start with the conditions, and have a decision before the score.
        return None if "label" in needed else [*[IGNORED] * (width - 5), "enroll", "test", "side", IGNORED, "score"]
    if width == 2 and "test" in needed:
        return list(needed) if len(needed) == 2 else None
    if width == 2:
        first, second = ((column.label_kind, column.label_share) for column in values)
        return ["label", "score"] if first[0] and first > second else ["score", "label"]
    starts = [(*before, "enroll", "test") for before in BEFORE_THE_IDS if len(before) + 2 <= width]
    if "test" not in needed and width < 4:
        starts = [()]
    readings = []
    for start in filter(lambda start: _may_start(start, values), starts):
        columns = [*start, *_after_the_ids(values[len(start) :], start, needed)]
        if set(needed) <= set(columns) and set(columns) & {"label", "score", "side"}:
            readings.append((_evidence(columns, values), columns))
    readings.sort(reverse=True)
    if len(readings) > 1 and readings[0][0] == readings[1][0]:
        doubtful = "scores" if "score" in (readings[0][1][0], readings[1][1][0]) else "labels"
        raise _Doubt(f"the {doubtful} could be in the first column or a later one")
    return readings[0][1] if readings else None


def _may_start(start: Sequence[str], values: Sequence[_Values]) -> bool:
    def fits(name: str, column: _Values) -> bool:
        if name in ("label", "score"):
            return bool(column.label_kind) if name == "label" else column.decimals
        return start[0] == "enroll" or not (column.decimals or (column.label_kind and not column.numbers))

    return all(map(fits, start, values, strict=False))


def _after_the_ids(values: Sequence[_Values], start: Sequence[str], needed: Sequence[str]) -> list[str]:
    columns = [IGNORED] * len(values)
    if values and start and values[0].sides:
        columns[0] = "side"
    numbers = [i for i, column in enumerate(values) if column.numbers and "score" not in start]
    strengths = [(column.label_kind, column.label_share) for column in values]
    labels = [i for i, own in enumerate(strengths) if own[0] and own == max(strengths) and "label" not in start]
    if "score" in needed and labels == numbers and len(numbers) == 1:
        labels = []
    # The labels' usual place is right after the ids, but a score or ASVspoof's other label may stand there.
    usual = labels[:1] == [0] and strengths[0][0] != _SPOOFING and not ("score" in needed and values[0].numbers)
    if len(labels) > 1 and not usual and set(needed) & {"label", "score"}:
        raise _Doubt("more than one column could hold the labels")
    if labels:
        columns[labels[0]] = "label"
        numbers = [i for i in numbers if i != labels[0]]
    if "score" not in needed:
        numbers = [i for i in numbers if values[i].decimals]
    elif len(numbers) > 1 and (numbers[0], *labels) != (0, 1):  # WeSpeaker's further numbers follow the label
        raise _Doubt("more than one column could hold the scores, or decimals have a comma for a point")
    elif numbers and labels == [numbers[0] - 1] and values[labels[0]].numbers and not values[numbers[0]].decimals:
        raise _Doubt("the last number could be a score after its label, or the decimals after a comma")
    if numbers:
        columns[numbers[0]] = "score"
    return columns


def _evidence(columns: list[str], values: Sequence[_Values]) -> tuple[float, int]:
    """How much of a row a reading explains, and how few columns it has to step over."""
    label = values[columns.index("label")].label_share if "label" in columns else 0
    last = max(i for i, column in enumerate(columns) if column != IGNORED)
    return label + ("score" in columns), -columns[:last].count(IGNORED)
