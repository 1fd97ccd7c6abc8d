from functools import partial
from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile
from speakerbox.cli.scoring._scoring import read_sides, score_list, scoring_arguments, scoring_options


@command(
    example="""
    speakerbox cosine-score eval.ark eval.ark trials scores.txt
    speakerbox cosine-score --transform=whiten.h5 --enroll-map=spk2utt enroll.ark test.ark trials scores.txt
    """
)
@click.option("--transform", type=InputFile("transform"), help="First apply this transform, saved by whiten.")
@scoring_options
@scoring_arguments
def main(
    transform: str | None, enroll: str, test: str, enroll_map: str | None, test_map: str | None, **rest: Any
) -> None:
    """Score trials by cosine similarity, as NIST's i-vector baseline does.

    A speaker with several vectors is the mean of those vectors, each scaled to length 1. TRIALS has lines
    `enroll test`, `enroll test target|nontarget` or `1|0 enroll test`. SCORES-OUT gets `enroll test score` for each.
    """
    from speakerbox.scoring.scorers import cosine_scorer

    make_scorer = partial(cosine_scorer)
    if transform:
        from speakerbox.io.models.plda import read_transform

        make_scorer = partial(cosine_scorer, transform=read_transform(transform))
    score_list(make_scorer, *read_sides(enroll, test, enroll_map, test_map), **rest)
