"""PLDA from labels that are taken as true."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from speakerbox.plda.adaptation import adapted_covariances
from speakerbox.plda.model import Covariances, Plda
from speakerbox.plda.shrinkage import COSINE, Estimate, Shrinkage, first_guess, usual_cosine
from speakerbox.plda.statistics import SpeakerStats, speaker_stats
from speakerbox.plda.validation import Validation
from speakerbox.runtime.errors import InputError, expect
from speakerbox.runtime.threads import spans
from speakerbox.vectors.groups import number_groups
from speakerbox.vectors.transform import (
    BLOCK,
    DEAD,
    Transform,
    check_vectors,
    estimate_scaling,
    estimate_whitening,
    span,
)

log = logging.getLogger(__name__)

TRUSTED_PRIOR = 0.7  # the weight of an out-of-domain model where the new vectors teach nothing


class _Preset(NamedTuple):
    preprocessing: Callable[[np.ndarray], Transform]
    iterations: int
    rank: int | None  # None: every direction in which speakers differ by more than chance
    shrinkage: Shrinkage | None  # None: by cross-validation


# Whitening inflates the faint directions of neural embeddings, so the default does without it.
_PRESETS = {
    "default": _Preset(estimate_scaling, 2, None, None),
    "paper": _Preset(estimate_whitening, 10, 150, Shrinkage(0, 0)),
}


@dataclass(frozen=True)
class PldaOptions:
    """None leaves a setting to the preset."""

    preset: str = "default"
    rank: int | None = None  # of the speaker subspace
    iterations: int | None = None  # of EM
    shrinkage: Shrinkage | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.preset, str) or self.preset not in _PRESETS:
            raise InputError(f"the preset is default or paper, not {self.preset}")
        if not all(v is None or (isinstance(v, int | np.integer) and v > 0) for v in (self.rank, self.iterations)):
            raise InputError(f"expected a rank and iterations from 1 up, got {self.rank} and {self.iterations}")
        expect(self.shrinkage, Shrinkage, "shrinkage")

    def transform(self, raw: np.ndarray) -> Transform:
        return _PRESETS[self.preset].preprocessing(raw)


def train_plda(
    raw: np.ndarray,
    labels: Any,
    options: PldaOptions | None = None,
    transform: Transform | None = None,
    adapt: Plda | None = None,
) -> Plda:
    """Train on raw vectors (N, D) and their speakers (N,), optionally blending in the out-of-domain model `adapt`."""
    from speakerbox.plda.em import plda_em

    raw, options = check_vectors(raw), expect(options, PldaOptions, "options") or PldaOptions()
    expect(adapt, Plda, "adapt")
    if np.shape(labels) != (len(raw),):
        raise InputError(f"expected a label for each of the {len(raw)} vectors, got shape {np.shape(labels)}")
    labels = number_groups(np.asarray(labels))
    speakers, preset = int(labels.max()) + 1, _PRESETS[options.preset]
    if speakers in (1, len(labels)):
        found, way = ("all have one label", "raise") if speakers == 1 else ("each has its own label", "lower")
        raise InputError(
            f"PLDA needs two speakers, one with several vectors, but of {len(labels)} vectors {found}. "
            f"If the labels are clusters, {way} the preference"
        )
    transform = expect(transform, Transform, "transform") or options.transform(raw)
    basis = None if adapt else span(raw, transform)
    x = transform.then(basis).apply(raw)
    stats = speaker_stats(x, labels)
    if np.trace(stats.total - stats.between) <= 1e-9 * np.trace(stats.total):
        raise InputError("no speaker has two vectors that differ, so there is no within-speaker variation to learn")
    prior = None if adapt is None else adapted_covariances(adapt, transform, stats.total / stats.size)

    rank, iterations = options.rank or preset.rank, options.iterations or preset.iterations
    covariances, objective = plda_em(stats, rank and min(rank, x.shape[1], speakers - 1), iterations)
    log.info("%d vectors of %d dimensions, %d speakers", len(x), transform.output_dim, speakers)
    variances = np.linalg.eigvalsh(stats.total)
    if dead := np.count_nonzero(variances <= DEAD * variances[-1]):
        log.info("their rank is %d: floored %d directions without variance", x.shape[1] - dead, dead)
    log.info("log-likelihood per vector by EM iteration: %s", " ".join(f"{value:.4f}" for value in objective))

    shrinkage = options.shrinkage or (None if adapt else preset.shrinkage)
    estimate = Estimate(covariances, stats.size, prior, transform.output_dim - x.shape[1])
    if shrinkage is None:
        estimate.denoise(stats.freedom, stats.pairs)
        shrinkage = _cross_validated(x, labels, stats, variances, estimate)
    elif not shrinkage.within and stats.freedom < x.shape[1]:
        log.warning(
            "%d vectors of %d speakers show within-speaker variation in at most %d of %d dimensions, so scores "
            "will be poor; use the default preset, or whiten to fewer dimensions",
            *(stats.size, speakers, stats.freedom, x.shape[1]),
        )
    return build_plda(raw, transform, basis, stats.mean, estimate, shrinkage, options.rank)


def _cross_validated(
    x: np.ndarray, labels: np.ndarray, stats: SpeakerStats, variances: np.ndarray, estimate: Estimate
) -> Shrinkage:
    def estimate_without(rows: np.ndarray) -> Covariances:
        return stats.moments(speaker_stats(x[rows], number_groups(labels[rows])))

    validation, prior = Validation(x, labels, stats, estimate_without, estimate), estimate.prior
    if not validation.possible:
        choice = COSINE if prior is None else replace(COSINE, prior=TRUSTED_PRIOR)
        log.info(
            "chose %s: only %d speakers have several vectors, too few to hold any out", choice, validation.speakers
        )
        return choice
    cosine, _ = usual_cosine(variances, stats.size, len(variances) + estimate.unseen, validation.steepness)
    cosine = validation.improve(cosine, "whitening")
    choice = first_guess(estimate.spectrum.variances, stats.counts)
    if prior is not None:
        choice = validation.improve(replace(choice, prior=choice.between), "prior")
    choice = validation.improve(validation.improve(validation.improve_target(choice, cosine), "between"), "within")
    ours, theirs = validation.losses([choice, cosine])
    choice = validation.better_cosine(choice, cosine) or choice
    log.info("chose %s: the held-out error is %.4f for PLDA and %.4f for the best cosine", choice, ours, theirs)
    return choice


def build_plda(
    raw: np.ndarray,
    transform: Transform,
    basis: np.ndarray | None,
    mean: np.ndarray,
    estimate: Estimate,
    shrinkage: Shrinkage,
    rank: int | None,
) -> Plda:
    """The model, from the mean and estimate of the transformed vectors, perhaps on a `basis` of their span."""
    diagonal = estimate.shrunk(shrinkage, rank)
    projection, psi = diagonal.projection, diagonal.psi
    if shrinkage.is_cosine:  # which treats all directions alike, in the span and outside it
        if rank:
            log.warning("cosine scoring has no speaker subspace, so the rank is not limited")
        dim, transform = transform.output_dim, replace(transform, length_norm=True)
        mean, projection, psi = np.zeros(dim), diagonal.unseen_scale * np.eye(dim), np.full(dim, diagonal.unseen_psi)
        if exponent := -shrinkage.whitening / 2:
            spectrum = estimate.spectrum
            axes, unseen = spectrum.axes if basis is None else basis @ spectrum.axes, spectrum.unseen**exponent
            transform = transform.then(axes * (spectrum.variances**exponent - unseen) @ axes.T + unseen * np.eye(dim))
    elif basis is not None:
        rest = np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]
        mean, projection = basis @ mean, np.hstack([basis @ projection, diagonal.unseen_scale * rest])
        psi = np.r_[psi, np.full(rest.shape[1], diagonal.unseen_psi)]
    centre = transform.mean.astype(raw.dtype)
    blocks = (raw[rows] - centre for rows in spans(len(raw), BLOCK))
    variance = sum(float(np.vdot(block, block)) for block in blocks) / len(raw)
    return Plda(
        transform, mean, np.ascontiguousarray(projection), psi, input_variance=variance if variance < np.inf else 0
    )
