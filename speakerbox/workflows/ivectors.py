"""From tables of features to a UBM, an extractor and i-vectors, each in one process."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.ivector_models import (
    fingerprint,
    read_checkpoint,
    read_extractor,
    read_ubm,
    write_checkpoint,
    write_model,
)
from speakerbox.io.spool import spooled
from speakerbox.io.tables.access import table_writer
from speakerbox.io.tables.utterance_frames import UtteranceFrames
from speakerbox.ivectors import extractor, gmm
from speakerbox.ivectors.baum_welch import Statistics, collect_statistics
from speakerbox.ivectors.gmm_init import UbmStart, initial_gmm
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.resources import memory_limit

log = logging.getLogger(__name__)


def announce_memory(needed: int) -> None:
    """Say what the job will take, and stop now if it may not have that much."""
    if needed > (limit := memory_limit()):
        raise InputError(
            f"this needs about {needed / 1e9:.1f} GB of memory, and the process may use {limit / 1e9:.1f} GB; "
            "give it more, or use a smaller model or fewer threads"
        )
    log.info("needs about %.1f GB of memory", needed / 1e9)


def frames_for_new_ubm(
    features: str, start: UbmStart, posteriors: str | None, skip_bad: bool, full: bool = False
) -> UtteranceFrames:
    """The utterances, once it is clear that a UBM of their dimension fits in memory."""
    utterances = UtteranceFrames(features, posteriors, skip_bad)
    classes, dim = utterances.peek()
    announce_memory(gmm.memory_needed(classes or start.num_gauss, dim, full, bool(posteriors), start.num_frames))
    return utterances


def train_ubm(
    features: str,
    ubm_out: str,
    start: UbmStart | None = None,
    *,
    num_iters: int = 4,
    num_full_iters: int = 0,
    subsample: int = 1,
    posteriors: str | None = None,
    skip_bad: bool = False,
) -> None:
    """Grow a UBM on a sample of frames, then run EM on all of them: diagonal first, then with full covariances."""
    if posteriors:  # the alignment is fixed, so a second iteration would change nothing
        num_iters, num_full_iters = 1, min(num_full_iters, 1)
    start = start or UbmStart()
    utterances = frames_for_new_ubm(features, start, posteriors, skip_bad, num_full_iters > 0)
    records = ([array for array in chunk if array is not None] for chunk in gmm.frame_chunks(utterances, subsample))
    with spooled(records, gmm.Frames, beside=ubm_out) as chunks:

        def step(model: gmm.Gmm, iteration: int) -> gmm.Gmm:
            stats = gmm.accumulate(model, chunks, full=iteration > num_iters)
            gmm.log_step(model, stats, f"iteration {iteration}: ")
            return gmm.update(model, stats)

        setup = str((chunks.checksum, *vars(start).values(), num_iters))
        train_resumably(ubm_out, gmm.Gmm, setup, lambda: initial_gmm(chunks, start), step, num_iters + num_full_iters)
    utterances.log_tally()


def train_extractor(
    ubm: str,
    features: str,
    extractor_out: str,
    *,
    ivector_dim: int = 100,
    num_iters: int = 5,
    seed: int = 0,
    posteriors: str | None = None,
    skip_bad: bool = False,
) -> None:
    """Compute each utterance's statistics once, and run EM with minimum divergence on them from a random start."""
    mixture = read_ubm(ubm)
    extractor.check_rank(mixture, ivector_dim)
    announce_memory(extractor.memory_needed(mixture, ivector_dim, training=True))
    utterances = UtteranceFrames(features, posteriors, skip_bad, mixture)
    records = ((batch.counts, batch.first) for batch in collect_statistics(mixture, utterances))
    with spooled(records, Statistics, beside=extractor_out) as batches:

        def start() -> extractor.Extractor:
            return extractor.random_extractor(mixture, ivector_dim, seed)

        def step(model: extractor.Extractor, iteration: int) -> extractor.Extractor:
            stats = extractor.accumulate(model, batches)
            extractor.log_step(model, stats, f"iteration {iteration}: ")
            return extractor.update(model, stats)

        setup = str((batches.checksum, fingerprint(mixture), ivector_dim, seed))
        train_resumably(extractor_out, extractor.Extractor, setup, start, step, num_iters)
    utterances.log_tally()


def train_resumably[Model: (gmm.Gmm, extractor.Extractor)](
    path: str, cls: type[Model], setup: str, start: Callable[[], Model], step: Callable[[Model, int], Model], count: int
) -> None:
    """Write to `path` the model that `count` steps make of `start()`.

    PATH.checkpoint holds the last finished step meanwhile. A later run continues from it if its `setup`, which stands
    for the data and the options, is the same.
    """
    checkpoint, model, done = f"{path}.checkpoint", None, 0
    if os.path.exists(checkpoint):
        saved, saved_setup, iteration = read_checkpoint(checkpoint, cls)
        if saved_setup == setup and iteration <= count:
            model, done = saved, iteration
            log.info("resuming after iteration %d", done)
        else:
            log.warning("%s is from other data or options; starting afresh", checkpoint)
        del saved  # an extractor can take hundreds of megabytes
    if model is None:
        model = start()
    for iteration in range(done, count):
        if iteration > done or not done:
            write_checkpoint(checkpoint, model, setup, iteration)
        model = step(model, iteration + 1)
    write_model(path, model)
    with suppress(FileNotFoundError):
        os.remove(checkpoint)


def extract_ivectors(
    extractor_file: str,
    features: str,
    vectors_out: str,
    *,
    utt2dur_out: str | None = None,
    frame_shift: float = 10,
    posteriors: str | None = None,
    skip_bad: bool = False,
    job: Job | None = None,
) -> None:
    """Write each utterance's i-vector, and its seconds of speech at `frame_shift` ms a frame."""
    model = read_extractor(extractor_file)
    announce_memory(extractor.memory_needed(model.ubm, model.rank, training=False))
    utterances = UtteranceFrames(features, posteriors, skip_bad, model.ubm, job)
    with table_writer(vectors_out) as writer:
        for ids, ivectors in extractor.extract(model, utterances):
            writer.write_vectors(ids, ivectors)
        if utt2dur_out:
            write_rows(utt2dur_out, ((key, f"{n * frame_shift / 1000:.8g}") for key, n in utterances.lengths.items()))
    utterances.log_tally()
