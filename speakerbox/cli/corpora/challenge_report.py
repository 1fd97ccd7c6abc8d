from pathlib import Path

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox challenge-report exp/ivector-challenge results.md")
@click.option(
    "--corpus", metavar="DIR", help="Name this corpus; without it, the report says that the data is simulated."
)
@click.option("--max-iter", default=60, help="The cap on clustering iterations, for the report to state.")
@click.argument("exp", type=InputFile("experiment"))
@click.argument("results_out", type=OutputFile("report"))
def main(corpus: str | None, max_iter: int, exp: str, results_out: str) -> None:
    """Set the figures of the ivector-challenge recipe beside the published ones, in Markdown."""
    from speakerbox.workflows.recipes.challenge_results import paragraphs
    from speakerbox.workflows.recipes.markdown import write_paragraphs

    write_paragraphs(results_out, paragraphs(Path(exp), corpus, max_iter))
