from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.evaluation._fusion import fuse, training_options
from speakerbox.cli.parameters import InputFile, OutputFile


@command(
    example="""
    speakerbox scores-calibrate --key=dev.key --write-model=calibration.h5 dev-scores.txt dev-llr.txt
    speakerbox scores-calibrate --model=calibration.h5 scores.txt llr.txt
    """
)
@training_options
@click.argument("scores", type=InputFile("scores"))
@click.argument("output", type=OutputFile("scores", rewrites="scores"), metavar="SCORES-OUT")
def main(scores: str, **arguments: Any) -> None:
    """Scale and shift scores into natural-log likelihood ratios.

    Logistic regression on the trials of --key finds the scale and the shift; --model applies saved ones. With
    --utt2dur both depend on each trial's durations, so that short speech gives less certain ratios.
    """
    if (arguments["key"] is None) == (arguments["model"] is None):
        raise click.UsageError("give --key to train a calibration, or --model to apply one")
    fuse([scores], **arguments)
