"""Steps 1 to 5 of Liu, Yu and Li, "An Iterative Framework for Unsupervised Learning in the PLDA based Speaker
Verification": cluster by affinity propagation, take the clusters for speakers, and fuse the model's scores in.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from speakerbox.plda.model import Plda, pair_factors
from speakerbox.plda.training import train_plda
from speakerbox.runtime.errors import InputError
from speakerbox.selftrain.settings import Result, Settings, describe_speakers, respect, run_clusterer
from speakerbox.vectors.duplicates import keep_twins_equal
from speakerbox.vectors.groups import number_groups
from speakerbox.vectors.similarity import Similarity, cosine_similarity, fuse, rescale
from speakerbox.vectors.transform import Transform

log = logging.getLogger(__name__)

ROUNDS = 5
BETA = 0.8


@dataclass(frozen=True)
class State:
    transform: Transform
    similarity: Similarity  # that the last round clustered
    number: int = 0  # of rounds done
    clusters: np.ndarray | None = None
    result: Result | None = None
    finished: bool = False


def check(settings: Settings) -> None:
    if settings.hints.seconds is not None or settings.hints.recordings is not None:
        raise InputError("the paper's method does not use durations or recordings")


def start(raw: np.ndarray, settings: Settings) -> State:
    """Step 1, Eq. 1."""
    transform = settings.transform or settings.options.transform(raw)
    return State(transform, cosine_similarity(transform.apply(raw)))


def first_similarity(raw: np.ndarray, settings: Settings) -> Similarity:
    return start(raw, settings).similarity


def step(raw: np.ndarray, state: State, settings: Settings) -> State:
    similarity, number, rounds = state.similarity, state.number + 1, settings.rounds or ROUNDS
    if state.result:
        beta = BETA if settings.beta is None else settings.beta
        similarity = update_similarity(similarity, pair_scores(state.result.model, raw), raw, beta)
    log.info("round %d of %d", number, rounds)
    clusters = run_clusterer(settings.cluster or _affinity_propagation, similarity)
    result = train_on_clusters(raw, clusters, replace(settings, transform=state.transform))
    return State(state.transform, similarity, number, clusters, result, number == rounds)


def finish(raw: np.ndarray, state: State, settings: Settings) -> Result:
    assert state.result
    return state.result


def _affinity_propagation(similarity: Similarity) -> np.ndarray:
    """Step 2."""
    from speakerbox.clustering.affinity import affinity_propagation

    clustering = affinity_propagation(similarity)
    log.info("%s", clustering.summary())
    return clustering.labels


def train_on_clusters(raw: np.ndarray, clusters: np.ndarray, settings: Settings) -> Result:
    """Step 3."""
    labels, hints = number_groups(clusters), settings.hints
    if hints.known is not None:
        labels = number_groups(respect(labels, hints.known))
    model = train_plda(raw, labels, settings.options, settings.transform, hints.adapt)
    reason = "The paper's method takes its clusters for speakers, and has no other choice."
    return Result(model, labels, {**describe_speakers(labels), "backend": "plda", "reason": reason, "thresholds": {}})


def pair_scores(model: Plda, raw: np.ndarray) -> Similarity:
    """Step 4, Eq. 4."""
    return Similarity(*pair_factors(model.project(raw), model.speaker_psi))


def update_similarity(
    previous: Similarity, scores: Similarity, raw: np.ndarray, beta: float, extremes: tuple[float, float] | None = None
) -> Similarity:
    """Step 5: normalise the scores (Eq. 2), whose `extremes` jobs may have found, and fuse them in (Eq. 3)."""
    fused = fuse(previous, rescale(scores, extremes), beta)
    if fused is not previous:
        keep_twins_equal(raw, fused.u, fused.q)
    return fused
