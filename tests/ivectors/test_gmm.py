"""UBM maths, against scipy's densities and mixtures whose parameters are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mixtures import direct_posteriors, draw, matrices, random_gmm

from speakerbox.ivectors.baum_welch import collect_statistics
from speakerbox.ivectors.gmm import Frames, Gmm, accumulate, frame_chunks, split_frames, update
from speakerbox.ivectors.gmm_init import UbmStart, initial_gmm, sample_frames
from speakerbox.runtime.errors import InputError


def train(gmm, x, schedule):
    objectives = []
    for full in schedule:
        stats = accumulate(gmm, split_frames(Frames(x)), full)
        objectives.append(stats.objective)
        gmm = update(gmm, stats)
    return gmm, objectives


@pytest.mark.parametrize("full", [False, True])
def test_one_iteration_matches_the_textbook(full):
    rng = np.random.default_rng(0)
    gmm = random_gmm(rng, 5, 4, full)
    x = draw(rng, gmm, 10_000)
    gamma, log_likelihood = direct_posteriors(gmm, x)
    new, objectives = train(gmm, x, [full])
    assert objectives[0] == pytest.approx(log_likelihood / len(x), abs=1e-4)
    np.testing.assert_allclose(new.weights, gamma.mean(axis=0), atol=1e-5)
    for c in range(gmm.size):
        covariance = np.cov(x.T, aweights=gamma[:, c], ddof=0)
        np.testing.assert_allclose(new.means[c], np.average(x, axis=0, weights=gamma[:, c]), atol=1e-4)
        np.testing.assert_allclose(new.covariances[c], covariance if full else covariance.diagonal(), atol=1e-3)


def test_frames_far_from_the_mixtures_bulk_are_aligned_exactly():
    """Some lie on a very narrow Gaussian and some far from all, so their densities leave float32's range."""
    rng = np.random.default_rng(6)
    gmm = random_gmm(rng, 6, 60, spread=1)
    gmm.covariances[0] = 0.01
    x = draw(rng, gmm, 3000)
    x[::7] += 3 * rng.standard_normal(x[::7].shape, np.float32)
    gamma, log_likelihood = direct_posteriors(gmm, x)
    stats = accumulate(gmm, [Frames(x)])
    assert stats.objective == pytest.approx(log_likelihood / len(x), abs=1e-3)
    np.testing.assert_allclose(stats.counts, gamma.sum(axis=0), atol=0.01)


def test_a_full_mixture_sums_over_its_selectors_best_twenty():
    rng = np.random.default_rng(1)
    gmm = random_gmm(rng, 64, 6, full=True)
    x = draw(rng, gmm, 2000)
    gamma, exact = direct_posteriors(gmm, x)
    best = np.argsort(direct_posteriors(gmm.selector, x)[0], axis=1)[:, -20:]
    expected = exact + np.log(np.take_along_axis(gamma, best, axis=1).sum(axis=1)).sum()
    assert accumulate(gmm, [Frames(x)]).objective == pytest.approx(expected / len(x), abs=1e-4)


