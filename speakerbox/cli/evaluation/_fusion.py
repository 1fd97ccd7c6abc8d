"""What scores-fuse and scores-calibrate share."""

from collections.abc import Sequence

import click

from speakerbox.cli.command import needs, options
from speakerbox.cli.parameters import InputFile, OutputFile
from speakerbox.runtime.errors import InputError

training_options = options(
    click.option(
        "--key",
        type=InputFile("key"),
        metavar="KEY",
        help="Train on these trials, which may be a subset of those scored.",
    ),
    click.option(
        "--p-target",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.5,
        help="Target prior at which training weighs the two kinds of error.",
    ),
    click.option("--utt2dur", type=InputFile("utt2dur"), help="Let the weights depend on these durations."),
    click.option("--write-model", type=OutputFile("calibration"), help="Save the weights and the offset."),
    click.option("--model", type=InputFile("calibration"), help="Apply saved weights instead of training."),
)


def fuse(
    inputs: Sequence[str],
    output: str,
    key: str | None,
    p_target: float,
    utt2dur: str | None,
    write_model: str | None,
    model: str | None,
    weights: Sequence[float] | None = None,
    spare_other_scores: bool = False,
) -> None:
    """Check the options against each other, and do the work."""
    import numpy as np

    from speakerbox.evaluation.calibration import Calibration
    from speakerbox.workflows.fusion import fuse_files, read_calibration, write_calibration

    needs("p-target", "key")
    if sum(choice is not None for choice in (key, model, weights)) > 1:
        raise click.UsageError("the weights can come from only one option")
    given = read_calibration(model) if model else Calibration(np.array(weights or [1.0] * len(inputs)), 0.0)
    if len(given.weights) != len(inputs):
        raise InputError(f"{model or '--weights'} has {given.weights.size} weights for {len(inputs)} score files")
    if not key and bool(utt2dur) != (given.duration_range is not None):
        raise click.UsageError("--utt2dur goes with --key, or with a --model that was trained with it, which needs it")
    calibration = fuse_files(
        inputs, output, given, key=key, p_target=p_target, utt2dur=utt2dur, spare_other_scores=spare_other_scores
    )
    if write_model:
        write_calibration(write_model, calibration)
