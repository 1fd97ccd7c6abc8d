"""Work on each utterance of a list or table, and what becomes of those that cannot be used."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from speakerbox.io.lists.text import read_lines, write_lines
from speakerbox.io.tables.access import read_matrices, table_writer
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import one_blas_thread, thread_map

log = logging.getLogger(__name__)

WHOLE = Job()


@dataclass(frozen=True)
class Skipping:
    """Leave out bad utterances, up to `max_share` of the whole list. The default makes each an error."""

    max_share: float = 0
    listing: str | None = None
    """A file to receive an `utterance cause` line for each."""


STRICT = Skipping()


class TooShortError(InputError):
    """Shorter than the user asked for, which does not count as bad."""


def each_utterance[T, R](
    function: Callable[[str, T], R],
    items: Iterable[tuple[str, T]],
    job: Job = WHOLE,
    skip: Skipping | None = None,
    total: int | None = None,
    threaded: bool = True,
) -> Iterator[tuple[str, R]]:
    """Map `function` over one job's (id, item) pairs, in order, and log the tally.

    An utterance for which it raises `InputError` is bad. `skip` is None for work that never skips. `total` counts the
    utterances of all jobs; where it is known, too many bad ones end the work at once.
    """

    def attempt(pair: tuple[str, T]) -> tuple[str, R | InputError]:
        try:
            return pair[0], function(*pair)
        except InputError as error:
            return pair[0], error

    share, done, short = skip.max_share if skip else 0, 0, 0
    bad: list[str] = []
    for key, result in progress(
        (thread_map if threaded else map)(attempt, items), "utterances", total and total // job.count
    ):
        if not isinstance(result, InputError):
            done += 1
            yield key, result
            continue
        if isinstance(result, TooShortError):
            short += 1
        elif share:
            bad.append(" ".join([key, *str(result).splitlines()]))
        else:
            raise InputError(f"{key}: {result}" + (" (--skip-bad would leave it out)" if skip else ""))
        log.warning("skipped %s: %s", key, result)
        if total:
            _check_share(bad, total, share)
    skipped = len(bad) + short
    if not done and job.count == 1:  # only a job's part may be empty
        raise InputError(f"all {skipped} utterances were skipped" if skipped else "the input holds no utterances")
    _check_share(bad, total or (done + skipped + 1) * job.count - 1, share)  # jobs' parts differ by one at most
    if skip and skip.listing:
        write_lines(skip.listing, bad)
    log.info("%d utterances done, %d skipped", done, skipped)


def _check_share(bad: Sequence[str], total: int, share: float) -> None:
    if bad and len(bad) / total > share:
        raise InputError(
            f"{len(bad)} of {total} utterances are bad, which is above --max-bad-share={share:g}: "
            f"{some([line.split()[0] for line in bad])}; the last was {bad[-1]}"
        )


def merge_skipped(listings: Sequence[str], merged: str, total: int, max_share: float) -> None:
    """Join the jobs' lists of bad utterances, and hold them together to `max_share` of all `total`."""
    lines = (line.strip() for name in listings for line in read_lines(name))
    bad = list({line.split()[0]: line for line in lines if line}.values())
    _check_share(bad, total, max_share)
    if len(bad) == total:
        raise InputError(f"all {total} utterances were skipped")
    write_lines(merged, bad)
    log.log(logging.WARNING if bad else logging.INFO, "%d of %d utterances skipped; see %s", len(bad), total, merged)


def write_table(wspecifier: str, entries: Iterable[tuple[str, np.ndarray]]) -> None:
    with table_writer(wspecifier) as writer:
        for key, array in entries:
            writer.write(key, array)


def map_matrices(
    function: Callable[[str, np.ndarray], np.ndarray],
    rspecifier: str,
    wspecifier: str,
    job: Job = WHOLE,
    skip: Skipping | None = None,
    threaded: bool = False,
) -> None:
    """Write `function(id, matrix)` for each entry of a table. Threads slow down work that costs less than reading."""
    with one_blas_thread():
        write_table(wspecifier, each_utterance(function, read_matrices(rspecifier, job), job, skip, threaded=threaded))
