"""What nearest neighbours tell about speakers before any model is trusted."""

import logging
import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from speakerbox.clustering.agglomerative import join_pairs
from speakerbox.clustering.graph import Points, distinct_points
from speakerbox.plda.shrinkage import steepness
from speakerbox.runtime.threads import spans
from speakerbox.vectors.similarity import TILE, Similarity, best_matches, cosine_similarity
from speakerbox.vectors.transform import Transform, estimate_centring, principal_axes, scatter

log = logging.getLogger(__name__)

QUERIES = 4000  # vectors whose nearest neighbour is looked up
FEW = 100  # vectors, below which neighbours cannot be told from chance
CLEAR = 2.5  # deviations from chance at which cosines plainly find speakers
LINKS = 32  # of one vector, which keeps memory linear however large a cluster is


def _nearest(s: Similarity, rows: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best column and its similarity for each of `rows`, whose factors u are replaced by `queries`."""
    columns, values = best_matches(queries, s.u, s.q, 128, barred=rows)
    return columns, values + s.q[rows]


def _real_and_chance(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The similarities of some points to their nearest neighbours, and how high they would be by chance.

    Flipping the signs of a vector's principal components makes a stranger with the same statistics.
    """
    s, rows = cast(Similarity, points.similarity), points.shuffled[:QUERIES]
    mean = s.u.mean(axis=0, dtype=np.float64)
    _, axes = principal_axes(scatter(s.u, mean, np.float32), floor=1e-8)
    signs = np.random.default_rng(0).choice([-1, 1], (len(rows), axes.shape[1]))
    strangers = mean + ((s.u[rows] - mean) @ axes * signs) @ axes.T
    (_, real), (_, chance) = (_nearest(s, rows, u.astype(np.float32)) for u in (s.u[rows], strangers))
    return real, chance


def _clarity(x: np.ndarray) -> float:
    """By how many deviations the usual nearest neighbour, by cosine, is nearer than chance."""
    points = distinct_points(cosine_similarity(x))
    if len(points.first) < FEW:
        return 0.0
    real, chance = _real_and_chance(points)
    return float((np.median(real) - np.median(chance)) / max(chance.std(), 1e-4))


def estimate_evening(raw: np.ndarray) -> Transform:
    """Centre, and scale strong directions down if they hide who is speaking, as columns in other units would."""
    centring = estimate_centring(raw)
    total = scatter(raw, centring.mean)
    if not steepness(total) or (plain := _clarity(centring.apply(raw))) > CLEAR:
        return centring
    variances, axes = principal_axes(total / len(raw), floor=1e-13)
    evened = {
        share: Transform(centring.mean, axes / np.sqrt(np.maximum(variances, np.quantile(variances, 1 - share))))
        for share in (0.25, 0.5, 0.75)
    }
    clarity = {share: _clarity(transform.apply(raw)) for share, transform in evened.items()}
    # Neural embeddings too look somewhat clearer when evened out, but score worse. So do it late, and do little.
    if (best := max(clarity.values())) < 2 * max(plain, 0) + 0.3:
        return centring
    share = min(share for share in evened if clarity[share] >= 0.85 * best)
    log.info(
        "scaled down the strongest %d%% of the directions: neighbours are then %.1f deviations from chance, not %.1f",
        *(100 * share, clarity[share], plain),
    )
    return evened[share]


@dataclass(frozen=True)
class _Directions:
    """How well the strongest quarter of the principal directions agree with the rest on who is speaking.

    A channel shared by many speakers is a strong direction, and so is gender. They differ in that neighbours found
    from the weak directions alone agree on gender, but not on the channel.
    """

    axes: np.ndarray  # (D, rank), strongest first
    z: np.ndarray  # (N, rank) the vectors on them, with the strong ones scaled down to the mean variance
    agreement: np.ndarray  # (rank / 4,) correlation between neighbours
    noise: float  # its standard error

    @classmethod
    def of(cls, x: np.ndarray) -> "_Directions":
        mean = x.mean(axis=0, dtype=np.float64)
        variances, axes = principal_axes(scatter(x, mean, np.float32), floor=1e-6)
        z = Transform(mean, axes / np.sqrt(np.maximum(variances, variances.mean())), length_norm=False).apply(x)
        strong = len(variances) // 4
        points = distinct_points(cosine_similarity(z[:, strong:]))
        weak, rows = cast(Similarity, points.similarity), points.shuffled[:QUERIES]
        neighbours, _ = _nearest(weak, rows, weak.u[rows])
        a, b = z[points.first[rows], :strong], z[points.first[neighbours], :strong]
        return cls(axes, z, 2 * (a * b).sum(axis=0) / (a * a + b * b).sum(axis=0), len(rows) ** -0.5)

    @property
    def usual(self) -> float:
        return float(np.quantile(self.agreement, 0.75))

    def below(self, share: float) -> np.ndarray:
        """The directions with under this share of the usual agreement, or none if all agreement could be noise."""
        count = len(self.agreement)
        if self.agreement.sum() <= 4 * self.noise * np.sqrt(count) or self.usual <= 0:
            return np.arange(0)
        # Channels lie side by side in the spectrum, so faint agreement is judged over runs long enough to measure it.
        width = min(math.ceil((3 * self.noise / (share * self.usual)) ** 2), count)
        low = np.convolve(self.agreement, np.ones(width) / width, "valid") < share * self.usual
        return np.flatnonzero(np.convolve(low, np.ones(width)))


def estimate_channel_removal(raw: np.ndarray) -> Transform:
    """Centre, even out, and project out directions that are stronger than the voice and carry next to none of it.

    Left in, they would rule every shrunk model, and clusters would drift to them from any start.
    """
    start = estimate_evening(raw)
    found = _Directions.of(start.apply(raw))
    if len(channels := found.below(1 / 4)):
        # Weaker ones stay: with few speakers, they are where the voices of other speakers will lie.
        channels = channels[channels < np.median(np.flatnonzero(found.agreement >= found.usual))]
    if not len(channels):
        return start
    log.info("removed %d strong directions as channels: neighbours found without them differ on them", len(channels))
    rest = np.linalg.qr(found.axes[:, channels], mode="complete")[0][:, len(channels) :]
    return Transform(start.mean, rest if start.matrix is None else start.matrix @ rest)


def first_similarity(x: np.ndarray) -> Similarity:
    """Cosines after scaling the strong directions down, without those that carry little voice."""
    found = _Directions.of(x)
    if len(poor := found.below(1 / 2)):
        found.z[:, poor] = 0
        log.info("the first similarity leaves out %d strong directions on which neighbours agree little", len(poor))
    return cosine_similarity(found.z)


def cut_chance_links(points: Points, labels: np.ndarray) -> np.ndarray:
    """Split the points' clusters wherever members are no nearer to each other than chance would put them.

    Clustering groups even vectors whose speakers appear once.
    """
    s, (real, chance) = cast(Similarity, points.similarity), _real_and_chance(points)
    # Half of the vectors that have no company fall below the median of chance, and few others do.
    lonely = 2 * np.mean(real < np.median(chance))
    if lonely > 1 - 4 * np.sqrt(2 / len(real)):  # within four standard errors of all
        return np.arange(len(s))
    threshold, links = np.quantile(real, lonely), []
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        for part in spans(len(members), TILE):
            block = s.block(members[part], members)
            if len(members) > LINKS:
                block[block < np.partition(block, -LINKS, axis=1)[:, -LINKS, None]] = -np.inf
            i, j = np.nonzero(block >= threshold)
            links.append(np.column_stack([members[part][i], members[j]]))
    return join_pairs(np.concatenate(links), len(s))
