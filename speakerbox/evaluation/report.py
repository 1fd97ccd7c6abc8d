"""The table that compares systems on one key."""

import re
from collections.abc import Mapping, Sequence

from speakerbox.evaluation.metrics import STANDARD_POINTS, OperatingPoint, Roc


def markdown_report(
    curves: Mapping[str, Roc], baseline: str | None = None, points: Sequence[OperatingPoint] = STANDARD_POINTS
) -> str:
    """EER and minDCFs as a Markdown table, and below it the systems that do worse than `baseline` as printed."""
    heads = ["EER (%)", *(f"minDCF {point.name}" for point in points)]
    figures = {
        name: [f"{100 * curve.eer().value:.2f}", *(f"{curve.min_dcf(point).value:.4f}" for point in points)]
        for name, curve in curves.items()
    }
    rows = [["System", *heads], *([_escape(name), *values] for name, values in figures.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = [f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |" for row in rows]
    first = next(iter(curves.values()))
    lines += ["", f"{first.targets.sum():,} target and {first.nontargets.sum():,} non-target trials."]
    if baseline is not None and len(curves) > 1:
        losses = []
        for name, values in figures.items():
            pairs = zip(heads, values, figures[baseline], strict=True)
            if worse := [head.removesuffix(" (%)") for head, own, base in pairs if float(own) > float(base)]:
                losses.append(f"- {_escape(name)} lost to {_escape(baseline)} on {', '.join(worse)}.")
        lines += ["", *(losses or [f"No system lost to {_escape(baseline)}."])]
    return "\n".join(lines)


def _escape(name: str) -> str:
    """Keep a name as plain text within one cell."""
    return re.sub(r"([\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(name.split()))
