"""Gaussian mixtures as universal background models (UBMs): frame posteriors and one step of EM.

Symbols: C Gaussians, D feature dimensions, n frames. Work on frames is float32, about the mixture's mean; sums over
blocks of frames are float64. Logarithms of densities are to base 2, because exp2 takes half the time of exp.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from speakerbox.ivectors.batching import grouped
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import num_threads, spans, thread_map

log = logging.getLogger(__name__)

CHUNK_FRAMES = 8192  # what one thread takes at a time
NUM_SELECTED = 20  # full-covariance Gaussians evaluated for each frame
VARIANCE_FLOOR = 1e-3  # as a share of the variance of all frames
MIN_COUNT = 10.0  # a Gaussian with fewer frames keeps its mean and covariance
LOG2_RANGE = np.float32(-60), np.float32(100)  # keeps exp2 and the products after it clear of subnormals and infinity
SAFE_TOTALS = 2.0**-25, 2.0**99  # between these, clipping to that range has changed no posterior
LOG_2 = math.log(2)
MIN_FULL_POSTERIOR = 1e-6  # frames below this are left out of a full second-order sum


class Frames(NamedTuple):
    """Features (n, D), with posteriors (n, C) if something other than the UBM aligns them."""

    features: np.ndarray
    posteriors: np.ndarray | None = None

    def cut(self, rows: slice) -> Frames:
        return Frames(self.features[rows], None if self.posteriors is None else self.posteriors[rows])


def join_frames(parts: Sequence[Frames]) -> Frames:
    posteriors = [part.posteriors for part in parts if part.posteriors is not None]
    return Frames(np.concatenate([part.features for part in parts]), np.concatenate(posteriors) if posteriors else None)


def frame_chunks(utterances: Iterable[tuple[str, Frames]], subsample: int = 1) -> Iterator[Frames]:
    """Every `subsample`th frame of each utterance, in chunks of even size however long the utterances are."""
    # Joining copies, which lets go of the frames in between.
    parts = (join_frames([frames.cut(slice(None, None, subsample))]) for _, frames in utterances)
    for group in grouped(parts, lambda part: len(part.features), 8 * CHUNK_FRAMES):
        yield from split_frames(join_frames(group))


def split_frames(frames: Frames) -> list[Frames]:
    return [frames.cut(rows) for rows in spans(len(frames.features), CHUNK_FRAMES)]


@dataclass(frozen=True, eq=False)
class Gmm:
    """A mixture with `covariances` (C, D) if diagonal, or (C, D, D) if full.

    A full mixture evaluates only the Gaussians that its diagonal `selector` ranks best for a frame. The selector stays
    fixed during training, so EM has one objective throughout. With `given_posteriors`, the Gaussians describe classes,
    such as phone states, whose posteriors come with the frames.
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    selector: Gmm | None = None
    given_posteriors: bool = False

    @property
    def size(self) -> int:
        return self.means.shape[0]

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @property
    def full(self) -> bool:
        return self.covariances.ndim == 3

    @cached_property
    def block_size(self) -> int:
        """Frames to align at once: what fits the cache if diagonal, or enough to give each Gaussian some if full."""
        return CHUNK_FRAMES if self.full else max(256, 2**18 // max(self.size, 128))

    @cached_property
    def centre(self) -> np.ndarray:
        return (self.weights @ self.means).astype(np.float32)

    @cached_property
    def _centres(self) -> np.ndarray:
        """A row for each frame of two blocks: numpy broadcasts over short rows slowly."""
        return np.tile(self.centre, (2 * self.block_size, 1))

    @cached_property
    def centred_means(self) -> np.ndarray:
        return (self.means - self.centre).astype(np.float32)

    @cached_property
    def whiteners(self) -> np.ndarray:
        """W_c with W_c' Sigma_c W_c = I, shaped like `covariances`."""
        if self.full:
            return np.linalg.inv(np.linalg.cholesky(self.covariances)).mT.astype(np.float32, order="C")
        return (self.covariances**-0.5).astype(np.float32)

    @cached_property
    def _standardisers(self) -> np.ndarray:
        """For a full mixture, the matrices that take a row (1, x) to (x - mu_c) W_c, with zeros to pad it for BLAS."""
        matrices = np.concatenate([-self.centred_means[:, None] @ self.whiteners, self.whiteners], axis=1)
        return np.pad(matrices, ((0, 0), (0, 0), (0, -self.dim % 16)))

    @cached_property
    def _log_peaks(self) -> np.ndarray:
        log_det = np.linalg.slogdet(self.covariances)[1] if self.full else np.log(self.covariances).sum(axis=1)
        return np.log(self.weights) - 0.5 * (log_det + self.dim * np.log(2 * np.pi))

    @cached_property
    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """A diagonal Gaussian's log density is linear in (1, x, x^2).

        Returns the (1 + 2D) coefficients of the one Gaussian that fits the whole mixture, and the (1 + 2D, C) of each
        Gaussian less those. Relative to it nearly all densities fit float32, which saves finding each frame's best.
        """
        mu, precision = self.means - self.centre, 1 / self.covariances
        constant = self._log_peaks - 0.5 * (mu**2 * precision).sum(axis=1)
        each = np.column_stack([constant, mu * precision, -0.5 * precision]) / LOG_2
        variances = self.weights @ (self.covariances + mu**2)
        whole = (
            -0.5 * np.concatenate([[np.log(2 * np.pi * variances).sum()], np.zeros(self.dim), 1 / variances]) / LOG_2
        )
        return whole.astype(np.float32), (each - whole).T.astype(np.float32, order="C")

    def expand(self, features: np.ndarray) -> np.ndarray:
        """Rows (1, x, x^2), with x measured from the centre."""
        powers = np.empty((len(features), 1 + 2 * self.dim), np.float32)
        powers[:, 0] = 1
        centres = self._centres[: len(features)] if len(features) <= len(self._centres) else self.centre
        powers[:, 1 : 1 + self.dim] = x = features - centres
        powers[:, 1 + self.dim :] = np.square(x, out=x)
        return powers

    def align(self, frames: Frames) -> Alignment:
        powers = self.expand(frames.features)
        if frames.posteriors is not None:
            return Alignment(frames.posteriors, frames.posteriors.sum(axis=1), powers, np.zeros(len(powers)))
        if self.selector is not None:
            return self._align_full(frames.features, powers, self.selector)
        relative = self.coefficients[1]
        gamma, offsets = powers @ relative, np.zeros(len(powers), np.float32)
        total = _exponentiate(gamma)
        if (odd := total.clip(*SAFE_TOTALS) != total).any():
            again = powers[odd] @ relative
            best = again.max(axis=1)
            again -= best[:, None]
            total[odd] = _exponentiate(again)
            gamma[odd] = again
            offsets[odd] = best
        return Alignment(gamma, total, powers, offsets)

    def log_likelihood(self, alignment: Alignment) -> float:
        logs = alignment.offsets + np.log2(alignment.total)
        if not self.full:
            logs += alignment.powers @ self.coefficients[0]
        return LOG_2 * float(logs.sum(dtype=np.float64))

    def _align_full(self, features: np.ndarray, powers: np.ndarray, selector: Gmm) -> Alignment:
        rough = selector.expand(features) @ selector.coefficients[1]
        k = max(self.size - NUM_SELECTED, 0)
        selected = np.flatnonzero(rough >= np.partition(rough, k, axis=1)[:, k, None])
        rows, gaussians = _row_and_column(selected, self.size)
        x, logs = np.ascontiguousarray(powers[:, : 1 + self.dim]), np.empty(len(selected), np.float32)
        for c, pairs in _pairs_by_gaussian(gaussians):
            y = x.take(rows.take(pairs), axis=0) @ self._standardisers[c]
            logs[pairs] = np.vecdot(y, y)
        logs = (self._log_peaks / LOG_2).astype(np.float32).take(gaussians) - 0.5 / LOG_2 * logs
        starts = np.searchsorted(rows, np.arange(len(x)))
        best = np.maximum.reduceat(logs, starts)
        values = np.exp2(np.maximum(logs - best.take(rows), LOG2_RANGE[0]))
        rough[:] = 0
        rough.ravel()[selected] = values
        return Alignment(rough, np.add.reduceat(values, starts), powers, best)


def _exponentiate(logs: np.ndarray) -> np.ndarray:
    """In place. Returns each row's sum."""
    np.exp2(logs.clip(*LOG2_RANGE, out=logs), out=logs)
    return logs @ np.ones(logs.shape[1], np.float32)


def _row_and_column(places: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    rows = places // width  # several times quicker than divmod
    return rows, places - rows * width


def _pairs_by_gaussian(gaussians: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each Gaussian in a list, with the places where it occurs."""
    order = np.argsort(gaussians.astype(np.min_scalar_type(gaussians.max(initial=0))), kind="stable")  # a radix sort
    return ((c, pairs) for c, pairs in enumerate(np.split(order, np.cumsum(np.bincount(gaussians)))) if len(pairs))


class Alignment(NamedTuple):
    """Posteriors are `gamma / total`. They are kept apart because scaling the narrower `powers` costs less."""

    gamma: np.ndarray  # (n, C)
    total: np.ndarray  # (n,)
    powers: np.ndarray  # (n, 1 + 2D), from Gmm.expand
    offsets: np.ndarray  # (n,): log2 of the factor by which a frame's row was scaled down

    def sums(self, width: int) -> np.ndarray:
        """(C, width): the posterior-weighted sums of the first powers."""
        return self.gamma.T @ (self.powers[:, :width] * (1 / self.total)[:, None])


@dataclass(frozen=True, eq=False)
class GmmAccumulator:
    """Posterior-weighted sums of 1, x and x^2 (or x x'), with x measured from the mixture's centre."""

    counts: np.ndarray
    first: np.ndarray
    second: np.ndarray
    log_likelihood: float

    def __add__(self, other: GmmAccumulator) -> GmmAccumulator:
        if self.second.shape != other.second.shape:
            raise InputError("some accumulators are for diagonal covariances and some for full ones")
        return GmmAccumulator(
            self.counts + other.counts,
            self.first + other.first,
            self.second + other.second,
            self.log_likelihood + other.log_likelihood,
        )

    @property
    def num_frames(self) -> int:
        return round(self.counts.sum())

    @property
    def starved(self) -> np.ndarray:
        """Which Gaussians have too few frames to estimate a covariance."""
        return self.counts < max(MIN_COUNT, 2 * self.first.shape[1] if self.second.ndim == 3 else 0)

    @property
    def objective(self) -> float:
        """Log-likelihood per frame."""
        return self.log_likelihood / max(self.num_frames, 1)


def accumulate(gmm: Gmm, chunks: Iterable[Frames], full: bool = False) -> GmmAccumulator:
    """The E step over a stream of frames. `full` gathers what full covariances need, as a full mixture always does."""
    full, C, D = full or gmm.full, gmm.size, gmm.dim

    def one_chunk(chunk: Frames) -> GmmAccumulator:
        sums, log_likelihood = np.zeros((C, 1 + 2 * D)), 0.0
        outer = np.zeros((C, D, D) if full else 0)
        for rows in spans(len(chunk.features), CHUNK_FRAMES if full else gmm.block_size):
            alignment = gmm.align(chunk.cut(rows))
            sums += alignment.sums(sums.shape[1])
            if not gmm.given_posteriors:
                log_likelihood += gmm.log_likelihood(alignment)
            if full:
                _add_outer_products(outer, alignment)
        return GmmAccumulator(sums[:, 0], sums[:, 1 : 1 + D], outer if full else sums[:, 1 + D :], log_likelihood)

    return sum(thread_map(one_chunk, chunks), start=one_chunk(Frames(np.empty((0, D)))))


def _add_outer_products(outer: np.ndarray, alignment: Alignment) -> None:
    gamma, total, powers, _ = alignment
    x = np.ascontiguousarray(powers[:, 1 : 1 + outer.shape[1]])
    rows, gaussians = _row_and_column(np.flatnonzero(gamma > MIN_FULL_POSTERIOR * total[:, None]), len(outer))
    roots = np.sqrt(gamma[rows, gaussians] / total[rows])
    for c, pairs in _pairs_by_gaussian(gaussians):
        y = x.take(rows[pairs], axis=0)
        y *= roots[pairs, None]
        outer[c] += y.T @ y


def update(gmm: Gmm, stats: GmmAccumulator) -> Gmm:
    """The M step. The floors depend on the frames alone, so they never make the likelihood fall."""
    if not stats.num_frames:
        raise InputError("there are no frames to train on")
    full, total = stats.second.ndim == 3, stats.counts.sum()
    n = np.maximum(stats.counts, 1e-10)[:, None]
    mu = stats.first / n
    squares = stats.second.diagonal(axis1=1, axis2=2) if full else stats.second
    floor = VARIANCE_FLOOR * usable_variances(squares.sum(axis=0) / total - (stats.first.sum(axis=0) / total) ** 2)
    previous, selector = gmm.covariances, gmm.selector
    if full:
        unit = np.sqrt(np.outer(floor, floor))
        values, vectors = np.linalg.eigh((stats.second / n[:, None] - mu[:, :, None] * mu[:, None]) / unit)
        covariances = (vectors * np.maximum(values, 1)[:, None]) @ vectors.mT * unit
        if not gmm.full:
            previous, selector = previous[:, None] * np.eye(gmm.dim), None if gmm.given_posteriors else gmm
    else:
        covariances = np.maximum(stats.second / n - mu**2, floor)
    means = mu + gmm.centre
    starved = stats.starved
    means[starved], covariances[starved] = gmm.means[starved], previous[starved]
    return Gmm(n[:, 0] / n.sum(), means, covariances, selector, gmm.given_posteriors)


def log_step(gmm: Gmm, stats: GmmAccumulator, prefix: str = "") -> None:
    measure = "given posteriors" if gmm.given_posteriors else f"log-likelihood {stats.objective:.5f} a frame"
    starved = np.count_nonzero(stats.starved)
    log.info("%s%s over %d frames; %d Gaussians with too few frames", prefix, measure, stats.num_frames, starved)


def memory_needed(size: int, dim: int, full: bool, given_posteriors: bool, sample_frames: int = 0) -> int:
    """Roughly the peak in bytes, with the interpreter. It does not depend on the number of utterances."""
    threads = num_threads()
    frames = 4 * (2 * sample_frames * dim + (24 + 4 * threads) * CHUNK_FRAMES * (dim + size * given_posteriors))
    covariances = 8 * size * dim**2 * (threads + 6) + 4 * size * CHUNK_FRAMES * 3 * threads if full else 0
    return 80 * 2**20 + frames + covariances


def usable_variances(variances: np.ndarray) -> np.ndarray:
    """Give a constant feature unit variance, where its own would make every density infinite."""
    return np.where(variances > max(1e-12 * variances.max(), 1e-30), variances, 1.0)
