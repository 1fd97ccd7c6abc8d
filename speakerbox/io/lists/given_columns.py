"""The names that a user gives to the columns of lists: `--columns=[FILE=]NAME,NAME,...`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from speakerbox.runtime.errors import InputError


@dataclass
class _Given:
    text: str
    file: str | None
    names: tuple[str, ...]
    used: bool = False


_GIVEN: ContextVar[Sequence[_Given]] = ContextVar("given", default=())


@contextmanager
def naming_columns(texts: Sequence[str]) -> Iterator[None]:
    """Within the block, lists are read with these names. Names that no list took are an error at its end."""
    given = []
    for text in texts:
        file, mark, names = text.rpartition("=")
        given.append(_Given(text, file if mark else None, tuple(name.strip() or "-" for name in names.split(","))))
    token = _GIVEN.set(given)
    try:
        yield
        check_columns_used()
    finally:
        _GIVEN.reset(token)


def check_columns_used() -> None:
    """For a command to call once it has read its lists, if it prints a result that cannot be taken back."""
    for given in _GIVEN.get():
        if not given.used and given.file is not None:
            raise InputError(f"--columns={given.text}: {given.file} is not among the lists that were read")
        if not given.used:
            raise InputError(
                f"--columns={given.text} fits no list: it must name each column of a list without a header, "
                "the needed ones among them; --columns=FILE=NAMES says which list is meant"
            )


def given_columns(source: str, fits: Callable[[Sequence[str]], bool]) -> tuple[str, ...]:
    """The names given for the list that messages call `source`, or else the first that it `fits`, or none."""
    own = [given for given in _GIVEN.get() if given.file is not None and _same_file(given.file, source)]
    for given in own or [given for given in _GIVEN.get() if given.file is None and fits(given.names)]:
        given.used = True
        return given.names
    return ()


def _same_file(name: str, source: str) -> bool:
    return source == "standard input" if name == "-" else os.path.realpath(name) == os.path.realpath(source)
