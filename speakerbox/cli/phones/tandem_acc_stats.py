from typing import Any

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import skip_options, skipping
from speakerbox.cli.parameters import DataFolder, InputTable, OutputFile
from speakerbox.runtime.jobs import Job


@command(example="speakerbox tandem-acc-stats --job=1/4 scp:posteriors.scp tandem.1.h5")
@click.option(
    "--data", type=DataFolder(), metavar="DATA", help="Take only the utterances of this Kaldi data folder or wav.scp."
)
@skip_options
@job_option
@click.argument("posteriors", type=InputTable("posteriors"))
@click.argument("stats_out", type=OutputFile("tandem-stats"))
def main(posteriors: str, stats_out: str, data: str | None, job: Job, **settings: Any) -> None:
    """Sum the statistics of log posteriors that tandem-train needs.

    POSTERIORS is a table of matrices, htk:FOLDER (of ID.htk files) or htk:LIST (an id and a file on each line).
    """
    from speakerbox.features.tandem import accumulate, as_probabilities, sum_stats
    from speakerbox.io.audio.datadir import read_utterances
    from speakerbox.io.tables.posteriors import read_posteriors, write_tandem_stats
    from speakerbox.workflows.utterances import each_utterance

    entries = read_posteriors(posteriors, job)
    if data:
        wanted = {utterance.key for utterance in read_utterances(data)}
        entries = (entry for entry in entries if entry[0] in wanted)
    parts = each_utterance(lambda _, p: accumulate(as_probabilities(p)), entries, job, skipping(settings))
    write_tandem_stats(stats_out, sum_stats(parts))
