import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from speakerbox import InputError, estimate_whitening, read_vectors, write_vectors


def cloud(count=200, dim=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, dim)) @ rng.normal(size=(dim, dim)) + 3


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vectors("dev.ark", [f"d{i}" for i in range(200)], cloud())
    write_vectors("eval.ark", [f"e{i}" for i in range(9)], cloud(9, seed=1))


def test_a_range_of_eigenvectors_matches_scikit_learn(run, files):
    run("whiten", "--train=dev.ark", "--dims=2:4", "eval.ark", "out.ark")
    expected = PCA(whiten=True).fit(cloud()).transform(cloud(9, seed=1))[:, 1:4]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    got = read_vectors("out.ark").data
    np.testing.assert_allclose(got @ got.T, expected @ expected.T, atol=1e-6)
    np.testing.assert_allclose(abs(got), abs(expected), atol=1e-6)


def test_a_saved_transform_gives_the_same_vectors(run, files):
    run("whiten", "--train", "dev.ark", "--write_transform=t.h5", "eval.ark", "a.ark")
    run("whiten", "--transform=t.h5", "eval.ark", "b.ark")
    np.testing.assert_array_equal(read_vectors("a.ark").data, read_vectors("b.ark").data)


def test_centring_alone(run, files):
    run("whiten", "--train=dev.ark", "--whiten=false", "--length-norm=false", "dev.ark", "a.ark")
    np.testing.assert_allclose(read_vectors("a.ark").data, cloud() - cloud().mean(axis=0), atol=1e-9)


@given(st.integers(2, 40), st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_any_rank_is_whitened_and_dead_directions_are_dropped(count, rank, dim, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, dim))
    transform = estimate_whitening(x)
    white = (x - transform.mean) @ transform.matrix
    np.testing.assert_allclose(white.T @ white / (count - 1), np.eye(min(count - 1, rank, dim)), atol=1e-5)


@pytest.mark.parametrize(
    ("x", "message"), [(np.ones((5, 3)), "are equal"), (np.ones((1, 3)), "at least 2"), ([[1, 2], [np.nan, 0]], "NaN")]
)
def test_hopeless_vectors_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        estimate_whitening(x)


@pytest.mark.parametrize(("dims", "message"), [("3:9", "6 dimensions"), ("4:2", "X <= Y"), ("0:2", "1 <= X")])
def test_a_bad_range_is_named(run, files, tmp_path, dims, message):
    assert message in run("whiten", "--train=dev.ark", f"--dims={dims}", "eval.ark", "out.ark", ok=False).stderr
    assert not (tmp_path / "out.ark").exists()
