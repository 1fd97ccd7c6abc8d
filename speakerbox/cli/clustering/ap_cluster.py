from functools import partial
from typing import Any

from speakerbox.cli.clustering import _clustering
from speakerbox.cli.command import command
from speakerbox.cli.vectors import skip_bad


@command(
    example="""
    speakerbox ap-cluster --transform=whiten.h5 --report=clustering.json ark:dev.ark utt2spk
    speakerbox ap-cluster --num-speakers=4700 --similarity=round2/similarity.h5 ark:dev.ark utt2spk
    """
)
@_clustering.affinity_options
@_clustering.file_parameters("Write the preference, convergence and fitness curve as JSON.")
def main(**given: Any) -> None:
    """Cluster vectors by exact affinity propagation.

    The similarity is the cosine unless --similarity names another. Memory is linear in the number of vectors. Every
    vector gets a label, converged or not; the log and the report say which.
    """
    from speakerbox.clustering.affinity import affinity_propagation
    from speakerbox.workflows.clustering import cluster_vectors

    options = _clustering.ap_options(_clustering.take_ap_values(given))
    cluster_vectors(partial(affinity_propagation, options=options), **given, skip_bad=skip_bad())
