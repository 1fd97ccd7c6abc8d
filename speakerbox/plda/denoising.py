"""Drop the shape of a within-speaker covariance when sampling noise explains it.

Cross-validation cannot see this noise in clusters: a model that follows it picks the members that confirm it. Where
cosine scoring is already near the best possible, the loop would otherwise end far behind it.
"""

import logging

import numpy as np

from speakerbox.plda.model import Covariances, isotropic
from speakerbox.vectors.transform import principal_axes

log = logging.getLogger(__name__)

MOSTLY_NOISE = 0.85  # smoothing starts where noise is this share of the shape, and is complete where it is all
EDGE = 0.9  # a variance under this share of the least that noise gives is real


def denoise(
    covariances: Covariances, size: int, freedom: float, pairs: float, level: int = logging.INFO
) -> Covariances:
    """Move `within` to its best fit a I + b total if the rest is noise, and then take the noise out of the total too.

    Of `size` vectors, `within` has `freedom` vectors' worth, and `pairs` ordered pairs share a speaker.
    """
    between, within = covariances
    total = between + within
    share, tilt = np.trace(within) / np.trace(total), total - isotropic(total)
    spread = max(np.vdot(tilt, tilt), 1e-300)
    smooth = isotropic(within) + np.clip(np.vdot(within, tilt) / spread, 0, share) * tilt
    noise, shape = _error(within) / freedom, np.sum((within - smooth) ** 2)
    if noise <= MOSTLY_NOISE * shape or _has_steady_direction(within, smooth, total, freedom):
        return covariances
    weight = (noise / max(shape, noise) - MOSTLY_NOISE) / (1 - MOSTLY_NOISE)
    change = weight * (smooth - within)
    # Part of the noise is in the total too, and so never entered `between`.
    smoothed = between - (1 - freedom / size) * change, within + change
    flatten = weight * min((_error(total) / size + _error(between) * pairs / size**2) / spread, 1)  # Ledoit and Wolf
    message = "dropped as sampling noise: %.0f%% of the within-speaker covariance's own shape, %.0f%% of the total's"
    log.log(level, message, 100 * weight, 100 * flatten)
    return Covariances(*((1 - flatten) * covariance + flatten * isotropic(covariance) for covariance in smoothed))


def _error(covariance: np.ndarray) -> float:
    """The expected squared error of one Gaussian vector's outer product, as an estimate of its covariance."""
    return float(np.trace(covariance) ** 2 + np.vdot(covariance, covariance))


def _has_steady_direction(within: np.ndarray, smooth: np.ndarray, total: np.ndarray, freedom: float) -> bool:
    """Whether speakers vary less in some direction than Marchenko and Pastur's law allows.

    A few such directions add little to the squared error, but decide the scores.
    """
    variances, axes = principal_axes(total, floor=1e-5)
    axes = axes / np.sqrt(np.minimum(np.einsum("dk,dk->k", axes, smooth @ axes), variances))
    ratios = np.linalg.eigvalsh(axes.T @ within @ axes)
    return len(ratios) < freedom and ratios[0] < EDGE * ratios.mean() * (1 - np.sqrt(len(ratios) / freedom)) ** 2
