"""What the commands that evaluate score files share."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from speakerbox.cli.command import flag, options
from speakerbox.cli.parameters import InputFile

if TYPE_CHECKING:
    from speakerbox.evaluation.metrics import OperatingPoint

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


def parse_numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    try:
        numbers = None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers or ())):
        raise click.BadParameter(f"expected numbers with commas between them: {text}")
    return numbers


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
bootstrap_options = options(
    click.option("--bootstrap", metavar="N", type=click.IntRange(20), help="95% intervals from N samples of speakers."),
    click.option(
        "--utt2spk", type=InputFile("utt2spk"), help="The ids' speakers.  [default: as target trials link them]"
    ),
)
title_option = click.option("--title", help="Title of the plot.")
systems_argument = click.argument(
    "systems", type=InputFile("scores"), metavar="[NAME=]SCORES...", nargs=-1, required=True, callback=_parse_systems
)
