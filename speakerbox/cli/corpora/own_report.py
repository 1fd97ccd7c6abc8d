from pathlib import Path

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, InputTable, OutputFolder


@command(example="speakerbox own-report --trials=key exp/own/ivectors/train.scp exp/own exp/own/scores/*.txt")
@click.option("--about", default="", metavar="MARKDOWN", help="What the data is.")
@click.option("--trials", type=InputFile("trials"), help="The list that SCORES are for.")
@click.argument("vectors", type=InputTable("training vectors"))
@click.argument("exp", type=OutputFolder("experiment"))
@click.argument("scores", type=InputFile("scores"), nargs=-1)
def main(about: str, trials: str | None, vectors: str, exp: Path, scores: tuple[str, ...]) -> None:
    """Write the own recipe's results.md and pictures.

    EXP/default holds the labels, confidences and report of training on VECTORS. SCORES include cosine.txt and
    default.txt.
    """
    from speakerbox.workflows.recipes.own_results import write_results

    if trials and not {"cosine", "default"} <= {Path(name).stem for name in scores}:
        raise click.UsageError("--trials needs the score files cosine.txt and default.txt")
    write_results(exp, vectors, about, trials, scores)
