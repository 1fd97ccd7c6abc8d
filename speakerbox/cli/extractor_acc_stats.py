import logging

import click

from speakerbox.cli._common import command, job_option
from speakerbox.cli._ivectors import announce_memory
from speakerbox.jobs import Job


@command(example="speakerbox extractor-acc-stats 0.h5 stats.3.h5 acc.3.h5")
@job_option
@click.argument("extractor")
@click.argument("stats")
@click.argument("accumulator_out")
def main(extractor: str, stats: str, accumulator_out: str, job: Job) -> None:
    """Run one job of an extractor's E step on STATS from baum-welch-stats, for extractor-update."""
    from speakerbox.frontend.extractor import accumulate, memory_needed
    from speakerbox.io.ivector_models import read_extractor, read_statistics, write_accumulator

    model = read_extractor(extractor)
    announce_memory(memory_needed(model.ubm, model.rank, training=True))
    total = accumulate(model, read_statistics(stats, model.ubm, job))
    write_accumulator(accumulator_out, total, model)
    logging.getLogger(__name__).info("%d utterances", total.num_utterances)
