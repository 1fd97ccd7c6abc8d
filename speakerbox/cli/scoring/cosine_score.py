from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile
from speakerbox.cli.scoring._scoring import enroll_argument, input_options, inputs_from, list_parameters, take_lists


@command(
    example="""
    speakerbox cosine-score eval.ark eval.ark trials scores.txt
    speakerbox cosine-score --transform=whiten.h5 --enroll-map=spk2utt enroll.ark test.ark trials scores.txt
    """
)
@click.option("--transform", type=InputFile("transform"), help="First apply this transform, saved by whiten.")
@input_options
@enroll_argument
@list_parameters
def main(transform: str | None, **values: Any) -> None:
    """Score trials by cosine similarity, as NIST's i-vector baseline does.

    A speaker with several vectors is the mean of those vectors, each scaled to length 1. TRIALS has lines
    `enroll test`, `enroll test target|nontarget` or `1|0 enroll test`. SCORES-OUT gets `enroll test score` for each.
    """
    from speakerbox.workflows.scoring import load_cosine_scorer, score_lists

    lists = take_lists(values)
    inputs = inputs_from(**values)
    score_lists(load_cosine_scorer(inputs, transform), inputs, **lists)
