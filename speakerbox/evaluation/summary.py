"""All the figures of one system on one list of trials."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speakerbox.evaluation.metrics import OperatingPoint, Roc, actual_dcf, cllr, roc, softplus

if TYPE_CHECKING:
    from speakerbox.evaluation.bootstrap import SpeakerBootstrap

CONFIDENCE = 0.95


class Metric(NamedTuple):
    name: str  # its key in JSON
    point: OperatingPoint | None = None


EER, CLLR, MIN_CLLR = Metric("eer_percent"), Metric("cllr"), Metric("min_cllr")


@dataclass(frozen=True)
class Summary:
    """Trials of only one kind have no curve and no figures."""

    targets: int
    nontargets: int
    curve: Roc | None = None
    figures: dict[Metric, float] = field(default_factory=dict)
    thresholds: dict[Metric, float] = field(default_factory=dict)
    samples: dict[Metric, np.ndarray] = field(default_factory=dict)  # from a bootstrap

    def interval(self, metric: Metric, baseline: Summary | None = None) -> list[float] | None:
        """The percentile interval of a figure, or of its difference from that of a baseline with the same draws."""
        if metric not in self.samples:
            return None
        with np.errstate(invalid="ignore"):
            samples = self.samples[metric] - (baseline.samples[metric] if baseline else 0)
            # Unlike numpy's default, this method does not narrow the interval where the samples are few.
            return np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], method="weibull").tolist()

    def as_json(self, baseline: Summary | None = None) -> dict[str, Any]:
        result: dict[str, Any] = {"targets": self.targets, "nontargets": self.nontargets}
        for metric, value in self.figures.items():
            name, place = metric.name, result
            if metric.point:
                settings = asdict(metric.point)
                place = result.setdefault("operating_points", {}).setdefault(settings.pop("name"), settings)
            entries = {
                name: value,
                f"{name.removesuffix('_percent')}_threshold": self.thresholds.get(metric),
                f"{name}_interval": self.interval(metric),
                f"{name}_difference": baseline and value - baseline.figures[metric],
                f"{name}_difference_interval": baseline and self.interval(metric, baseline),
            }
            place |= {key: _finite(entry) for key, entry in entries.items() if entry is not None}
        return result


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    return list(map(_finite, value)) if isinstance(value, list) else value if math.isfinite(value) else None


def summarise(scores: np.ndarray, is_target: np.ndarray, points: Sequence[OperatingPoint], as_llrs: bool) -> Summary:
    """The EER and the least costs, and with `as_llrs` the figures that take the scores to be log-likelihood ratios."""
    curve = roc(scores, is_target)
    results = {EER: curve.eer(), **{Metric("min_dcf", point): curve.min_dcf(point) for point in points}}
    if as_llrs:
        results |= {Metric("actual_dcf", point): actual_dcf(scores, is_target, point) for point in points}
    figures = {metric: result.value * (100 if metric == EER else 1) for metric, result in results.items()}
    if as_llrs:
        figures |= {CLLR: cllr(scores, is_target), MIN_CLLR: curve.min_cllr()}
    thresholds = {metric: result.threshold for metric, result in results.items()}
    return Summary(int(curve.targets.sum()), int(curve.nontargets.sum()), curve, figures, thresholds)


def with_samples(summary: Summary, scores: np.ndarray, is_target: np.ndarray, draws: SpeakerBootstrap | int) -> Summary:
    """Add a bootstrap of speakers, or, given only a number of replicates, of trials."""
    from speakerbox.evaluation.bootstrap import resample_trials

    assert summary.curve is not None
    least = {metric: metric.point for metric in summary.figures if metric.name == "min_dcf" and metric.point}
    means = [metric for metric in summary.figures if metric.name in ("actual_dcf", "cllr")]

    def statistics(curve: Roc) -> list[float]:
        return [100 * curve.eer().value, *(curve.min_dcf(point).value for point in least.values())]

    def cost(metric: Metric) -> np.ndarray:
        if metric.point is None:
            return softplus(np.where(is_target, -scores, scores)) / (2 * math.log(2))
        accepted = scores >= summary.thresholds[metric]
        return metric.point.cost(is_target & ~accepted, accepted & ~is_target)

    if isinstance(draws, int):
        samples = resample_trials(summary.curve, statistics, draws)
    else:
        samples = draws.samples(summary.curve, scores, statistics, [partial(cost, metric) for metric in means])
    return replace(summary, samples=dict(zip([EER, *least, *means], samples.T, strict=False)))
