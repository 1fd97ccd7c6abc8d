"""A first UBM, grown by splitting Gaussians on a random sample of frames."""

import itertools
import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from speakerbox.ivectors.gmm import MIN_COUNT, Frames, Gmm, accumulate, split_frames, update, usable_variances
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

ITERATIONS_PER_SPLIT = 4
FRAMES_PER_GAUSSIAN = 300  # while growing; the rest of the sample would add time and little else


@dataclass(frozen=True)
class UbmStart:
    """A UBM grows to `num_gauss` on a sample of `num_frames`, and then has `num_iters_init` of EM on that sample."""

    num_gauss: int = 256
    num_frames: int = 200_000
    num_iters_init: int = 4
    seed: int = 0


def initial_gmm(chunks: Iterable[Frames], start: UbmStart) -> Gmm:
    """A diagonal mixture to start EM from. If the frames come with posteriors, it has a Gaussian for each class."""
    rng, chunks = np.random.default_rng(start.seed), iter(chunks)
    first = next(chunks, None)
    if first is None:
        raise InputError("there are no frames to train on")
    sample = sample_frames(itertools.chain([first], chunks), start.num_frames, rng)
    if first.posteriors is not None:
        return flat_gmm(sample, first.posteriors.shape[1], given_posteriors=True)
    return grow_gmm(sample, start.num_gauss, start.num_iters_init, rng)


def sample_frames(chunks: Iterable[Frames], size: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `size` frames, uniformly and in random order, by reservoir sampling."""
    reservoir, seen = np.empty((0, 0), np.float32), 0
    for x, _ in chunks:
        if not seen:
            reservoir = np.empty((size, x.shape[1]), np.float32)
        index = np.arange(seen, seen + len(x))
        place = np.where(index < size, index, (rng.random(len(x)) * (index + 1)).astype(np.int64))
        reservoir[place[place < size]] = x[place < size]
        seen += len(x)
    return reservoir.take(rng.permutation(min(seen, size)), axis=0)


def flat_gmm(sample: np.ndarray, size: int, given_posteriors: bool = False) -> Gmm:
    """`size` copies of the Gaussian that fits the sample."""
    mean, variances = sample.mean(axis=0, dtype=np.float64), usable_variances(sample.var(axis=0, dtype=np.float64))
    return Gmm(np.full(size, 1 / size), np.tile(mean, (size, 1)), np.tile(variances, (size, 1)), None, given_posteriors)


def grow_gmm(sample: np.ndarray, size: int, num_iters: int, rng: np.random.Generator) -> Gmm:
    """Split from one diagonal Gaussian up to `size`, then run `num_iters` of EM on the whole, shuffled, sample."""
    if len(sample) < MIN_COUNT * size:
        raise InputError(
            f"{size} Gaussians need at least {MIN_COUNT * size:.0f} frames, but there are {len(sample)}; "
            "use fewer Gaussians, or more frames and a larger sample"
        )
    gmm = flat_gmm(sample[: FRAMES_PER_GAUSSIAN * size], 1)
    while gmm.size < size:
        gmm = _split(gmm, min(size, max(gmm.size + 1, gmm.size * 3 // 2)), rng)
        gmm = _refine(gmm, sample[: FRAMES_PER_GAUSSIAN * max(gmm.size, 16)], ITERATIONS_PER_SPLIT)
    gmm = _refine(gmm, sample, num_iters)
    log.info("grew %d Gaussians on %d frames of %d dimensions", size, *sample.shape)
    return gmm


def _refine(gmm: Gmm, sample: np.ndarray, num_iters: int) -> Gmm:
    for _ in range(num_iters):
        gmm = update(gmm, accumulate(gmm, split_frames(Frames(sample))))
    return gmm


def _split(gmm: Gmm, size: int, rng: np.random.Generator) -> Gmm:
    """Halve the heaviest Gaussians, moving the halves about one standard deviation apart each way."""
    heavy = np.argsort(-gmm.weights, kind="stable")[: size - gmm.size]
    step = rng.standard_normal((len(heavy), gmm.dim)) * np.sqrt(gmm.covariances[heavy] / gmm.dim)
    weights, means = gmm.weights.copy(), gmm.means.copy()
    weights[heavy] /= 2
    means[heavy] += step
    return Gmm(
        np.concatenate([weights, weights[heavy]]),
        np.concatenate([means, gmm.means[heavy] - step]),
        np.concatenate([gmm.covariances, gmm.covariances[heavy]]),
    )
