"""Moving single units to the cluster that they fit best under a PLDA model."""

from typing import NamedTuple

import numpy as np

from speakerbox.plda.statistics import SpeakerStats
from speakerbox.runtime.jit import kernel
from speakerbox.runtime.threads import for_each_span
from speakerbox.selftrain.constants import CONSTANTS as C
from speakerbox.selftrain.factors import BLOCK, Factors, chance_level, deviations
from speakerbox.selftrain.state import State
from speakerbox.vectors.pooling import add_rows
from speakerbox.vectors.transform import length_normalise

STEPS = 8  # for each doubling of a cluster's size, in the tables of the predictive density
SMALLEST, LARGEST = -4, 16  # powers of two


class Fit(NamedTuple):
    """For each unit."""

    best: np.ndarray  # the likeliest cluster with other members, or else its own
    cosine: np.ndarray  # of its speaker factor with those members', or else -1
    lead: np.ndarray  # the log odds of its own cluster against the best other; -inf for a singleton


def reassign(raw: np.ndarray, state: State, labels: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Move each unit to its likeliest cluster, or out on its own if even that is no nearer than strangers are."""
    fit, stats = best_fits(raw, state, labels, candidates)
    grouped, deviation = stats.counts[labels] > 1, deviations(fit.cosine, state.factors.spread)
    # The more units belong to some cluster, the less it takes to believe that this one does.
    chance = chance_level(deviation, len(stats.counts), C.false_discoveries) - state.evident * grouped.mean()
    floor = C.stay * np.sqrt(state.metric.reliability(np.ones(1)) * state.metric.reliability(stats.weights))
    fits = (deviation > chance) & (fit.cosine > np.maximum(floor[fit.best], state.least))
    alone = np.where(grouped, len(floor) + np.arange(len(labels)), labels)
    return np.where(state.known >= 0, labels, np.where(fits, fit.best, alone))


def best_fits(raw: np.ndarray, state: State, labels: np.ndarray, candidates: np.ndarray) -> tuple[Fit, SpeakerStats]:
    """Try unit i in cluster labels[i] and in candidates[state.labels[i]]. Also returns the clusters' sizes.

    The posterior of a cluster with n other units of mean m is proportional to n N(z; r m, 1 + r / n), where
    r = n psi / (1 + n psi) in each dimension.
    """
    x, stats, metric = state.units.pooled(raw), state.stats(raw, labels), state.metric
    sums, centre, psi = stats.sums, stats.mean.astype(np.float32), np.float32(C.trust) * metric.psi
    for_each_span(lambda rows: np.copyto(sums[rows], sums[rows] @ metric.projection), len(sums), BLOCK, least=1)
    n = 2 ** np.arange(SMALLEST, LARGEST + 0.01, 1 / STEPS)[:, None]
    r = n * psi / (1 + n * psi)
    tables = [table.astype(np.float32) for table in (r, 1 / (1 + r / n), np.log1p(r / n).sum(axis=1))]
    fit = Fit(np.empty(len(x), np.int32), np.empty(len(x), np.float32), np.empty(len(x), np.float32))
    clusters, labels = (sums, stats.weights.astype(np.float32), stats.counts), labels.astype(np.int32)

    def block(units: np.ndarray, rows: np.ndarray) -> None:
        z = np.subtract(rows, centre, out=rows) @ metric.projection
        _fit(z, units, x.weights, labels, state.labels, candidates, psi, metric.psi, *tables, *clusters, *fit)

    list(x.map(block, np.argsort(labels, kind="stable")))  # units of one cluster find its rivals in the cache
    return fit, stats


@kernel(fastmath={"reassoc", "contract", "arcp"})
def _fit(
    z: np.ndarray,
    units: np.ndarray,
    unit_weight: np.ndarray,
    labels: np.ndarray,
    row: np.ndarray,
    candidates: np.ndarray,
    psi: np.ndarray,
    full_psi: np.ndarray,
    r: np.ndarray,
    precision: np.ndarray,
    log_variance: np.ndarray,
    sums: np.ndarray,
    weight: np.ndarray,
    counts: np.ndarray,
    best: np.ndarray,
    cosine: np.ndarray,
    lead: np.ndarray,
) -> None:
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-20)
    tried, inverse_total = np.empty(candidates.shape[1] + 1, np.int64), one / (one + psi)
    for b, i in enumerate(units):
        own, w, point, energy = labels[i], unit_weight[i], z[b], zero
        for d in range(len(psi)):
            energy += point[d] * point[d] * inverse_total[d]
        scale = np.sqrt(np.float32(len(psi)) / (energy + tiny))  # real vectors have heavier tails than the model
        choice, top, other, count = own, -np.inf, -np.inf, 0
        for place in range(-1, candidates.shape[1]):
            k = own if place < 0 else candidates[row[i], place]
            seen = counts[k] < 2
            for earlier in range(count):
                seen |= tried[earlier] == k
            if seen:
                continue
            tried[count], count = k, count + 1
            inside = w if k == own else zero
            n = max(weight[k] - inside, tiny)
            at, distance = min(max(round((np.log2(n) - SMALLEST) * STEPS), 0), len(r) - 1), zero
            for d in range(len(psi)):
                residual = scale * point[d] - r[at, d] * (sums[k, d] - inside * point[d]) / n
                distance += residual * residual * precision[at, d]
            score = np.log(n) - (distance + log_variance[at]) / 2
            if place < 0:
                lead[i] = score
            else:
                other = max(other, score)
            if score > top:
                choice, top = k, score
        # Standing alone is the rival of last resort.
        alone = -(np.float32(len(psi)) + log_variance[0]) / 2
        lead[i] = lead[i] - max(other, alone) if counts[own] > 1 else -np.inf
        inside = w if choice == own else zero
        n, product, mine, theirs = max(weight[choice] - inside, zero), zero, tiny, tiny
        for d in range(len(psi)):
            a = point[d] / (one + w * full_psi[d])
            c = (sums[choice, d] - inside * point[d]) / (one + n * full_psi[d])
            product += full_psi[d] * a * c
            mine += full_psi[d] * a * a
            theirs += full_psi[d] * c * c
        best[i], cosine[i] = choice, product / (np.sqrt(mine) * np.sqrt(theirs)) if count else -one


def usual_margin(units: Factors, labels: np.ndarray, rivals: np.ndarray) -> float:
    """By how many deviations the median unit is nearer to the rest of its cluster than to that one's `rivals`."""
    u, spread = units.u, units.spread
    sums, margin = np.zeros((labels.max() + 1, u.shape[1]), np.float32), np.zeros(len(u))
    add_rows(sums, labels, u, np.ones(len(u), np.float32))
    centres = length_normalise(sums)

    def measure(rows: slice) -> None:
        inside = np.einsum("id,id->i", u[rows], length_normalise(sums[labels[rows]] - u[rows]))
        outside = np.einsum("id,ikd->ik", u[rows], centres[rivals[labels[rows]]]).max(axis=1, initial=0)
        margin[rows] = deviations(inside, spread) - deviations(outside, spread)

    for_each_span(measure, len(u), 256)
    margin[np.bincount(labels)[labels] == 1] = 0
    return float(np.quantile(margin, 0.5, weights=units.weight, method="inverted_cdf"))
