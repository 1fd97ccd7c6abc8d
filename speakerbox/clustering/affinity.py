"""Affinity propagation: the preference, when to stop, and the result. The messages are in `messages`."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from speakerbox.clustering.blobs import merge_blobs
from speakerbox.clustering.exemplars import Assignment
from speakerbox.clustering.graph import NeighbourGraph, describe_clusters, neighbour_graph
from speakerbox.clustering.messages import Messages
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import one_blas_thread
from speakerbox.vectors.similarity import AnySimilarity

log = logging.getLogger(__name__)

SEARCH_RUNS = 20
SEARCH_TOLERANCE = 0.01


@dataclass(frozen=True)
class ApOptions:
    """At most one of the first three sets the preference. With none, it is the median similarity."""

    preference: float | None = None
    quantile: float | None = None  # of the similarities of pairs i != j
    num_speakers: int | None = None  # search for the preference that gives about this many clusters
    damping: float = 0.9
    max_iter: int = 200
    convergence_iter: int = 50  # stop once the exemplars have held for this many iterations
    fitness_patience: int | None = None  # stop once the fitness has not risen for this many, and keep the fittest
    jitter: float = 1e-13  # seeded spread of the preferences, over the similarities' scale, that breaks exact ties
    max_memory: float = 4.0  # GB that the lists may grow by

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.preference, self.quantile, self.num_speakers)) > 1:
            raise InputError("give only one of a preference, a preference quantile and a number of speakers")
        if not math.isfinite(self.preference or 0):
            raise InputError(f"the preference must be finite, not {self.preference}")
        if not 0 <= (self.quantile or 0) <= 1:
            raise InputError(f"the preference quantile must be from 0 to 1, not {self.quantile}")
        if not 0.5 <= self.damping < 1:
            raise InputError(f"the damping must be at least 0.5 and below 1, not {self.damping}")
        for name in ("num_speakers", "max_iter", "convergence_iter", "fitness_patience"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")


@dataclass(frozen=True)
class Clustering:
    labels: np.ndarray  # (N,) cluster numbers from 0, in the order of `exemplars`
    exemplars: np.ndarray  # (clusters,) rows, ascending
    preference: float
    stopped_by: str  # "convergence", "fitness" or "max-iter"
    fitness: np.ndarray  # (iterations,) net similarity after each iteration; NaN while there is no exemplar
    num_exemplars: np.ndarray  # (iterations,)
    net_similarity: float  # the fitness of `labels`
    blown_up: bool  # most points ended alone, though their nearest neighbour suits them better than the preference

    @property
    def converged(self) -> bool:
        return self.stopped_by == "convergence" and not self.blown_up

    @property
    def iterations(self) -> int:
        return len(self.fitness)

    def summary(self) -> str:
        failure = "blown up" if self.blown_up else f"stopped by {self.stopped_by}"
        ending = "converged" if self.converged else f"not converged, {failure}"
        run = f"preference {self.preference:.6g}; {self.iterations} iterations, {ending}"
        return f"{describe_clusters(self.labels)}; {run}"

    def report(self) -> dict[str, Any]:
        names = ["preference", "converged", "blown_up", "stopped_by", "iterations"]
        names += ["net_similarity", "fitness", "num_exemplars"]
        counts = {"vectors": len(self.labels), "clusters": len(self.exemplars)}
        return counts | {name: getattr(self, name) for name in names}


@one_blas_thread()
def affinity_propagation(similarity: AnySimilarity | NeighbourGraph, options: ApOptions | None = None) -> Clustering:
    """The dense algorithm's clusters, exact ties and blobs aside. Every vector gets a label, converged or not.

    To cluster one similarity several times, pass `neighbour_graph(similarity)`, which is most of the work.
    """
    options = options or ApOptions()
    graph = similarity if isinstance(similarity, NeighbourGraph) else neighbour_graph(similarity)
    graph, blobs = merge_blobs(graph, options.preference)
    if options.num_speakers is not None:
        result = _search(graph, blobs, options.num_speakers, options)
    elif options.preference is not None:
        result = _run(graph, blobs, options.preference, options)
    else:
        result = _run(graph, blobs, graph.quantile(0.5 if options.quantile is None else options.quantile), options)
    if result.blown_up:
        log.warning("the messages blew up and left most vectors alone; raise the iterations, damping or preference")
    elif result.stopped_by == "max-iter":
        _warn_if_unsettled(result)
    return result


def _run(graph: NeighbourGraph, blobs: np.ndarray, preference: float, options: ApOptions) -> Clustering:
    """`blobs` are points that stand for so many vectors that they are exemplars at any preference."""
    s, size = graph.points.similarity, len(graph.points.first)
    assignment = Assignment(s, graph.neighbours)

    def net_similarity() -> float:
        return float(assignment.value.sum(dtype=np.float64) + preference * np.count_nonzero(assignment.is_exemplar))

    fitness: list[float] = []
    counts: list[int] = []
    stopped_by = "convergence"
    highest, lowest = graph.quantile(1), float(graph.neighbours.value.min(initial=np.inf))
    if size == 1 or options.num_speakers == 1 or (lowest == highest and graph.quantile(0) == highest):
        # Messages have nothing to decide: each point is an exemplar, or any one serves until the refinement.
        chosen = np.full(size, preference > highest)
        chosen[graph.points.shuffled[0]] = True
    else:
        preferences = np.empty(size)
        # The lowest similarity is a last resort for the scale, as users mark impossible pairs with huge negative ones.
        jitter = options.jitter * (max(abs(highest), abs(preference)) or min(abs(lowest), 1))
        preferences[graph.points.shuffled] = preference + jitter * np.linspace(-1, 1, size)
        messages = Messages(s, graph.neighbours, preferences, options.damping, options.max_memory * 1e9)
        messages.fix_exemplars(blobs, max(highest, preference) + abs(highest - lowest) + jitter)
        chosen = fittest = np.zeros(size, np.bool_)
        held, best, best_at = 0, -np.inf, 0
        for t in progress(range(options.max_iter), "affinity propagation"):
            evidence = messages.step()
            held = held + 1 if np.array_equal(chosen, evidence > 0) else 1
            chosen = evidence > 0
            counts.append(int(np.count_nonzero(chosen)))
            if not counts[-1]:
                fitness.append(np.nan)
                continue
            if held == 1:
                assignment.update(chosen)
            fitness.append(net_similarity() if held == 1 else fitness[-1])
            if fitness[-1] > best:
                fittest, best, best_at = chosen, fitness[-1], t
            if min(held, t) >= options.convergence_iter:
                break
            if options.fitness_patience and t - best_at >= options.fitness_patience:
                chosen, stopped_by = fittest, "fitness"
                break
        else:
            stopped_by = "max-iter"
        if not chosen.any():
            chosen = np.arange(size) == evidence.argmax()
    assignment.update(chosen)
    assignment.refine(blobs)
    exemplars, labels = np.unique(assignment.exemplar, return_inverse=True)
    alone = np.setdiff1d(exemplars[np.bincount(labels) == 1], blobs, assume_unique=True)
    return Clustering(
        labels=labels[graph.points.of_row],
        exemplars=graph.points.first[exemplars],
        preference=preference,
        stopped_by=stopped_by,
        fitness=np.array(fitness),
        num_exemplars=np.array(counts, np.int64),
        net_similarity=net_similarity(),
        blown_up=bool(np.sum(graph.neighbours.value[alone, :1] > np.float64(preference)) > size / 2),
    )


def _search(graph: NeighbourGraph, blobs: np.ndarray, target: int, options: ApOptions) -> Clustering:
    """Start at the median, where runs are cheap, bracket the target, then close in on it.

    The search runs over x = log(highest similarity - preference), against which the log count is nearly straight.
    """
    size = len(graph.points.first)
    if target > size:
        raise InputError(f"cannot find {target} speakers among {size} distinct vectors")
    highest = graph.quantile(1)
    spread = highest - graph.quantile(0.5) or abs(highest) or 1.0
    if target in (1, size):
        return _run(graph, blobs, highest + (spread if target > 1 else -size * spread), options)
    many, few = None, None  # (x, log of count over target) of the nearest runs on either side
    x, best = math.log(spread), None
    for _ in range(SEARCH_RUNS):
        result = _run(graph, blobs, highest - math.exp(x), options)
        count = len(result.exemplars)
        log.debug("preference %.6g gives %d clusters", result.preference, count)
        if best is None or abs(count - target) < abs(len(best.exemplars) - target):
            best = result
        if abs(count - target) <= SEARCH_TOLERANCE * target and not result.blown_up:
            return result
        error = -1.0 if result.blown_up else math.log(count / target)  # it is too low a preference that blows up
        many, few = ((x, error), few) if error > 0 else (many, (x, error))
        if many and few:
            if abs(few[0] - many[0]) < SEARCH_TOLERANCE:  # the count jumps past the target
                break
            x = many[0] + (few[0] - many[0]) * min(max(many[1] / (many[1] - few[1]), 0.2), 0.8)
        else:
            x += math.copysign(min(max(abs(error), 0.3), 1.0), error)
    assert best is not None
    log.warning("no preference tried gives %d clusters; the nearest count is %d", target, len(best.exemplars))
    return best


def _warn_if_unsettled(result: Clustering) -> None:
    """Stopping early is part of the method, but not before exemplars emerge, nor while they swing widely."""
    recent = result.num_exemplars[-10:]
    if not recent[-1]:
        log.warning("no exemplar after %d iterations, so all is one cluster; allow more", result.iterations)
    elif recent.max() > 1.5 * recent.min() + 1:
        log.warning(
            "the clusters are unsettled: %d to %d exemplars in the last %d iterations; allow more, or damp more",
            *(recent.min(), recent.max(), len(recent)),
        )
