"""The total-variability model: i-vector extraction, and training by EM with minimum divergence.

An utterance's Gaussian c has mean mu_c + T_c w, where w ~ N(0, I) has R dimensions. Everything here is in the space
where each Gaussian has zero mean and unit covariance. Given statistics N_c and F_c, w has

    precision  L = I + sum_c N_c T_c' T_c        mean  L^-1 b,  with b = sum_c T_c' F_c

and that mean is the i-vector. The log-likelihood exceeds that of T = 0 by (b' L^-1 b - log det L) / 2.
Symmetric R x R matrices are packed, which halves the largest arrays and the products over them.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from speakerbox.ivectors import baum_welch, gmm
from speakerbox.ivectors.baum_welch import BATCH_UTTERANCES, Statistics, Utterance
from speakerbox.ivectors.gmm import Gmm
from speakerbox.ivectors.linalg import add_product, invert, pack, solve, unpack
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import for_each_span, num_threads, spans, thread_map

log = logging.getLogger(__name__)

MIN_COUNT = 1e-3  # a Gaussian that all utterances together use less keeps its T_c


@dataclass(frozen=True, eq=False)
class Extractor:
    """A UBM and the total-variability matrix T, float32 (C, D, R), in the UBM's whitened space."""

    ubm: Gmm
    matrix: np.ndarray

    @property
    def rank(self) -> int:
        return self.matrix.shape[2]


@dataclass(eq=False)
class ExtractorAccumulator:
    """Sums over utterances."""

    counts: np.ndarray  # (C,) N_c
    weighted_moments: np.ndarray  # (C, R(R+1)/2) N_c E[w w']
    cross: np.ndarray  # (R, C D) E[w] F'
    moments: np.ndarray  # (R(R+1)/2,) E[w w']
    num_utterances: int
    log_likelihood: float

    def __iadd__(self, other: ExtractorAccumulator) -> ExtractorAccumulator:
        """In place, because at full size one accumulator takes most of a gigabyte."""
        self.counts += other.counts
        self.weighted_moments += other.weighted_moments
        self.cross += other.cross
        self.moments += other.moments
        self.num_utterances += other.num_utterances
        self.log_likelihood += other.log_likelihood
        return self

    @property
    def objective(self) -> float:
        """Log-likelihood per frame, above that of the UBM's means."""
        return self.log_likelihood / max(self.counts.sum(), 1)


def check_rank(ubm: Gmm, rank: int) -> None:
    if rank > ubm.size * ubm.dim:
        raise InputError(f"i-vector dimension {rank} exceeds the UBM's {ubm.size} Gaussians x {ubm.dim} dimensions")


def random_extractor(ubm: Gmm, rank: int, seed: int = 0) -> Extractor:
    check_rank(ubm, rank)
    matrix = np.random.default_rng(seed).standard_normal((ubm.size, ubm.dim, rank), np.float32)
    matrix *= 0.1 / rank**0.5
    return Extractor(ubm, matrix)


