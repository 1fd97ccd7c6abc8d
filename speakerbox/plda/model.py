"""The Gaussian PLDA model, x = m + Phi beta + epsilon (Liu, Yu and Li, Eq. 6), in its diagonal form."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import one_blas_thread
from speakerbox.vectors.transform import BLOCK, Transform, as_matrix


class Covariances(NamedTuple):
    between: np.ndarray  # Phi Phi^T
    within: np.ndarray  # Sigma


@one_blas_thread()  # scipy's BLAS and numpy's would otherwise spin on each other's cores
def diagonalise(covariances: Covariances) -> tuple[np.ndarray, np.ndarray]:
    """P and psi, descending, with P^T within P = I and P^T between P = diag(psi). Psi below rounding becomes 0."""
    from scipy.linalg import cholesky, lapack, solve_triangular

    between, within = covariances
    try:
        root = cholesky(within, check_finite=False)
    except np.linalg.LinAlgError:  # sums in single precision can leave an empty direction slightly below zero
        root = cholesky(within + 2 * abs(np.linalg.eigvalsh(within)[0]) * np.eye(len(within)))
    # The steps of scipy's eigh(between, within), which holds Python's lock and so keeps threads from sharing the work.
    psi, axes = np.linalg.eigh(lapack.dsygst(between, root)[0], "U")
    return np.flip(solve_triangular(root, axes, check_finite=False), axis=1), np.where(psi > 1e-8, psi, 0)[::-1]


def isotropic(covariance: np.ndarray) -> np.ndarray:
    """The multiple of the identity with the same trace."""
    return np.trace(covariance) / len(covariance) * np.eye(len(covariance))


def pair_factors(z: np.ndarray, psi: np.ndarray, n1: int = 1, n2: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """u and q such that Eq. 4, the score of projected vectors i and j, is u_i . u_j + q_i + q_j.

    For Eq. 9, each row of z is a sum of n1 vectors, and the other side's factors come from sums of n2.
    """
    cross, own = psi / (1 + (n1 + n2) * psi), psi / (1 + n1 * psi)
    constant = np.sum(np.log1p(n1 * psi) - np.log1p((n1 + n2) * psi) / 2)
    q = np.einsum("id,id,d->i", z, z, (cross - own).astype(z.dtype)) + constant
    return z * np.sqrt(cross).astype(z.dtype), (q / 2).astype(z.dtype)


@dataclass(frozen=True)
class Plda:
    """After `transform`, (x - mean) @ projection has within-speaker covariance I and between-speaker diag(psi)."""

    transform: Transform
    mean: np.ndarray  # (K,)
    projection: np.ndarray  # (K, K)
    psi: np.ndarray  # (K,), descending; zero beyond the speaker rank
    kaldi_norm: bool = False  # read from a Kaldi file: scoring adds Kaldi's length normalisation
    input_variance: float = 0.0  # mean squared distance of the training vectors from transform.mean; 0 if unknown

    def __post_init__(self) -> None:
        dim = self.transform.output_dim
        if (self.mean.shape, self.projection.shape, self.psi.shape) != ((dim,), (dim, dim), (dim,)):
            raise InputError(f"a PLDA model of {dim} dimensions needs a mean, a square projection and psi of that size")

    @property
    def rank(self) -> int:
        """Columns that scoring needs. Kaldi's length normalisation reads them all."""
        return len(self.psi) if self.kaldi_norm else max(1, int(np.count_nonzero(self.psi)))

    @property
    def speaker_psi(self) -> np.ndarray:
        return self.psi[: self.rank]

    def project(self, raw: np.ndarray) -> np.ndarray:
        """Raw vectors (N, D) -> (N, rank), in the space where both covariances are diagonal. Keeps the precision."""
        diagonalise = Transform(self.mean, self.projection[:, : self.rank], length_norm=False)
        raw = as_matrix(raw, least=0)
        starts = range(0, max(len(raw), 1), BLOCK)
        return np.concatenate([diagonalise.apply(self.transform.apply(raw[i : i + BLOCK])) for i in starts])

    def covariances(self) -> Covariances:
        """Those of the transformed vectors."""
        inverse = np.linalg.inv(self.projection)
        return Covariances(inverse.T * self.psi @ inverse, inverse.T @ inverse)
