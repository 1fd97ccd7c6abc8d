"""The one exception that speakerbox raises for something that its user can mend."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad input or options. The message names the file, line or key, and what was expected."""


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(map(str, names[:most])) + (", ..." if len(names) > most else "")


def expect[T](value: T | None, kind: type[T], name: str) -> T | None:
    """A caller's optional argument, if it is of this kind."""
    if value is not None and not isinstance(value, kind):
        raise InputError(f"expected a {kind.__name__} as {name}, got {type(value).__name__}")
    return value
