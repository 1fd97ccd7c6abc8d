"""From the default's last clusters to the model that is written, the confidence in each label, and the report."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from speakerbox.clustering.linkage import link
from speakerbox.plda.adaptation import adapted_covariances
from speakerbox.plda.model import Covariances
from speakerbox.plda.shrinkage import COSINE, Estimate, Shrinkage, first_guess, usual_cosine
from speakerbox.plda.statistics import SpeakerStats
from speakerbox.plda.training import build_plda
from speakerbox.plda.validation import STEPS, Validation
from speakerbox.runtime.threads import spans
from speakerbox.selftrain.constants import CONSTANTS as C
from speakerbox.selftrain.moves import best_fits
from speakerbox.selftrain.settings import Result, Settings, describe_speakers
from speakerbox.selftrain.state import State
from speakerbox.selftrain.units import cluster_stats
from speakerbox.vectors.groups import number_groups
from speakerbox.vectors.neighbours import Neighbours
from speakerbox.vectors.pooling import Pooled
from speakerbox.vectors.transform import steepness

log = logging.getLogger(__name__)

FALSE_ALARM_RATES = (0.01, 0.001)


class _Fit(NamedTuple):
    """To the vectors under one set of weights."""

    stats: SpeakerStats
    estimate: Estimate
    validation: Validation


def final_model(raw: np.ndarray, state: State, settings: Settings) -> Result:
    options, adapt, clusters = settings.options, settings.hints.adapt, state.clusters
    lists, floor, spread = state.search(), state.floor(), state.factors.spread
    nearest, chance = lists.value.max(axis=1, initial=-1), state.chance(lists)

    def should_merge(threshold: np.ndarray | float) -> np.ndarray:
        """The chance that each cluster would pass this threshold with its nearest, were their cosine drawn again."""
        return ndtr((nearest - threshold) / spread)

    doubts = should_merge(floor)
    doubt = float(np.average(doubts, weights=state.factors.weight))
    lead = np.maximum(best_fits(raw, state, state.labels, lists.index)[0].lead, 0)
    certainty = np.where(state.known >= 0, 1, (lead + 1) / (lead + C.even_odds))
    # A cluster with a close neighbour is part of a speaker, or a crowd that shares a channel. Both teach the channel.
    # Only a set with clusters to spare can do without them.
    apart = (1 - should_merge(max(float(np.median(floor)), chance))) ** C.apart
    apart = np.clip(apart, min(C.scarce * (len(state.mean) / len(nearest)) ** 2, 1), 1)
    trust = np.where(state.known >= 0, 1, certainty * apart[state.labels])

    units = replace(state.units, voice=None, basis=None if adapt else state.units.basis)
    families = link(state.factors.u.copy(), lists, chance, np.maximum(floor - spread, 0))
    recording = units.recording if state.least else None
    unmerged = float(np.clip((state.unmerged - C.unmerged) / 0.1, 0, 1))
    # Recordings of one speaker would also be nearer than chance puts strangers.
    kinship = float(np.average(should_merge(np.maximum(floor, chance)), weights=state.factors.weight))
    unresolved = min(1, C.caution * kinship * unmerged) if recording is None else 0.0

    def fit(weight: np.ndarray) -> _Fit:
        x = replace(units, weight=weight).pooled(raw, units.original)  # copies count once, a recording's vectors each
        x.weights /= x.weights.mean()
        labels = x.first(clusters)
        stats = cluster_stats(x, labels, *x.moments())
        sessions: np.ndarray | float = 0.0
        if recording is not None:
            sessions = C.matched * _between_recordings(x, labels, x.first(recording), stats)
        elif unresolved:
            sessions = unresolved * _between_neighbours(stats, lists)
        prior = adapted_covariances(adapt, units.transform, stats.total / stats.size) if adapt else None
        estimate = Estimate(stats.moments(), stats.size, prior, units.transform.output_dim - len(stats.mean), sessions)

        def estimate_without(rows: np.ndarray) -> Covariances:
            return stats.moments(cluster_stats(x, number_groups(labels[rows]), *x.moments(rows), rows))

        return _Fit(stats, estimate, Validation(x, labels, stats, estimate_without, estimate, families))

    found = fit(units.weight * units.of_vectors(trust))
    shrinkage, reason = options.shrinkage, "That shrinkage was asked for."
    if not shrinkage:
        total, dim = units.pooled(raw, units.original).moments()[1], units.transform.output_dim
        cosine, level = usual_cosine(np.linalg.eigvalsh(total), found.stats.size, dim, found.validation.steepness)
        shrinkage, reason = _choose(found, cosine, level, state, doubt, unresolved)
    stats, estimate, validation = fit(units.weight) if shrinkage.is_cosine else found  # a cosine ignores the clusters
    if not options.shrinkage:  # a model that follows the noise in its covariances has found clusters that confirm it
        estimate.denoise(stats.freedom, stats.pairs)
    report = {
        **describe_speakers(clusters),
        "copies": int(np.count_nonzero(units.original >= 0)) - stats.size,
        "rounds": state.number,
        "doubt": round(doubt, 3),
        "backend": "cosine" if shrinkage.is_cosine else "plda",
        "model": str(shrinkage),
        "reason": reason,
        **_thresholds(validation, shrinkage, options.rank),
    }
    log.info("about %d speakers; chose %s. %s", report["speakers"], shrinkage, reason)
    model = build_plda(raw, units.transform, units.basis, stats.mean, estimate, shrinkage, options.rank)
    confidence = np.where(state.known >= 0, 1, np.maximum(certainty * (1 - doubts[state.labels]), 0.01))
    return Result(model, clusters, report, state.units.of_vectors(confidence, junk=0))


def _choose(
    found: _Fit, cosine: Shrinkage, level: bool, state: State, doubt: float, unresolved: float
) -> tuple[Shrinkage, str]:
    """Held-out clusters flatter the model that found them, so they may add shrinkage or veto it, and never take any."""
    stats, estimate, validation = found
    dim, adapting, recurring = len(stats.mean), estimate.prior is not None, validation.speakers
    old_model = replace(COSINE, prior=max(STEPS["prior"])) if adapting else None  # no cluster has shaped it
    if not (validation.possible and state.evident):
        reason = f"Too few vectors clearly repeat a speaker to learn PLDA in {dim + estimate.unseen} dimensions."
        return old_model or cosine, reason
    if unresolved > 0.6 and recurring < 2.5 * dim and not adapting:
        return cosine, "Few clusters merged, so they may be recordings, and they are too few to tell."
    if level and 4 * recurring < dim and not adapting:
        return replace(cosine, whitening=1.0), "The vectors fall into so few groups that these may be channels."
    choice = first_guess(estimate.spectrum.variances, stats.counts)
    if adapting:
        choice = validation.improve(replace(choice, prior=choice.between), "prior")
    if level:
        choice = validation.improve_target(choice, cosine)
    choice = validation.improve(choice, "within", only_more=True)
    halfway = replace(cosine, whitening=cosine.whitening / 2)  # where the clusters and the spectrum may disagree
    if better := validation.better_cosine(choice, cosine):
        return old_model or (cosine if better == cosine else halfway), "PLDA failed its check on held-out clusters."
    # The clusters cannot grade these last steps, which are taken in case they are wrong.
    flatten = min(0.9, 0.9 * unresolved + C.caution * doubt * steepness(estimate.spectrum.variances))
    within, between = 1 - (1 - choice.within) * (1 - unresolved / 4), 1 - (1 - choice.between) * (1 - flatten)
    if unresolved > 0.3 and level:
        choice = replace(choice, whitening=halfway.whitening)
    reason = f"{recurring} speakers recur, which is enough to learn from."
    if unresolved > 0.5:
        reason += " Few clusters merged, so they may be recordings, and the model is wary of them; give the recordings."
    return replace(choice, within=within, between=between, sessions=1.0), reason


def _between_neighbours(stats: SpeakerStats, lists: Neighbours) -> np.ndarray:
    """What the within-speaker covariance would gain if each cluster's nearest were another recording of its speaker."""
    total, weights = np.zeros_like(stats.total), stats.weights[:, None]
    for rows in spans(len(weights) if lists.index.shape[1] else 0, 4096):
        near = lists.index[rows, 0]
        differences = (stats.sums[rows] / weights[rows] - stats.sums[near] / weights[near]) * np.sqrt(weights[rows])
        total += differences.T @ differences
    return total / (2 * weights.sum())


