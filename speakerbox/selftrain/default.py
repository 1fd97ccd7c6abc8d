"""The default method: climb from vectors through copies and recordings to speakers. See docs/method.md.

Each round merges clusters, moves single units, trains PLDA on the result, and makes the cosine of the clusters' speaker
factors the next similarity. Two clusters merge if that cosine is more than chance would give, and also about half-way
to what two parts of one speaker would give. Once nothing merges, the clusters are tried as recordings.
"""

import logging
from dataclasses import replace

import numpy as np

from speakerbox.clustering.linkage import link
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import one_blas_thread
from speakerbox.selftrain import moves, units
from speakerbox.selftrain.constants import CONSTANTS as C
from speakerbox.selftrain.final import final_model
from speakerbox.selftrain.settings import Hints, Result, Settings, run_clusterer
from speakerbox.selftrain.state import State
from speakerbox.vectors.neighbours import Neighbours
from speakerbox.vectors.similarity import Similarity
from speakerbox.vectors.transform import Transform

log = logging.getLogger(__name__)

SETTLED = 0.005  # of the clusters, below which a round's merges end the loop


def check(settings: Settings) -> None:
    if settings.options.iterations:
        raise InputError("the default trains on clusters without EM; iterations are for labels or the paper preset")


@one_blas_thread()
def start(raw: np.ndarray, settings: Settings) -> State:
    transform = settings.transform or settings.options.transform(raw)
    return State.first(raw, units.Units.of(raw, transform, settings.hints, own_mean=not settings.transform))


def first_similarity(raw: np.ndarray, settings: Settings) -> Similarity:
    return start(raw, settings).unit_similarity(raw)


@one_blas_thread()
def step(raw: np.ndarray, state: State, settings: Settings, lists: Neighbours | None = None) -> State:
    """One round, which uses the state's factors up. Jobs may have found the `lists` of nearest clusters."""
    lists = lists or state.search()
    if not state.nested and (restarted := _nest(raw, state, lists)):
        return restarted
    if settings.cluster:
        labels = run_clusterer(settings.cluster, state.unit_similarity(raw))
        return state.trained(raw, labels, settings.beta, finished=state.number + 1 >= (settings.rounds or 3))
    state = _round(raw, state, lists, settings)
    log.info("round %d: %s", state.number, state)
    stalled = state.finished or (state.number == state.level_start + 3 and state.unmerged > C.unmerged)
    may_climb = not settings.rounds and state.number <= 2 * C.rounds  # moves can undo each climb, without end
    if stalled and may_climb and (groups := _level_above(raw, state)) is not None:
        state = replace(state.trained(raw, groups[state.labels], None, finished=False), level_start=state.number)
        log.info("those were recordings, since they fall into clear groups: %s", state)
    return state


def _nest(raw: np.ndarray, state: State, lists: Neighbours) -> State | None:
    """Start again without junk, or with copies and recordings as the units, if there are any."""
    if (junk := units.find_junk(raw, state.units, state.metric.projection, lists, C.junk)).any():
        state.release()
        return State.first(raw, units.without(raw, state.units, junk))
    least = max(C.copies, 2 * (chance := state.chance(lists)) / (1 + chance**2))  # twice as many deviations as chance
    # Very clean speakers reach that too, so the nearest copy must be well above it.
    nearest, clear = lists.value.max(axis=1, initial=-1), (1 + least) / 2
    if copied := np.mean(nearest > clear) > 0.05:
        gap = 1 - float(np.quantile(nearest[nearest > clear], 0.1))
        least = min(max(least, 1 - 4 * gap), clear)  # exact copies need not draw in similar vectors
        state = State.first(raw, units.join_copies(state.units, state.release(), lists, least), nested=True)
    if state.units.recording is None:
        return state if copied else None
    joined, reliability = units.join_recordings(state.units, state.release(), C.one_voice)
    return State.first(raw, joined, nested=True, least=C.voice * reliability)


def _round(raw: np.ndarray, state: State, lists: Neighbours, settings: Settings) -> State:
    merged = link(state.release(), lists, state.chance(lists), state.floor(), state.cluster_tags())
    moved = labels = merged[state.labels]
    if state.number:  # moves need a model
        moved = moves.reassign(raw, state, labels, merged[lists.index].astype(np.int32))
    changes = max(1 - (merged.max() + 1) / len(merged), np.mean(moved != labels) / 4)
    last = state.number + 1 >= (settings.rounds or state.level_start + C.rounds)
    return state.trained(raw, moved, settings.beta, finished=bool(last or (state.number and changes < SETTLED)))


def _level_above(raw: np.ndarray, state: State) -> np.ndarray | None:
    """Take the clusters for recordings and run the loop on their means. Returns their groups, if those are clear.

    Similar speakers fall into groups too, but shade from one into the next.
    """
    rows, weight = np.flatnonzero(np.bincount(state.labels) > 1), state.factors.weight
    if len(rows) < 8:
        return None
    means = state.units.pooled(raw, state.clusters)[rows]
    recordings = units.Units.of(means, Transform(means.mean(axis=0), None), Hints(state.cluster_tags()[rows]))
    least = C.voice * float(np.median(state.metric.reliability(weight[rows])))
    above = replace(State.first(means, recordings, nested=True, least=least), evident=True)
    untrained = replace(above.factors, u=above.factors.u.copy(), weight=weight[rows])  # cannot flatter the groups
    while not above.finished:
        above = _round(means, above, above.search(), Settings())
    if moves.usual_margin(untrained, above.labels, above.search().index) <= C.clear:
        return None
    groups = len(weight) + np.arange(len(weight))
    groups[rows] = above.labels
    return groups


@one_blas_thread()
def finish(raw: np.ndarray, state: State, settings: Settings) -> Result:
    return final_model(raw, state, settings)


@one_blas_thread()
def train_on_clusters(raw: np.ndarray, clusters: np.ndarray, settings: Settings) -> Result:
    """Take another clusterer's result as the first round."""
    state = start(raw, settings)
    while not state.nested and (restarted := _nest(raw, state, state.search())):
        state = restarted
    state = state.trained(raw, state.units.of_units(clusters), None, finished=False)
    while not state.finished:
        state = step(raw, state, settings)
    return finish(raw, state, settings)
