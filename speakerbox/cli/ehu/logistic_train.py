from functools import partial
from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.ehu._ehu import training_parameters
from speakerbox.cli.vectors import skip_bad


@command(example="speakerbox logistic-train --transform=w300.h5 --enroll-map=spk2utt dev.ark enroll.ark models.h5")
@click.option("--regularisation", type=click.FloatRange(0, 1e9), default=0.0, help="The L2 weight, 1/C.")
@training_parameters
def main(regularisation: float, **rest: Any) -> None:
    """Train a logistic regression for each speaker against all the impostor vectors.

    The prior is flat. The models are scikit-learn's with class_weight="balanced" and C = 1/regularisation. Without
    regularisation the weights would grow for ever, so 0 stops where 0.001 does, and values between are refused.
    Score with classifier-score.
    """
    from speakerbox.ehu.logistic import train_logistic
    from speakerbox.workflows.ehu import train_classifiers

    train_classifiers(partial(train_logistic, regularisation=regularisation), **rest, skip_bad=skip_bad())
