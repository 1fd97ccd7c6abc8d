import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.runtime.jobs import Job
from speakerbox.vectors.partition import partition, search
from speakerbox.vectors.pooling import Pooled
from speakerbox.vectors.transform import estimate_centring, length_normalise


def unit_vectors(count, seed=0):
    rng = np.random.default_rng(seed)
    return length_normalise(
        (rng.normal(size=(count // 10 + 1, 24))[np.arange(count) // 10] + 0.5 * rng.normal(size=(count, 24))).astype(
            "f4"
        )
    )


@given(st.integers(30, 300), st.integers(0, 100))
def test_searching_every_cell_is_exact(count, seed):
    u = unit_vectors(count, seed)
    cosines = u @ u.T - 3 * np.eye(count)
    found = search(u, partition(u, comparisons=count), 5)
    np.testing.assert_allclose(found.value, -np.sort(-cosines)[:, :5], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(cosines, found.index, 1), found.value, atol=1e-5)


@pytest.mark.parametrize("comparisons", [None, 1000])
def test_jobs_give_the_lists_of_one_process_and_find_most_neighbours(comparisons):
    u = unit_vectors(20_000)
    cells = partition(u, comparisons)
    whole, parts = search(u, cells, 4), [search(u, cells, 4, Job(job, 5)) for job in range(1, 6)]
    np.testing.assert_array_equal(np.concatenate([part.index for part in parts]), whole.index)
    nearest = np.argsort(u[:300] @ u.T)[:, -2]
    assert np.mean(whole.index[:300, 0] == nearest) > 0.9


@given(st.integers(0, 1000))
def test_pooled_rows_are_normalised_means(seed):
    rng = np.random.default_rng(seed)
    x, group, weights = rng.normal(size=(60, 5)), rng.permutation(np.arange(60) % 21 - 1), rng.uniform(0.5, 2, 60)
    transform = estimate_centring(x)
    pooled = Pooled(x, transform, group, weights)
    rows = length_normalise(np.array([transform.apply(x[group == g]).mean(axis=0) for g in range(20)]))
    weight = np.array([weights[group == g].mean() for g in range(20)])
    np.testing.assert_allclose(pooled[np.arange(20)[::-1]], rows[::-1], atol=1e-5)
    mean, scatter = pooled.moments()
    np.testing.assert_allclose(scatter / weight.sum(), np.cov(rows.T, aweights=weight, bias=True), atol=1e-5)
    np.testing.assert_allclose(pooled.sums(np.arange(20) % 2, mean)[0], weight[::2] @ (rows[::2] - mean), atol=1e-4)
