import json
from typing import Any

import click

from speakerbox.cli.command import command, flag, needs, unused
from speakerbox.cli.evaluation._evaluation import (
    bootstrap_options,
    check_plot_name,
    parse_numbers,
    points_option,
    subset_option,
    systems_argument,
    title_option,
)
from speakerbox.cli.parameters import InputFile, OutputFile


@command(
    example="""
    speakerbox scores-report --baseline=cosine --plot=det.png key cosine=cosine.txt PLDA=plda.txt
    speakerbox scores-report --by=gender --baseline=cosine --bootstrap=1000 key.tsv cosine.txt plda.txt
    """
)
@flag("--json", False, "Print JSON instead of Markdown.")
@flag("--llr", True, "Include actual DCF and Cllr, which suit calibrated scores.")
@click.option("--baseline", metavar="NAME", help="Compare the other systems with this one.")
@bootstrap_options
@click.option(
    "--by", metavar="COLUMN", multiple=True, help="Add rows for each value of this column of KEY. Repeatable."
)
@click.option(
    "--by-map", type=InputFile("utt2spk"), multiple=True, help="The same for a file of `id value` lines. Repeatable."
)
@click.option("--by-duration", metavar="UTT2DUR", type=InputFile("utt2dur"), help="The same for bands of duration.")
@click.option(
    "--bands", metavar="S1,S2,...", callback=parse_numbers, help="Their edges in seconds.  [default: quartiles]"
)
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
    bootstrap: int | None,
    utt2spk: str | None,
    plot: str | None,
    title: str | None,
    points: Any,
    subset: bool,
    llr: bool,
    **given: Any,
) -> None:
    """Compare systems by EER, detection costs and Cllr.

    A system without a NAME is called after its file. --bootstrap gives a paired interval over speakers for each
    system's difference from the baseline, which is the first unless --baseline names another. A COLUMN is a name from
    the key's header, or a number from 1. A trial's duration is that of its shorter side.
    """
    from speakerbox.io.lists.given_columns import check_columns_used
    from speakerbox.workflows.evaluation import Breakdowns, compare, write_det

    if baseline is not None and baseline not in systems:
        raise click.BadParameter(f"{baseline} is not among {', '.join(systems)}", param_hint="--baseline")
    needs("title", "plot")
    if not given["by_duration"]:
        unused("without --by-duration", "bands")
    if not (bootstrap or given["by_map"]):
        unused("without --bootstrap or --by-map", "utt2spk")
    by = Breakdowns(given["by"], given["by_map"], given["by_duration"], given["bands"] or ())
    report = compare(
        key,
        systems,
        points,
        baseline=baseline,
        as_llrs=llr,
        subset=subset,
        by=by,
        replicates=bootstrap,
        utt2spk=utt2spk,
    )
    check_columns_used()
    if plot:
        write_det(plot, report.curves, title)
    click.echo(json.dumps(report.as_json(), indent=2) if given["json"] else report.as_markdown())
