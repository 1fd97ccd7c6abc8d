import math
from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.evaluation._fusion import fuse_files, training_options
from speakerbox.cli.parameters import InputFile, OutputFile


def _parse_weights(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    try:
        weights = None if text is None else [float(weight) for weight in text.split(",")]
    except ValueError:
        weights = [math.nan]
    if not all(map(math.isfinite, weights or ())):
        raise click.BadParameter(f"expected numbers with commas between them: {text}")
    return weights


@command(
    example="""
    speakerbox scores-fuse cosine.txt plda.txt sum.txt
    speakerbox scores-fuse --key=dev.key --write-model=fusion.h5 dev-cosine.txt dev-plda.txt dev-fused.txt
    speakerbox scores-fuse --model=fusion.h5 cosine.txt plda.txt fused.txt
    """
)
@click.option("--weights", metavar="W1,W2,...", callback=_parse_weights, help="A weight for each file.  [default: 1]")
@training_options
@click.argument("inputs", type=InputFile("scores"), metavar="SCORES...", nargs=-1, required=True)
@click.argument("output", type=OutputFile("scores"), metavar="SCORES-OUT")
def main(**arguments: Any) -> None:
    """Add up the scores of several systems, joined by id.

    The files must hold the same trials, in any order; SCORES-OUT follows the first. With --key, logistic regression
    chooses the weights and an offset, and the results are calibrated log-likelihood ratios.
    """
    fuse_files(**arguments)
