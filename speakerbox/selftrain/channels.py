"""Telling a strong direction that carries a shared channel from one that carries the voice, as gender does."""

import logging
import math

import numpy as np

from speakerbox.plda.shrinkage import FLAT
from speakerbox.vectors.pooling import Pooled
from speakerbox.vectors.similarity import best_matches
from speakerbox.vectors.transform import Spectrum, length_normalise, steepness

log = logging.getLogger(__name__)

SAMPLE = 20_000  # vectors, among which the neighbours of so many queries are looked for
QUERIES = 3000


def without_channels(x: Pooled) -> np.ndarray | None:
    """An orthonormal basis of the directions to cluster in, or None for all.

    Left in, a channel would choose the first links, PLDA would find it constant, and it would choose the rest.
    """
    if not 4 <= x.transform.output_dim < len(x) / 2:
        return None
    sample = x[np.arange(0, len(x), len(x) // SAMPLE + 1)]
    sample -= sample.mean(axis=0)
    spectrum = Spectrum.of((sample.T @ sample).astype(np.float64), len(sample))
    if steepness(spectrum.variances) < FLAT or not len(
        found := _channels(sample @ spectrum.capping().astype(np.float32))
    ):
        return None
    log.info("clustering without %d strong directions on which neighbours disagree, as on channels", len(found))
    return np.delete(spectrum.axes, found, axis=1)


def _channels(z: np.ndarray) -> np.ndarray:
    """Given vectors on their principal axes, the strongest last.

    Neighbours that are found from the weaker three quarters alone agree on the voice, and on a channel only by chance.
    """
    weak, rows = z.shape[1] - z.shape[1] // 4, np.arange(0, len(z), len(z) // QUERIES + 1)
    u = length_normalise(z[:, :weak])
    nearest = best_matches(u[rows], u, np.zeros(len(u), np.float32), 256, barred=rows)[0]
    a, b = z[rows, weak:], z[nearest, weak:]
    agreement, noise = 2 * (a * b).sum(axis=0) / ((a * a + b * b).sum(axis=0) + 1e-30), len(rows) ** -0.5
    usual = np.quantile(agreement, 0.75)
    if agreement.sum() <= 4 * noise * np.sqrt(len(agreement)) or usual <= 0:
        return np.arange(0)
    # Channels lie side by side in the spectrum, so faint agreement is judged over runs long enough to measure it.
    width = min(math.ceil((12 * noise / usual) ** 2), len(agreement))
    low = np.flatnonzero(
        np.convolve(np.convolve(agreement, np.ones(width) / width, "valid") < usual / 4, np.ones(width))
    )
    return weak + low[low > np.median(np.flatnonzero(agreement >= usual))]  # weaker ones than the voice do no harm
