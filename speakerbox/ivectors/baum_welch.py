"""Baum-Welch statistics: all that an i-vector extractor needs to know of an utterance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from speakerbox.ivectors import gmm
from speakerbox.ivectors.batching import grouped
from speakerbox.ivectors.gmm import Alignment, Frames, Gmm, join_frames
from speakerbox.ivectors.sparse_sums import add_sums
from speakerbox.runtime.threads import num_threads, spans, thread_map

BATCH_UTTERANCES = 256  # enough for products with the extractor's large matrices to run at full speed
UTTERANCE_BYTES = 1 << 18  # one with more features than this counts as several

Utterance = tuple[str, Frames]


@dataclass(frozen=True, eq=False)
class Statistics:
    """U utterances' counts N (U, C) and first-order sums F (U, C, D), each centred and whitened by its Gaussian."""

    counts: np.ndarray
    first: np.ndarray
    ids: Sequence[str] = ()  # training needs none


def memory_needed(ubm: Gmm) -> int:
    """Roughly the peak in bytes: three batches, on their way from the threads to the caller."""
    alignment = gmm.memory_needed(ubm.size, ubm.dim, ubm.full, ubm.given_posteriors)
    frames = (num_threads() + 3) * BATCH_UTTERANCES // 8 * UTTERANCE_BYTES
    return alignment + frames + 3 * 4 * BATCH_UTTERANCES * ubm.means.size


def collect_statistics(ubm: Gmm, utterances: Iterable[Utterance]) -> Iterator[Statistics]:
    """Stream the utterances' statistics in order, in batches of about BATCH_UTTERANCES."""
    parts = thread_map(lambda part: _statistics(ubm, part), batched(utterances, BATCH_UTTERANCES // 8))
    for batch in grouped(parts, lambda part: len(part.ids), BATCH_UTTERANCES):
        yield Statistics(
            np.concatenate([part.counts for part in batch]),
            np.concatenate([part.first for part in batch]),
            [key for part in batch for key in part.ids],
        )


def batched(utterances: Iterable[Utterance], size: int) -> Iterator[list[Utterance]]:
    """Lists of `size` utterances, or of fewer where they are long."""

    def weight(utterance: Utterance) -> int:
        return max(sum(array.nbytes for array in utterance[1] if array is not None), UTTERANCE_BYTES)

    return grouped(utterances, weight, size * UTTERANCE_BYTES)


def raw_sums(ubm: Gmm, utterances: Sequence[Utterance]) -> np.ndarray:
    """(U, C, sums_width): posterior-weighted sums of 1 and of x, measured from the UBM's centre, and then padding."""
    sums = np.zeros((len(utterances), ubm.size, sums_width(ubm)), np.float32)
    # A few frames would not repay the loading of the compiled loop.
    many = sum(len(frames.features) for _, frames in utterances) >= gmm.CHUNK_FRAMES
    blocks = (
        (u, frames.cut(rows))
        for u, (_, frames) in enumerate(utterances)
        for rows in spans(len(frames.features), ubm.block_size)
    )
    # Short utterances are aligned together, so that the threads seldom wait for Python's lock.
    for group in grouped(blocks, lambda block: len(block[1].features), ubm.block_size):
        owners, parts = zip(*group, strict=True)
        frames, lengths = join_frames(parts), [len(part.features) for part in parts]
        if many and not ubm.full and frames.posteriors is None:
            add_sums(ubm.expand(frames.features), ubm.coefficients[1], np.repeat(owners, lengths), sums)
            continue
        joined = ubm.align(frames)
        for u, (start, stop) in zip(owners, pairwise(accumulate(lengths, initial=0)), strict=True):
            sums[u] += Alignment(*(array[start:stop] for array in joined)).sums(sums.shape[2])
    return sums


def sums_width(ubm: Gmm) -> int:
    """Products are quicker on multiples of 16 columns, and the squares that follow x can fill them."""
    return min(-(-(1 + ubm.dim) // 16) * 16, 1 + 2 * ubm.dim)


def _statistics(ubm: Gmm, utterances: list[Utterance]) -> Statistics:
    sums = raw_sums(ubm, utterances)
    counts = sums[:, :, 0].copy()
    first = counts[:, :, None] * -ubm.centred_means
    first += sums[:, :, 1 : 1 + ubm.dim]
    if ubm.full:
        first = (first.swapaxes(0, 1) @ ubm.whiteners).swapaxes(0, 1)
    else:
        first *= ubm.whiteners
    return Statistics(counts, first, [key for key, _ in utterances])
