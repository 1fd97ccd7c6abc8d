"""The Gaussian PLDA model, x = m + Phi beta + epsilon (Liu, Yu and Li, Eq. 6), in its diagonal form."""

from dataclasses import dataclass

import numpy as np

from speakerbox.backend.transform import BLOCK, Transform
from speakerbox.errors import InputError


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
        starts = range(0, max(len(raw), 1), BLOCK)
        return np.concatenate([diagonalise.apply(self.transform.apply(raw[i : i + BLOCK])) for i in starts])

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Between-speaker (Phi Phi^T) and within-speaker (Sigma) covariances of the transformed vectors."""
        inverse = np.linalg.inv(self.projection)
        return inverse.T * self.psi @ inverse, inverse.T @ inverse

    def mismatch(self, raw: np.ndarray) -> str | None:
        """Say how `raw` differs from the training vectors, if it is so far off that it is likely another kind."""
        if not self.input_variance or not len(raw) or raw.shape[1] != len(self.transform.mean):
            return None
        sample = raw[:: -(-len(raw) // 1000)]
        ratio = float(np.sqrt(np.square(sample - self.transform.mean).sum(axis=1).mean() / self.input_variance))
        if 0.5 <= ratio <= 2:
            return None
        return f"the vectors lie {ratio:.2g} times as far from the model's mean as those that it was trained on"
