from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.evaluation._evaluation import (
    check_plot_name,
    points_option,
    read_curves,
    subset_option,
    systems_argument,
    title_option,
    write_det,
)
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox scores-report --baseline=cosine --plot=det.png key cosine=cosine.txt PLDA=plda.txt")
@click.option("--baseline", metavar="NAME", help="Say which systems lost to this one.")
@click.option(
    "--plot", type=OutputFile("plot"), callback=check_plot_name, help="Also draw the DET plot (.png, .pdf, .svg)."
)
@title_option
@points_option
@subset_option
@click.argument("key", type=InputFile("key"))
@systems_argument
def main(
    key: str,
    systems: dict[str, str],
    baseline: str | None,
    plot: str | None,
    title: str | None,
    points: Any,
    subset: bool,
) -> None:
    """Print the EER and minDCFs of several systems as a Markdown table.

    A system without a NAME is called after its file.
    """
    from speakerbox.evaluation.report import markdown_report

    if baseline is not None and baseline not in systems:
        raise click.BadParameter(f"{baseline} is not among {', '.join(systems)}", param_hint="--baseline")
    curves = read_curves(key, systems, subset)
    if plot:
        write_det(plot, curves, title)
    click.echo(markdown_report(curves, baseline, points))
