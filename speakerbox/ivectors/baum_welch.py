"""Baum-Welch statistics: all that an i-vector extractor needs to know of an utterance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from speakerbox.ivectors import gmm
from speakerbox.ivectors.batching import grouped
from speakerbox.ivectors.gmm import CHUNK_FRAMES, Frames, Gmm, join_frames
from speakerbox.runtime.threads import thread_map

BATCH_UTTERANCES = 256  # enough for products with the extractor's large matrices to run at full speed


@dataclass(frozen=True, eq=False)
class Statistics:
    """U utterances' counts N (U, C) and first-order sums F (U, C, D), each centred and whitened by its Gaussian."""

    counts: np.ndarray
    first: np.ndarray
    ids: Sequence[str] = ()  # training needs none


def memory_needed(ubm: Gmm) -> int:
    """Roughly the peak in bytes: three batches, on their way from the threads to the caller."""
    alignment = gmm.memory_needed(ubm.size, ubm.dim, ubm.full, ubm.given_posteriors)
    return alignment + 3 * 4 * BATCH_UTTERANCES * ubm.means.size


def collect_statistics(ubm: Gmm, utterances: Iterable[tuple[str, Frames]]) -> Iterator[Statistics]:
    """Stream the utterances' statistics in order, in batches of about BATCH_UTTERANCES."""
    # A short utterance's statistics outweigh its frames, so each counts as at least 256 frames.
    tasks = grouped(utterances, lambda utterance: max(len(utterance[1].features), 256), CHUNK_FRAMES)
    parts = thread_map(lambda task: _statistics(ubm, task), tasks)
    for batch in grouped(parts, lambda part: len(part.ids), BATCH_UTTERANCES):
        yield Statistics(
            np.concatenate([part.counts for part in batch]),
            np.concatenate([part.first for part in batch]),
            [key for part in batch for key in part.ids],
        )


def _statistics(ubm: Gmm, utterances: list[tuple[str, Frames]]) -> Statistics:
    frames = join_frames([utterance for _, utterance in utterances])
    counts = np.zeros((len(utterances), ubm.size), np.float32)
    first = np.empty((len(utterances), ubm.size, ubm.dim), np.float32)
    block, alignment, start = 0, ubm.align(frames.cut(slice(ubm.block_size))), 0
    for u, (_, utterance) in enumerate(utterances):
        sums, end = None, start + len(utterance.features)
        while start < end:  # a block may hold several utterances, and an utterance span several blocks
            if start == block + ubm.block_size:
                block, alignment = start, ubm.align(frames.cut(slice(start, start + ubm.block_size)))
            stop = min(end, block + ubm.block_size)
            part = alignment.sums(slice(start - block, stop - block), 1 + ubm.dim)
            sums, start = part if sums is None else sums + part, stop
        counts[u] = sums[:, 0]
        first[u] = sums[:, 1:]
    first -= np.einsum("uc,cd->ucd", counts, ubm.centred_means)
    if ubm.full:
        first = (first.swapaxes(0, 1) @ ubm.whiteners).swapaxes(0, 1)
    else:
        first *= ubm.whiteners
    return Statistics(counts, first, [key for key, _ in utterances])
