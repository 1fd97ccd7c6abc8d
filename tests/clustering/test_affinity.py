import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from similarities import dense, off_diagonal, partition, random_similarity, similarity, speakers
from sklearn.cluster import AffinityPropagation
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import speakerbox as sb
from speakerbox.clustering.affinity import ApOptions, affinity_propagation
from speakerbox.clustering.graph import NeighbourGraph, distinct_points, neighbour_graph
from speakerbox.clustering.messages import Messages
from speakerbox.io.tables.access import read_vectors
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.neighbours import find_neighbours
from speakerbox.vectors.similarity import DenseSimilarity, Similarity, cosine_similarity

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def cluster(s, **options):
    return affinity_propagation(s, ApOptions(**options))


def scikit_learn(matrix, preference):
    options = {"damping": 0.9, "max_iter": 200, "convergence_iter": 50, "random_state": 0}
    return AffinityPropagation(affinity="precomputed", preference=preference, **options).fit(matrix)


def dense_evidence(s, preference, damping):
    """Frey and Dueck's updates, written out. Yields a(k, k) + r(k, k) after each iteration."""
    s, size = s.copy(), len(s)
    np.fill_diagonal(s, preference)
    r, a, others = np.zeros_like(s), np.zeros_like(s), ~np.eye(size, dtype=bool)
    while True:
        competition = np.where(others, (a + s)[:, None, :], -np.inf).max(2)
        r = damping * r + (1 - damping) * (s - competition)
        support = np.maximum(r, 0) * others
        new = np.minimum(0, r.diagonal() + support.sum(0) - support)
        np.fill_diagonal(new, support.sum(0))
        a = damping * a + (1 - damping) * new
        yield a.diagonal() + r.diagonal()


@given(st.integers(0, 2**32 - 1), st.integers(2, 40), st.integers(1, 8), st.floats(-8, 3), st.floats(0.5, 0.95))
def test_messages_are_the_dense_ones_however_short_the_lists(seed, size, count, preference, damping):
    s = DenseSimilarity(np.random.default_rng(seed).standard_normal((size, size)))
    messages = Messages(s, find_neighbours(s, count), np.full(size, preference), damping, 1e9)
    expected = dense_evidence(s.matrix.astype(np.float64), preference, damping)
    for _ in range(25):
        assert np.allclose(messages.step(), next(expected), rtol=0, atol=1e-9)


@given(st.integers(0, 2**32 - 1), st.integers(4, 40), st.integers(1, 8), st.floats(-8, 3))
def test_fixed_exemplars_leave_the_other_messages_the_dense_ones(seed, size, count, preference):
    s = DenseSimilarity(np.random.default_rng(seed).standard_normal((size, size)))
    messages = Messages(s, find_neighbours(s, count), np.full(size, preference), 0.7, 1e9)
    messages.fix_exemplars(np.arange(2), 9)
    expected = dense_evidence(s.matrix.astype(np.float64), np.r_[9, 9, np.full(size - 2, preference)], 0.7)
    for _ in range(25):
        evidence = messages.step()
        assert np.allclose(evidence[2:], next(expected)[2:], rtol=0, atol=1e-9) and (evidence[:2] > 0).all()


@pytest.mark.parametrize("kind", ["cosine", "fused"])
@pytest.mark.parametrize("quantile", [0, 0.5, 0.97])
def test_clusters_are_scikit_learns(kind, quantile):
    s = similarity(kind, 500)
    expected = scikit_learn(dense(s), np.quantile(off_diagonal(dense(s)), quantile))
    points = distinct_points(s)
    for graph in (s, NeighbourGraph(points, find_neighbours(s, 4))):
        result = cluster(graph, quantile=quantile)
        assert partition(result.labels) == partition(expected.labels_)
        assert result.iterations == expected.n_iter_


def test_clusters_of_real_ivectors_are_scikit_learns(shared):
    s = cosine_similarity(read_vectors(shared / "data/vectors/ivector-clean/dev.ark").data[:1100])
    expected = scikit_learn(dense(s), np.median(off_diagonal(dense(s))))
    assert partition(cluster(s).labels) == partition(expected.labels_)