def _between_recordings(x: Pooled, labels: np.ndarray, recording: np.ndarray, stats: SpeakerStats) -> np.ndarray:
    """What the within-speaker covariance lacks because the vectors of a recording share its channel."""
    recording = np.where(recording < 0, recording.max() + 1 + np.arange(len(labels)), recording)
    part = number_groups(recording.astype(np.int64) * len(stats.counts) + labels)
    parts = cluster_stats(x, part, stats.mean, stats.total)
    freedom = len(parts.counts) - len(stats.counts)  # between recordings
    if not (freedom and parts.freedom):
        return np.zeros_like(stats.total)
    # The plain estimate holds only this share of the covariance between recordings.
    share = (stats.size - np.sum(parts.counts[part] / stats.counts[labels])) / stats.freedom
    values, axes = np.linalg.eigh((stats.moments().within - parts.moments().within) * (1 / share - 1))
    return axes * (np.maximum(values, 0) * freedom / (freedom + 2 * len(values))) @ axes.T


def _thresholds(validation: Validation, shrinkage: Shrinkage, rank: int | None) -> dict[str, Any]:
    """From strangers that the scoring model did not train on, unless the written model scores them higher still.

    New speakers tend to score above both, hence nine tenths of the rate. A rate needs ten false alarms to be measured.
    """
    (targets, strangers), (_, seen) = (validation.scores(shrinkage, rank, held_out) for held_out in (True, False))
    thresholds: dict[str, float | None] = dict.fromkeys(map(str, FALSE_ALARM_RATES))
    for rate in (rate for rate in FALSE_ALARM_RATES if len(strangers) * rate >= 10):
        thresholds[str(rate)] = max(float(np.quantile(scores, 1 - 0.9 * rate)) for scores in (strangers, seen))
    if thresholds[str(FALSE_ALARM_RATES[0])] is None:
        return {"thresholds": thresholds}
    edges = np.histogram_bin_edges(np.r_[np.quantile(strangers, [0.001, 1]), targets], 60)
    counts = {"same_speaker": targets, "different_speakers": strangers}
    scores = {name: np.histogram(values, edges)[0].tolist() for name, values in counts.items()}
    return {"thresholds": thresholds, "scores": {"edges": edges.tolist(), **scores}}
