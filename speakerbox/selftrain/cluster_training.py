"""Step 3 of the loop: PLDA from clusters, which the paper takes as speakers and the default only as a start."""

import logging
from dataclasses import dataclass

import numpy as np

from speakerbox.plda.adaptation import adapted_covariances, check_adaptable
from speakerbox.plda.model import Plda
from speakerbox.plda.statistics import number_speakers
from speakerbox.plda.training import PldaOptions, build_plda, train_plda
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.similarity import Similarity
from speakerbox.vectors.transform import Transform, scatter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hints:
    """What may be known beside the vectors."""

    known: np.ndarray | None = None  # (N,) speaker numbers from 0, and -1 where unknown
    seconds: np.ndarray | None = None  # (N,) durations
    adapt: Plda | None = None  # an out-of-domain model

    def check(self, count: int, options: PldaOptions, transform: Transform) -> None:
        for name, values in (("known", self.known), ("seconds", self.seconds)):
            if values is not None and not (isinstance(values, np.ndarray) and values.shape == (count,)):
                raise InputError(
                    f"expected {name} as a numpy array with a value for each of the {count} vectors, "
                    f"got {type(values).__name__} of shape {np.shape(values)}"
                )
        if self.seconds is not None and not np.all(np.isfinite(self.seconds) & (self.seconds > 0)):
            raise InputError("expected positive durations")
        if options.paper and self.seconds is not None:
            raise InputError("the paper's method does not use durations")
        if self.adapt is not None:
            check_adaptable(self.adapt, transform)


def respect(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give known vectors their speaker, and the others the commonest known speaker of their cluster, if it has one."""
    pairs, counts = np.unique(np.column_stack([labels, known])[known >= 0], axis=0, return_counts=True)
    speaker = known.max() + 1 + np.arange(labels.max() + 1)
    for cluster, name in pairs[np.argsort(counts, kind="stable")]:
        speaker[cluster] = name
    return np.where(known >= 0, known, speaker[labels])


def train_on_clusters(
    raw: np.ndarray,
    labels: np.ndarray,
    similarity: Similarity,
    options: PldaOptions,
    transform: Transform,
    hints: Hints | None = None,
) -> tuple[Plda, np.ndarray]:
    """A model from the clusters `labels` found on `similarity`, and the labels that it ends up trusting."""
    hints, labels = hints or Hints(), number_speakers(labels)
    hints.check(len(raw), options, transform)
    known = np.full(len(raw), -1) if hints.known is None else hints.known
    if options.paper:
        labels = number_speakers(respect(labels, known))
        return train_plda(raw, labels, options, transform, hints.adapt), labels

    if options.iterations:
        raise InputError("the default refines clusters without EM; --num-em-iters is for true labels or --preset=paper")
    # These load numba, which the paper's step can do without.
    from speakerbox.clustering.graph import describe_clusters, distinct_points
    from speakerbox.selftrain.evidence import cut_chance_links
    from speakerbox.selftrain.refinement import refine

    # A copy of a recording would pass for a second session without any variation, so only one takes part.
    points = distinct_points(similarity)
    labels = number_speakers(cut_chance_links(points, labels[points.first])[points.of_row])
    log.info("without links that chance explains: %s", describe_clusters(labels))
    labels = respect(labels, known)
    stand_in = np.where(known >= 0, np.arange(len(raw)), points.first[points.of_row])
    rows, of_row = np.unique(stand_in, return_inverse=True)
    x = transform.apply(raw if len(rows) == len(raw) else raw[rows]).astype(np.float32, copy=False)
    mean = x.mean(axis=0, dtype=np.float64)
    x -= mean.astype(np.float32)
    total = scatter(x, np.zeros_like(mean), np.float32) / len(x)
    prior = None if hints.adapt is None else adapted_covariances(hints.adapt, transform, total)
    seconds = None if hints.seconds is None else hints.seconds[rows]
    covariances, shrinkage, labels = refine(
        x, total, number_speakers(labels[rows]), known[rows] >= 0, seconds, prior, options.shrinkage
    )
    return build_plda(raw, transform, mean, covariances, shrinkage, prior, options.rank), labels[of_row]
