"""Step 3 of the loop: PLDA from clusters, which the paper takes as speakers and the default only as a start."""

import logging
from dataclasses import dataclass

import numpy as np

from speakerbox.backend.adaptation import adapted_covariances
from speakerbox.backend.evidence import cut_chance_links
from speakerbox.backend.graph import describe_clusters, distinct_points
from speakerbox.backend.memberships import Memberships
from speakerbox.backend.plda import Covariances, Plda, diagonalise
from speakerbox.backend.plda_training import PldaOptions, build_plda, train_plda
from speakerbox.backend.shrinkage import MIN_SPEAKERS, cautious, choose_shrinkage, first_guess
from speakerbox.backend.similarity import Similarity
from speakerbox.backend.speaker_stats import number_speakers, speaker_stats
from speakerbox.backend.transform import Transform, scatter
from speakerbox.errors import InputError
from speakerbox.progress import progress

log = logging.getLogger(__name__)

PASSES = 3  # searches for each vector's candidate clusters
UPDATES = 3  # of the memberships and the model, after each search
SESSION_SHARE = 0.2  # of what clusters differ in, put down to sessions while memberships are judged


@dataclass(frozen=True)
class Hints:
    """What may be known beside the vectors."""

    known: np.ndarray | None = None  # (N,) speaker numbers from 0, and -1 where unknown
    seconds: np.ndarray | None = None  # (N,) durations
    adapt: Plda | None = None  # an out-of-domain model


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
    known = np.full(len(raw), -1) if hints.known is None else hints.known
    if options.paper:
        if hints.seconds is not None:
            raise InputError("the paper's method does not use durations")
        labels = number_speakers(respect(labels, known))
        return train_plda(raw, labels, options, transform, hints.adapt), labels

    # A copy of a recording would pass for a second session without any variation, so only one takes part.
    points = distinct_points(similarity)
    labels = cut_chance_links(points, labels[points.first])[points.of_row]
    log.info("without links that chance explains: %s", describe_clusters(labels))
    labels = respect(labels, known)
    stand_in = np.where(known >= 0, np.arange(len(raw)), points.first[points.of_row])
    rows, of_row = np.unique(stand_in, return_inverse=True)
    x = transform.apply(raw if len(rows) == len(raw) else raw[rows]).astype(np.float32, copy=False)
    mean = x.mean(axis=0, dtype=np.float64)
    x -= mean.astype(np.float32)
    total = scatter(x, np.zeros_like(mean), np.float32) / len(x)
    prior = None if hints.adapt is None else adapted_covariances(hints.adapt, transform, total)
    labels, fixed = number_speakers(labels[rows]), known[rows] >= 0

    counts = np.bincount(labels)
    shrinkage = options.shrinkage or first_guess(total, counts, prior is not None)
    memberships = Memberships.from_labels(labels, _reliability(hints.seconds, rows))
    covariances = memberships.covariances(x, total) if np.sum(counts > 1) >= MIN_SPEAKERS else None
    if covariances is None:
        shrinkage = cautious(prior is not None)
        covariances = Covariances(total / 2, total / 2)
        log.warning("too few vectors share a speaker to learn from; chose %s", shrinkage)
    else:
        for search in progress(range(PASSES), "refining clusters"):
            if search == PASSES - 1 and not options.shrinkage:
                # Not earlier: clusters favour the scorer that made them, so cosine's clusters would choose cosine.
                shrinkage, reason = choose_shrinkage(x, labels, speaker_stats(x, labels), prior)
                log.info("chose %s: %s", shrinkage, reason)
            for update in range(UPDATES):
                z, psi = _project(x, shrinkage.apply(covariances, prior))
                if update == 0:
                    memberships = memberships.with_candidates(z, psi, fixed)
                memberships = memberships.updated(z, psi, fixed, int(np.sum(counts == 1)))
                covariances = memberships.covariances(x, total) or covariances
            labels = number_speakers(memberships.labels())
        log.info("refined to %s", describe_clusters(labels))
    return build_plda(raw, transform, mean, covariances, shrinkage, prior, options.rank), labels[of_row]


def _project(x: np.ndarray, covariances: Covariances) -> tuple[np.ndarray, np.ndarray]:
    """The vectors and psi under a cautious reading of the covariances."""
    between, within = covariances
    projection, psi = diagonalise(Covariances((1 - SESSION_SHARE) * between, within + SESSION_SHARE * between))
    return x @ projection[:, psi > 0].astype(np.float32), psi[psi > 0]


def _reliability(seconds: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """A vector's precision, if half the noise of a recording of median length falls as 1 / duration."""
    return np.ones(len(rows)) if seconds is None else 2 / (1 + np.median(seconds[rows]) / seconds[rows])
