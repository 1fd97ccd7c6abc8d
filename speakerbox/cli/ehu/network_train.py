from functools import partial
from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.ehu._ehu import training_parameters
from speakerbox.cli.vectors import skip_bad


@command(example="speakerbox network-train --transform=w300.h5 --enroll-map=spk2utt dev.ark enroll.ark models.h5")
@click.option("--hidden", type=click.IntRange(1, 1024), default=4, help="Hidden units.")
@click.option("--steps", type=click.IntRange(1), default=100, help="Training steps, each on 256 impostors.")
@click.option("--learning-rate", type=click.FloatRange(0, 100, min_open=True), default=0.3, help="First step size.")
@click.option("--weight-decay", type=click.FloatRange(0, 100), default=1e-3, help="L2 weight, beside the mean loss.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the first weights and of the samples.")
@training_parameters
def main(hidden: int, steps: int, learning_rate: float, weight_decay: float, seed: int, **rest: Any) -> None:
    """Train a one-hidden-layer network for each speaker against the impostor vectors.

    Score with classifier-score.
    """
    from speakerbox.ehu.network import NetworkOptions, train_networks
    from speakerbox.workflows.ehu import train_classifiers

    settings = NetworkOptions(hidden, steps, learning_rate, weight_decay, seed)
    train_classifiers(partial(train_networks, options=settings), **rest, skip_bad=skip_bad())
