"""NIST's lists name a call and one of its two sides. Those are different people, so the side is part of the id."""

from collections.abc import Container, Sequence

from speakerbox.io.lists.column_names import plain, rank

HINT = "; the sides of a call are different people, so side b of the call X needs the id X-b, X_b or X:b"


def are_sides(values: Sequence[str]) -> bool:
    return set(values) <= set("abAB")


def side_column(names: Sequence[str], rows: Sequence[Sequence[str]]) -> int | None:
    """The column called side, or one called channel that holds sides and not kinds of microphone."""
    for i, name in enumerate(names):
        values = [row[i] for row in rows if i < len(row)]
        if plain(name) == "side" or (rank(name, "channel") is not None and are_sides(values)):
            return i
    return None


def spellings(call: str, side: str) -> list[str]:
    return [f"{call}{mark}{letter}" for mark in "-_:" for letter in (side.lower(), side.upper())]


def name_of_side(call: str, side: str, known: Container[str]) -> str:
    """The spelling that is `known`. Failing that, side a goes by the call's own id: it is all that a mono file has."""
    names = spellings(call, side)
    return next((name for name in names if name in known), call if side.lower() == "a" else names[0])
