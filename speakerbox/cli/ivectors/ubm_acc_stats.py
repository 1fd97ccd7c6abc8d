import click

from speakerbox.cli.command import command, flag, job_option
from speakerbox.cli.ivectors._ivectors import feature_options, subsample_option
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.runtime.jobs import Job


@command(example="speakerbox ubm-acc-stats --job=3/8 0.h5 scp:feats.scp acc.3.h5")
@flag("--full-covariance", False, "Gather sums for full covariances, even if the UBM is still diagonal.")
@subsample_option
@feature_options
@job_option
@click.argument("ubm", type=InputFile("ubm"))
@click.argument("features", type=InputTable("features"))
@click.argument("accumulator_out", type=OutputFile("ubm-accumulator"))
def main(
    ubm: str,
    features: str,
    accumulator_out: str,
    full_covariance: bool,
    subsample: int,
    posteriors: str | None,
    skip_bad: bool,
    job: Job,
) -> None:
    """Run one job of a UBM's E step, for ubm-update."""
    from speakerbox.io.models.ivector_models import read_ubm, write_accumulator
    from speakerbox.io.tables.utterance_frames import UtteranceFrames
    from speakerbox.ivectors import gmm
    from speakerbox.workflows.ivectors import announce_memory

    model = read_ubm(ubm)
    announce_memory(gmm.memory_needed(model.size, model.dim, full_covariance or model.full, model.given_posteriors))
    utterances = UtteranceFrames(features, posteriors, skip_bad, model, job)
    stats = gmm.accumulate(model, gmm.frame_chunks(utterances, subsample), full_covariance)
    write_accumulator(accumulator_out, stats, model)
    utterances.log_tally()
