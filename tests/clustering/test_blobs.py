"""Affinity propagation on sets that hold many nearly equal vectors."""

import numpy as np
import pytest
from similarities import partition, speakers

from speakerbox.clustering.affinity import ApOptions, affinity_propagation
from speakerbox.clustering.blobs import merge_blobs
from speakerbox.clustering.graph import neighbour_graph
from speakerbox.io.tables.access import read_vectors
from speakerbox.vectors.neighbours import find_neighbours
from speakerbox.vectors.similarity import DenseSimilarity, cosine_similarity

SPEECH = speakers(500)[0]
LINEAR = 0.002  # GB of growth: the messages among 400 vectors would pass it


def blob(size, spread, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=40) + spread * rng.normal(size=(size, 40))


def cluster(*parts, **options):
    return affinity_propagation(cosine_similarity(np.vstack(parts)), ApOptions(max_memory=LINEAR, **options))


def merged(s, preference=None):
    return len(s) - len(merge_blobs(neighbour_graph(s), preference)[0].points.first)


@pytest.mark.parametrize("spread", [1e-6, 1e-3, 0.05])
@pytest.mark.parametrize("size", [200, 600, 2000], ids=["small", "half", "holds the median"])
def test_a_blob_is_one_cluster_and_leaves_the_speakers_as_they_were(caplog, size, spread):
    labels = cluster(SPEECH, blob(size, spread)).labels
    assert len(set(labels[500:])) == 1
    assert np.sum(labels[:500] == labels[-1]) < 25
    assert len(set(labels[:500])) == pytest.approx(len(cluster(SPEECH).exemplars), abs=3)
    assert f"{size} vectors are nearly equal" in caplog.text


@pytest.mark.parametrize("options", [{}, {"preference": 0}, {"quantile": 0.9}, {"num_speakers": 30}, {"damping": 0.7}])
def test_each_of_several_blobs_is_a_cluster_however_the_preference_is_set(options):
    labels = cluster(blob(1800, 0.02, 1), blob(400, 1e-4, 2), SPEECH, **options).labels
    assert partition(labels[:2200]) == [0] * 1800 + [1] * 400
    assert 20 < labels.max() < 150


def test_a_blob_without_an_edge_keeps_its_core_together_in_linear_memory():
    labels = cluster(blob(1500, np.linspace(0, 0.7, 1500)[:, None]), SPEECH).labels
    assert len(set(labels[:300])) == 1


@pytest.mark.parametrize(("spread", "preference"), [(1e-4, None), (0.01, 0)])
def test_a_set_that_is_all_blob_is_one_cluster(spread, preference):
    assert len(cluster(blob(1000, spread), preference=preference).exemplars) == 1


def test_merging_keeps_the_lists_exact_and_ignores_the_order():
    x = np.vstack([SPEECH, blob(300, 0.01), SPEECH[:9]])
    graph, blobs = merge_blobs(neighbour_graph(cosine_similarity(x)))
    assert (len(graph.points.first), graph.points.of_row[500:800].tolist()) == (501, 300 * blobs.tolist())
    assert np.allclose(graph.neighbours.value, find_neighbours(graph.points.similarity).value, atol=1e-6)
    order = np.random.default_rng(0).permutation(len(x))
    assert partition(cluster(x[order]).labels) == partition(cluster(x).labels[order])


def test_what_only_resembles_a_blob_is_left_to_the_messages():
    rng = np.random.default_rng(0)
    far = 30 + np.vstack([SPEECH, speakers(500, seed=1)[0]]) * 6
    assert not merged(cosine_similarity(np.vstack([far, rng.normal(size=(5, 40))])))  # a common offset, and outliers
    assert not merged(cosine_similarity(np.vstack([SPEECH, SPEECH + 0.1, blob(600, 0.5)])))  # one frequent speaker
    assert not merged(cosine_similarity(blob(400, 0.05)), preference=0.9999)
    cosines = cosine_similarity(speakers(1200)[0]).block()
    sparse = DenseSimilarity(np.where(cosines > 0.15, cosines, -1e30))
    assert not merged(sparse) and not merged(sparse, preference=0)


def test_real_speakers_with_hundreds_of_vectors_are_no_blobs(shared):
    for path in (shared / "data/vectors").glob("*/dev.ark"):
        assert not merged(cosine_similarity(read_vectors(path).data))


def test_a_set_of_many_blobs_converges_to_them():
    result = cluster(*(blob(150, 0.01, seed) for seed in range(12)))
    assert (partition(result.labels), result.converged) == (np.arange(12).repeat(150).tolist(), True)
