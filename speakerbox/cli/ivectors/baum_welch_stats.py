import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.ivectors._ivectors import feature_options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.runtime.jobs import Job


@command(example="speakerbox baum-welch-stats --job=3/8 ubm.h5 scp:feats.scp stats.3.h5")
@feature_options
@job_option
@click.argument("ubm", type=InputFile("ubm"))
@click.argument("features", type=InputTable("features"))
@click.argument("stats_out", type=OutputFile("baum-welch-statistics"))
def main(ubm: str, features: str, stats_out: str, posteriors: str | None, skip_bad: bool, job: Job) -> None:
    """Compute each utterance's zeroth- and first-order statistics, for extractor-acc-stats."""
    from speakerbox.io.models.ivector_models import read_ubm, write_statistics
    from speakerbox.io.tables.utterance_frames import UtteranceFrames
    from speakerbox.ivectors import baum_welch
    from speakerbox.workflows.ivectors import announce_memory

    model = read_ubm(ubm)
    announce_memory(baum_welch.memory_needed(model))
    utterances = UtteranceFrames(features, posteriors, skip_bad, model, job)
    write_statistics(stats_out, model, baum_welch.collect_statistics(model, utterances))
    utterances.log_tally()
