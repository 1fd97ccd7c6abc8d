"""How far to trust estimated covariances, decided by how well held-out speakers are told apart.

The within-speaker covariance is pulled toward a multiple of the identity, and the between-speaker one toward a multiple
of the total covariance, itself so pulled. With no shrinkage the model is plain PLDA; with full shrinkage it ranks
trials as cosine scoring does.
"""

from dataclasses import dataclass, replace

import numpy as np

from speakerbox.plda.model import Covariances, diagonalise, isotropic, pair_factors
from speakerbox.plda.statistics import SpeakerStats, speaker_stats
from speakerbox.runtime.threads import thread_map

STEPS = {
    "within": (0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 0.95),
    "between": (0.0, 0.1, 0.25, 0.45, 0.7, 0.9),
    "prior": (0.0, 0.1, 0.3, 0.5, 0.7, 0.9),
}
MARGIN = 0.02  # a setting nearer to the first guess is preferred unless its held-out error is higher by this share
VETO = 1.1  # cosine scoring is taken if the best setting's held-out error is this many times its own
FOLDS = 4
FOLD_VECTORS = 640  # held-out vectors scored against each other
SPEAKER_VECTORS = 20  # of one speaker, so that a few large speakers do not decide
MIN_SPEAKERS = 2 * FOLDS


@dataclass(frozen=True)
class Shrinkage:
    """Weights from 0 to 1: of the target in each covariance, and of an out-of-domain model in both."""

    within: float
    between: float
    prior: float = 0.0

    def apply(self, covariances: Covariances, prior: Covariances | None = None) -> Covariances:
        between, within = covariances
        total = between + within
        # Where the faint directions are trusted, the identity would pass them off as speaker directions.
        target = _mix(total, isotropic(total), self.within) * max(np.trace(between) / np.trace(total), 1e-3)
        between, within = _mix(between, target, self.between), _mix(within, isotropic(within), self.within)
        if prior is None:
            return Covariances(between, within)
        return Covariances(_mix(between, prior.between, self.prior), _mix(within, prior.within, self.prior))

    def __str__(self) -> str:
        prior = f", out-of-domain weight {self.prior:g}" if self.prior else ""
        if self == COSINE:
            return "shrinkage 1 within and 1 between speakers, which is cosine scoring"
        return f"shrinkage {self.within:g} within and {self.between:g} between speakers{prior}"


COSINE = Shrinkage(1, 1)


def _mix(own: np.ndarray, other: np.ndarray, weight: float) -> np.ndarray:
    return (1 - weight) * own + weight * other


def effective_rank(total: np.ndarray) -> float:
    return float(np.trace(total) ** 2 / np.vdot(total, total))


def steepness(total: np.ndarray) -> float:
    """Of a covariance's spectrum: about 0 for i-vectors, and 0.5 to 0.9 for neural embeddings."""
    return max(0.0, 1 - 1.5 * effective_rank(total) / len(total))


def cautious(adapting: bool) -> Shrinkage:
    """The setting for vectors that teach nothing: cosine scoring, or mostly the out-of-domain model."""
    return replace(COSINE, prior=0.7) if adapting else COSINE


def first_guess(total: np.ndarray, counts: np.ndarray, adapting: bool = False) -> Shrinkage:
    """Shrink more the steeper the spectrum is, and the fewer the vectors and speakers are for the dimension."""
    dim = len(total)
    within = 1 - (1 - steepness(total)) * (1 - dim / (dim + 3 * np.sum(counts - 1)))
    between = dim / (dim + 2 * np.sum((counts / (counts + 1))[counts > 1] ** 2))
    guess = {"within": within, "between": between, "prior": between if adapting else 0}
    return Shrinkage(**{name: min(STEPS[name], key=lambda step: abs(step - value)) for name, value in guess.items()})


