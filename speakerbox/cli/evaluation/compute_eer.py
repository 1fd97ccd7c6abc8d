import json
import logging
import math
from typing import Any

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.evaluation._evaluation import points_option, subset_option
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
@click.option("--bootstrap", "replicates", metavar="N", type=click.IntRange(20), help="95% intervals from N samples.")
@click.option(
    "--utt2spk", type=InputFile("utt2spk"), help="The bootstrap resamples these speakers instead of the key's ids."
)
@click.argument("scores_file", type=InputFile("scores"), metavar="SCORES")
@click.argument("key_file", type=InputFile("key"), metavar="[KEY]", required=False)
def main(
    scores_file: str,
    key_file: str | None,
    points: Any,
    subset: bool,
    replicates: int | None,
    utt2spk: str | None,
    **flags: bool,
) -> None:
    """Print the equal error rate in percent, and log the minimum detection costs and their thresholds.

    SCORES has `enroll test score` lines, joined to KEY by id in any order. Without KEY it has
    `score target|nontarget` lines, as for Kaldi's compute-eer. The EER is where the ROC curve crosses Pmiss = Pfa;
    trials with equal scores are accepted or rejected together.
    """
    from speakerbox.evaluation.metrics import actual_dcf, cllr, roc
    from speakerbox.io.lists.scores import read_labelled_scores, read_scores_for
    from speakerbox.io.lists.trials import read_key, read_units

    if utt2spk and not (replicates and key_file):
        raise click.UsageError("--utt2spk needs --bootstrap and a key")
    key = read_key(key_file) if key_file else None
    if key is None:
        scores, is_target = read_labelled_scores(scores_file)
    else:
        scores, is_target = read_scores_for(scores_file, key, allow_extra=subset), key.is_target

    curve = roc(scores, is_target)
    eer = curve.eer()
    result: dict[str, Any] = {"eer_percent": 100 * eer.value, "eer_threshold": eer.threshold}
    result |= {"targets": int(curve.targets.sum()), "nontargets": int(curve.nontargets.sum())}
    costs = {point.name: _cost(point, curve.min_dcf(point)) for point in points}
    if replicates:
        from speakerbox.evaluation.bootstrap import bootstrap

        def statistics(sample: Any) -> list[float]:
            return [100 * sample.eer().value, *(sample.min_dcf(point).value for point in points)]

        units = None if key is None else read_units(key, utt2spk)
        result["eer_percent_interval"], *intervals = bootstrap(
            scores, is_target, statistics, units, replicates
        ).tolist()
        for cost, interval in zip(costs.values(), intervals, strict=True):
            cost["min_dcf_interval"] = interval
    if flags["json"]:
        for point in points:
            actual = actual_dcf(scores, is_target, point)
            costs[point.name] |= {"actual_dcf": actual.value, "actual_dcf_threshold": actual.threshold}
        result |= {"cllr": cllr(scores, is_target), "min_cllr": curve.min_cllr(), "operating_points": costs}
        click.echo(json.dumps(result, indent=2))
    else:
        _log_summary(result, costs)
        click.echo(f"{result['eer_percent']:.4g}")


def _cost(point: Any, least: Any) -> dict[str, Any]:
    threshold = least.threshold if math.isfinite(least.threshold) else None  # JSON has no infinity
    settings = {"p_target": point.p_target, "c_miss": point.c_miss, "c_fa": point.c_fa}
    return {**settings, "min_dcf": least.value, "min_dcf_threshold": threshold}


def _log_summary(result: dict[str, Any], costs: dict[str, dict[str, Any]]) -> None:
    def where(threshold: float | None, interval: list[float] | None) -> str:
        text = "by rejecting every trial" if threshold is None else f"at threshold {threshold:.7g}"
        return text + (f", 95% interval {interval[0]:.4g} to {interval[1]:.4g}" if interval else "")

    log.info("%d target and %d nontarget trials", result["targets"], result["nontargets"])
    log.info("EER %.4g%% %s", result["eer_percent"], where(result["eer_threshold"], result.get("eer_percent_interval")))
    for name, cost in costs.items():
        settings = "Ptarget {p_target:.4g}, Cmiss {c_miss:g}, Cfa {c_fa:g}".format(**cost)
        how = where(cost["min_dcf_threshold"], cost.get("min_dcf_interval"))
        log.info("normalised minDCF %s (%s) %.4f %s", name, settings, cost["min_dcf"], how)
