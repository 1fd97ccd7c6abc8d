"""The best enrolments for each test, without holding the matrix of scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import num_threads, spans, thread_map
from speakerbox.scoring.scorers import Scorer

TESTS = 512  # searched for together, on one thread
CELLS = 1 << 19  # scores at a time, so that they stay in the cache
SPARE = 8  # candidates beyond those asked for, as single precision can swap near ties


@dataclass(frozen=True)
class Matches:
    """For each test, the rows of its best enrolments and their scores, the best first. Both are (tests, K)."""

    index: np.ndarray
    score: np.ndarray


def search(scorer: Scorer, top: int = 10) -> Matches:
    """The `top` highest scores in each column of `scorer.matrix()`, or all if there are fewer."""
    parts = list(search_in_blocks(scorer, top))
    return Matches(np.vstack([part.index for part in parts]), np.vstack([part.score for part in parts]))


def search_in_blocks(scorer: Scorer, top: int) -> Iterator[Matches]:
    """As `search`, for one run of tests after another."""
    if not hasattr(scorer, "pairs"):
        raise InputError(f"expected a scorer, as plda_scorer and cosine_scorer give, got a {type(scorer).__name__}")
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"expected a whole number of matches from 1 up, got {top!r}")
    if 0 in scorer.shape:
        raise InputError("a search needs at least one enrolment and one test")
    size, tests = scorer.shape
    count = min(top + SPARE, size)

    def work(columns: slice) -> Matches:
        index = np.sort(_candidates(scorer, columns, count))  # of equal scores, the earlier enrolment comes first
        score = scorer.pairs(index.ravel(), np.arange(columns.start, columns.stop).repeat(count)).reshape(index.shape)
        return _best(index, score, top)

    blocks = spans(tests, min(TESTS, CELLS // count + 1, max(-(-tests // num_threads()), 32)))
    return iter(progress(thread_map(work, blocks), "search", len(blocks)))


def _candidates(scorer: Scorer, columns: slice, count: int) -> np.ndarray:
    """The `count` best enrolments of these tests, by scores in single precision."""
    size, width = scorer.shape[0], columns.stop - columns.start
    best = Matches(np.zeros((width, count), np.intp), np.full((width, count), -np.inf, np.float32))
    floor = best.score[:, -1].copy()
    cells, values = [], []  # of the scores above the floor, which soon are few
    for rows in spans(size, min(CELLS // width, 4096)):
        scores = scorer.matrix(rows, columns, np.float32)
        if not rows.start and len(scores) >= count:
            # Each of `count` runs of rows has a score as high as the least of their maxima.
            runs = scores[: len(scores) // count * count].reshape(count, -1, width)
            floor = np.nextafter(runs.max(axis=1).min(axis=0), np.float32(-np.inf))
        above = np.flatnonzero(scores > floor)
        cells.append(above + rows.start * width)
        values.append(scores.take(above))
        if sum(map(len, cells)) > best.index.size or rows.stop == size:
            best = _merge(best, np.concatenate(cells), np.concatenate(values))
            floor, cells, values = best.score[:, -1].copy(), [], []
    if not np.isfinite(best.score).all():
        raise InputError("the scores are not finite: the vectors are out of the model's range")
    return best.index


def _merge(best: Matches, cells: np.ndarray, values: np.ndarray) -> Matches:
    """Add scores, given by their places in the flattened (enrolments, tests) matrix."""
    width, count = best.index.shape
    rows, tests = np.divmod(cells, width)
    order = np.argsort(tests.astype(np.uint16), kind="stable")
    added = np.bincount(tests, minlength=width)
    used = np.arange(added.max()) < added[:, None]
    index, score = np.zeros(used.shape, np.intp), np.full(used.shape, -np.inf, np.float32)
    index[used], score[used] = rows[order], values[order]
    return _best(np.hstack([best.index, index]), np.hstack([best.score, score]), count)


def _best(index: np.ndarray, score: np.ndarray, count: int) -> Matches:
    order = np.argsort(-score, kind="stable")[:, :count]
    return Matches(np.take_along_axis(index, order, 1), np.take_along_axis(score, order, 1))
