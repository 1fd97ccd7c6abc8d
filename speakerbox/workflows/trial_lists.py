"""Streaming a trial list of any length into a score file."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from speakerbox.io.lists.columns import Block, Vocabulary, open_list
from speakerbox.io.lists.scores import line_formatter
from speakerbox.io.lists.trial_layouts import find_columns
from speakerbox.io.streams import Name, open_output
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job

log = logging.getLogger(__name__)

UNKNOWN, BAD = -1, -2  # in place of an id's position


def score_trials(
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    enroll_ids: Sequence[str],
    test_ids: Sequence[str],
    trials: Name,
    output: Name,
    *,
    job: Job | None = None,
    skip_missing: bool = False,
    bad: tuple[Sequence[str], Sequence[str]] = ((), ()),
) -> None:
    """Write a score for each trial.

    `score(rows, columns)` gets positions in `enroll_ids` and `test_ids`, a block at a time and from several threads.
    `bad` has the ids of each side whose vectors were skipped. Their trials are left out and counted.
    """
    vocabulary = Vocabulary()
    first = vocabulary.encode(enroll_ids)
    codes = first, first if test_ids is enroll_ids else vocabulary.encode(test_ids)
    bad_codes = [vocabulary.encode(list(ids)) for ids in bad]
    # The last entry stands for every id that is first met in the list.
    positions = np.full((2, len(vocabulary.ids) + 1), UNKNOWN, np.int32)
    for side in (0, 1):
        positions[side, codes[side]] = np.arange(len(codes[side]))
        positions[side, bad_codes[side]] = BAD
    unknown: tuple[set[int], set[int]] = (set(), set())
    total = written = lost = 0

    def work(block: Block) -> tuple[int, int, int, Any]:
        enroll, test, missing = block.enroll, block.test, 0
        rows, columns = positions[0].take(enroll, mode="clip"), positions[1].take(test, mode="clip")
        if min(rows.min(initial=0), columns.min(initial=0)) < 0:
            unknown[0].update(np.unique(enroll[rows == UNKNOWN]).tolist())
            unknown[1].update(np.unique(test[columns == UNKNOWN]).tolist())
            missing = int(np.count_nonzero((rows == UNKNOWN) | (columns == UNKNOWN)))
            known = (rows >= 0) & (columns >= 0)
            enroll, test, rows, columns = enroll[known], test[known], rows[known], columns[known]
        doomed = any(unknown) and not skip_missing  # the rest of the list is read only to count
        text = b"" if doomed or not len(rows) else format_lines(enroll, test, score(rows, columns))
        return len(block.enroll), len(rows), missing, text

    with open_output(output) as stream, open_list(trials, job) as reader:
        format_lines = line_formatter(vocabulary.ids, reader.long)
        if not any(reader.first_rows()):
            raise InputError(f"{reader.source}: no trials")
        for read, scored, missing, text in reader.map(find_columns(reader, ("enroll", "test")), vocabulary, work):
            stream.write(text)
            total, written, lost = total + read, written + scored, lost + missing
        hopeless = not written and (job is None or job.count == 1)
        if lost:
            names = [sorted(vocabulary.ids[i] for i in found) for found in unknown]
            message = f"{reader.source}: {lost} of {total} trials name unknown ids: "
            message += _describe_unknown(names, (enroll_ids, test_ids)) + reader.hint
            if hopeless or not skip_missing:
                raise InputError(message + "; --skip-missing leaves those trials out" * bool(written))
            log.warning("%s; skipped them", message)
        if spoilt := total - written - lost:
            message = f"{reader.source}: {spoilt} of {total} trials name a skipped vector"
            if hopeless:
                raise InputError(message)
            log.warning("%s; skipped them", message)
    log.info("scored %d trials", written)


def _describe_unknown(unknown: list[list[str]], known: tuple[Sequence[str], Sequence[str]]) -> str:
    """Some of each side's unknown ids, and a known one, which shows if the two are only spelt differently."""
    sides = [side for side in zip(("enrolment", "test"), unknown, known, strict=True) if side[1]]
    counts = (f"{len(names)} {side} id{'s' * (len(names) > 1)} ({some(names)})" for side, names, _ in sides)
    examples = dict.fromkeys(ids[0] for _, _, ids in sides)
    return f"{' and '.join(counts)}; known ids look like {' and '.join(examples)}"
