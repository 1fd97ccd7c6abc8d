"""Score files: scoring a trial list into one, and reading one back joined to a key."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from speakerbox.io.lists.columns import LONG_LIST, Block, ListReader, Vocabulary, concatenate, open_list
from speakerbox.io.lists.trials import Trials, trial_columns
from speakerbox.io.streams import Name, open_output
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.threads import thread_map

log = logging.getLogger(__name__)

ROWS = 1 << 16  # formatted at a time


def score_trials(
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    enroll_ids: Sequence[str],
    test_ids: Sequence[str],
    trials: Name,
    output: Name,
    *,
    job: Job | None = None,
    skip_missing: bool = False,
) -> int:
    """Stream a trial list of any length into a score file, and return the number of scores.

    `score(rows, columns)` gets positions in `enroll_ids` and `test_ids`, a block at a time and from several threads.
    """
    vocabulary = Vocabulary()
    first = vocabulary.encode(enroll_ids)
    codes = first, first if test_ids is enroll_ids else vocabulary.encode(test_ids)
    # The last entry stands for every id that is first met in the list.
    positions = np.full((2, len(vocabulary.ids) + 1), -1, np.int32)
    for side in (0, 1):
        positions[side, codes[side]] = np.arange(len(codes[side]))
    unknown: tuple[set[int], set[int]] = (set(), set())
    written = lost = 0

    def work(block: Block) -> tuple[int, int, Any]:
        enroll, test = block.enroll, block.test
        rows, columns = positions[0].take(enroll, mode="clip"), positions[1].take(test, mode="clip")
        if min(rows.min(initial=0), columns.min(initial=0)) < 0:
            unknown[0].update(np.unique(enroll[rows < 0]).tolist())
            unknown[1].update(np.unique(test[columns < 0]).tolist())
            known = (rows >= 0) & (columns >= 0)
            enroll, test, rows, columns = enroll[known], test[known], rows[known], columns[known]
        doomed = any(unknown) and not skip_missing  # the rest of the list is read only to count
        text = b"" if doomed or not len(rows) else format_lines(enroll, test, score(rows, columns))
        return len(rows), len(block.enroll) - len(rows), text

    with open_output(output) as stream, open_list(trials, job) as reader:
        format_lines = line_formatter(vocabulary.ids, reader.long)
        if not any(reader.first_rows()):
            raise InputError(f"{reader.source}: no trials")
        for scored, skipped, text in reader.map(trial_columns(reader), vocabulary, work):
            stream.write(text)
            written, lost = written + scored, lost + skipped
        if lost:
            sides = (
                f"{len(found)} {side} id{'s' * (len(found) > 1)} ({some(sorted(vocabulary.ids[i] for i in found))})"
                for side, found in zip(("enrolment", "test"), unknown, strict=True)
                if found
            )
            message = f"{reader.source}: {lost} of {lost + written} trials name unknown ids: {' and '.join(sides)}"
            if not skip_missing:
                raise InputError(f"{message}; --skip-missing leaves those trials out")
            if not written and (job is None or job.count == 1):
                raise InputError(message)
            log.warning("%s; skipped them", message)
    log.info("scored %d trials", written)
    return written


def write_scores(name: Name, trials: Trials, scores: np.ndarray) -> None:
    format_lines = line_formatter(trials.vocabulary.ids, len(trials) > LONG_LIST)

    def work(start: int) -> Any:
        rows = slice(start, start + ROWS)
        return format_lines(trials.enroll[rows], trials.test[rows], scores[rows])

    with open_output(name) as stream:
        for text in thread_map(work, range(0, len(trials), ROWS)):
            stream.write(text)


def line_formatter(ids: Sequence[str], long: bool) -> Callable[[np.ndarray, np.ndarray, np.ndarray], Any]:
    """A function from id codes and scores to the bytes of their lines."""
    if long:
        from speakerbox.io.lists.column_kernels import PADDING, format_scores

        names = np.frombuffer("\n".join([*ids, "\0" * PADDING]).encode(), np.uint8).copy()
        starts = np.append(0, np.flatnonzero(names == ord("\n")) + 1)
        names[starts[1:] - 1] = ord(" ")
        longest_line = 2 * int(np.diff(starts).max(initial=0)) + len("-0.0001234567\n")

    def format_lines(enroll: np.ndarray, test: np.ndarray, scores: np.ndarray) -> Any:
        with np.errstate(over="ignore"):
            scores = np.ascontiguousarray(scores, np.float32)
        if not np.isfinite(scores).all():
            i = np.argmin(np.isfinite(scores))
            raise InputError(
                f"the score of '{ids[enroll[i]]} {ids[test[i]]}' is {scores[i]}: the input is out of range"
            )
        if long:
            text = np.empty(len(scores) * longest_line + PADDING, np.uint8)
            return text[: format_scores(names, starts, enroll, test, scores, text)].data
        fields: list[object] = [None] * (3 * len(scores))
        fields[0::3], fields[1::3] = map(ids.__getitem__, enroll.tolist()), map(ids.__getitem__, test.tolist())
        fields[2::3] = scores.tolist()
        return ("%s %s %.7g\n" * len(scores) % tuple(fields)).encode()

    return format_lines


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _score_columns(reader: ListReader) -> list[str]:
    """`enroll test score`, with or without a label after it, or `score enroll test`."""
    if named := reader.columns_named("enroll", "test", "score"):
        return named
    rows = list(islice(reader.first_rows(), 100))
    if not rows:
        raise InputError(f"{reader.source}: no scores")
    first, last = [row[0] for row in rows], [row[-1] for row in rows]
    if len(rows[0]) == 3 and _is_number(first[0]) and any("." in field and _is_number(field) for field in first):
        if not _is_number(last[0]) or any(re.fullmatch(r"0\d+", field) for field in last):
            return ["score", "enroll", "test"]
        if all(map(str.isdecimal, last)):
            raise InputError(
                f"{reader.source}: the scores could be in the first column or the last; "
                "add a first line such as 'score enroll test'"
            )
    return ["enroll", "test", "score"] + ["label"] * (len(rows[0]) > 3)


def read_labelled_scores(name: Name) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and which are targets, from `score label` or `enroll test score label` lines."""
    with open_list(name) as reader:
        width = len(next(reader.first_rows(), ()))
        columns = reader.columns_named("score", "label")
        if columns is None and width == 3:
            raise InputError(f"{reader.source}: expected '<score> <label>' lines; with ids, give the key too")
        rows = reader.read(columns or ["other", "other"] * (width == 4) + ["score", "label"], Vocabulary())
    if not len(rows.score):
        raise InputError(f"{reader.source}: no scores")
    return rows.score, rows.label


