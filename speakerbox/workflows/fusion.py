"""Calibrating and fusing score files."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from speakerbox.evaluation.calibration import Calibration, train_calibration
from speakerbox.io.atomic import sparing_inputs
from speakerbox.io.lists.columns import open_list
from speakerbox.io.lists.scores import match, read_scores, read_scores_for, write_scores
from speakerbox.io.lists.trials import read_key
from speakerbox.io.streams import Name
from speakerbox.runtime.errors import InputError
from speakerbox.workflows.evaluation import read_trial_durations

log = logging.getLogger(__name__)


def read_calibration(name: Name) -> Calibration:
    """Load what `write_calibration` or `--write-model` saved."""
    from speakerbox.io import hdf5

    return hdf5.load(name, "calibration", Calibration)


def write_calibration(name: Name, calibration: Calibration) -> None:
    from speakerbox.io import hdf5

    if not isinstance(calibration, Calibration):
        raise InputError(f"expected a Calibration to write, got {type(calibration).__name__}")
    hdf5.save(name, "calibration", calibration)


def fuse_files(
    inputs: Sequence[Name],
    output: Name,
    calibration: Calibration | None = None,
    *,
    key: Name | None = None,
    p_target: float = 0.5,
    utt2dur: Name | None = None,
    spare_other_scores: bool = False,
) -> Calibration:
    """Write a weighted sum of score files in the order of the first, and return its weights.

    They are trained on `key` if there is one, or else are `calibration`'s, or else 1. With `spare_other_scores`, an
    output that holds other scores or a key is refused.
    """
    trials, first = read_scores(inputs[0])
    systems = [first, *(read_scores_for(name, trials) for name in inputs[1:])]
    durations = None if utt2dur is None else np.array(read_trial_durations(trials, utt2dur))
    if key is not None:
        labelled = read_key(key, trials.vocabulary)
        same = np.array_equal(labelled.enroll, trials.enroll) and np.array_equal(labelled.test, trials.test)
        rows = slice(None) if same else match(labelled, trials, allow_extra=True)
        known = None if durations is None else durations[:, rows]
        calibration = train_calibration([s[rows] for s in systems], labelled.is_target, p_target, durations=known)
        _log_weights(calibration)
    calibration = calibration or Calibration(np.ones(len(inputs)), 0.0)
    if durations is not None and calibration.duration_range is not None:
        durations = durations[-len(calibration.duration_range) :]  # a model of the tests' alone ignores the others
    fused = calibration.apply(systems, durations)
    if spare_other_scores and _holds_other_scores(output, fused):
        raise InputError(
            f"cannot write {output}: it holds other scores or a key, so it may be meant as an input; "
            "name the output last, or remove the file"
        )
    write_scores(output, trials, fused)
    return calibration


@sparing_inputs()  # a record of its own, so that this look does not make the file an input
def _holds_other_scores(name: Name, fused: np.ndarray) -> bool:
    with suppress(InputError):
        old = read_scores(name)[1]
        return old.shape != fused.shape or not np.allclose(old, fused, 1e-5, 1e-5 * fused.std())
    with suppress(InputError), open_list(name) as reader:  # a key, or scores with a fault further down
        return len(next(reader.first_rows(), ())) > 2
    return False


def _log_weights(calibration: Calibration) -> None:
    def listed(weights: np.ndarray) -> str:
        return ",".join(f"{weight:.6g}" for weight in weights)

    log.info("weights %s, offset %.6g", listed(calibration.weights), calibration.offset)
    if calibration.duration_weights is not None:
        sides = ["test"] if len(calibration.duration_weights) == 1 else ["shorter side", "longer side"]
        for side, row in zip(sides, calibration.duration_weights, strict=True):
            log.info("plus, times the log duration of the %s: weights %s, offset %.6g", side, listed(row[:-1]), row[-1])
    elif (calibration.weights < 0).all():
        log.warning("targets score lower than non-targets, so these look like distances, or the labels are reversed")
