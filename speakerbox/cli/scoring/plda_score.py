from typing import Any

from speakerbox.cli.command import command
from speakerbox.cli.scoring._scoring import enroll_argument, list_parameters, plda_from, plda_options, take_lists


@command(
    example="""
    plda-score plda.h5 eval.ark eval.ark trials scores.txt
    plda-score --enroll-map=spk2utt --cohort=dev.ark plda.h5 enroll.ark test.ark trials scores.txt
    plda-score --trials=easy --scores=easy.txt --trials=hard --scores=hard.txt plda.h5 eval.ark eval.ark
    plda-score --num-utts=ark:num_utts.ark exp/xvectors_train ark:spk_xvector.ark scp:xvector.scp trials scores.txt
    """
)
@plda_options
@enroll_argument
@list_parameters
def main(**values: Any) -> None:
    """Score trials with a PLDA model, as natural-log likelihood ratios.

    MODEL is ours, or a Kaldi folder with plda, mean.vec and transform.mat. Either takes the same raw kind of vectors
    that it was trained on. A bare Kaldi `plda` file takes prepared ones, as ivector-plda-scoring does.

    TRIALS has lines `enroll test`, `enroll test target|nontarget` or `1|0 enroll test`. SCORES-OUT gets
    `enroll test score` for each.
    """
    from speakerbox.workflows.scoring import score_lists

    lists = take_lists(values)
    score_lists(*plda_from(**values), **lists)
