"""Cutting work into pieces. No cut depends on the number of threads, so rounding does not either."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from speakerbox.runtime.threads import thread_map

T = TypeVar("T")


def grouped(items: Iterable[T], weight: Callable[[T], float], enough: float) -> Iterator[list[T]]:
    """Consecutive items, in lists that end as soon as they weigh `enough`."""
    group: list[T] = []
    total = 0.0
    for item in items:
        group.append(item)
        total += weight(item)
        if total >= enough:
            yield group
            group, total = [], 0.0
    if group:
        yield group


def even_slices(size: int, most: int) -> list[slice]:
    """The fewest slices of about equal length, at most `most`, that cover range(size)."""
    count = -(-size // most)
    return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]


def in_parallel(function: Callable[[slice], object], size: int, most: int) -> None:
    """Call `function` on each of the `even_slices`, on all threads."""
    for _ in thread_map(function, even_slices(size, most)):
        pass
