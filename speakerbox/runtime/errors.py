"""The one exception that speakerbox raises for something that its user can mend."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad input or options. The message names the file, line or key, and what was expected."""


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(map(str, names[:most])) + (", ..." if len(names) > most else "")
