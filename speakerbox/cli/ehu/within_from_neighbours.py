import click

from speakerbox.cli.command import command
from speakerbox.cli.ehu._ehu import search_option
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.vectors import load_vectors


@command(example="speakerbox within-from-neighbours --neighbours=2 --transform=w300.h5 dev.ark within.h5")
@click.option("--neighbours", type=click.IntRange(1, 1000), default=2, help="Neighbours of each vector.")
@click.option("--search", type=click.Choice(["cosine", "logistic"]), default="cosine", help="What ranks neighbours.")
@search_option
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("output", type=OutputFile("within-covariance"), metavar="WITHIN-OUT")
def main(vectors: str, output: str, transform: str | None, neighbours: int, search: str) -> None:
    """Estimate the within-speaker covariance from differences between nearest neighbours, without labels.

    The estimate is of the raw vectors, whatever the transform, and is for lda-train or wccn-train. The logistic
    search trains a model for each vector, and takes at most 50,000.
    """
    from speakerbox.ehu.within import cosine_neighbours, logistic_neighbours, within_from_neighbours
    from speakerbox.workflows.clustering import transformed
    from speakerbox.workflows.ehu import write_within

    x = load_vectors(vectors).data
    find = cosine_neighbours if search == "cosine" else logistic_neighbours
    write_within(output, within_from_neighbours(x, find(transformed(x, transform), neighbours)))
