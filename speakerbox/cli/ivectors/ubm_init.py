import click

from speakerbox.cli.command import command
from speakerbox.cli.ivectors._ivectors import announce_memory, feature_options, subsample_option, ubm_init_options
from speakerbox.cli.parameters import InputTable, OutputFile


@command(example="speakerbox ubm-init --num-gauss=1024 scp:feats.scp 0.h5")
@ubm_init_options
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
    subsample: int,
    posteriors: str | None,
    skip_bad: bool,
) -> None:
    """Start a diagonal UBM on a random sample of frames.

    ubm-acc-stats and ubm-update then train it in jobs. ubm-train does all three in one process.
    """
    from speakerbox.io.models.ivector_models import write_model
    from speakerbox.io.tables.utterance_frames import UtteranceFrames
    from speakerbox.ivectors import gmm, gmm_init

    utterances = UtteranceFrames(features, posteriors, skip_bad)
    size, dim = utterances.peek()
    announce_memory(gmm.memory_needed(size or num_gauss, dim, False, bool(posteriors), num_frames))
    chunks = gmm.frame_chunks(utterances, subsample)
    write_model(ubm_out, gmm_init.initial_gmm(chunks, num_gauss, num_frames, num_iters_init, seed))
    utterances.log_tally()
