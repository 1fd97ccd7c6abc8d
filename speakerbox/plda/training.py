"""PLDA from labels that are taken as true: the paper's model, or by default that model with shrinkage."""

import logging
from dataclasses import dataclass

import numpy as np

from speakerbox.plda.adaptation import adapted_covariances
from speakerbox.plda.denoising import denoise
from speakerbox.plda.em import plda_em
from speakerbox.plda.model import Covariances, Plda, diagonalise
from speakerbox.plda.shrinkage import COSINE, Shrinkage, choose_shrinkage, effective_rank
from speakerbox.plda.statistics import number_speakers, speaker_stats
from speakerbox.runtime.errors import InputError
from speakerbox.selftrain.presets import PRESETS
from speakerbox.vectors.transform import (
    BLOCK,
    DEAD,
    Transform,
    check_vectors,
    estimate_centring,
    estimate_whitening,
    scatter,
)

log = logging.getLogger(__name__)

LOPSIDED = 16  # an effective rank below that of speaker embeddings


@dataclass(frozen=True)
class PldaOptions:
    """None leaves a setting to the preset."""

    preset: str = "default"
    rank: int | None = None  # of the speaker subspace
    iterations: int | None = None  # of EM
    shrinkage: Shrinkage | None = None

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise InputError(f"the preset is default or paper, not {self.preset}")
        if any(value is not None and value < 1 for value in (self.rank, self.iterations)):
            raise InputError(f"expected a rank and iterations from 1 up, got {self.rank} and {self.iterations}")

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def transform(self, raw: np.ndarray, labelled: bool = False) -> Transform:
        """Whitening blows up the faint directions of neural embeddings, so the default does without it."""
        if self.paper:
            return estimate_whitening(raw)
        if labelled:  # true labels tell PLDA about channels and scales, unless a few directions set each length
            centring = estimate_centring(raw)
            if effective_rank(scatter(raw[:: len(raw) // 1000 + 1], centring.mean)) > LOPSIDED:
                return centring
        from speakerbox.selftrain.evidence import (
            estimate_channel_removal,  # these load numba
            estimate_evening,
        )

        return estimate_evening(raw) if labelled else estimate_channel_removal(raw)


def train_plda(
    raw: np.ndarray,
    labels: np.ndarray,
    options: PldaOptions | None = None,
    transform: Transform | None = None,
    adapt: Plda | None = None,
) -> Plda:
    """Train on raw vectors (N, D) and their speakers (N,), optionally blending in the out-of-domain model `adapt`."""
    raw, options = check_vectors(raw), options or PldaOptions()
    if len(labels) != len(raw):
        raise InputError(f"expected a label for each of the {len(raw)} vectors, got {len(labels)}")
    labels = number_speakers(np.asarray(labels))
    speakers = int(labels.max(initial=0)) + 1
    if speakers in (1, len(labels)):
        found, way = ("all have one label", "raise") if speakers == 1 else ("each has its own label", "lower")
        raise InputError(
            f"PLDA needs two speakers, one with several vectors, but of {len(labels)} vectors {found}. "
            f"If the labels are clusters, {way} the preference"
        )
    transform = transform or options.transform(raw, labelled=True)
    x = transform.apply(raw)
    stats = speaker_stats(x, labels)
    if np.trace(stats.total - stats.between) <= 1e-9 * np.trace(stats.total):
        raise InputError("no speaker has two vectors that differ, so there is no within-speaker variation to learn")
    prior = None if adapt is None else adapted_covariances(adapt, transform, stats.total / stats.size)

    preset = PRESETS[options.preset]
    rank, iterations = options.rank or preset.rank, options.iterations or preset.em_iterations
    covariances, objective = plda_em(stats, rank and min(rank, x.shape[1], speakers - 1), iterations)
    log.info("%d vectors of %d dimensions, %d speakers", *x.shape, speakers)
    spectrum = np.linalg.eigvalsh(stats.total)
    if dead := np.count_nonzero(spectrum <= DEAD * spectrum[-1]):
        log.info("their rank is %d: floored %d directions without variance", x.shape[1] - dead, dead)
    log.info("log-likelihood per vector by EM iteration: %s", " ".join(f"{value:.4f}" for value in objective))

    if options.shrinkage:
        shrinkage = options.shrinkage
    elif options.paper and prior is None:
        shrinkage = Shrinkage(0, 0)
        if stats.freedom < x.shape[1]:
            log.warning(
                "%d vectors of %d speakers show within-speaker variation in at most %d of %d dimensions, so scores "
                "will be poor; use --preset=default, or whiten with --dims",
                *(stats.size, speakers, stats.freedom, x.shape[1]),
            )
    else:
        covariances = denoise(covariances, stats.size, stats.freedom, stats.pairs, tell=True)
        shrinkage, reason = choose_shrinkage(x, labels, stats, prior)
        log.info("chose %s: %s", shrinkage, reason)
    return build_plda(raw, transform, stats.mean, covariances, shrinkage, prior, options.rank)


def build_plda(
    raw: np.ndarray,
    transform: Transform,
    mean: np.ndarray,
    covariances: Covariances,
    shrinkage: Shrinkage,
    prior: Covariances | None,
    rank: int | None,
) -> Plda:
    """The model, from estimates in the transformed space."""
    projection, psi = diagonalise(shrinkage.apply(covariances, prior))
    psi[rank or len(psi) :] = 0
    if shrinkage == COSINE and transform.length_norm:
        mean = np.zeros_like(mean)  # any other would change the order of the cosines
    centre = transform.mean.astype(raw.dtype)
    blocks = (raw[start : start + BLOCK] - centre for start in range(0, len(raw), BLOCK))
    variance = sum(float(np.vdot(block, block)) for block in blocks) / len(raw)
    return Plda(
        transform, mean, np.ascontiguousarray(projection), psi, input_variance=variance if variance < np.inf else 0
    )
