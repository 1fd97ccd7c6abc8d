"""EM for the Gaussian PLDA of Liu, Yu and Li, Eq. 6.

x = m + Phi beta + epsilon        beta ~ N(0, I), one for each speaker; epsilon ~ N(0, Sigma)
"""

import numpy as np
from scipy.linalg import cholesky, lapack

from speakerbox.plda.model import Covariances, diagonalise, isotropic
from speakerbox.plda.statistics import RIDGE, SpeakerStats
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import one_blas_thread


@one_blas_thread()
def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """The upper triangular A with A^T covariance A = I."""
    return lapack.dtrtri(cholesky(covariance, check_finite=False))[0]


def plda_em(stats: SpeakerStats, rank: int | None, iterations: int) -> tuple[Covariances, list[float]]:
    """The model, and the log-likelihood per vector at the start and after each iteration.

    EM starts from the scatter matrices. Without a `rank`, it keeps every direction in which speakers differ by more
    than chance.
    """
    n, f, size = stats.counts[:, None], stats.sums, stats.size  # (K, 1), (K, D), N
    total = (stats.total + RIDGE * isotropic(stats.total)) / size
    axes, share = diagonalise(Covariances(stats.between / size, total))
    chance = (len(f) - 1) / (size - 1)  # the share of variance that K random groups would explain
    rank = rank or max(1, int(np.count_nonzero(share > chance)))
    share = np.maximum((share - chance) / (1 - chance), share / 100)  # EM cannot leave zero
    phi = total @ (axes[:, :rank] * np.sqrt(share[:rank]))  # (D, R)
    sigma = total - phi @ phi.T
    sizes, tally = np.unique(n, return_counts=True)
    objective = []
    for iteration in progress(range(iterations + 1), "PLDA"):
        # E step. Once beta is rotated so that Phi^T Sigma^-1 Phi is diagonal, so is every speaker's posterior.
        root = inverse_root(sigma)
        precision = root @ root.T
        g = precision @ phi
        psi, rotation = np.linalg.eigh(phi.T @ g)
        h = f @ (g @ rotation)  # (K, R)
        variance = 1 / (1 + n * psi)
        beta = h * variance
        log_variance = -(tally @ np.log1p(sizes[:, None] * psi)).sum()
        residual = np.log(2 * np.pi / np.diag(root) ** 2).sum() + np.vdot(precision, total)
        objective.append(float((np.vdot(h, beta) + log_variance) / size - residual) / 2)
        if iteration == iterations:
            break
        # M step.
        cross, weighted = f.T @ beta, np.sqrt(n) * beta
        root = inverse_root(weighted.T @ weighted + np.diag((n * variance).sum(axis=0)))
        explained = cross @ root
        phi = explained @ root.T
        sigma = total - explained @ explained.T / size
        # Minimum divergence: fold the posteriors' second moment into Phi, which speeds EM up many times.
        phi = phi @ np.linalg.cholesky((beta.T @ beta + np.diag(variance.sum(axis=0))) / len(f))
    return Covariances(phi @ phi.T, sigma), objective
