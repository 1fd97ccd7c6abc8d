"""Total-variability maths, against supervector formulas in float64 and a planted subspace."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mixtures import direct_ivector, direct_posteriors, draw, plain_matrix, planted, random_gmm
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

from speakerbox.ivectors.baum_welch import Statistics, collect_statistics
from speakerbox.ivectors.extractor import Extractor, accumulate, extract, memory_needed, random_extractor, update
from speakerbox.ivectors.gmm import Frames
from speakerbox.ivectors.linalg import invert, solve
from speakerbox.runtime.errors import InputError


def train(extractor, batches, num_iters):
    objectives = []
    for _ in range(num_iters):
        stats = accumulate(extractor, batches)
        objectives.append(stats.objective)
        extractor = update(extractor, stats)
    return extractor, objectives


@given(st.integers(1, 70), st.sampled_from([1e-3, 1, 1e3]), st.sampled_from([0, 1, 3]))
def test_solving_and_inverting_match_float64(size, scale, decades):
    rng = np.random.default_rng(size)
    roots = rng.standard_normal((3, size, 2 * size)) * np.logspace(0, -decades, size)[:, None]
    L, w = scale * roots @ roots.mT + np.eye(size), rng.standard_normal((3, size)) * [[0], [1], [1]]
    np.testing.assert_allclose(solve(L.astype("f"), (L @ w[..., None])[..., 0].astype("f")), w, atol=1e-3)
    inverses = L.astype("f")
    assert invert(inverses) == pytest.approx(np.linalg.slogdet(L)[1].sum(), rel=1e-4, abs=1e-4)
    np.testing.assert_allclose(np.tril(inverses), np.tril(np.linalg.inv(L)), atol=1e-5)


def test_a_singular_matrix_is_refused():
    with pytest.raises(InputError, match="singular"):
        invert(np.ones((1, 3, 3), np.float32))


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("frames", [1, 300, 360_000])
def test_ivectors_match_the_direct_formula(full, frames):
    rng = np.random.default_rng(0)
    ubm = random_gmm(rng, 8, 6, full)
    extractor = Extractor(ubm, 0.2 * rng.standard_normal((8, 6, 37), np.float32))
    utterances = planted(rng, ubm, 3, 1, frames)[2]
    (((key,), (ivector,)),) = extract(extractor, utterances)
    x = utterances[0][1].features
    assert key == "u0"
    np.testing.assert_allclose(ivector, direct_ivector(extractor, x, direct_posteriors(ubm, x)[0]), atol=1e-3)


def test_the_objective_is_the_likelihood_of_the_frames():
    rng = np.random.default_rng(1)
    ubm = random_gmm(rng, 3, 2)
    extractor = Extractor(ubm, rng.standard_normal((3, 2, 4), np.float32))
    labels, x = rng.integers(3, size=12), draw(rng, ubm, 12)
    stats = accumulate(extractor, collect_statistics(ubm, [("u", Frames(x, np.eye(3, dtype=np.float32)[labels]))]))
    # With a hard alignment, all the frames together are one Gaussian vector.
    T, noise = plain_matrix(extractor).reshape(3, 2, 4)[labels].reshape(-1, 4), np.diag(ubm.covariances[labels].ravel())
    with_t, without = (
        multivariate_normal(ubm.means[labels].ravel(), s).logpdf(x.ravel()) for s in (noise + T @ T.T, noise)
    )
    assert stats.log_likelihood == pytest.approx(with_t - without, rel=1e-4)


@given(st.integers(0, 1000), st.integers(1, 24), st.sampled_from([3, 40]), st.sampled_from([2, 200]), st.booleans())
def test_likelihood_never_falls(seed, rank, count, frames, full):
    rng = np.random.default_rng(seed)
    ubm = random_gmm(rng, 6, 4, full)
    batches = list(collect_statistics(ubm, planted(rng, ubm, 3, count, frames)[2]))
    assert np.diff(train(random_extractor(ubm, rank, seed), batches, 8)[1]).min() > -1e-5


@pytest.mark.parametrize("full", [False, True])
def test_a_planted_subspace_is_recovered(full):
    rng = np.random.default_rng(2)
    ubm = random_gmm(rng, 8, 5, full, spread=8)
    T, ws, utterances = planted(rng, ubm, 3, 600, 300)
    batches = list(collect_statistics(ubm, utterances))
    extractor, _ = train(random_extractor(ubm, 3), batches, 6)
    found = plain_matrix(extractor)
    assert np.degrees(subspace_angles(found, T)).max() < 3
    # Minimum divergence gets the scale right too, which plain EM takes hundreds of iterations to do.
    assert np.linalg.norm(found @ found.T - T @ np.cov(ws.T) @ T.T) < 0.06 * np.linalg.norm(T @ T.T)
    ivectors = np.vstack([w for _, w in extract(extractor, utterances)])
    assert np.linalg.norm(ivectors @ found.T - ws @ T.T) < 0.15 * np.linalg.norm(ws @ T.T)


def test_a_gaussian_that_nothing_uses_is_harmless():
    rng = np.random.default_rng(3)
    counts, first = np.full((20, 3), 50, np.float32), 20 * rng.standard_normal((20, 3, 4), np.float32)
    counts[:, 1] = first[:, 1] = 0
    _, objectives = train(random_extractor(random_gmm(rng, 3, 4), 2), [Statistics(counts, first)], 4)
    assert np.diff(objectives).min() > 0


def test_more_dimensions_than_the_supervector_are_refused():
    with pytest.raises(InputError, match="exceeds the UBM's 3 Gaussians x 4 dimensions"):
        random_extractor(random_gmm(np.random.default_rng(0), 3, 4), 13)


def test_the_estimate_for_the_papers_size_covers_its_arrays(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    packed, matrix = 4 * 1024 * 500 * 501 // 2, 4 * 1024 * 88 * 500
    assert 2 * (packed + matrix) < memory_needed(random_gmm(np.random.default_rng(0), 1024, 88), 500, True) < 8e9
