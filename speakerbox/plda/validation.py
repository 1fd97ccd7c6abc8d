"""Cross-validation over speakers: which shrinkage to take, and how strangers then score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import batched, product
from typing import Protocol

import numpy as np

from speakerbox.plda.model import Covariances, pair_factors
from speakerbox.plda.shrinkage import COSINE, Estimate, Shrinkage
from speakerbox.plda.statistics import SpeakerStats
from speakerbox.runtime.threads import thread_map
from speakerbox.vectors.transform import length_normalise

STEPS = {
    "whitening": (0.0, 0.25, 0.5, 0.75, 1.0),
    "within": (0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.6, 0.7, 0.85, 0.95),
    "between": (0.0, 0.1, 0.25, 0.45, 0.7, 0.9),
    "prior": (0.0, 0.1, 0.3, 0.5, 0.7, 0.9),
}
FOLDS = 4
FOLD_VECTORS = 640  # held-out vectors scored against each other
SPEAKER_VECTORS = 20  # of one speaker, so that a few large speakers do not decide
MIN_SPEAKERS = 2 * FOLDS


class Rows(Protocol):
    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class _Trials:
    """All pairs of some held-out vectors, and the estimate that was made without their speakers."""

    estimate: Estimate
    x: np.ndarray
    targets: np.ndarray  # places in the flattened matrix of scores
    strangers: np.ndarray

    def scores(self, shrinkage: Shrinkage, mean: np.ndarray, rank: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        model = self.estimate.shrunk(shrinkage, rank)
        if not shrinkage.is_cosine:
            z = (self.x - mean.astype(np.float32)) @ model.projection.astype(np.float32)
        else:
            spectrum = self.estimate.spectrum
            whitening = spectrum.axes * spectrum.variances ** (-shrinkage.whitening / 2)
            z = length_normalise(self.x @ whitening.astype(np.float32)) * np.float32(model.unseen_scale)
        u, q = pair_factors(z, model.psi)
        q += self.estimate.unseen * pair_factors(np.zeros((1, 1)), np.array([model.unseen_psi]))[1][0]
        scores = (u @ u.T + q + q[:, None]).ravel()
        return scores[self.targets], scores[self.strangers]


class Validation:
    """Holds out whole speakers. Their order comes from the vectors, so neither ids nor row order matter.

    `estimate_without(rows)` gives the covariances without these vectors. Speakers of one `family` may be one person:
    they are held out together, and their pairs are neither targets nor strangers.
    """

    def __init__(
        self,
        x: Rows,
        labels: np.ndarray,
        stats: SpeakerStats,
        estimate_without: Callable[[np.ndarray], Covariances],
        whole: Estimate,
        family: np.ndarray | None = None,
    ) -> None:
        self.mean, self.speakers = stats.mean, int(np.count_nonzero(stats.counts > 1))
        self._whole = whole
        self._losses: dict[Shrinkage, float] = {}
        self._direction = direction = np.random.default_rng(0).normal(size=len(stats.mean)).astype(np.float32)
        family = np.arange(len(stats.counts)) if family is None else family
        order, starts = np.argsort(labels, kind="stable"), np.r_[0, np.cumsum(stats.counts)]
        sizes = np.bincount(family, np.minimum(stats.counts, SPEAKER_VECTORS))
        families = np.argsort(np.bincount(family, stats.sums @ direction) / np.bincount(family, stats.weights))
        if self.speakers >= MIN_SPEAKERS and 4 * stats.freedom > stats.size:  # singletons give no target trial
            families = families[np.bincount(family, stats.counts > 1)[families] > 0]
        chosen = _spread(families, max(int(len(families) * FOLDS * FOLD_VECTORS / sizes[families].sum()), FOLDS))
        count = min(FOLDS, len(chosen) // 2)
        groups = [np.flatnonzero(np.isin(family, chosen[start::count])) for start in range(count)]

        def members(speaker: int) -> np.ndarray:
            return order[starts[speaker] : starts[speaker + 1]]

        def sample(speaker: int, most: int) -> np.ndarray:
            vectors = x[members(speaker)[: 50 * SPEAKER_VECTORS]].astype(np.float32)
            return vectors[_spread(np.argsort(vectors @ direction), most)]

        def trials(group: np.ndarray, estimate: Estimate) -> _Trials:
            group = _spread(group, 2 * FOLD_VECTORS)
            parts = [sample(speaker, min(SPEAKER_VECTORS, max(2, 2 * FOLD_VECTORS // len(group)))) for speaker in group]
            who = np.repeat(group, [len(part) for part in parts])
            targets, strangers = np.triu(who[:, None] == who, 1), family[who][:, None] < family[who]
            return _Trials(estimate, np.concatenate(parts), np.flatnonzero(targets), np.flatnonzero(strangers))

        def fold(held: list[np.ndarray]) -> list[_Trials]:
            rows = np.concatenate([members(speaker) for group in held for speaker in group])
            estimate = replace(whole, covariances=estimate_without(rows), count=stats.size - len(rows))
            return [trials(group, estimate) for group in held]

        # A large set can spare all the groups at once.
        folds = [groups] if FOLDS * len(chosen) <= len(families) else [[group] for group in groups]
        self._folds = list(thread_map(fold, folds)) if len(groups) > 1 else []

    def losses(self, settings: list[Shrinkage]) -> list[float]:
        """The mean, over target trials, of the square root of the false-alarm rate at their score.

        The root weighs low false-alarm rates as users do, and keeps a few wrong labels from deciding.
        """
        new = [setting for setting in dict.fromkeys(settings) if setting not in self._losses]

        def false_alarms(job: tuple[Shrinkage, _Trials]) -> np.ndarray:
            targets, strangers = job[1].scores(job[0], self.mean)
            return 1 - np.searchsorted(np.sort(strangers), targets) / (len(strangers) + 1)

        groups = [group for fold in self._folds for group in fold]
        self._factorise(new)
        rates = list(thread_map(false_alarms, product(new, groups)))
        for setting, parts in zip(new, batched(rates, len(groups), strict=True), strict=True):
            self._losses[setting] = float(np.sqrt(np.concatenate(parts)).mean())
        return [self._losses[setting] for setting in settings]

    def _factorise(self, settings: list[Shrinkage]) -> None:
        """Once for each fold, whose groups share the result."""
        list(thread_map(lambda job: job[1][0].estimate.prepare(job[0]), product(settings, self._folds)))

    @property
    def possible(self) -> bool:
        return self.speakers >= MIN_SPEAKERS and any(len(t.targets) for fold in self._folds for t in fold)

    @property
    def steepness(self) -> float:
        """That of the population, from the spread of the lower cosines. A few speakers make any sample steep."""
        if not self._folds:
            return 0.0
        x = np.concatenate([group.x for fold in self._folds for group in fold])
        x = x[_spread(np.argsort(x @ self._direction), FOLD_VECTORS)]
        u = length_normalise(x - x.mean(axis=0))
        low, middle = np.quantile((u @ u.T)[np.triu_indices(len(u), 1)], [0.159, 0.5])
        return 1 - 1 / max((u.shape[1] + self._whole.unseen) * float(middle - low) ** 2, 1)

    @property
    def margin(self) -> float:
        """The relative difference in loss that could be noise."""
        return 1 + 0.005 + 1.5 / self.speakers

    def improve(self, guess: Shrinkage, name: str, only_more: bool = False) -> Shrinkage:
        """Move one weight from the guess, as far as the loss clearly asks."""
        value = getattr(guess, name)
        more = [replace(guess, **{name: step}) for step in STEPS[name] if step > value * 1.2]
        less = [replace(guess, **{name: step}) for step in STEPS[name][::-1] if step < value / 1.2]
        choice = self._walk(guess, more)
        return choice if choice != guess or only_more else self._walk(guess, less)

    def improve_target(self, guess: Shrinkage, cosine: Shrinkage) -> Shrinkage:
        """Shrink toward this cosine, or one half-way to it, in place of the centred one, if that is clearly better."""
        line = [replace(guess, whitening=share * cosine.whitening) for share in (0.5, 1)]
        return self._walk(guess, line) if cosine.whitening else guess

    def _walk(self, start: Shrinkage, line: list[Shrinkage]) -> Shrinkage:
        """Go downhill, and return the first setting that is as good as the last."""
        path = [start]
        for i, setting in enumerate(line):
            if len(self._folds) == 1 and i % 2 == 0:  # a second thread can take the next step meanwhile
                self._factorise(line[i : i + 2])
            here, there = self.losses([path[-1], setting])
            if there >= here:
                break
            path.append(setting)
        losses = self.losses(path)
        return next(setting for setting, loss in zip(path, losses, strict=True) if loss <= losses[-1] * self.margin)

    def better_cosine(self, setting: Shrinkage, best: Shrinkage) -> Shrinkage | None:
        """What to take if the setting does not beat both plain cosines: the centred, unless whitening helps.

        Never a cosine that itself loses to the setting.
        """
        ours, centred, whitened = self.losses([setting, COSINE, replace(COSINE, whitening=1.0)])
        if ours < min(centred, whitened):
            return None
        cosine = COSINE if centred <= whitened else best
        return cosine if self.losses([cosine])[0] <= ours else None

    def scores(self, setting: Shrinkage, rank: int | None, held_out: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Target and non-target scores, from the models that did not train on their speakers or from the whole one."""
        groups = [t if held_out else replace(t, estimate=self._whole) for fold in self._folds for t in fold]
        if held_out:
            self._factorise([setting])
        else:
            self._whole.prepare(setting)
        scores = list(thread_map(lambda group: group.scores(setting, self.mean, rank), groups))
        targets, strangers = zip(*scores or [(np.empty(0), np.empty(0))], strict=True)
        return np.concatenate(targets), np.concatenate(strangers)


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.arange(most) * len(items) // most] if len(items) > most else items
