"""Soft cluster memberships under a PLDA model, each vector judged by clusters that it does not itself support.

Hard clusters confirm the similarity that made them. Here a vector's weight in a cluster is its posterior probability
given the cluster's other members, so chance groupings dissolve, and a vector that fits nowhere stays alone.
"""

from dataclasses import dataclass

import numpy as np

from speakerbox.plda.denoising import denoise
from speakerbox.plda.model import Covariances
from speakerbox.plda.statistics import split_total
from speakerbox.runtime.jit import kernel
from speakerbox.runtime.threads import spans, thread_map

CANDIDATES = 8  # clusters that a vector can belong to at one time
STEP = 0.7  # all vectors move at once, and full steps would make pairs swap places for ever
ROWS = 2048


@dataclass(frozen=True)
class Memberships:
    """Vector i belongs to cluster index[i, c] with probability weight[i, c], and with the rest stands alone."""

    index: np.ndarray  # (N, C) int32
    weight: np.ndarray  # (N, C) float32
    reliability: np.ndarray  # (N,) float32: what each vector counts for in a cluster

    @classmethod
    def from_labels(cls, labels: np.ndarray, reliability: np.ndarray) -> "Memberships":
        weight = np.ones((len(labels), 1), np.float32)
        return cls(labels.astype(np.int32)[:, None], weight, reliability.astype(np.float32))

    @property
    def votes(self) -> np.ndarray:
        return self.weight * self.reliability[:, None]

    def counts(self, power: int = 1) -> np.ndarray:
        return np.bincount(self.index.ravel(), self.votes.ravel() ** power)

    def sums(self, x: np.ndarray) -> np.ndarray:
        sums = np.zeros((self.index.max() + 1, x.shape[1]), np.float32)
        _accumulate(x, self.index, self.votes, sums)
        return sums

    def labels(self) -> np.ndarray:
        """Each vector's likeliest cluster, or one of its own."""
        rows, best = np.arange(len(self.index)), self.weight.argmax(axis=1)
        alone = self.weight[rows, best] < 1 - self.weight.sum(axis=1)
        return np.where(alone, -1 - rows, self.index[rows, best])

    def covariances(self, x: np.ndarray, total: np.ndarray, tell: bool = False) -> Covariances | None:
        """Moment estimates for centred x, or None if next to no vector has company."""
        counts = self.counts()
        alive = counts > 1e-3
        own = self.counts(2)[alive] / counts[alive]
        freedom = np.sum(counts[alive] - own)
        if freedom < 1 or counts.max() < 1:
            return None
        votes = self.votes
        mass = votes.sum(axis=1)
        root = np.sqrt(mass)[:, None]
        means = self.sums(x)[alive] / np.sqrt(counts[alive, None]).astype(np.float32)

        def gram(rows: slice) -> np.ndarray:
            weighted = x[rows] * root[rows]
            return (weighted.T @ weighted).astype(np.float64)

        within = (sum(thread_map(gram, spans(len(x), ROWS))) - means.T @ means) / freedom
        # That is x^T A x / tr(A), as noisy as tr(A)^2 / tr(A^2) vectors: more than `freedom` where weights are soft.
        squares = mass @ (mass - 2 * np.sum(votes**2 / np.maximum(counts, 1e-3)[self.index], axis=1)) + own @ own
        freedom = freedom**2 / max(squares, freedom**2 / len(x))
        return denoise(split_total(total, within), len(x), freedom, counts @ counts - self.counts(2).sum(), tell)

    def with_candidates(self, z: np.ndarray, psi: np.ndarray, fixed: np.ndarray) -> "Memberships":
        """List each vector's nearest clusters afresh, carrying its weights over. `fixed` rows keep their cluster."""
        counts = self.counts()
        alive = np.flatnonzero(counts > 0.5)
        means = self.sums(z)[alive] * (psi / (1 + counts[alive, None] * psi)).astype(np.float32)
        offset = -np.einsum("kd,kd->k", means, means) / 2
        nearest = np.empty((len(z), min(CANDIDATES, len(alive))), np.int32)
        list(thread_map(lambda rows: _largest(z[rows] @ means.T, offset, nearest[rows]), spans(len(z), ROWS // 4)))
        index = alive[nearest].astype(np.int32)
        index[fixed] = self.index[fixed, :1]
        weight = np.einsum("icd,id->ic", index[:, :, None] == self.index[:, None, :], self.weight)
        weight[fixed] = np.arange(index.shape[1]) == 0
        return Memberships(index, weight, self.reliability)

    def updated(self, z: np.ndarray, psi: np.ndarray, fixed: np.ndarray, singletons: int) -> "Memberships":
        """One step toward the leave-one-out posteriors of projected vectors z, if about `singletons` stand alone."""
        counts, sums, votes, psi = self.counts(), self.sums(z), self.votes, psi.astype(np.float32)
        ratio = np.empty(votes.shape, np.float32)

        def score(rows: slice) -> None:
            _predictive(z[rows], psi, counts, sums, self.index[rows], votes[rows], ratio[rows])

        list(thread_map(score, spans(len(z), ROWS)))
        others = np.maximum(counts[self.index] - votes, 1e-9)
        # The ratio's log-determinant depends on the count alone.
        grid = np.geomspace(1e-3, counts.max() + 1, 200)[:, None]
        ratio += np.interp(others, grid[:, 0], (np.log1p(psi) - np.log1p(psi / (1 + grid * psi))).sum(axis=1) / 2)
        # PLDA is overconfident, and at full strength keeps one speaker's sessions apart. Scale its evidence so that a
        # typical member has just what it takes to pick one cluster of the many: parts of a speaker then merge.
        typical = np.average(ratio, weights=votes * (others > 0.5) + 1e-12)
        # Where many stand alone, speakers are small, and there is more to lose than to merge.
        needed = (1 + singletons / len(z)) * np.log1p(np.count_nonzero(counts > 0.5))
        temper = needed / max(typical, needed)
        evidence = temper * ratio + np.log(others)  # larger clusters are likelier, as in a Dirichlet process
        alone = temper * np.log1p(3 * singletons)
        posterior = np.exp(evidence - np.logaddexp(np.logaddexp.reduce(evidence, axis=1), alone)[:, None])
        weight = (self.weight + STEP * (posterior - self.weight)).astype(np.float32)
        weight[weight < 0.005] = 0
        weight[fixed] = self.weight[fixed]
        return Memberships(self.index, weight, self.reliability)


@kernel(fastmath=True)
def _accumulate(x: np.ndarray, index: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(x)):
        for c in range(index.shape[1]):
            vote, total, row = votes[i, c], sums[index[i, c]], x[i]
            if vote > 0:
                for d in range(len(row)):
                    total[d] += vote * row[d]


@kernel
def _largest(scores: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    """The columns of each row's largest scores + offset."""
    kept = np.empty(out.shape[1], np.float32)
    for i in range(len(scores)):
        kept[:] = -np.inf
        least = kept[-1]
        for k in range(scores.shape[1]):
            value = scores[i, k] + offset[k]
            if value > least:
                c = len(kept) - 1
                while c > 0 and kept[c - 1] < value:
                    kept[c], out[i, c] = kept[c - 1], out[i, c - 1]
                    c -= 1
                kept[c], out[i, c] = value, k
                least = kept[-1]


@kernel(fastmath=True)
def _predictive(
    z: np.ndarray,
    psi: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    index: np.ndarray,
    votes: np.ndarray,
    out: np.ndarray,
) -> None:
    """The quadratic part of Eq. 5 for vector i against the other members of each of its candidate clusters."""
    one = np.float32(1)
    for i in range(len(z)):
        row, unrelated = z[i], np.float32(0)
        for d in range(len(psi)):
            unrelated += row[d] * row[d] / (one + psi[d])
        for c in range(index.shape[1]):
            own, total, related = votes[i, c], sums[index[i, c]], np.float32(0)
            n = np.float32(max(counts[index[i, c]] - own, 0))
            for d in range(len(psi)):
                gain = psi[d] / (one + n * psi[d])  # the posterior variance of the speaker
                miss = row[d] - gain * (total[d] - own * row[d])
                related += miss * miss / (one + gain)
            out[i, c] = (unrelated - related) / 2
