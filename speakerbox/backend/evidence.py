"""What nearest neighbours tell about speakers before any model is trusted."""

import logging
from typing import cast

import numpy as np

from speakerbox.backend.agglomerative import join_pairs
from speakerbox.backend.graph import Points, distinct_points
from speakerbox.backend.similarity import Similarity, cosine_similarity, spans
from speakerbox.backend.transform import Transform, principal_axes, scatter
from speakerbox.threads import thread_map

log = logging.getLogger(__name__)

QUERIES = 4000  # vectors whose nearest neighbour is looked up
LINKS = 32  # of one vector, which keeps memory linear however large a cluster is


def _nearest(s: Similarity, rows: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best column and its similarity for each of `rows`, whose factors u are replaced by `queries`."""

    def search(part: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = queries[part] @ s.u.T
        scores += s.q
        at = np.arange(len(scores))
        scores[at, rows[part]] = -np.inf
        best = scores.argmax(axis=1)
        return best, scores[at, best] + s.q[rows[part]]

    columns, values = zip(*thread_map(search, spans(len(rows), 128)), strict=True)
    return np.concatenate(columns), np.concatenate(values)


def first_similarity(x: np.ndarray) -> Similarity:
    """Cosines after scaling the strong directions down to the mean variance, and dropping those of channels.

    A channel shared by many speakers is a strong direction, and so is gender. They differ in that neighbours found
    from the weak directions alone agree on gender, but not on the channel.
    """
    mean = x.mean(axis=0, dtype=np.float64)
    variances, axes = principal_axes(scatter(x, mean, np.float32), floor=1e-6)
    z = Transform(mean, axes / np.sqrt(np.maximum(variances, variances.mean())), length_norm=False).apply(x)
    strong = len(variances) // 4
    points = distinct_points(cosine_similarity(z[:, strong:]))
    weak, rows = cast(Similarity, points.similarity), points.shuffled[:QUERIES]
    if strong and len(rows) > 1:
        neighbours, _ = _nearest(weak, rows, weak.u[rows])
        a, b = z[points.first[rows], :strong], z[points.first[neighbours], :strong]
        agreement = 2 * (a * b).sum(axis=0) / (a * a + b * b).sum(axis=0)
        usual, noise = np.quantile(agreement, 0.75), len(rows) ** -0.5
        channels = np.flatnonzero((agreement < usual / 2) & (usual > 4 * noise))
        z[:, channels] = 0
        log.info(
            "first similarity: dropped %d of the %d strongest directions, on which neighbours agree less than half "
            "as well as usual (%.2f)",
            *(len(channels), strong, usual),
        )
    return cosine_similarity(z)


def cut_chance_links(points: Points, labels: np.ndarray) -> np.ndarray:
    """Split the points' clusters wherever members are no nearer to each other than chance would put them.

    Clustering groups even vectors whose speakers appear once. Flipping the signs of a vector's principal components
    makes a stranger with the same statistics, so strangers show how near the nearest neighbour is by chance.
    """
    s, rows = cast(Similarity, points.similarity), points.shuffled[:QUERIES]
    mean = s.u.mean(axis=0, dtype=np.float64)
    _, axes = principal_axes(scatter(s.u, mean, np.float32), floor=1e-8)
    signs = np.random.default_rng(0).choice([-1, 1], (len(rows), axes.shape[1]))
    strangers = mean + ((s.u[rows] - mean) @ axes * signs) @ axes.T
    (_, real), (_, chance) = (_nearest(s, rows, u.astype(np.float32)) for u in (s.u[rows], strangers))
    # Half of the vectors that have no company fall below the median of chance, and few others do.
    lonely = 2 * np.mean(real < np.median(chance))
    if lonely > 1 - 4 * np.sqrt(2 / len(rows)):  # within four standard errors of all
        return np.arange(len(s))
    threshold, links = np.quantile(real, lonely), []
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        for part in spans(len(members)):
            block = s.block(members[part], members)
            if len(members) > LINKS:
                block[block < np.partition(block, -LINKS, axis=1)[:, -LINKS, None]] = -np.inf
            i, j = np.nonzero(block >= threshold)
            links.append(np.column_stack([members[part][i], members[j]]))
    return join_pairs(np.concatenate(links), len(s))
