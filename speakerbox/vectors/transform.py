"""Centring, whitening and length normalisation."""

import logging
from dataclasses import dataclass

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.vectors.duplicates import keep_twins_equal

log = logging.getLogger(__name__)

BLOCK = 4096  # rows at a time, so that no second copy of a large set is needed
DEAD = 1e-10  # a direction with less than this share of the largest variance holds only rounding
LONGEST = 1e30  # of training vectors: they and their whitening matrix must fit single precision
OUTLIER = 1000  # a vector this many times the median length would make the mean, and all the others look alike


@dataclass(frozen=True)
class Transform:
    """x -> (x - mean) @ matrix, then scaled to length 1 if `length_norm`."""

    mean: np.ndarray  # (D,)
    matrix: np.ndarray | None  # (D, K); None is the identity
    length_norm: bool = True

    def __post_init__(self) -> None:
        if self.mean.ndim != 1 or (self.matrix is not None and self.matrix.shape[:-1] != self.mean.shape):
            raise InputError("a transform needs a mean of D values and a matrix of D rows")

    @property
    def output_dim(self) -> int:
        return len(self.mean) if self.matrix is None else self.matrix.shape[1]

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Transform the rows of x. Single precision stays single; anything else becomes double."""
        if x.ndim != 2 or x.shape[1] != len(self.mean):
            raise InputError(f"the vectors have {x.shape[-1]} dimensions, but the model takes {len(self.mean)}")
        dtype = np.float32 if x.dtype == np.float32 else np.float64
        mean = self.mean.astype(dtype)
        matrix = None if self.matrix is None else self.matrix.astype(dtype)
        result = np.empty((len(x), self.output_dim), dtype)
        for start in range(0, len(x), BLOCK):
            rows, out = x[start : start + BLOCK], result[start : start + BLOCK]
            if matrix is None:
                np.subtract(rows, mean, out=out)
            else:
                np.matmul(rows - mean, matrix, out=out)
            if self.length_norm:
                out /= _lengths(out)
        if matrix is not None:
            keep_twins_equal(x, result)
        return result


def _lengths(x: np.ndarray) -> np.ndarray:
    squares = np.einsum("...d,...d->...", x, x)
    if not np.all((squares > 1e-30) & (squares < np.inf)):  # out of single precision's range
        squares = np.einsum("...d,...d->...", x, x, dtype=np.float64)
    lengths = np.sqrt(squares)[..., None].astype(np.result_type(x, np.float32))
    return np.where(lengths > 0, lengths, 1)


def length_normalise(x: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A zero row stays zero."""
    return x / _lengths(x)


def scatter(x: np.ndarray, mean: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Sum of (x_i - mean)(x_i - mean)^T. Blocks are multiplied in `dtype` and summed in double precision."""
    total = np.zeros((x.shape[1], x.shape[1]))
    mean = mean.astype(dtype)
    for start in range(0, len(x), BLOCK):
        centred = np.subtract(x[start : start + BLOCK], mean, dtype=dtype)
        total += centred.T @ centred
    return total


def principal_axes(covariance: np.ndarray, floor: float = DEAD) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, descending, and eigenvectors as columns, without the directions that have no variance."""
    values, vectors = np.linalg.eigh(covariance)
    alive = values > max(values[-1], 0) * floor
    return values[alive][::-1], fix_signs(vectors[:, alive][:, ::-1])


def fix_signs(axes: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive, as LAPACK's choice of sign varies between builds."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def check_scale(x: np.ndarray, limit: float) -> np.ndarray:
    """Refuse a vector longer than `limit`, or a set in which all are shorter than 1 / `limit`. Returns the lengths."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("id,id->i", x, x))
        if not 1e-12 < lengths.max() < np.inf:  # out of single precision's range
            lengths = np.sqrt(np.einsum("id,id->i", x, x, dtype=np.float64))
    if not lengths.max() <= limit:
        row = int(np.argmin(lengths <= limit))
        fault = f"is longer than {limit:g}; scale the vectors down" if np.isfinite(x[row]).all() else ""
        raise InputError(f"vector {row + 1} of {len(x)} {fault or 'holds NaN or infinity'}")
    if lengths.max() < 1 / limit and x.any():
        raise InputError(f"every vector is shorter than {1 / limit:g}; scale the vectors up")
    return lengths


def check_vectors(x: np.ndarray) -> np.ndarray:
    """A caller's training vectors as a floating-point matrix, or an error."""
    x = np.asarray(x)
    if x.ndim != 2 or len(x) < 2 or not x.shape[1]:
        raise InputError(f"expected at least 2 vectors as the rows of a matrix, got shape {x.shape}")
    x = x if x.dtype in (np.float32, np.float64) else x.astype(np.float64)
    lengths = check_scale(x, LONGEST)
    if lengths.max() > OUTLIER * (median := np.partition(lengths, len(x) // 2)[len(x) // 2]) > 0:
        raise InputError(
            f"vector {lengths.argmax() + 1} of {len(x)} is {lengths.max() / median:.2g} times as long as the median, "
            "and would outweigh all the others; remove it"
        )
    if (x[0] == x[1]).all() and (x == x[0]).all():
        raise InputError(f"all {len(x)} vectors are equal, so there is nothing to learn")
    return x


def estimate_whitening(x: np.ndarray, dims: tuple[int, int] | None = None) -> Transform:
    """Centre and whiten as NIST's baseline does. `dims` keeps eigenvectors X to Y, from 1, inclusive, descending."""
    x = check_vectors(x)
    count, dim = x.shape
    mean = x.mean(axis=0, dtype=np.float64)
    values, vectors = principal_axes(scatter(x, mean) / (count - 1))
    rank = len(values)
    if rank < dim:
        log.info("%d vectors of %d dimensions have rank %d: dropped %d without variance", count, dim, rank, dim - rank)
    first, last = dims or (1, dim)
    if not 1 <= first <= last <= dim or first > rank:
        raise InputError(f"--dims={first}:{last} does not fit {count} vectors of {dim} dimensions and rank {rank}")
    keep = slice(first - 1, last)
    return Transform(mean, vectors[:, keep] / np.sqrt(values[keep]))


def estimate_centring(x: np.ndarray) -> Transform:
    """Centre without whitening."""
    return Transform(check_vectors(x).mean(axis=0, dtype=np.float64), None)