def test_an_asymmetric_matrix_gives_scikit_learns_clusters():
    rng = np.random.default_rng(0)
    s = DenseSimilarity(similarity("cosine", 200).block() + 0.1 * rng.standard_normal((200, 200)))
    expected = scikit_learn(s.matrix.astype(np.float64), -0.2)
    assert partition(cluster(s, preference=-0.2).labels) == partition(expected.labels_)


def test_fitness_is_the_net_similarity_of_each_iteration():
    s = similarity("fused", 96)
    result = cluster(NeighbourGraph(distinct_points(s), find_neighbours(s, 3)), preference=-0.5, max_iter=60)
    matrix = dense(s)
    assert np.isnan(result.fitness[0])
    for fitness, count, evidence in zip(
        result.fitness, result.num_exemplars, dense_evidence(matrix, -0.5, 0.9), strict=False
    ):
        chosen = evidence > 0
        expected = matrix[~chosen][:, chosen].max(1).sum() - 0.5 * count if count else np.nan
        assert count == chosen.sum()
        assert fitness == pytest.approx(expected, abs=1e-4, nan_ok=True)
    np.fill_diagonal(matrix, -0.5)
    assert result.net_similarity == pytest.approx(matrix[np.arange(96), result.exemplars[result.labels]].sum())


def test_stopping_by_fitness_keeps_the_fittest_iteration():
    s = similarity("cosine", 500)
    result = cluster(s, fitness_patience=10)
    best = int(np.nanargmax(result.fitness)) + 1
    assert (result.stopped_by, result.converged, result.iterations) == ("fitness", False, best + 10)
    assert np.array_equal(result.labels, cluster(s, max_iter=best).labels)


@pytest.mark.parametrize("kind", ["cosine", "plda"])
@pytest.mark.parametrize("target", [1, 3, 12, 62, 200, 500])
def test_a_target_count_serves_any_scale_of_similarity(kind, target):
    found = len(cluster(similarity(kind, 500), num_speakers=target).exemplars)
    assert abs(found - target) <= 0.03 * target


def test_labels_do_not_depend_on_the_row_order():
    s, order = similarity("fused", 1200), np.random.default_rng(0).permutation(1200)
    for quantile in (0.5, 0.995):
        labels = cluster(s, quantile=quantile).labels
        assert partition(cluster(s.take(order), quantile=quantile).labels) == partition(labels[order])


def test_threads_change_nothing(monkeypatch):
    s, results = similarity("fused", 10_100, dim=24), []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(cluster(s, max_iter=40))
    assert np.array_equal(results[0].labels, results[1].labels)
    assert np.array_equal(results[0].fitness, results[1].fitness, equal_nan=True)


def test_messages_take_memory_linear_in_the_count():
    s = similarity("cosine", 4000)
    graph = neighbour_graph(s)
    messages = Messages(s, graph.neighbours, np.full(len(s), graph.quantile(0)), 0.9, 1e9)
    for _ in range(100):
        messages.step()
    assert messages.pairs.nbytes + messages.messages.nbytes < 4000 * len(s)


def test_too_low_a_preference_is_refused_at_the_memory_limit():
    with pytest.raises(InputError, match="outgrow their memory limit"):
        cluster(similarity("cosine", 1200), preference=-100, max_memory=0.001)


def test_twins_share_a_cluster_and_change_no_other_label():
    x = speakers(200)[0]
    rows = np.concatenate([np.arange(200), np.arange(24), np.zeros(300, int)])
    for options in ({}, {"preference": 2.0}):
        labels = cluster(cosine_similarity(x), **options).labels
        assert np.array_equal(cluster(cosine_similarity(x[rows]), **options).labels, labels[rows])


