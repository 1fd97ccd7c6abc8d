"""Score files: writing one, and reading one back joined to a key."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from speakerbox.io.atomic import protect
from speakerbox.io.lists.columns import IGNORED, LONG_LIST, Block, ListReader, Vocabulary, concatenate, open_list
from speakerbox.io.lists.trial_layouts import SAMPLE, find_columns
from speakerbox.io.lists.trials import Key, Trials, read_labels
from speakerbox.io.streams import Name, open_output
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import thread_map

ROWS = 1 << 16  # formatted at a time


def write_scores(name: Name, trials: Trials, scores: np.ndarray) -> None:
    if spaced := [name for name in trials.vocabulary.ids if " " in name]:
        raise InputError(f"{trials.source}: a score file cannot hold an id with blanks, such as {spaced[0]!r}")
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
        from speakerbox.io.lists.compiled import formatter

        compiled = formatter(ids)

    def format_lines(enroll: np.ndarray, test: np.ndarray, scores: np.ndarray) -> Any:
        with np.errstate(over="ignore"):
            scores = np.ascontiguousarray(scores, np.float32)
        if not np.isfinite(scores).all():
            i = np.argmin(np.isfinite(scores))
            raise InputError(
                f"the score of '{ids[enroll[i]]} {ids[test[i]]}' is {scores[i]}: the input is out of range"
            )
        if long:
            return compiled(enroll, test, scores)
        fields: list[object] = [None] * (3 * len(scores))
        fields[0::3], fields[1::3] = map(ids.__getitem__, enroll.tolist()), map(ids.__getitem__, test.tolist())
        fields[2::3] = scores.tolist()
        return ("%s %s %.7g\n" * len(scores) % tuple(fields)).encode()

    return format_lines


def _score_columns(reader: ListReader, needed: Sequence[str] = ("enroll", "test", "score")) -> list[str]:
    if not any(reader.first_rows()):
        raise InputError(f"{reader.source}: no scores")
    return find_columns(reader, needed)


def _refuse_key(reader: ListReader, columns: Sequence[str], scores: np.ndarray) -> None:
    """A key of 1 and 0 has the form of a score file, and would be a perfect system."""
    if reader.layout.names or not set(scores[:SAMPLE].tolist()) <= {-1, 0, 1}:
        return
    low = scores.min()
    if low in (0, -1) and scores.max() == 1 and ((scores == low) | (scores == 1)).all():
        raise InputError(
            f"{reader.source}: every score is 1 or {low:g}, so this looks like a key; "
            f"if they are scores, add a header or --columns={','.join(columns)}"
        )


def read_labelled_scores(name: Name) -> tuple[np.ndarray, np.ndarray]:
    """The scores, which may be infinite, and which are targets, from a file that has both."""
    with open_list(name) as reader:
        reader.infinite = True
        rows = reader.read(_score_columns(reader, ("score", "label")), Vocabulary())
    is_target, kept = read_labels(rows.label, reader.source)
    return rows.score[kept], is_target


def read_scores(name: Name) -> tuple[Trials, np.ndarray]:
    """A score file's trials and their scores."""
    vocabulary = Vocabulary()
    with open_list(name) as reader:
        rows = reader.read(columns := _score_columns(reader), vocabulary)
    _refuse_key(reader, columns, rows.score)
    if IGNORED in columns:
        protect(name)  # what is written in its place would lack those columns
    return Trials(reader.source, vocabulary, rows.enroll, rows.test, hint=reader.hint), rows.score


def read_scores_for(name: Name, trials: Trials, *, allow_extra: bool = False, infinite: bool = False) -> np.ndarray:
    """The score of each of `trials`, joined by id. A trial that either side lacks is an error."""
    scores, done = np.empty(len(trials)), 0
    kept = ("enroll", "test", "score")
    rest = concatenate([], kept, 0)
    with open_list(name) as reader:
        reader.infinite = infinite
        # While the file follows the list's order, as it usually does, nothing needs sorting.
        blocks: Iterator[Block] = reader.map(columns := _score_columns(reader), trials.vocabulary, lambda block: block)
        for block in blocks:
            rows = slice(done, done + len(block.score))
            if np.array_equal(block.enroll, trials.enroll[rows]) and np.array_equal(block.test, trials.test[rows]):
                scores[rows], done = block.score, rows.stop
            else:
                rest = concatenate(chain([block], blocks), kept, max(0, reader.expected_rows - done))
    if len(rest.score) or done < len(trials):
        scored, values = Trials(reader.source, trials.vocabulary, rest.enroll, rest.test, hint=reader.hint), rest.score
        if isinstance(trials, Key) and len(trials.spoofs):
            genuine = ~np.isin(scored.pair_codes(), trials.spoofs.pair_codes())
            scored, values = scored.take(genuine), values[genuine]
        places = match(trials.take(slice(done, None)), scored, allow_extra=allow_extra)
        values.take(places, out=scores[done:], mode="clip")
    _refuse_key(reader, columns, scores)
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
            raise InputError(f"{scored.source}: {'; '.join(faults)}{hint}{wanted.hint or scored.hint}")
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