def read_scores(name: Name) -> tuple[Trials, np.ndarray]:
    """A score file's trials and their scores."""
    vocabulary = Vocabulary()
    with open_list(name) as reader:
        rows = reader.read(_score_columns(reader), vocabulary)
    return Trials(reader.source, vocabulary, rows.enroll, rows.test), rows.score


def read_scores_for(name: Name, trials: Trials, *, allow_extra: bool = False) -> np.ndarray:
    """The score of each of `trials`, joined by id. A trial that either side lacks is an error."""
    scores, done = np.empty(len(trials)), 0
    kept = ("enroll", "test", "score")
    rest = concatenate([], kept, 0)
    with open_list(name) as reader:
        # While the file follows the list's order, as it usually does, nothing needs sorting.
        blocks: Iterator[Block] = reader.map(_score_columns(reader), trials.vocabulary, lambda block: block)
        for block in blocks:
            rows = slice(done, done + len(block.score))
            if np.array_equal(block.enroll, trials.enroll[rows]) and np.array_equal(block.test, trials.test[rows]):
                scores[rows], done = block.score, rows.stop
            else:
                rest = concatenate(chain([block], blocks), kept, max(0, reader.expected_rows - done))
    if len(rest.score) or done < len(trials):
        wanted = Trials(trials.source, trials.vocabulary, trials.enroll[done:], trials.test[done:])
        scored = Trials(reader.source, trials.vocabulary, rest.enroll, rest.test)
        rest.score.take(match(wanted, scored, allow_extra=allow_extra), out=scores[done:], mode="clip")
    return scores


def match(wanted: Trials, scored: Trials, *, allow_extra: bool = False) -> np.ndarray:
    """Where each of `wanted` stands in `scored`, which shares its vocabulary. Repeats pair up in order."""
    (want, want_order), (have, have_order) = thread_map(_sorted_pairs, (wanted, scored))
    if not np.array_equal(want, have):
        places = have.searchsorted(want)
        places += np.arange(len(want)) - want.searchsorted(want)
        found = places < len(have)
        found[found] = have[places[found]] == want[found]
        faults = []
        if not found.all():
            rows = np.sort(want_order[~found])
            faults.append(f"no score for {len(rows)} of the trials in {wanted.source}: {wanted.examples(rows)}")
        if not allow_extra and found.sum() < len(have):
            rows = np.sort(np.delete(have_order, places[found]))
            faults.append(f"no trial in {wanted.source} for {len(rows)} of the scores: {scored.examples(rows)}")
        if faults:
            repeats = (want[1:] == want[:-1]).any() or (have[1:] == have[:-1]).any()
            hint = "; some trials are repeated, and both files must list them equally often" * bool(repeats)
            raise InputError(f"{scored.source}: {'; '.join(faults)}{hint}")
        have_order = have_order[places]
    result = np.empty_like(have_order)
    result[want_order] = have_order
    return result


def _sorted_pairs(trials: Trials) -> tuple[np.ndarray, np.ndarray]:
    """The pair codes in ascending order, and the stable permutation that sorts them."""
    codes, bits = trials.pair_codes(), len(trials).bit_length()
    if len(trials.vocabulary.ids) ** 2 << bits >= 2**64:
        order = codes.argsort(kind="stable")
        return codes[order], order
    # Sorting values with their positions in the low bits is ten times as fast as argsort.
    index = np.arange(len(codes), dtype=np.uint32 if bits <= 32 else np.uint64)
    packed = np.left_shift(codes, bits, dtype=np.uint64)
    packed |= index
    packed.sort()
    np.right_shift(packed, bits, out=codes, casting="unsafe")
    np.bitwise_and(packed, (1 << bits) - 1, out=index, casting="unsafe")
    return codes, index
