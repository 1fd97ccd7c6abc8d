import logging

import click

from speakerbox.cli.clustering import _clustering
from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.vectors import skip_bad

log = logging.getLogger(__name__)


@command(
    example="""
    speakerbox ahc-cluster --transform=whiten.h5 --threshold=0.2 ark:dev.ark utt2spk
    speakerbox ahc-cluster --num-speakers=4700 --similarity=round2/similarity.h5 ark:dev.ark utt2spk
    """
)
@click.option("--threshold", type=float, help="Merge clusters while their mean similarity is at least this.")
@click.option("--num-speakers", type=_clustering.COUNT, help="Merge until this many clusters are left.")
@_clustering.similarity_options
@_clustering.neighbours_option
@click.option(
    "--report", type=OutputFile("report"), help="Write the cluster count and the last merge's similarity as JSON."
)
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("utt2spk_out", type=OutputFile("utt2spk"))
def main(
    vectors: str,
    utt2spk_out: str,
    threshold: float | None,
    num_speakers: int | None,
    transform: str | None,
    similarity: str | None,
    neighbours: tuple[str, ...],
    report: str | None,
) -> None:
    """Cluster vectors by exact average linkage.

    The similarity is the cosine unless --similarity names a file from similarity-update. Memory is linear in the
    number of vectors. Give --threshold, --num-speakers, or both to stop at whichever comes first. With neither,
    one cluster is left for every 8 vectors.
    """
    from speakerbox.clustering.agglomerative import average_linkage
    from speakerbox.io.models.similarity import write_clusters, write_report
    from speakerbox.workflows.clustering import load_graph, load_similarity

    ids, s = load_similarity(vectors, transform, similarity, skip_bad())
    graph = load_graph(s, neighbours) if neighbours else s
    result = average_linkage(graph, threshold=threshold, num_speakers=num_speakers)
    if report:
        write_report(report, result.report())
    write_clusters(utt2spk_out, ids, result.labels)
    log.info("%s", result.summary())
