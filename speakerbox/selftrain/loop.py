"""Steps 1 to 5 of Liu, Yu and Li's loop: cluster, train PLDA, update the similarity, repeat."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from speakerbox.clustering.affinity import affinity_propagation
from speakerbox.plda.model import Plda
from speakerbox.plda.training import PldaOptions
from speakerbox.runtime.errors import InputError
from speakerbox.selftrain.cluster_training import Hints, train_on_clusters
from speakerbox.selftrain.plda_similarity import initial_similarity, update_similarity
from speakerbox.selftrain.presets import PRESETS
from speakerbox.vectors.similarity import Similarity
from speakerbox.vectors.transform import Transform, check_vectors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Round:
    number: int  # from 1
    clusters: np.ndarray  # (N,) as the clusterer gave them
    labels: np.ndarray  # (N,) as the model took them
    model: Plda


def _default_clusterer(similarity: Similarity) -> np.ndarray:
    clustering = affinity_propagation(similarity)
    log.info("%s", clustering.summary())
    return clustering.labels


def self_training_rounds(
    raw: np.ndarray,
    options: PldaOptions | None = None,
    *,
    rounds: int | None = None,
    beta: float | None = None,
    cluster: Callable[[Similarity], np.ndarray] = _default_clusterer,
    transform: Transform | None = None,
    hints: Hints | None = None,
) -> Iterator[Round]:
    """Run the loop on unlabelled vectors (N, D), yielding each round as it ends. None means as the preset says."""
    raw, options = check_vectors(raw), options or PldaOptions()
    preset = PRESETS[options.preset]
    rounds, beta = preset.rounds if rounds is None else rounds, preset.beta if beta is None else beta
    if rounds < 1 or not 0 <= beta <= 1:
        raise InputError(f"expected at least 1 round and a beta from 0 to 1, got {rounds} and {beta}")
    transform = transform or options.transform(raw)
    if hints:
        hints.check(len(raw), options, transform)  # now, and not after minutes of clustering
    similarity = initial_similarity(raw, transform, options)
    for number in range(1, rounds + 1):
        log.info("round %d of %d", number, rounds)
        clusters = cluster(similarity)
        model, labels = train_on_clusters(raw, clusters, similarity, options, transform, hints)
        yield Round(number, clusters, labels, model)
        if number < rounds:
            similarity = update_similarity(similarity, model, raw, beta)


def self_train(raw: np.ndarray, options: PldaOptions | None = None, *, hints: Hints | None = None) -> Plda:
    """The model of the preset's last round."""
    *_, last = self_training_rounds(raw, options, hints=hints)
    return last.model
