import click

from speakerbox.cli.command import command
from speakerbox.cli.evaluation._evaluation import check_plot_name, subset_option, systems_argument, title_option
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox plot-det key cosine=cosine.txt PLDA=plda.txt det.png")
@title_option
@subset_option
@click.argument("key", type=InputFile("key"))
@systems_argument
@click.argument("output", type=OutputFile("plot"), metavar="PLOT-OUT", callback=check_plot_name)
def main(key: str, systems: dict[str, str], output: str, title: str | None, subset: bool) -> None:
    """Draw the DET curves of several systems in one plot.

    PLOT-OUT ends in .png, .pdf or .svg. A system without a NAME is called after its file.
    """
    from speakerbox.workflows.evaluation import read_curves, write_det

    write_det(output, read_curves(key, systems, subset), title)
