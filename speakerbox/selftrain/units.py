"""What is clustered. A unit is a vector, a vector with its copies, or one voice's part of a recording."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from speakerbox.clustering.agglomerative import join_pairs
from speakerbox.clustering.linkage import link
from speakerbox.plda.statistics import SpeakerStats
from speakerbox.runtime.threads import spans
from speakerbox.selftrain.settings import Hints
from speakerbox.vectors.neighbours import Neighbours
from speakerbox.vectors.pooling import Pooled
from speakerbox.vectors.transform import Transform, span

log = logging.getLogger(__name__)

MATES = 8  # of its recording, that each vector is compared with


@dataclass(frozen=True)
class Units:
    """Each array has a value for each vector, and -1 for none."""

    transform: Transform
    own_mean: bool  # the transform is ours, so junk may be taken out of its mean
    basis: np.ndarray | None  # of the transformed vectors' span, if they are fewer than their dimensions
    weight: np.ndarray
    known: np.ndarray  # its speaker
    recording: np.ndarray | None
    original: np.ndarray  # the same for all copies of one vector; none for junk
    unit: np.ndarray  # none for junk
    voice: np.ndarray | None = None  # a basis of the directions that are not channels

    @classmethod
    def of(cls, raw: np.ndarray, transform: Transform, hints: Hints, own_mean: bool = False) -> Units:
        """Each vector on its own."""
        weight = np.ones(len(raw)) if hints.seconds is None else 2 / (1 + np.median(hints.seconds) / hints.seconds)
        known = np.full(len(raw), -1) if hints.known is None else hints.known
        each, weight = np.arange(len(raw), dtype=np.int32), (weight / weight.mean()).astype(np.float32)
        basis = span(raw, transform)
        return cls(transform, own_mean, basis, weight, known.astype(np.int32), hints.recordings, each, each)

    def pooled(self, raw: np.ndarray, group: np.ndarray | None = None) -> Pooled:
        return Pooled(
            raw, self.transform.then(self.basis).then(self.voice), self.unit if group is None else group, self.weight
        )

    def of_vectors(self, values: np.ndarray, junk: int = -1) -> np.ndarray:
        """Each vector's value, given each unit's."""
        return np.where(self.unit < 0, junk, values[self.unit])

    def of_units(self, names: np.ndarray) -> np.ndarray:
        """Each unit's name, given those of some of its vectors."""
        result = np.full(self.unit.max() + 2, -1)
        named = np.flatnonzero(names >= 0)
        result[self.unit[named]] = names[named]
        return result[:-1]


def cluster_stats(
    x: Pooled, labels: np.ndarray, mean: np.ndarray, total: np.ndarray, rows: np.ndarray | None = None
) -> SpeakerStats:
    """For all units or these `rows`, whose mean and scatter are given."""
    weights = np.bincount(labels, x.weights if rows is None else x.weights[rows])
    return SpeakerStats(mean, total, np.bincount(labels), weights, x.sums(labels, mean, rows))


def find_junk(raw: np.ndarray, units: Units, whitening: np.ndarray, lists: Neighbours, spread: float) -> np.ndarray:
    """Whether each unit lies in a blob, as silence or hold music makes.

    A blob is a group far larger than the others in which the squared distances to neighbours are under `spread` of
    those between any two vectors. Lengths count here, since a large blob draws the mean to itself.
    """
    plain = replace(units.transform.then(units.basis).then(units.voice).then(whitening), length_norm=False)
    y = Pooled(raw, plain, units.unit, units.weight)
    scale = np.float32(1 / (np.abs(y[np.arange(0, len(y), len(y) // 100 + 1)]).max() or 1))
    lengths = np.concatenate(list(y.map(lambda _, rows: np.linalg.norm(rows * scale, axis=1))))
    limit, pairs = spread * 2 * np.mean(lengths**2), []
    for rows in spans(len(y), 1 << 16):
        own, other = lengths[rows, None], lengths[lists.index[rows]]
        near, place = np.nonzero(own**2 + other**2 - 2 * own * other * lists.value[rows] < limit)
        pairs.append(np.column_stack([rows.start + near, lists.index[rows][near, place]]))
    close = np.concatenate(pairs)
    if not len(close):
        return np.zeros(len(y), bool)
    group = join_pairs(close, len(y))
    sizes = np.bincount(group)
    junk = (sizes >= 30 * np.median(sizes))[group] & (units.of_units(units.known) < 0)
    return junk & (np.count_nonzero(~junk) > 2)


def without(raw: np.ndarray, units: Units, junk: np.ndarray) -> Units:
    """Leave these units out."""
    unit = units.of_vectors(np.where(junk, -1, np.cumsum(~junk) - 1)).astype(np.int32)
    log.info("left out %d vectors as junk: they lie in a tight blob", np.count_nonzero(units.of_vectors(junk, 0)))
    transform = units.transform
    if units.own_mean:
        transform = replace(transform, mean=raw.mean(axis=0, dtype=np.float64, where=(unit >= 0)[:, None]))
    return replace(units, transform=transform, original=unit, unit=unit)


def join_copies(units: Units, u: np.ndarray, lists: Neighbours, least: float) -> Units:
    """Make one unit of the vectors whose factors u, which are overwritten, have a mean cosine of at `least`."""
    unit = units.of_vectors(link(u, lists, least, np.zeros(len(u)), units.of_units(units.known))).astype(np.int32)
    log.info("%d vectors are near-copies of %d, and count as those", np.count_nonzero(unit >= 0), unit.max() + 1)
    return replace(units, original=unit, unit=unit)


def join_recordings(units: Units, u: np.ndarray, share: float) -> tuple[Units, float]:
    """Make one unit of each voice in a recording. Also returns how reliable the usual new unit's mean is.

    Vectors of one recording stay apart if their mean cosine is under this `share` of the usual nearest one there.
    Their factors u are overwritten.
    """
    assert units.recording is not None
    recording = units.of_units(units.recording)
    order = np.lexsort((u @ np.cos(np.arange(u.shape[1], dtype=np.float32)), recording))
    index, value = np.empty((len(u), 2 * MATES), np.int32), np.empty((len(u), 2 * MATES), np.float32)
    for column, step in enumerate([*range(1, MATES + 1), *range(-MATES, 0)]):
        index[order, column] = np.roll(order, step)
        for rows in spans(len(u), 4096):
            value[rows, column] = np.einsum("id,id->i", u[rows], u[index[rows, column]])
    mates = (recording[index] == recording[:, None]) & (recording[:, None] >= 0) & (index != np.arange(len(u))[:, None])
    if not mates.any():
        return units, 0.0
    cosine, value = max(float(value[mates].mean()), 1e-3), np.where(mates, value, np.float32(-1))
    least = share * float(np.median(value.max(axis=1)[mates.any(axis=1)]))
    group = link(u, Neighbours(index, value), least, np.zeros(len(u)), units.of_units(units.known))
    sizes = np.bincount(group)
    log.info("the %d recordings give %d units of one voice each", len(np.unique(recording[recording >= 0])), len(sizes))
    reliability = np.median(sizes * cosine / (1 + (sizes - 1) * cosine))
    return replace(units, unit=units.of_vectors(group).astype(np.int32)), float(reliability)
