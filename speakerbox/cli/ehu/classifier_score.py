from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile
from speakerbox.cli.scoring._scoring import list_parameters, take_lists
from speakerbox.cli.vectors import skip_bad


@command(example="speakerbox classifier-score models.h5 test.ark trials scores.txt")
@click.argument("models", type=InputFile("speaker-models"))
@list_parameters
def main(models: str, test: str, **values: Any) -> None:
    """Score trials with the models of logistic-train or network-train.

    A score is the model's log odds. The models carry their preprocessing, so give raw test vectors.
    """
    from speakerbox.workflows.ehu import load_classifier_scorer
    from speakerbox.workflows.scoring import score_lists

    lists = take_lists(values)
    score_lists(*load_classifier_scorer(models, test, skip_bad()), **lists)
