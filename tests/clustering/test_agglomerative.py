import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from similarities import dense, partition, random_similarity, similarity, speakers

from speakerbox.clustering.agglomerative import average_linkage, dendrogram
from speakerbox.clustering.graph import neighbour_graph
from speakerbox.vectors.similarity import Similarity, cosine_similarity

TOP = 1000.0  # scipy takes distances


def scipy_tree(s):
    return linkage(squareform(TOP - dense(s), checks=False), "average")


@pytest.mark.parametrize("kind", ["cosine", "plda", "fused"])
def test_merges_and_cuts_are_scipys(kind):
    s = similarity(kind, 1200)
    expected = scipy_tree(s)
    heights = TOP - expected[:, 2]
    for tree in (dendrogram(s), dendrogram(neighbour_graph(s))):
        assert np.allclose(tree.similarity, heights, rtol=0, atol=1e-5 * np.ptp(heights))
        for count in (1, 2, 30, 150, 900):
            assert partition(tree.cut(num_speakers=count).labels) == partition(fcluster(expected, count, "maxclust"))
        assert len(set(tree.cut(num_speakers=1200).labels)) == 1200  # older scipy always makes one merge
        threshold = heights[1000:1002].mean()
        assert partition(tree.cut(threshold).labels) == partition(fcluster(expected, TOP - threshold, "distance"))


@given(st.integers(0, 2**32 - 1), st.integers(2, 300), st.integers(1, 20), st.sampled_from([0, 1, 30]))
def test_merges_are_scipys_also_where_one_cluster_swallows_the_rest(seed, size, dim, offsets):
    s = random_similarity(seed, size, dim, offsets)
    u = s.u.copy()
    assert np.allclose(dendrogram(s).similarity, TOP - scipy_tree(s)[:, 2], rtol=0, atol=1e-3)
    assert np.array_equal(s.u, u)


def test_twins_count_as_often_as_they_occur_and_never_part():
    s = cosine_similarity(speakers(200)[0][np.r_[:200, :30, :10]])
    tree = dendrogram(s)
    assert partition(tree.cut(num_speakers=20).labels) == partition(fcluster(scipy_tree(s), 20, "maxclust"))
    assert tree.cut(threshold=2).labels.tolist() == np.r_[:200, :30, :10].tolist()


def test_similarities_that_differ_only_by_rounding():
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((150, 150)))[0]
    for u in (np.eye(150), rotation):
        tree = dendrogram(Similarity(u, np.zeros(150)))
        assert np.allclose(tree.similarity, np.zeros(149), atol=1e-6)
        assert len(set(tree.cut(num_speakers=7).labels)) == 7


def test_the_first_limit_reached_stops_the_merging():
    s = cosine_similarity(np.array([[1, 0], [0.8, 0.6], [0, -1], [-1, 0]]))
    cut = average_linkage(s, threshold=0.5, num_speakers=2)
    assert (cut.labels.tolist(), cut.last_merge, cut.next_merge) == ([0, 0, 1, 2], pytest.approx(0.8), 0)
    assert average_linkage(s, threshold=-5, num_speakers=2).labels.tolist() == [0, 0, 1, 1]
    assert average_linkage(s.take(slice(1)), threshold=0).labels.tolist() == [0]
