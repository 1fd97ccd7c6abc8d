from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.evaluation._evaluation import parse_numbers
from speakerbox.cli.evaluation._fusion import fuse, training_options
from speakerbox.cli.parameters import InputFile, OutputFile
from speakerbox.cli.reruns import output_may_be_input


@command(
    example="""
    speakerbox scores-fuse cosine.txt plda.txt sum.txt
    speakerbox scores-fuse --key=dev.key --write-model=fusion.h5 dev-cosine.txt dev-plda.txt dev-fused.txt
    speakerbox scores-fuse --model=fusion.h5 cosine.txt plda.txt fused.txt
    """
)
@click.option("--weights", metavar="W1,W2,...", callback=parse_numbers, help="A weight for each file.  [default: 1]")
@training_options
@click.argument("inputs", type=InputFile("scores"), metavar="SCORES...", nargs=-1, required=True)
@click.argument("output", type=OutputFile("scores"), metavar="SCORES-OUT")
def main(inputs: list[str], output: str, **arguments: Any) -> None:
    """Add up the scores of several systems, joined by id.

    The files must hold the same trials, in any order; SCORES-OUT follows the first. With --key, logistic regression
    chooses the weights and an offset, and the results are calibrated log-likelihood ratios.
    """
    counted = arguments["weights"] or arguments["model"]  # these say how many inputs there are
    fuse(inputs, output, spare_other_scores=not counted and output_may_be_input(), **arguments)
