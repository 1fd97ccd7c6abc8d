"""From files to what the clusterers compare: vectors, a similarity, or a graph of neighbours."""

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from speakerbox.io.models.similarity import read_dense_similarity, read_similarity_of, write_clusters, write_report
from speakerbox.io.tables.access import read_vectors
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.vectors.similarity import AnySimilarity, cosine_similarity
from speakerbox.workflows.vectors import load_vectors

if TYPE_CHECKING:  # numba and h5py load only where they are needed
    from speakerbox.clustering.affinity import Clustering
    from speakerbox.clustering.agglomerative import Cut
    from speakerbox.clustering.graph import NeighbourGraph

log = logging.getLogger(__name__)

NEIGHBOURS_KIND = "neighbours"


def transformed(x: np.ndarray, transform: str | None) -> np.ndarray:
    """The vectors after the transform in that file, if one is given."""
    if transform is None:
        return x
    from speakerbox.io.models.plda import read_transform

    return read_transform(transform).apply(x)


def load_similarity(
    vectors: str, transform: str | None = None, similarity: str | None = None, skip_bad: bool = False
) -> tuple[list[str], AnySimilarity]:
    """The ids, and the cosines after `transform` or else what the file `similarity` holds."""
    if similarity and transform:
        raise InputError("give --transform or --similarity: a similarity already holds its transform's effect")
    if not similarity:
        ids, x = load_vectors(vectors, skip_bad)
        return ids, cosine_similarity(transformed(x, transform))
    if not similarity.lower().endswith(".npy"):
        ids = load_vectors(vectors, skip_bad).ids
        return ids, read_similarity_of(similarity, ids)
    ids, x = read_vectors(vectors)  # only to name the matrix's rows, so zeros will do
    s = read_dense_similarity(similarity, len(ids))
    if _looks_like_distances(s.matrix, x):
        log.warning("%s looks like distances, but higher values must mean more alike; if so, negate it", similarity)
    return ids, s


def _looks_like_distances(matrix: np.ndarray, x: np.ndarray) -> bool:
    """Whether a sample runs against the vectors' cosines, or has the form of distances and does not run with them."""
    rows = slice(None, None, len(x) // 200 + 1)
    sample, cosines = matrix[rows, rows].astype(np.float64), cosine_similarity(x[rows] - x[rows].mean(axis=0)).block()
    pairs = ~np.eye(len(sample), dtype=np.bool_)
    if len(sample) < 3 or not np.ptp(sample[pairs]):
        return False
    agreement = np.corrcoef(sample[pairs], cosines[pairs])[0, 1] if np.ptp(cosines[pairs]) else 0
    rounding = 1e-3 * sample.max()
    distance_form = sample.min() >= -rounding and sample.diagonal().max() <= rounding
    return bool(agreement < (0.2 if distance_form else -0.5))


def write_neighbour_part(name: str, s: AnySimilarity, job: Job) -> None:
    """One job's share of the search, for `cluster_vectors`."""
    from speakerbox.clustering.graph import distinct_points
    from speakerbox.io import hdf5
    from speakerbox.vectors.neighbours import find_part

    hdf5.save(name, NEIGHBOURS_KIND, find_part(distinct_points(s).similarity, job))


def cluster_vectors(
    cluster: Callable[[AnySimilarity | NeighbourGraph], Clustering | Cut],
    vectors: str,
    utt2spk_out: str,
    *,
    transform: str | None = None,
    similarity: str | None = None,
    neighbours: Sequence[str] = (),
    report: str | None = None,
    skip_bad: bool = False,
) -> None:
    """Write the labels that `cluster` finds. Every job's file of `neighbours` spares it the search."""
    ids, s = load_similarity(vectors, transform, similarity, skip_bad)
    result = cluster(_merge_neighbours(s, neighbours) if neighbours else s)
    if report:
        write_report(report, result.report())
    write_clusters(utt2spk_out, ids, result.labels)
    log.info("%s", result.summary())


def _merge_neighbours(s: AnySimilarity, parts: Sequence[str]) -> NeighbourGraph:
    from speakerbox.clustering.graph import neighbour_graph
    from speakerbox.io import hdf5
    from speakerbox.vectors.neighbours import NeighbourPart

    return neighbour_graph(s, (hdf5.load(path, NEIGHBOURS_KIND, NeighbourPart) for path in parts))
