import logging
from typing import Any

import click

from speakerbox.cli.clustering import _clustering
from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.vectors import skip_bad

log = logging.getLogger(__name__)


@command(
    example="""
    speakerbox ap-cluster --transform=whiten.h5 --report=clustering.json ark:dev.ark utt2spk
    speakerbox ap-cluster --num-speakers=4700 --similarity=round2/similarity.h5 ark:dev.ark utt2spk
    """
)
@_clustering.affinity_options
@_clustering.similarity_options
@_clustering.neighbours_option
@click.option(
    "--report", type=OutputFile("report"), help="Write the preference, convergence and fitness curve as JSON."
)
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("utt2spk_out", type=OutputFile("utt2spk"))
def main(
    vectors: str,
    utt2spk_out: str,
    transform: str | None,
    similarity: str | None,
    neighbours: tuple[str, ...],
    report: str | None,
    **rest: Any,
) -> None:
    """Cluster vectors by exact affinity propagation.

    The similarity is the cosine unless --similarity names another. Memory is linear in the number of vectors. Every
    vector gets a label, converged or not; the log and the report say which.
    """
    from speakerbox.clustering.affinity import affinity_propagation
    from speakerbox.io.models.similarity import write_clusters, write_report
    from speakerbox.workflows.clustering import load_graph, load_similarity

    options = _clustering.ap_options(**rest)
    ids, s = load_similarity(vectors, transform, similarity, skip_bad())
    result = affinity_propagation(load_graph(s, neighbours), options)
    if report:
        write_report(report, result.report())
    write_clusters(utt2spk_out, ids, result.labels)
    log.info("%s", result.summary())
