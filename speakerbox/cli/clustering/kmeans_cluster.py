import logging
from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.ehu._ehu import class_options, search_option
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.vectors import load_vectors

log = logging.getLogger(__name__)


@command(example="speakerbox kmeans-cluster --classes=2000 --transform=whiten.h5 dev.ark utt2spk")
@class_options
@click.option("--metric", type=click.Choice(["euclidean", "inner-product"]), default="euclidean", help="Closeness.")
@click.option("--max-iter", type=click.IntRange(0), default=10, help="Iterations, unless the classes settle first.")
@search_option
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("output", type=OutputFile("utt2spk"), metavar="UTT2SPK-OUT")
def main(vectors: str, output: str, transform: str | None, **settings: Any) -> None:
    """Cluster vectors by k-means.

    The labels suit lda-train, wccn-train and plda-train. With the inner product, centres have length 1.
    """
    from speakerbox.clustering.kmeans import kmeans
    from speakerbox.io.lists.text import write_rows
    from speakerbox.workflows.clustering import transformed

    ids, x = load_vectors(vectors)
    labels = kmeans(transformed(x, transform), **settings)
    write_rows(output, zip(ids, map("class{:05d}".format, labels.tolist()), strict=True))
    log.info("%d vectors in %d classes", len(labels), labels.max() + 1)
