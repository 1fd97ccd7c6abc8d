"""What scores-fuse and scores-calibrate share."""

import logging
from collections.abc import Sequence

import click

from speakerbox.cli.command import needs, options
from speakerbox.cli.parameters import InputFile, OutputFile
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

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
    click.option("--write-model", type=OutputFile("calibration"), help="Save the weights and the offset."),
    click.option("--model", type=InputFile("calibration"), help="Apply saved weights instead of training."),
)


def fuse_files(
    inputs: Sequence[str],
    output: str,
    key: str | None,
    p_target: float,
    write_model: str | None,
    model: str | None,
    weights: Sequence[float] | None = None,
) -> None:
    """Write a weighted sum of score files, in the order of the first."""
    import numpy as np

    from speakerbox.evaluation.calibration import Calibration, train_calibration
    from speakerbox.io.lists.scores import match, read_scores, read_scores_for, write_scores
    from speakerbox.io.lists.trials import read_key

    needs("p-target", "key")
    if sum(choice is not None for choice in (key, model, weights)) > 1:
        raise click.UsageError("the weights can come from only one option")
    calibration = Calibration(np.array(weights or [1.0] * len(inputs)), 0.0)
    if model or write_model:
        from speakerbox.io import hdf5
    if model:
        calibration = hdf5.load(model, "calibration", Calibration)
    if calibration.weights.shape != (len(inputs),):
        raise InputError(f"{model or '--weights'} has {calibration.weights.size} weights for {len(inputs)} score files")

    trials, first = read_scores(inputs[0])
    systems = [first, *(read_scores_for(name, trials) for name in inputs[1:])]
    if key:
        labelled = read_key(key, trials.vocabulary)
        same = np.array_equal(labelled.enroll, trials.enroll) and np.array_equal(labelled.test, trials.test)
        rows = slice(None) if same else match(labelled, trials, allow_extra=True)
        calibration = train_calibration([scores[rows] for scores in systems], labelled.is_target, p_target)
        log.info("weights %s, offset %.6g", ",".join(f"{w:.6g}" for w in calibration.weights), calibration.offset)
    write_scores(output, trials, calibration.apply(systems))
    if write_model:
        hdf5.save(write_model, "calibration", calibration)
