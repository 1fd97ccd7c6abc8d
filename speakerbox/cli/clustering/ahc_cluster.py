from functools import partial
from typing import Any

import click

from speakerbox.cli.clustering import _clustering
from speakerbox.cli.command import command
from speakerbox.cli.vectors import skip_bad


@command(
    example="""
    speakerbox ahc-cluster --transform=whiten.h5 --threshold=0.2 ark:dev.ark utt2spk
    speakerbox ahc-cluster --num-speakers=4700 --similarity=round2/similarity.h5 ark:dev.ark utt2spk
    """
)
@click.option("--threshold", type=float, help="Merge clusters while their mean similarity is at least this.")
@click.option("--num-speakers", type=_clustering.COUNT, help="Merge until this many clusters are left.")
@_clustering.file_parameters("Write the cluster count and the last merge's similarity as JSON.")
def main(threshold: float | None, num_speakers: int | None, **files: Any) -> None:
    """Cluster vectors by exact average linkage.

    The similarity is the cosine unless --similarity names a file from similarity-update. Memory is linear in the
    number of vectors. Give --threshold, --num-speakers, or both to stop at whichever comes first. With neither,
    one cluster is left for every 8 vectors.
    """
    from speakerbox.clustering.agglomerative import average_linkage
    from speakerbox.workflows.clustering import cluster_vectors

    cluster = partial(average_linkage, threshold=threshold, num_speakers=num_speakers)
    cluster_vectors(cluster, **files, skip_bad=skip_bad())
