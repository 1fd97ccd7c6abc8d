"""What the default method hands from round to round, and the two thresholds for a merge that follow from it."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from speakerbox.clustering.graph import describe_clusters
from speakerbox.plda.model import Covariances
from speakerbox.plda.shrinkage import Estimate
from speakerbox.plda.statistics import SpeakerStats
from speakerbox.runtime.jobs import Job
from speakerbox.selftrain.channels import without_channels
from speakerbox.selftrain.constants import CONSTANTS as C
from speakerbox.selftrain.factors import Factors, Metric, chance_level, deviations
from speakerbox.selftrain.settings import respect
from speakerbox.selftrain.units import Units, cluster_stats
from speakerbox.vectors.groups import number_groups
from speakerbox.vectors.neighbours import Neighbours
from speakerbox.vectors.partition import Partition, partition, search
from speakerbox.vectors.similarity import Similarity


@dataclass
class State:
    units: Units
    mean: np.ndarray  # of the units
    total: np.ndarray  # their scatter
    labels: np.ndarray  # each unit's cluster
    metric: Metric
    factors: Factors  # of the clusters
    cells: Partition  # of the factors
    nested: bool  # junk, copies and recordings have been dealt with
    least: float  # above 0 where units are recordings: the cosine below which they never merge
    within: np.ndarray | None = None  # the covariance behind the metric
    first_count: float = 0.0  # of the first round's clusters, had it grouped all units as it grouped most
    evident: bool = False  # the first round, which no model could flatter, found enough to train on
    number: int = 0  # of rounds done
    level_start: int = 0  # the round after which the clusters last turned out to be recordings
    finished: bool = False

    @classmethod
    def first(cls, raw: np.ndarray, units: Units, nested: bool = False, least: float = 0.0) -> State:
        """Each unit is a cluster."""
        if not least:  # a set of recordings is too small to tell, and keeps what its vectors showed
            units = replace(units, voice=without_channels(replace(units, voice=None).pooled(raw)))
        x = units.pooled(raw)
        (mean, total), labels = x.moments(), np.arange(len(x), dtype=np.int32)
        metric = Metric.first(total, len(x))
        factors = Factors.of(cluster_stats(x, labels, mean, total), metric)
        return cls(units, mean, total, labels, metric, factors, partition(factors.u), nested, least)

    def trained(self, raw: np.ndarray, labels: np.ndarray, beta: float | None, finished: bool) -> State:
        """Train PLDA on the units' new labels, with the weight `beta` on the last model, and update the similarity."""
        labels = number_groups(respect(labels, self.known) if self.units.known.max() >= 0 else labels).astype(np.int32)
        stats, metric, within = self.stats(raw, labels), self.metric, self.within
        if not self.number:
            self.first_count = float(np.sum(stats.counts > 1) / max(np.mean(stats.counts[labels] > 1), 1e-9))
            freedom = self.units.original.max() + 1 - len(stats.counts)  # given recordings are evidence too
            self.evident |= bool(freedom > max(C.evidence * len(self.mean), stats.size / 8))
        if stats.freedom and len(stats.counts) > 1:
            between, new = stats.moments()
            within = new if within is None or not beta else beta * within + (1 - beta) * new
            estimate = Estimate(Covariances(between + new - within, within), stats.size)
            estimate.denoise(stats.freedom, stats.pairs, logging.DEBUG)
            # On less evidence a model would follow its own noise, and then find the clusters that confirm it.
            metric = Metric.trained(estimate, stats.counts) if self.evident else metric.rescaled(estimate.covariances)
        factors = Factors.of(stats, metric)
        model = replace(self, labels=labels, metric=metric, within=within, factors=factors, cells=partition(factors.u))
        return replace(model, nested=True, number=self.number + 1, finished=finished)

    def chance(self, lists: Neighbours) -> float:
        """The cosine that a cluster's nearest neighbour must pass to be more than chance."""
        best, spread = lists.value.max(axis=1, initial=-1), self.factors.spread
        return float(np.tanh(spread * chance_level(deviations(best, spread), len(best), C.false_discoveries)))

    def floor(self) -> np.ndarray:
        """For each cluster, kappa times its reliability. The first round has no model to tell that."""
        kappa = (C.merge_recordings if self.least else C.merge) * bool(self.number)
        return np.maximum(kappa * self.metric.reliability(self.factors.weight), self.least)

    def stats(self, raw: np.ndarray, labels: np.ndarray) -> SpeakerStats:
        return cluster_stats(self.units.pooled(raw), labels, self.mean, self.total)

    def search(self, job: Job | None = None) -> Neighbours:
        return search(self.factors.u, self.cells, C.neighbours, job)

    def release(self) -> np.ndarray:
        """Give up the factors, which at first are as large as the vectors."""
        u, self.factors = self.factors.u, replace(self.factors, u=self.factors.u[:0].copy())
        return u

    def unit_similarity(self, raw: np.ndarray) -> Similarity:
        u = Factors.of(self.stats(raw, np.arange(len(self.labels))), self.metric).u
        return Similarity(u, np.zeros(len(u)))

    @property
    def clusters(self) -> np.ndarray:
        """Each vector's cluster, and -1 for junk."""
        return self.units.of_vectors(self.labels)

    @property
    def unmerged(self) -> float:
        """The clusters of several units, over those that the first round made."""
        return float(np.sum(np.bincount(self.labels) > 1) / max(self.first_count, 1))

    @property
    def known(self) -> np.ndarray:
        """Each unit's speaker, or -1."""
        return self.units.of_units(self.units.known)

    def cluster_tags(self) -> np.ndarray:
        """Each cluster's known speaker, or -1."""
        tags, known = np.full(len(self.factors.weight), -1), self.known
        tags[self.labels[known >= 0]] = known[known >= 0]
        return tags

    def __str__(self) -> str:
        return describe_clusters((clusters := self.clusters)[clusters >= 0])
