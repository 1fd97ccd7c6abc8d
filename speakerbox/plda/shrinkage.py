"""The models between plain PLDA and cosine scoring.

With T the total covariance, the within-speaker covariance W becomes (1 - a) W + a A, where A is T^gamma scaled to W's
trace. In the space where that is the identity and the between-speaker covariance is diag(psi), psi becomes
(1 - b) psi + b s ((1 - a) psi + 1 / (1 - a s)), s being the speakers' share of the variance. That second term is psi
if speakers had that share in every direction. So b needs no new factorisation, and a = b = 1 is cosine scoring.
"""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np

from speakerbox.plda.denoising import denoise
from speakerbox.plda.model import Covariances, diagonalise
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.transform import Spectrum, shrink_variances, steepness

COSINE_PSI = 0.5  # any value ranks single trials alike; this one is usual for a speaker's share of the variance
FLAT = 0.15  # the steepness of i-vectors at most
LEVEL = 0.18, 0.46  # of the mean variance: a spectrum has a level floor if its lowest decile and its median are above


@dataclass(frozen=True)
class Shrinkage:
    """Weights from 0 to 1."""

    within: float  # a
    between: float  # b
    prior: float = 0.0  # of an out-of-domain model, in both covariances
    whitening: float = 0.0  # gamma: 0 shrinks toward centred cosine scoring, 1 toward whitened
    sessions: float = 0.0  # of a covariance between recordings that the labels do not show

    def __post_init__(self) -> None:
        if not all(isinstance(value, Real) and 0 <= float(value) <= 1 for value in vars(self).values()):
            raise InputError(f"expected weights from 0 to 1, got {self!r}")

    @property
    def is_cosine(self) -> bool:
        return self.within == self.between == 1 and not self.prior

    def __str__(self) -> str:
        cosine = f"cosine scoring with whitening {self.whitening:g}" if self.whitening else "centred cosine scoring"
        if self.is_cosine:
            return cosine
        prior = f", and out-of-domain weight {self.prior:g}" if self.prior else ""
        return f"PLDA with shrinkage {self.within:.2g},{self.between:.2g} toward {cosine}{prior}"


COSINE = Shrinkage(1, 1)


def first_guess(variances: np.ndarray, counts: np.ndarray) -> Shrinkage:
    """Shrink more the fewer the speakers and vectors are for the dimension, and the steeper the spectrum is.

    The faint directions of a steep spectrum are where unseen speakers and rare noises lie.
    """
    dim, freedom = len(variances), max(np.sum(counts - 1), 1e-3)
    speakers = max(np.sum((counts - 1) / counts), 1e-3)  # a singleton counts as none, and a pair as half
    odds = (0.9 * steepness(variances) * dim / speakers) ** 1.5 + dim / (2 * freedom)
    return Shrinkage(float(odds / (1 + odds)), float(dim / (dim + 2 * speakers)))


@dataclass(frozen=True)
class Diagonal:
    """(x - mean) @ projection has within-speaker covariance I and between-speaker covariance diag(psi)."""

    projection: np.ndarray
    psi: np.ndarray
    unseen_scale: float  # the same for any direction in which the training vectors do not vary
    unseen_psi: float


@dataclass
class Estimate:
    """Covariances from `count` vectors, which keep their factorisations for any shrinkage that is asked for."""

    covariances: Covariances
    count: int
    prior: Covariances | None = None  # of an out-of-domain model
    unseen: int = 0  # further dimensions, outside the vectors' span
    sessions: np.ndarray | float = 0.0
    _factorised: dict[Shrinkage, tuple[np.ndarray, np.ndarray, float]] = field(default_factory=dict, init=False)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.covariances.between + self.covariances.within, self.count)

    def denoise(self, freedom: int, pairs: int, level: int = logging.INFO) -> None:
        """Drop what sampling noise explains from the covariances, but not from the spectrum."""
        smooth = denoise(self.covariances, self.count, freedom, pairs, level) if freedom else self.covariances
        if smooth is not self.covariances and self.spectrum:
            self.covariances, self._factorised = smooth, {}

    def shrunk(self, shrinkage: Shrinkage, rank: int | None = None) -> Diagonal:
        """A cosine's vectors must first be whitened and normalised afresh."""
        between, within = self._with_sessions(shrinkage.sessions)
        if shrinkage.is_cosine:
            scale = np.sqrt((len(within) + self.unseen) * (1 + COSINE_PSI))
            return Diagonal(scale * np.eye(len(within)), np.full(len(within), COSINE_PSI), scale, COSINE_PSI)
        if (key := replace(shrinkage, between=0)) not in self._factorised:
            self._factorised[key] = self._factorise(key)
        projection, psi, unseen = self._factorised[key]
        a, b = shrinkage.within, shrinkage.between * (1 - shrinkage.prior)
        s = float(np.clip(np.trace(between) / np.trace(between + within), 1e-3, 0.999))
        floor = b * s / (1 - a * s)
        psi = (1 - b + b * s * (1 - a)) * psi + floor
        if rank:
            psi[rank:], floor = 0, floor * (rank > len(psi))
        return Diagonal(projection, psi, unseen**-0.5, floor)

    def prepare(self, shrinkage: Shrinkage) -> None:
        """Factorise what scoring with this shrinkage needs, so that threads that share the estimate do not each."""
        _ = self.spectrum if shrinkage.is_cosine else self.shrunk(shrinkage)

    def _with_sessions(self, weight: float) -> Covariances:
        between, within = self.covariances
        return Covariances(between, within + weight * self.sessions)

    def _factorise(self, shrinkage: Shrinkage) -> tuple[np.ndarray, np.ndarray, float]:
        between, within = self._with_sessions(shrinkage.sessions)
        a, gamma, weight = shrinkage.within, shrinkage.whitening, shrinkage.prior
        target = self.spectrum.power(gamma) if gamma else np.eye(len(within))
        scale = np.trace(within) / np.trace(target)
        unseen = max(a, 1e-6) * scale * (self.spectrum.unseen**gamma if gamma else 1)
        within = (1 - a) * within + a * scale * target
        if self.prior is not None:
            between = (1 - weight) * between + weight * self.prior.between
            within = (1 - weight) * within + weight * self.prior.within
        return *diagonalise(Covariances(between, within)), unseen


def usual_cosine(values: np.ndarray, count: int, dim: int, steep: float) -> tuple[Shrinkage, bool]:
    """The cosine that suits `count` vectors with these eigenvalues, and whether strong ones stand on a level floor.

    Such directions are mostly nuisance. They are whitened as far as the spectrum is `steep` among strangers, and as the
    vectors suffice to measure them. The spectrum of neural embeddings fades instead, and whitening would inflate its
    nearly dead directions.
    """
    variances = shrink_variances(np.r_[values, np.zeros(dim - len(values))], count)[0]
    level = np.clip(5 * min(np.quantile(variances, [0.1, 0.5]) / LEVEL) - 4.5, 0, 1)
    on_level = min(steep * min(1.3 * np.sqrt(count / dim), 4), 1)
    fading = max(0.8 * (steep - 0.5), 0) * min(count / dim, 1)
    gamma = round(float(level * on_level + (1 - level) * fading), 2)
    return replace(COSINE, whitening=gamma), bool(level > 0.5 and gamma and steepness(variances) >= FLAT)
