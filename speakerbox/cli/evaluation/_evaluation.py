"""What the commands that evaluate score files share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from speakerbox.cli.command import flag
from speakerbox.cli.parameters import InputFile

if TYPE_CHECKING:
    from speakerbox.evaluation.metrics import OperatingPoint, Roc

PLOT_FORMATS = ("png", "pdf", "svg")


def _parse_points(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[OperatingPoint]:
    from speakerbox.evaluation.metrics import STANDARD_POINTS, OperatingPoint

    points = list(STANDARD_POINTS)
    for text in dict.fromkeys(texts):
        try:
            prior, *costs = map(float, text.split(":"))
            c_miss, c_fa = costs or (1, 1)
            points.append(OperatingPoint(text, prior, c_miss, c_fa))
        except ValueError:
            raise click.BadParameter(f"expected P or P:CMISS:CFA, with 0 < P < 1 and costs above 0: {text}") from None
    return points


def _parse_systems(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    systems: dict[str, str] = {}
    for text in texts:
        # Both names and paths may hold "=", so take the cut that leaves a file.
        cuts = [(text[:i], text[i + 1 :]) for i, mark in enumerate(text) if mark == "="]
        whole = (os.path.basename(text).removesuffix(".gz").removesuffix(".txt"), text)
        name, scores = next((cut for cut in (whole, *cuts) if os.path.exists(cut[1])), cuts[0] if cuts else whole)
        if name in systems:
            raise click.BadParameter(f"two systems are called {name}; name them as NAME=SCORES")
        systems[name] = scores
    return systems


def check_plot_name(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    if name is not None and name.rpartition(".")[2].lower() not in PLOT_FORMATS:
        raise click.BadParameter(f"expected a name that ends in .png, .pdf or .svg: {name}")
    return name


points_option = click.option(
    "--operating-point",
    "--p-target",
    "points",
    metavar="P[:CMISS:CFA]",
    multiple=True,
    callback=_parse_points,
    help="Add a detection cost with this target prior and these costs, 1 by default. Repeatable.",
)
subset_option = flag("--subset", False, "The key is a subset: ignore scores of trials that it lacks.")
title_option = click.option("--title", help="Title of the plot.")
systems_argument = click.argument(
    "systems", type=InputFile("scores"), metavar="[NAME=]SCORES...", nargs=-1, required=True, callback=_parse_systems
)


def read_curves(key: str, systems: Mapping[str, str], subset: bool) -> dict[str, Roc]:
    from speakerbox.evaluation.metrics import roc
    from speakerbox.io.lists.scores import read_scores_for
    from speakerbox.io.lists.trials import read_key

    trials = read_key(key)
    return {
        name: roc(read_scores_for(scores, trials, allow_extra=subset), trials.is_target)
        for name, scores in systems.items()
    }


def write_det(name: str, curves: Mapping[str, Roc], title: str | None) -> None:
    from speakerbox.evaluation.plots import plot_det
    from speakerbox.io.streams import open_output

    with open_output(name) as stream:
        plot_det(curves, stream, name.rpartition(".")[2].lower(), title)