@given(st.integers(0, 1000), st.sampled_from([1, 3, 30]), st.integers(1, 6), st.sampled_from([400, 3000]))
def test_likelihood_never_falls(seed, size, dim, count):
    rng = np.random.default_rng(seed)
    x = draw(rng, random_gmm(rng, 6, dim, full=True), count)
    x[: count // 10] = x[0]  # as digital silence does, which brings the variance floor into play
    start = initial_gmm([Frames(x)], UbmStart(size, count, 0, seed))
    _, diagonal = train(start, x, [False] * 5)
    _, full = train(start, x, [True] * 6)
    assert np.diff(diagonal).min() > -1e-4
    assert np.diff(full[1:]).min() > -1e-4  # the first is the diagonal model's, which selects nothing


def test_growing_finds_a_known_mixture():
    rng = np.random.default_rng(2)
    truth = random_gmm(rng, 4, 5, spread=3)
    x = draw(rng, truth, 20_000)
    gmm, _ = train(initial_gmm([Frames(x)], UbmStart(4, 5000, 10)), x, [False] * 10)
    order = [np.linalg.norm(gmm.means - mean, axis=1).argmin() for mean in truth.means]
    np.testing.assert_allclose(gmm.means[order], truth.means, atol=0.1)
    np.testing.assert_allclose(gmm.covariances[order], truth.covariances, rtol=0.1)
    np.testing.assert_allclose(gmm.weights[order], truth.weights, atol=0.02)


@pytest.mark.parametrize("full", [False, True])
def test_constant_and_repeated_columns_train(full):
    x = np.random.default_rng(3).standard_normal((3000, 4)).astype(np.float32)
    x[:, 0], x[:, 1] = 7.3, x[:, 2]
    gmm, objectives = train(initial_gmm([Frames(x)], UbmStart(4, 3000, 2)), x, [full] * 4)
    assert np.diff(objectives).min() > -1e-4
    np.testing.assert_allclose(gmm.means[:, 0], 7.3, atol=1e-4)


@pytest.mark.parametrize("full", [False, True])
def test_variances_stop_at_a_thousandth_of_the_datas(full):
    """The first Gaussian's frames lie on a line: an axis for a diagonal covariance, and a slanted one for a full."""
    rng, scales = np.random.default_rng(5), np.array([1, 100])
    line = np.outer(rng.standard_normal(1000), [1, full])
    x = (np.vstack([line, 8 + rng.standard_normal((1000, 2))]) * scales).astype(np.float32)
    start = Gmm(np.full(2, 0.5), np.array([[0, 0], 8.0 * scales]), np.tile(scales**2.0, (2, 1)))
    gmm, _ = train(start, x, [full])
    unit = np.outer(x.std(axis=0), x.std(axis=0))
    flat, round_ = np.linalg.eigvalsh(matrices(gmm) / unit)
    np.testing.assert_allclose(flat, [0.001, np.linalg.eigvalsh(np.cov(x[:1000].T) / unit)[1]], rtol=0.005)
    assert round_.min() > 0.04


def test_too_few_frames_are_refused():
    with pytest.raises(InputError, match="64 Gaussians need at least 640 frames, but there are 100"):
        initial_gmm([Frames(np.ones((100, 2), np.float32))], UbmStart(64, 1000, 1))


def test_the_sample_is_uniform_however_the_stream_is_cut():
    x = np.arange(50_000, dtype=np.float32)[:, None]
    one, many = (sample_frames(map(Frames, np.split(x, n)), 2000, np.random.default_rng(0)) for n in (1, 100))
    np.testing.assert_array_equal(one, many)
    assert len(np.unique(one)) == 2000
    np.testing.assert_allclose(np.histogram(one, 5)[0], 400, rtol=0.15)


def test_subsampling_restarts_with_each_utterance():
    utterances = [(key, Frames(np.arange(n, dtype=np.float32)[:, None])) for key, n in (("a", 4), ("b", 7))]
    assert next(frame_chunks(utterances, 3)).features[:, 0].tolist() == [0, 3, 0, 3, 6]


@given(st.lists(st.sampled_from([1, 2, 300, 2047, 2048, 2049, 9000]), min_size=1, max_size=5), st.booleans())
def test_statistics_match_direct_sums(lengths, full):
    rng = np.random.default_rng(4)
    gmm = random_gmm(rng, 3, 2, full)
    features = {f"u{u}": draw(rng, gmm, n) for u, n in enumerate(lengths)}
    (stats,) = collect_statistics(gmm, ((key, Frames(x)) for key, x in features.items()))
    assert stats.ids == list(features)
    for x, counts, first in zip(features.values(), stats.counts, stats.first, strict=True):
        gamma, _ = direct_posteriors(gmm, x)
        centred = gamma.T @ x - gamma.sum(axis=0)[:, None] * gmm.means
        whitened = np.linalg.solve(np.linalg.cholesky(matrices(gmm)), centred[:, :, None])[:, :, 0]
        np.testing.assert_allclose(counts, gamma.sum(axis=0), rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(first, whitened, atol=1e-4 + 1e-5 * len(x))
