import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox extractor-update 0.h5 acc.*.h5 1.h5")
@click.argument("extractor", type=InputFile("ivector-extractor"))
@click.argument("accumulators", type=InputFile("extractor-accumulator"), nargs=-1, required=True)
@click.argument("extractor_out", type=OutputFile("ivector-extractor", rewrites="extractor"))
def main(extractor: str, accumulators: tuple[str, ...], extractor_out: str) -> None:
    """Sum the accumulators of extractor-acc-stats, and run the M step with minimum divergence."""
    from speakerbox.io.models.ivector_models import read_extractor, sum_accumulators, write_model
    from speakerbox.ivectors.extractor import ExtractorAccumulator, log_step, memory_needed, update
    from speakerbox.workflows.ivectors import announce_memory

    model = read_extractor(extractor)
    announce_memory(memory_needed(model.ubm, model.rank, training=True))
    stats = sum_accumulators(accumulators, ExtractorAccumulator, model)
    write_model(extractor_out, update(model, stats))
    log_step(model, stats)