@pytest.mark.parametrize(
    ("x", "preference", "expected"),
    [
        ([[1, 2]], None, [0]),
        ([[-1, 1], [1, -1]], -10, [0, 0]),
        ([[-1, 1], [1, -1]], None, [0, 0]),
        ([[-1, 1], [1, -1]], 0, [0, 1]),
        ([[1, 2]] * 8, None, [0] * 8),
        ([[1, 2]] * 8, 5, [0] * 8),
        ([[0, 0]] * 3, None, [0] * 3),
        (np.eye(5), None, [0] * 5),
        (np.eye(5), 0.5, [0, 1, 2, 3, 4]),
    ],
)
def test_degenerate_input_has_a_defined_result(x, preference, expected):
    result = cluster(cosine_similarity(np.array(x, float)), preference=preference)
    assert (result.labels.tolist(), result.converged) == (expected, True)


def test_tied_blocks_come_out_as_the_blocks():
    blocks = np.array([0, 1, 1, 2])
    result = cluster(DenseSimilarity(blocks[:, None] == blocks), preference=0.5)
    assert result.labels.tolist() == [0, 1, 1, 2]


def test_jitter_settles_isolated_pairs():
    x = np.repeat(np.eye(20), 2, axis=0) + 0.05 * np.random.default_rng(0).standard_normal((40, 20))
    result = cluster(cosine_similarity(x), preference=0.5, jitter=1e-4)
    assert result.converged
    assert result.labels.tolist() == np.repeat(np.arange(20), 2).tolist()


def blobs():
    x, truth = make_blobs(300, centers=[[1, 1], [-1, -1], [1, -1]], cluster_std=0.7, random_state=0)
    return Similarity(2**0.5 * x, -(x**2).sum(1)), truth  # minus the squared distance


def test_the_default_damping_does_not_blow_up():
    s, truth = blobs()
    result = cluster(s, preference=-50)
    assert len(result.exemplars) <= 5
    assert adjusted_rand_score(truth, result.labels) > 0.4


def test_a_blown_up_clustering_is_not_silent(caplog):
    result = cluster(blobs()[0], preference=-500, damping=0.5)
    assert not result.converged
    assert "blew up" in caplog.text or "unsettled" in caplog.text


def test_a_very_low_preference_that_leaves_every_vector_alone_is_not_silent(caplog):
    result = cluster(similarity("cosine", 400), preference=-100)
    assert (len(result.exemplars), result.blown_up, result.converged) == (400, True, False)
    assert "blew up" in caplog.text
    assert not cluster(similarity("cosine", 200), preference=2).blown_up


@given(st.integers(0, 2**32 - 1), st.integers(1, 30), st.integers(1, 40), st.floats(0, 1))
def test_every_vector_gets_a_label_however_early_the_stop(seed, size, max_iter, quantile):
    s = random_similarity(seed, size, 3)
    u = s.u.copy()
    result = cluster(s, max_iter=max_iter, quantile=quantile)
    assert result.labels[result.exemplars].tolist() == sorted(set(result.labels.tolist()))
    assert len(result.labels) == size
    assert np.array_equal(s.u, u)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preference": 0, "quantile": 0.5}, "only one of"),
        ({"preference": np.inf}, "must be finite"),
        ({"quantile": 2}, "from 0 to 1"),
        ({"damping": 1}, "damping"),
        ({"max_iter": 0}, "at least 1"),
        ({"num_speakers": 4}, "4 speakers among 3 distinct vectors"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        cluster(random_similarity(0, 3, 2), **options)


def test_how_low_impossible_pairs_are_marked_does_not_matter():
    rng = np.random.default_rng(0)
    s = cosine_similarity(rng.normal(size=(30, 20)).repeat(10, axis=0) + rng.normal(size=(300, 20))).block()
    low, lowest = (cluster(DenseSimilarity(np.where(s > 0.2, s, mark)), preference=0) for mark in (-10, -1e30))
    assert partition(lowest.labels) == partition(low.labels)


def test_an_outlier_that_whitening_sets_apart_is_no_blob():
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.normal(size=(40, 30))[np.arange(400) // 10] + 0.5 * rng.normal(size=(400, 30)), np.eye(400, 1)]
    )
    labels = sb.affinity_propagation(sb.cosine_similarity(sb.estimate_whitening(x).apply(x))).labels
    assert 35 <= labels.max() + 1 <= 45
