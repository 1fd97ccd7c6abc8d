"""Carry an out-of-domain model over to new vectors, using only their covariance."""

import numpy as np

from speakerbox.plda.model import Covariances, Plda, diagonalise, isotropic
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.transform import Transform, steepness

WITHIN_SHARE = 0.75  # of the variance that is new in this domain, which is mostly channels


def check_adaptable(model: Plda, transform: Transform) -> None:
    if (takes := len(model.transform.mean)) != len(transform.mean):
        raise InputError(f"the vectors have {len(transform.mean)} dimensions, but the model to adapt takes {takes}")


def adapted_covariances(model: Plda, transform: Transform, total: np.ndarray) -> Covariances:
    """The model's covariances in the space of `transform`, grown wherever the `total` covariance there exceeds them."""
    check_adaptable(model, transform)
    old = model.transform.matrix
    carry = np.eye(len(transform.mean)) if old is None else np.linalg.pinv(old)
    if transform.matrix is not None:
        carry = carry @ transform.matrix
    between, within = (carry.T @ covariance @ carry for covariance in model.covariances())
    scale = np.trace(total) / np.trace(between + within)  # length normalisation leaves the scale open
    between, within = scale * between, scale * within + 1e-3 * isotropic(total)
    axes, ratio = diagonalise(Covariances(total, between + within))
    excess = (between + within) @ axes * np.sqrt(np.maximum(ratio - 1, 0))
    # Neural embeddings spend new directions on new voices, so the steeper the spectrum, the less is added.
    excess = min(1.5 * (1 - steepness(np.linalg.eigvalsh(total))), 1) ** 2 * excess @ excess.T
    return Covariances(between + (1 - WITHIN_SHARE) * excess, within + WITHIN_SHARE * excess)