@dataclass(frozen=True)
class _Fold:
    """Covariances estimated without some speakers, and groups of those speakers' vectors with their labels."""

    covariances: Covariances
    groups: list[tuple[np.ndarray, np.ndarray]]

    def errors(self, shrinkage: Shrinkage, prior: Covariances | None) -> list[np.ndarray]:
        """For each target trial, the share of its group's non-target trials that score at least as high."""
        projection, psi = diagonalise(shrinkage.apply(self.covariances, prior))
        projection, psi = projection[:, psi > 0].astype(np.float32), psi[psi > 0]
        errors = []
        for x, labels in self.groups:
            u, q = pair_factors(x @ projection, psi)
            scores = u @ u.T + q + q[:, None]
            others = np.sort(scores[labels[:, None] < labels])
            targets = scores[np.triu(labels[:, None] == labels, 1)]
            errors.append(1 - np.searchsorted(others, targets) / (len(others) + 1))
        return errors


def _folds(x: np.ndarray, labels: np.ndarray, stats: SpeakerStats) -> list[_Fold]:
    """Deal speakers into groups. Their order comes from the vectors, so neither ids nor row order matter."""
    key = x @ np.asarray(np.random.default_rng(0).normal(size=x.shape[1]), x.dtype)
    order, counts = np.lexsort((key, labels)), stats.counts
    members = np.split(order, np.cumsum(counts)[:-1])
    speakers = np.flatnonzero(counts > 1)
    speakers = speakers[np.argsort(np.bincount(labels, key)[speakers] / counts[speakers])]
    wanted = len(speakers) * FOLDS * FOLD_VECTORS // np.minimum(counts[speakers], SPEAKER_VECTORS).sum()
    speakers = _spread(speakers, wanted)

    def fold(groups: list[np.ndarray]) -> _Fold:
        rows = np.concatenate([members[speaker] for group in groups for speaker in group])
        held = speaker_stats(x[rows], np.unique(labels[rows], return_inverse=True)[1])
        samples = [np.concatenate([_spread(members[s], SPEAKER_VECTORS) for s in group]) for group in groups]
        scored = [((x[rows] - stats.mean).astype(np.float32), labels[rows]) for rows in samples]
        return _Fold(stats.moments(without=held), scored)

    groups = [speakers[start::FOLDS] for start in range(FOLDS)]
    if FOLDS * len(speakers) <= np.count_nonzero(counts > 1):  # a large set can spare all the groups at once
        return [fold(groups)]
    return [fold([group]) for group in groups]


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.arange(most) * len(items) // most] if len(items) > most else items


def choose_shrinkage(
    x: np.ndarray, labels: np.ndarray, stats: SpeakerStats, prior: Covariances | None = None
) -> tuple[Shrinkage, str]:
    """The best setting by cross-validation over the speakers of `labels`, and the reason, for the log."""
    choice = first_guess(stats.total, stats.counts, prior is not None)
    if (usable := np.count_nonzero(stats.counts > 1)) < MIN_SPEAKERS:
        return cautious(prior is not None), f"only {usable} speakers have several vectors, too few to hold any out"
    folds = _folds(x, labels, stats)
    loss: dict[Shrinkage, float] = {}

    def error(shrinkage: Shrinkage) -> float:
        # The root weighs low false-alarm rates as users do, and keeps a few wrong labels from deciding.
        return float(np.sqrt(np.concatenate([e for fold in folds for e in fold.errors(shrinkage, prior)])).mean())

    def measure(candidates: list[Shrinkage]) -> None:
        new = [candidate for candidate in candidates if candidate not in loss]
        loss.update(zip(new, thread_map(error, new), strict=True))

    for name in ("between", "within") if prior is None else ("prior", "between", "within"):
        line, path = [replace(choice, **{name: step}) for step in STEPS[name]], [choice]
        while True:  # walk downhill
            at = line.index(path[-1])
            measure([*(near := line[max(at - 1, 0) : at + 2]), COSINE])
            if loss[best := min(near, key=loss.__getitem__)] >= loss[path[-1]]:
                break
            path.append(best)
        choice = next(step for step in path if loss[step] <= loss[path[-1]] * (1 + MARGIN))
    reason = f"held-out error {loss[choice]:.4f}, against {loss[COSINE]:.4f} for cosine scoring"
    return choice if loss[choice] < loss[COSINE] * VETO else COSINE, reason
