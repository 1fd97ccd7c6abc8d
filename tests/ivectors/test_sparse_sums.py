"""The compiled loop against the plain formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from speakerbox.ivectors.sparse_sums import add_sums

SIZES = [(1, 3, 3), (5, 9, 9), (64, 41, 32), (130, 121, 64)]  # Gaussians, powers, powers that are summed


@given(st.sampled_from(SIZES), st.integers(1, 60), st.sampled_from([0, 1, 30, 1e4]), st.sampled_from([0, -4096, 4096]))
def test_sums_match_a_dense_softmax(sizes, frames, spread, offset):
    (C, width, K), rng = sizes, np.random.default_rng(frames)
    # Multiples of 1/4 keep the log densities exact in float32, however large they are.
    powers = np.c_[np.ones(frames), rng.integers(-2, 3, (frames, width - 1))]
    coefficients = np.round(4 * spread * rng.standard_normal((width, C)) / width**0.5) / 4
    coefficients[0] += offset
    owners, sums = rng.integers(1, 3, frames), np.ones((4, C, K), np.float32)
    add_sums(powers.astype("f"), coefficients.astype("f"), owners, sums)
    gamma = softmax(np.log(2) * (powers @ coefficients), axis=1)
    expected = [1 + gamma[owners == u].T @ powers[owners == u, :K] for u in range(4)]
    np.testing.assert_allclose(sums, expected, atol=3e-6 * frames)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_overflow_writes_nothing_outside_its_utterance(value):
    sums = np.zeros((9, 5, 3), np.float32)
    with np.errstate(all="ignore"):
        add_sums(np.ones((2, 3), "f"), np.full((3, 5), value, "f"), np.ones(2, int), sums)
    assert not sums[0].any() and not sums[2:].any()
