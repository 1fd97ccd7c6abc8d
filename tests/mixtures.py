"""Mixtures and extractors with known parameters, and the direct float64 formulas that ours must match."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from speakerbox.ivectors.gmm import Frames, Gmm


def random_gmm(rng, size, dim, full=False, spread=2.0):
    weights, means = rng.dirichlet(np.full(size, 20.0)), 50 + spread * rng.standard_normal((size, dim))
    diagonal = Gmm(weights, means, rng.uniform(0.5, 2, (size, dim)))
    if not full:
        return diagonal
    roots = 0.4 * rng.standard_normal((size, dim, dim))
    return Gmm(weights, means, matrices(diagonal) + roots @ roots.mT, diagonal)


def matrices(gmm):
    return gmm.covariances if gmm.full else gmm.covariances[:, None] * np.eye(gmm.dim)


def draw(rng, gmm, count):
    c = rng.choice(gmm.size, count, p=gmm.weights)
    noise = np.linalg.cholesky(matrices(gmm))[c] @ rng.standard_normal((count, gmm.dim, 1))
    return (gmm.means[c] + noise[:, :, 0]).astype(np.float32)


def direct_posteriors(gmm, x):
    """(n, C) posteriors and the total log-likelihood, from every Gaussian in float64."""
    densities = [multivariate_normal(m, s).logpdf(x) for m, s in zip(gmm.means, matrices(gmm), strict=True)]
    joint = np.column_stack(densities) + np.log(gmm.weights)
    total = logsumexp(joint, axis=1, keepdims=True)
    return np.exp(joint - total), total.sum()


def plain_matrix(extractor):
    """T in the features' own space, (C D, R)."""
    return (np.linalg.cholesky(matrices(extractor.ubm)) @ extractor.matrix).reshape(-1, extractor.rank)


def direct_ivector(extractor, x, gamma):
    """w = (I + T' Sigma^-1 N T)^-1 T' Sigma^-1 F, on supervectors."""
    ubm, T = extractor.ubm, plain_matrix(extractor)
    precision, N = np.linalg.inv(block_diag(*matrices(ubm))), np.diag(np.repeat(gamma.sum(axis=0), ubm.dim))
    F = (gamma.T @ x.astype(float)).ravel() - N @ ubm.means.ravel()
    return np.linalg.solve(np.eye(extractor.rank) + T.T @ precision @ N @ T, T.T @ precision @ F)


def planted(rng, ubm, rank, count, frames):
    """A true T, each utterance's w, and the utterances."""
    T, ws = 0.3 * rng.standard_normal((ubm.size, ubm.dim, rank)), rng.standard_normal((count, rank))
    shifted = (Gmm(ubm.weights, ubm.means + T @ w, ubm.covariances) for w in ws)
    return T.reshape(-1, rank), ws, [(f"u{u}", Frames(draw(rng, gmm, frames))) for u, gmm in enumerate(shifted)]
