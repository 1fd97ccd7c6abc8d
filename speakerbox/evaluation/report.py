"""Systems compared on one key, as Markdown or JSON."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from speakerbox.evaluation.metrics import Roc
from speakerbox.evaluation.summary import EER, MIN_CLLR, Metric, Summary

Systems = Mapping[str, Summary]
_TITLES = {"eer_percent": "EER", "min_dcf": "minDCF", "actual_dcf": "actDCF", "cllr": "Cllr", "min_cllr": "minCllr"}


@dataclass(frozen=True)
class Report:
    systems: Systems
    conditions: Mapping[str, Mapping[str, Systems]]  # by the name of a breakdown, then by its value
    baseline: str | None = None
    speakers: int | None = None  # how many a bootstrap drew from

    @property
    def curves(self) -> dict[str, Roc]:
        return {name: summary.curve for name, summary in self.systems.items() if summary.curve}

    def as_json(self) -> dict[str, Any]:
        def entries(systems: Systems) -> dict[str, Any]:
            base = None if self.baseline is None else systems[self.baseline]
            return {name: own.as_json(None if name == self.baseline else base) for name, own in systems.items()}

        by = {title: {value: entries(s) for value, s in parts.items()} for title, parts in self.conditions.items()}
        return {"baseline": self.baseline, "speakers": self.speakers, "systems": entries(self.systems), "by": by}

    def as_markdown(self) -> str:
        first = next(iter(self.systems.values()))
        metrics = list(first.figures)
        heads = [_title(metric) + " (%)" * (metric == EER) for metric in metrics]
        parts = [
            markdown_table(["System", *heads], [[name, *_cells(s, metrics)] for name, s in self.systems.items()]),
            f"{first.targets:,} target and {first.nontargets:,} non-target trials."
            + " actDCF and Cllr apply only to scores that are log-likelihood ratios." * (MIN_CLLR in metrics),
        ]
        if self.speakers:
            what = "95% intervals" if len(self.systems) == 1 else "Differences from {}, with paired 95% intervals"
            parts += [f"{what.format(escape(self.baseline or ''))} over {self.speakers:,} speakers:"]
            parts += [self._intervals("", {"": self.systems})]
        if self.baseline is not None and len(self.systems) > 1:
            parts += [self._verdict(self.baseline)]
        for title, values in self.conditions.items():
            rows = [
                [value, name, f"{own.targets:,}", f"{own.nontargets:,}", *_cells(own, metrics)]
                for value, systems in values.items()
                for name, own in systems.items()
            ]
            parts += [
                f"By {escape(title)}:",
                markdown_table([title, "System", "Targets", "Non-targets", *heads], rows, 2),
            ]
            parts += [self._intervals(title, values)] if self.speakers else []
        return "\n\n".join(parts)

    def _intervals(self, title: str, values: Mapping[str, Systems]) -> str:
        metrics = [m for m in next(iter(self.systems.values())).figures if m.name != "actual_dcf" and m != MIN_CLLR]
        baseline = self.baseline if len(self.systems) > 1 else None

        def cell(own: Summary, base: Summary | None, metric: Metric) -> str:
            if (interval := own.interval(metric, base)) is None:
                return "-"
            value = own.figures[metric] - (base.figures[metric] if base else 0)
            return "{} ({} to {})".format(*(_number(metric, x, "+" if base else "") for x in (value, *interval)))

        rows = [
            [value, name, *(cell(own, None if baseline is None else systems[baseline], m) for m in metrics)]
            for value, systems in values.items()
            for name, own in systems.items()
            if name != baseline
        ]
        heads = [title, "System", *(_title(metric) + " difference" * (baseline is not None) for metric in metrics)]
        return markdown_table(heads, rows, 2) if title else markdown_table(heads[1:], [row[1:] for row in rows])

    def _verdict(self, baseline: str) -> str:
        """Who lost: by the figures as printed, or after a bootstrap, by an interval that lies above zero."""
        base = self.systems[baseline]
        metrics = [metric for metric in base.figures if metric == EER or metric.name == "min_dcf"]

        def lost(own: Summary, metric: Metric) -> bool:
            if interval := own.interval(metric, base):
                return interval[0] > 0
            return float(_number(metric, own.figures[metric])) > float(_number(metric, base.figures[metric]))

        clearly, lines = " significantly" * bool(self.speakers), []
        for name, own in self.systems.items():
            if worse := [_title(metric) for metric in metrics if lost(own, metric)]:
                lines.append(f"- {escape(name)} lost to {escape(baseline)}{clearly} on {', '.join(worse)}.")
        return "\n".join(lines) or f"No system lost to {escape(baseline)}{clearly}."


def _title(metric: Metric) -> str:
    return _TITLES[metric.name] + (f" {metric.point.name}" if metric.point else "")


def _number(metric: Metric, value: float, sign: str = "") -> str:
    return f"{value:{sign}.{2 if metric == EER else 4}f}"


def _cells(summary: Summary, metrics: Sequence[Metric]) -> list[str]:
    return [_number(metric, summary.figures[metric]) if summary.figures else "-" for metric in metrics]


def markdown_table(heads: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """A table whose cells stay plain text. The first `text_columns` are set left, and the others right."""
    table = [list(map(escape, row)) for row in (heads, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)])
    cells = ([f"{row[i]:{'<' if i < text_columns else '>'}{width}}" for i, width in enumerate(widths)] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def escape(text: str) -> str:
    """Keep a user's text as plain text on one line of Markdown."""
    return re.sub(r"([\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
