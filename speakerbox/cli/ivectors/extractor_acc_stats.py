import logging

import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.parameters import InputFile, OutputFile
from speakerbox.runtime.jobs import Job


@command(example="speakerbox extractor-acc-stats 0.h5 stats.3.h5 acc.3.h5")
@job_option
@click.argument("extractor", type=InputFile("ivector-extractor"))
@click.argument("stats", type=InputFile("baum-welch-statistics"))
@click.argument("accumulator_out", type=OutputFile("extractor-accumulator"))
def main(extractor: str, stats: str, accumulator_out: str, job: Job) -> None:
    """Run one job of an extractor's E step on STATS from baum-welch-stats, for extractor-update."""
    from speakerbox.io.models.ivector_models import read_extractor, read_statistics, write_accumulator
    from speakerbox.ivectors.extractor import accumulate, memory_needed
    from speakerbox.workflows.ivectors import announce_memory

    model = read_extractor(extractor)
    announce_memory(memory_needed(model.ubm, model.rank, training=True))
    total = accumulate(model, read_statistics(stats, model.ubm, job))
    write_accumulator(accumulator_out, total, model)
    logging.getLogger(__name__).info("%d utterances", total.num_utterances)
