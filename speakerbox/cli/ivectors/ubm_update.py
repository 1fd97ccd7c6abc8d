import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox ubm-update 0.h5 acc.*.h5 1.h5")
@click.argument("ubm", type=InputFile("ubm"))
@click.argument("accumulators", type=InputFile("ubm-accumulator"), nargs=-1, required=True)
@click.argument("ubm_out", type=OutputFile("ubm", rewrites="ubm"))
def main(ubm: str, accumulators: tuple[str, ...], ubm_out: str) -> None:
    """Sum the accumulators of ubm-acc-stats, and run the UBM's M step."""
    from speakerbox.io.models.ivector_models import read_ubm, sum_accumulators, write_model
    from speakerbox.ivectors import gmm

    model = read_ubm(ubm)
    stats = sum_accumulators(accumulators, gmm.GmmAccumulator, model)
    write_model(ubm_out, gmm.update(model, stats))
    gmm.log_step(model, stats)
