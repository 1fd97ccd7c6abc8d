import json
import logging
from typing import Any

import click

from speakerbox.cli.command import command, flag, needs, unused
from speakerbox.cli.evaluation._evaluation import bootstrap_options, points_option, subset_option
from speakerbox.cli.parameters import InputFile

log = logging.getLogger(__name__)


@command(
    example="""
    compute-eer scores.txt key
    compute-eer --json --operating-point=0.05 --bootstrap=200 --utt2spk=eval.utt2spk scores.txt key
    """
)
@flag("--json", False, "Print every metric as JSON, with actual DCF, Cllr and minCllr.")
@points_option
@subset_option
@bootstrap_options
@click.argument("scores_file", type=InputFile("scores"), metavar="SCORES")
@click.argument("key_file", type=InputFile("key"), metavar="[KEY]", required=False)
def main(
    scores_file: str,
    key_file: str | None,
    points: Any,
    subset: bool,
    bootstrap: int | None,
    utt2spk: str | None,
    **flags: bool,
) -> None:
    """Print the equal error rate in percent, and log the minimum detection costs and their thresholds.

    SCORES has `enroll test score` lines, joined to KEY by id in any order. Without KEY it has
    `score target|nontarget` lines, as for Kaldi's compute-eer. The EER is where the ROC curve crosses Pmiss = Pfa;
    trials with equal scores are accepted or rejected together. Scores may be infinite.
    """
    from speakerbox.io.lists.given_columns import check_columns_used
    from speakerbox.workflows.evaluation import evaluate

    needs("utt2spk", "bootstrap")
    if not key_file:
        unused("without a key", "utt2spk", "subset")
    summary = evaluate(
        scores_file, key_file, points, as_llrs=flags["json"], subset=subset, replicates=bootstrap, utt2spk=utt2spk
    )
    check_columns_used()
    if flags["json"]:
        click.echo(json.dumps(summary.as_json(), indent=2))
    else:
        _log_summary(summary)
        click.echo(f"{summary.as_json()['eer_percent']:.4g}")


def _log_summary(summary: Any) -> None:
    log.info("%d target and %d nontarget trials", summary.targets, summary.nontargets)
    for metric, value in summary.figures.items():
        threshold, interval, point = summary.thresholds[metric], summary.interval(metric), metric.point
        how = "by rejecting every trial" if threshold > summary.curve.levels[-1] else f"at threshold {threshold:.7g}"
        how += f", 95% interval {interval[0]:.4g} to {interval[1]:.4g}" if interval else ""
        if point is None:
            log.info("EER %.4g%% %s", value, how)
        else:
            settings = f"Ptarget {point.p_target:.4g}, Cmiss {point.c_miss:g}, Cfa {point.c_fa:g}"
            log.info("normalised minDCF %s (%s) %.4f %s", point.name, settings, value, how)
