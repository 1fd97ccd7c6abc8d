from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.clustering import _clustering
from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors

if TYPE_CHECKING:
    import numpy as np

    from speakerbox.vectors.similarity import Similarity

log = logging.getLogger(__name__)


@command(
    example="""
    speakerbox plda-self-train ark:unlabelled.ark plda.h5
    speakerbox plda-self-train --preset=paper --rounds=4 --max-iter=400 scp:ivectors.scp plda.h5
    speakerbox plda-self-train --adapt=out-of-domain.h5 --known=some.utt2spk ark:unlabelled.ark plda.h5
    """
)
@_training.plda_options
@click.option("--rounds", type=click.IntRange(1), help=f"Rounds of the loop.{_training.by_preset('rounds')}")
@_training.beta_option
@click.option(
    "--clusterer", type=click.Choice(["ap", "ahc"]), default="ap", help="Affinity propagation or average linkage."
)
@click.option("--threshold", type=float, help="Where average linkage stops merging.")
@_clustering.affinity_options
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("model_out", type=OutputFile("plda"))
def main(
    vectors: str,
    model_out: str,
    rounds: int | None,
    beta: float | None,
    clusterer: str,
    threshold: float | None,
    **rest: Any,
) -> None:
    """Learn PLDA from unlabelled vectors.

    Each round clusters the vectors, trains PLDA on the clusters, and updates the similarity with its scores. The log
    says what was chosen and why. Scores are not calibrated.
    """
    training = _training.Training(*map(rest.pop, _training.Training._fields))
    given = {name for name, value in rest.items() if value is not None}
    if given - {"num_speakers"} if clusterer == "ahc" else threshold is not None:
        raise click.UsageError("--clusterer=ahc takes --threshold and --num-speakers; the other options are for ap")
    from speakerbox.clustering.affinity import affinity_propagation
    from speakerbox.clustering.agglomerative import average_linkage
    from speakerbox.io.models.plda import write_plda
    from speakerbox.io.models.similarity import write_clusters
    from speakerbox.selftrain.loop import self_training_rounds

    options, ap = training.options(), _clustering.ap_options(**rest)

    def cluster(similarity: Similarity) -> np.ndarray:
        result = (
            average_linkage(similarity, threshold=threshold, num_speakers=ap.num_speakers)
            if clusterer == "ahc"
            else affinity_propagation(similarity, ap)
        )
        log.info("%s", result.summary())
        return result.labels

    ids, raw = load_vectors(vectors)
    hints = training.hints(ids)
    preprocessing = _training.load_transform(training.transform, options, raw)
    *_, last = self_training_rounds(
        raw, options, rounds=rounds, beta=beta, cluster=cluster, transform=preprocessing, hints=hints
    )
    if training.write_labels:
        write_clusters(training.write_labels, ids, last.labels)
    write_plda(model_out, last.model)
