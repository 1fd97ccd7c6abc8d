"""Blobs: hundreds or thousands of nearly equal vectors, as silence or hold music makes.

In a blob every pair needs messages, and they swing between all members being exemplars and none. A blob that holds
most pairs also sets the median preference, and leaves every other vector alone. So affinity propagation takes a blob
as one point, as it does identical vectors.

A member's list of neighbours is flat: its similarities fall by a tiny share of their height above the preference. The
row would store about 2 / share pairs. On real speech the share is above 0.1, even with hundreds of vectors a speaker.
"""

import logging

import numpy as np

from speakerbox.clustering.graph import NeighbourGraph, Points
from speakerbox.vectors.neighbours import NEIGHBOURS, Neighbours, find_neighbours_of

log = logging.getLogger(__name__)

FLAT = 1 / 64  # a list that falls by less than this share of its height is that of a blob's centre
RADIUS = 1 / 16  # of the blob, as a share of that height
ROUNDING = 2e-4  # the least height, over the similarity, at which single precision still tells neighbours apart


def merge_blobs(graph: NeighbourGraph, preference: float | None = None) -> tuple[NeighbourGraph, np.ndarray]:
    """The graph with each blob as one of its members, and those points' numbers."""
    rows, size = np.zeros(0, np.intp), len(graph.points.first)
    while (centre := _find_blobs(graph, preference)) is not None:
        rows = np.append(rows, graph.points.first[centre[centre != np.arange(len(centre))]])
        graph = _merge(graph, centre)
    blobs = np.unique(graph.points.of_row[rows])
    if len(graph.points.first) < size:
        sizes = np.bincount(graph.points.of_row)[blobs]
        log.warning(
            "%d vectors are nearly equal, as those of silence or music are; they are kept together in %d cluster%s",
            *(sizes.sum(), len(blobs), "s" * (len(blobs) > 1)),
        )
    return graph, blobs


def _find_blobs(graph: NeighbourGraph, preference: float | None) -> np.ndarray | None:
    """For each point, the centre of its blob or else itself. None if there is no blob."""
    s, lists = graph.points.similarity, graph.neighbours
    if lists.index.shape[1] < NEIGHBOURS:  # smaller groups settle, and their messages fit the lists
        return None
    first, last = lists.value[:, [0, -1]].T.astype(np.float64)
    # A blob of most of the points holds the median, so it is measured from lower down.
    median, low = graph.quantile(0.5), graph.quantile(0.1)
    if preference is not None:
        median, low = max(preference, median), max(preference, min(low, 0))
    fall = first - last
    heights = np.maximum(last - [[median], [low]], ROUNDING * np.abs(last))
    centre, seen = np.arange(len(s)), np.zeros(len(s), np.bool_)
    seeds = np.flatnonzero(fall < FLAT * heights[1])
    for seed in seeds[np.argsort(-last[seeds], kind="stable")]:
        if seen[seed] or seen[lists.index[seed]].any():
            continue
        above_median = fall[seed] < FLAT * heights[0, seed]
        radius = RADIUS * heights[0 if above_median else 1, seed]
        row = s.block(np.array([seed]))[0]
        row[seed] = first[seed]
        members = np.flatnonzero(row >= first[seed] - radius)
        if np.median(first[members]) > first[seed] + 3 * radius:  # an outlier is equally far from all, so flat too
            continue
        seen[members] = True
        # The members must be near each other too, not just equally far from the seed.
        if np.median(s.block(members[[row[members].argmin()]], members)) < first[seed] - 3 * radius:
            continue
        # Most of the points may well be ordinary speech that lies far from a few others, but then it is no tighter.
        others = np.delete(first, members)
        if above_median or (len(others) < len(members) and (not len(others) or np.median(others) < last[seed])):
            centre[members[centre[members] == members]] = seed
    return centre if (centre != np.arange(len(s))).any() else None


def _merge(graph: NeighbourGraph, centre: np.ndarray) -> NeighbourGraph:
    old, stays = graph.points, centre == np.arange(len(centre))
    kept, number = np.flatnonzero(stays), (np.cumsum(stays) - 1).astype(np.int32)
    s = old.similarity.take(kept)
    points = Points(s, old.first[kept], number[centre][old.of_row], number[old.shuffled[stays[old.shuffled]]])
    count = min(graph.neighbours.index.shape[1], len(kept) - 1)
    index, value = graph.neighbours.index[kept, :count], graph.neighbours.value[kept, :count]
    stale, index = np.flatnonzero(~stays[index].all(axis=1)), number[index]
    if len(stale):
        found = find_neighbours_of(s, stale, count)
        index[stale], value[stale] = found.index, found.value
    return NeighbourGraph(points, Neighbours(index, value))
