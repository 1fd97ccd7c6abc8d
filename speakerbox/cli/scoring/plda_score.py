import logging
from functools import partial
from typing import Any

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.parameters import InputFile, InputTable
from speakerbox.cli.scoring._scoring import read_sides, score_list, scoring_arguments, scoring_options
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)


@command(
    example="""
    plda-score plda.h5 eval.ark eval.ark trials scores.txt
    plda-score --enroll-map=spk2utt --cohort=dev.ark plda.h5 enroll.ark test.ark trials scores.txt
    plda-score --num-utts=ark:num_utts.ark kaldi/plda ark:spk_xvector.ark scp:xvector.scp trials scores.txt
    """
)
@click.option(
    "--mode",
    type=click.Choice(["joint", "vector-mean", "score-mean"]),
    default="joint",
    help="For several vectors on a side: the exact likelihood ratio, the score of their mean, or their mean score.",
)
@scoring_options
@click.option("--num-utts", type=InputTable("counts"), help="Of how many vectors each enrolment vector is the mean.")
@flag("--normalize-length", None, "Kaldi models: scale to the length that the model expects.  [default: true]")
@flag("--simple-length-normalization", None, "Kaldi models: scale to length sqrt(D) instead.  [default: false]")
@click.argument("model", type=InputFile("plda"))
@scoring_arguments
def main(
    model: str,
    mode: Any,
    enroll: str,
    test: str,
    enroll_map: str | None,
    test_map: str | None,
    num_utts: str | None,
    normalize_length: bool | None,
    simple_length_normalization: bool | None,
    **rest: Any,
) -> None:
    """Score trials with a PLDA model, as natural-log likelihood ratios.

    MODEL is ours, which takes the same raw kind of vectors that it was trained on, or a Kaldi `plda` file, which
    gives the scores of ivector-plda-scoring. TRIALS has lines `enroll test`, `enroll test target|nontarget` or
    `1|0 enroll test`. SCORES-OUT gets `enroll test score` for each.
    """
    import numpy as np

    from speakerbox.io.models.plda import read_plda
    from speakerbox.io.tables.access import read_counts
    from speakerbox.scoring.plda import KaldiNorm, plda_scorer

    plda = read_plda(model)
    if not plda.kaldi_norm and (normalize_length, simple_length_normalization) != (None, None):
        raise InputError(f"{model} carries its own length normalisation; those options are for Kaldi models")
    sides = read_sides(enroll, test, enroll_map, test_map)
    for spec, side in dict(zip((enroll, test), sides, strict=True)).items():
        if side.data.shape[1] != len(plda.transform.mean):
            raise InputError(
                f"{spec} has {side.data.shape[1]} dimensions, but {model} takes {len(plda.transform.mean)}"
            )
        if how := plda.mismatch(side.data):
            log.warning("%s: %s; give the same kind of vectors as in training", spec, how)

    norm: KaldiNorm = "none" if normalize_length is False else "simple" if simple_length_normalization else "model"
    make_scorer = partial(plda_scorer, plda, mode=mode, kaldi_norm=norm)
    if num_utts is None:
        score_list(make_scorer, *sides, **rest)
    else:
        counts = read_counts(num_utts)
        if unknown := [name for name in sides[0].ids if name not in counts]:
            raise InputError(f"{num_utts}: no count for {len(unknown)} of the enrolments: {some(unknown)}")
        counted = partial(make_scorer, enroll_counts=np.array([counts[name] for name in sides[0].ids]))
        score_list(counted, *sides, make_test_scorer=make_scorer, **rest)
