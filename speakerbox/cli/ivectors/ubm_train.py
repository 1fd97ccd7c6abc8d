import click

from speakerbox.cli.command import command
from speakerbox.cli.ivectors._ivectors import (
    announce_memory,
    feature_options,
    natural,
    subsample_option,
    ubm_init_options,
)
from speakerbox.cli.parameters import InputTable, OutputFile


@command(example="speakerbox ubm-train --num-gauss=1024 --num-full-iters=4 --subsample=5 scp:feats.scp ubm.h5")
@ubm_init_options
@click.option("--num-iters", type=natural, default=4, help="EM iterations on all frames, with diagonal covariances.")
@click.option("--num-full-iters", type=natural, default=0, help="Further iterations, with full covariances.")
@subsample_option
@feature_options
@click.argument("features", type=InputTable("features"))
@click.argument("ubm_out", type=OutputFile("ubm"))
def main(
    features: str,
    ubm_out: str,
    num_gauss: int,
    num_frames: int,
    num_iters_init: int,
    seed: int,
    num_iters: int,
    num_full_iters: int,
    subsample: int,
    posteriors: str | None,
    skip_bad: bool,
) -> None:
    """Train a universal background model in one process.

    FEATURES are read once, and the frames in use are kept in a temporary file beside UBM_OUT. If training is
    interrupted, the same command continues from the last finished iteration.
    """
    from speakerbox.io.models.ivector_models import train_resumably
    from speakerbox.io.spool import spooled
    from speakerbox.io.tables.utterance_frames import UtteranceFrames
    from speakerbox.ivectors import gmm, gmm_init

    if posteriors:  # the alignment is fixed, so a second iteration would change nothing
        num_iters, num_full_iters = 1, min(num_full_iters, 1)
    utterances = UtteranceFrames(features, posteriors, skip_bad)
    size, dim = utterances.peek()
    announce_memory(gmm.memory_needed(size or num_gauss, dim, num_full_iters > 0, bool(posteriors), num_frames))
    records = ([array for array in chunk if array is not None] for chunk in gmm.frame_chunks(utterances, subsample))
    with spooled(records, gmm.Frames, beside=ubm_out) as chunks:

        def start() -> gmm.Gmm:
            return gmm_init.initial_gmm(chunks, num_gauss, num_frames, num_iters_init, seed)

        def step(model: gmm.Gmm, iteration: int) -> gmm.Gmm:
            stats = gmm.accumulate(model, chunks, full=iteration > num_iters)
            gmm.log_step(model, stats, f"iteration {iteration}: ")
            return gmm.update(model, stats)

        setup = str((chunks.checksum, num_gauss, num_frames, num_iters_init, seed, num_iters))
        train_resumably(ubm_out, gmm.Gmm, setup, start, step, num_iters + num_full_iters)
    utterances.log_tally()
