"""The default's arithmetic, against direct formulas."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control, multivariate_normal, norm
from training_sets import corpus

from speakerbox.selftrain import default
from speakerbox.selftrain.constants import CONSTANTS
from speakerbox.selftrain.factors import chance_level
from speakerbox.selftrain.moves import best_fits
from speakerbox.selftrain.settings import Settings


def trained_state():
    dev, _ = corpus(240, 30, skew=0, dim=10)
    state = default.start(dev.data, Settings()).trained(dev.data, dev.labels, None, finished=False)
    z = (state.units.transform.apply(dev.data) - state.mean) @ state.metric.projection
    return dev.data, state, z


def test_speaker_factors_are_posterior_means():
    _, state, z = trained_state()
    phi = np.diag(np.sqrt(state.metric.psi))
    for cluster in range(5):
        stacked = np.tile(phi, (8, 1))
        beta = np.linalg.solve(np.eye(10) + stacked.T @ stacked, stacked.T @ z[state.labels == cluster].ravel())
        np.testing.assert_allclose(state.factors.u[cluster], beta / np.linalg.norm(beta), atol=1e-4)


def test_a_unit_goes_to_the_cluster_of_highest_posterior():
    x, state, z = trained_state()
    fit, _ = best_fits(x, state, state.labels, np.tile(np.arange(30, dtype=np.int32), (30, 1)))
    psi, agree = CONSTANTS.trust * state.metric.psi, []
    for i in range(0, 240, 4):
        scores, point = [], z[i] / np.sqrt(np.mean(z[i] ** 2 / (1 + psi)))
        for cluster in range(30):
            others = z[(state.labels == cluster) & (np.arange(240) != i)]
            variance = 1 / (1 / psi + len(others))
            scores.append(
                np.log(len(others)) + multivariate_normal(variance * others.sum(0), 1 + variance).logpdf(point)
            )
        if np.diff(np.sort(scores))[-1] > 0.2:  # cluster sizes are rounded by up to 4% in the kernel's tables
            agree.append(fit.best[i] == np.argmax(scores))
    assert len(agree) > 40 and all(agree)


@given(st.integers(0, 1000), st.floats(0, 3))
def test_the_chance_level_accepts_what_benjamini_and_hochberg_do(seed, shift):
    rng = np.random.default_rng(seed)
    best = rng.normal(size=(200, 199)).max(axis=1) + shift * (rng.random(200) < 0.5)
    accepted = false_discovery_control(1 - norm.cdf(best) ** 199) <= 0.3
    np.testing.assert_array_equal(best >= chance_level(best, 199, 0.3) - 1e-9, accepted)