def memory_needed(ubm: Gmm, rank: int, training: bool) -> int:
    """Roughly the peak in bytes. It does not depend on the number of utterances."""
    packed, supervector = rank * (rank + 1) // 2, ubm.size * ubm.dim
    model, batch = ubm.size * packed + supervector * rank, BATCH_UTTERANCES * (packed + supervector)
    if training:
        return 4 * (2 * model + (num_threads() + 2) * batch) + baum_welch.memory_needed(ubm)
    frames = (num_threads() + 3) * BATCH_UTTERANCES // 2 * baum_welch.UTTERANCE_BYTES
    alignment = gmm.memory_needed(ubm.size, ubm.dim, ubm.full, ubm.given_posteriors)
    return 4 * (model + supervector * rank + num_threads() * batch // 2) + frames + alignment


def _stack_size(rank: int) -> int:
    """R x R matrices for a thread to take at once: enough to hide the interpreter, few enough to stay in cache."""
    return min(128, max(4, 2**21 // rank**2))


def _gram(extractor: Extractor) -> np.ndarray:
    """T_c' T_c for each Gaussian, packed."""
    T, R = extractor.matrix, extractor.rank
    gram = np.empty((len(T), R * (R + 1) // 2), np.float32)

    def fill(part: slice) -> None:
        gram[part] = pack(T[part].mT @ T[part])

    for_each_span(fill, len(T), _stack_size(R), least=1)
    return gram


def _precisions(gram: np.ndarray, counts: np.ndarray, rank: int) -> Iterator[tuple[slice, np.ndarray]]:
    """L for a batch, a few utterances at a time."""
    packed = counts @ gram
    for rows in spans(len(counts), _stack_size(rank)):
        L = unpack(packed[rows], rank)
        L.reshape(-1, rank * rank)[:, :: rank + 1] += 1
        yield rows, L


def _projection(extractor: Extractor) -> np.ndarray:
    """The matrix that takes an utterance's `raw_sums` to b. It does the centring and whitening too."""
    ubm, T = extractor.ubm, extractor.matrix
    projection = np.zeros((ubm.size, baum_welch.sums_width(ubm), extractor.rank), np.float32)
    whitened = projection[:, 1 : 1 + ubm.dim]
    if ubm.full:
        np.matmul(ubm.whiteners, T, out=whitened)
    else:
        np.multiply(ubm.whiteners[:, :, None], T, out=whitened)
    projection[:, :1] = -ubm.centred_means[:, None] @ whitened
    return projection.reshape(-1, extractor.rank)


def extract(extractor: Extractor, utterances: Iterable[Utterance]) -> Iterator[tuple[list[str], np.ndarray]]:
    """Stream the utterances' ids and i-vectors, in batches."""
    gram, projection = _gram(extractor), _projection(extractor)

    def one_batch(batch: list[Utterance]) -> tuple[list[str], np.ndarray]:
        sums = baum_welch.raw_sums(extractor.ubm, batch)
        b, counts = sums.reshape(len(batch), -1) @ projection, sums[:, :, 0].copy()
        del sums
        w = [solve(L, b[rows]) for rows, L in _precisions(gram, counts, extractor.rank)]
        return [key for key, _ in batch], np.concatenate(w)

    return thread_map(one_batch, baum_welch.batched(utterances, BATCH_UTTERANCES // 2))


def accumulate(extractor: Extractor, batches: Iterable[Statistics]) -> ExtractorAccumulator:
    """The E step."""
    C, D, R = extractor.matrix.shape
    P = R * (R + 1) // 2
    total = ExtractorAccumulator(
        np.zeros(C), np.zeros((C, P), np.float32), np.zeros((R, C * D), np.float32), np.zeros(P), 0, 0.0
    )
    gram = _gram(extractor)

    def one_batch(stats: Statistics) -> tuple[Statistics, np.ndarray, np.ndarray, float]:
        U, log_likelihood = len(stats.counts), 0.0
        w, moments = np.empty((U, R), np.float32), np.empty((U, P), np.float32)  # E[w] and E[w w']
        b = stats.first.reshape(U, -1) @ extractor.matrix.reshape(-1, R)
        for rows, L in _precisions(gram, stats.counts, R):
            log_det = invert(L)
            moments[rows] = pack(L)
            w[rows] = (b[rows, None] @ unpack(moments[rows], R))[:, 0]
            moments[rows] += pack(w[rows, :, None] * w[rows, None])
            log_likelihood += 0.5 * (float((b[rows] * w[rows]).sum(dtype=np.float64)) - log_det)
        return stats, w, moments, log_likelihood

    # The threads share one accumulator, which this loop fills in order.
    for stats, w, moments, log_likelihood in thread_map(one_batch, batches):
        add_product(total.weighted_moments, stats.counts.T, moments)
        add_product(total.cross, w.T, stats.first.reshape(len(w), -1))
        total.counts += stats.counts.sum(axis=0, dtype=np.float64)
        total.moments += moments.sum(axis=0)
        total.num_utterances += len(w)
        total.log_likelihood += log_likelihood
    return total


def update(extractor: Extractor, stats: ExtractorAccumulator) -> Extractor:
    """The M step, T_c = (sum F_c E[w]') (sum N_c E[w w'])^-1, then minimum divergence.

    The prior that fits best is N(0, mean E[w w']). Multiplying T by that covariance's Cholesky factor gives the same
    likelihood with the prior still N(0, I), and makes EM converge in a few iterations.
    """
    if not stats.num_utterances:
        raise InputError("there are no utterances to train on")
    C, D, R = extractor.matrix.shape
    prior_root = np.linalg.cholesky(unpack(stats.moments[None] / stats.num_utterances, R)[0]).astype(np.float32)
    cross = stats.cross.T.reshape(C, D, R)
    matrix = np.empty_like(extractor.matrix)

    def fill(part: slice) -> None:
        unused = stats.counts[part] < MIN_COUNT
        A = unpack(stats.weighted_moments[part], R)
        A[unused] = np.eye(R)
        invert(A)
        T = np.ascontiguousarray(cross[part]) @ unpack(pack(A), R)
        T[unused] = extractor.matrix[part][unused]
        matrix[part] = T @ prior_root

    for_each_span(fill, C, _stack_size(R), least=1)
    return Extractor(extractor.ubm, matrix)


def log_step(extractor: Extractor, stats: ExtractorAccumulator, prefix: str = "") -> None:
    log.info("%slog-likelihood gain %.5f a frame over %d utterances", prefix, stats.objective, stats.num_utterances)
    if stats.num_utterances < extractor.rank:
        log.warning(
            "%d utterances cannot fill %d dimensions; use fewer dimensions",
            stats.num_utterances,
            extractor.rank,
        )
