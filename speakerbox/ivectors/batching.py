"""Cutting work into pieces. No cut depends on the number of threads, so rounding does not either."""

from collections.abc import Callable, Iterable, Iterator


def grouped[T](items: Iterable[T], weight: Callable[[T], float], enough: float) -> Iterator[list[T]]:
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
