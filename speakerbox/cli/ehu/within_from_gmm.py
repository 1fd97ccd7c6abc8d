from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.ehu._ehu import class_options, search_option
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.vectors import load_vectors


@command(example="speakerbox within-from-gmm --classes=2000 --transform=whiten.h5 dev.ark within.h5")
@class_options
@click.option("--iterations", type=click.IntRange(0), default=3, help="EM iterations after k-means.")
@search_option
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("output", type=OutputFile("within-covariance"), metavar="WITHIN-OUT")
def main(vectors: str, output: str, transform: str | None, **settings: Any) -> None:
    """Estimate the within-speaker covariance from a GMM's soft assignments, without labels.

    The GMM's components share one full covariance. The estimate is of the raw vectors, whatever the transform, and
    is for lda-train or wccn-train.
    """
    from speakerbox.ehu.within import within_from_gmm
    from speakerbox.workflows.clustering import transformed
    from speakerbox.workflows.ehu import write_within

    x = load_vectors(vectors).data
    write_within(output, within_from_gmm(x, transformed(x, transform), **settings))
