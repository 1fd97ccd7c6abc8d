import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from similarities import dense, off_diagonal, plda_similarity, random_similarity, speakers

from speakerbox.clustering.graph import EXACT_QUANTILES, neighbour_graph
from speakerbox.io.models.similarity import read_similarity, read_similarity_of, write_similarity
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.vectors.neighbours import find_neighbours, find_neighbours_of, find_part, merge_parts
from speakerbox.vectors.similarity import DenseSimilarity, Similarity, cosine_similarity, extremes, fuse, rescale

SEEDS = st.integers(0, 2**32 - 1)


def eq2(scores):
    pairs = off_diagonal(scores)
    return (scores - pairs.min()) / (pairs.max() - pairs.min())


def test_cosine_is_eq_1_and_takes_zero_vectors():
    x = np.array([[3.0, 4], [4, 3], [0, 0], [-6, -8]])
    assert np.allclose(cosine_similarity(x).block()[0], [1, 24 / 25, 0, -1])
    assert x[0, 0] == 3


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_cosine_does_not_depend_on_the_scale(scale):
    x = speakers(100)[0]
    assert np.allclose(cosine_similarity(x * np.float32(scale)).u, x, atol=1e-6)


@pytest.mark.parametrize("size", [2, 3, 1024, 1025, 2100])
def test_extremes_leave_out_the_diagonal(size):
    s = random_similarity(size, size, 30)
    pairs = off_diagonal(dense(s))
    assert np.allclose(extremes(s), (pairs.min(), pairs.max()), atol=1e-4)


@given(SEEDS, st.integers(3, 40), st.integers(1, 12), st.integers(1, 12), st.floats(0, 1))
def test_rescale_and_fuse_are_eq_2_and_3(seed, size, dim, rank, beta):
    previous, scores = random_similarity(seed, size, dim), random_similarity(seed + 1, size, rank)
    expected = beta * dense(previous) + (1 - beta) * eq2(dense(scores))
    assert np.allclose(dense(fuse(previous, rescale(scores), beta)), expected, atol=1e-4)


def test_equal_scores_rescale_to_zero_and_still_fuse():
    flat = rescale(Similarity(np.ones((4, 2)), np.ones(4)))
    assert not dense(flat).any()
    assert not dense(fuse(flat, flat, 0.5)).any()


def test_rounds_do_not_widen_the_factors():
    x, labels = speakers(400)
    s = cosine_similarity(x)
    expected = dense(s)
    for clusters in range(45, 50):
        scores = plda_similarity(x, labels % clusters)
        s, expected = fuse(s, rescale(scores), 0.8), 0.8 * expected + 0.2 * eq2(dense(scores))
    assert s.u.shape == x.shape
    assert np.abs(dense(s) - expected).max() < 2e-6


@pytest.mark.parametrize(("size", "count"), [(2, 5), (70, 1), (300, 299), (1025, 128), (2200, 7)])
def test_neighbours_are_the_greatest_in_order(size, count):
    rng = np.random.default_rng(size)
    s = Similarity(rng.integers(-3, 4, (size, 6)), rng.integers(-2, 3, size))  # exact, and full of ties
    asymmetric = DenseSimilarity(rng.integers(-50, 50, (size, size)))
    for each in (s, asymmetric):
        matrix = each.block()
        np.fill_diagonal(matrix, -np.inf)
        index = np.argsort(-matrix, kind="stable")[:, : min(count, size - 1)]
        found, rows = find_neighbours(each, count), np.arange(size)[::-2].copy()
        assert np.array_equal(found.index, index)
        assert np.array_equal(found.value, np.take_along_axis(matrix, index, 1))
        assert np.array_equal(find_neighbours_of(each, rows, index.shape[1]).index, index[rows])


@pytest.mark.parametrize("jobs", [1, 2, 7, 12])
def test_jobs_find_the_same_neighbours_to_the_bit(jobs):
    s = random_similarity(0, 3100, 20)
    whole = find_neighbours(s)
    merged = merge_parts(s, [find_part(s, Job(job, jobs)) for job in range(jobs, 0, -1)])
    assert np.array_equal(merged.index, whole.index)
    assert np.array_equal(merged.value, whole.value)


@given(SEEDS, st.integers(2, 300), st.floats(0, 1))
def test_quantiles_are_numpys_over_distinct_pairs(seed, size, share):
    for s in (
        random_similarity(seed, size, 4),
        DenseSimilarity(np.random.default_rng(seed).standard_normal((size, size))),
    ):
        expected = np.quantile(off_diagonal(s.block()).astype(np.float64), share)
        assert neighbour_graph(s).quantile(share) == pytest.approx(expected, abs=1e-5)


def test_sampled_quantiles_are_close_and_ignore_the_row_order():
    s = random_similarity(0, EXACT_QUANTILES + 1, 8)
    graph, shuffled = neighbour_graph(s), neighbour_graph(s.take(np.random.default_rng(0).permutation(len(s))))
    pairs = off_diagonal(s.block())
    assert graph.quantile(0) == pytest.approx(pairs.min(), abs=1e-4)
    for share in (0.5, 0.99):
        assert np.mean(pairs < graph.quantile(share)) == pytest.approx(share, abs=2e-3)
        assert shuffled.quantile(share) == pytest.approx(graph.quantile(share), abs=1e-4)


def test_a_similarity_file_is_matched_by_id(tmp_path):
    path, s = str(tmp_path / "s.h5"), random_similarity(0, 3, 2)
    write_similarity(path, ["a/b", "é", "007"], s)
    ids, back = read_similarity(path)
    assert ids == ["a/b", "é", "007"]
    assert np.array_equal(dense(back), dense(s))
    assert np.array_equal(read_similarity_of(path, ["007", "a/b"]).u, s.u[[2, 0]])
    with pytest.raises(InputError, match="lacks 1 of the 2 vectors: x"):
        read_similarity_of(path, ["é", "x"])


@pytest.mark.parametrize("q", [None, [1.0], [1.0, np.nan]])
def test_a_damaged_similarity_file_is_refused(tmp_path, q):
    path = str(tmp_path / "s.h5")
    write_similarity(path, ["a", "b"], random_similarity(0, 2, 2))
    with h5py.File(path, "r+") as file:
        del file["q"]
        if q:
            file["q"] = q
    with pytest.raises(InputError, match=r"s\.h5: (a damaged|expected one row of finite)"):
        read_similarity(path)


def test_factors_that_were_never_stored_are_refused(tmp_path):
    """HDF5 would make up zeros, as many as the header claims."""
    path = str(tmp_path / "s.h5")
    write_similarity(path, ["a", "b"], random_similarity(0, 2, 2))
    with h5py.File(path, "r+") as file:
        del file["u"]
        file.create_dataset("u", (2, 1000), np.float32)
    with pytest.raises(InputError, match="u claims the shape"):
        read_similarity(path)
