"""Centring, whitening and length normalisation."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.vectors.duplicates import keep_twins_equal

log = logging.getLogger(__name__)

BLOCK = 4096  # rows at a time, so that no second copy of a large set is needed
DEAD = 1e-10  # a direction with less than this share of the largest variance holds only rounding
LONGEST = 1e30  # of training vectors: they and their whitening matrix must fit single precision
OUTLIER = 1000  # a vector this many times the median length would make the mean, and all the others look alike
DWARFING = 50  # a column with this many times the upper quartile's variance is in other units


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

    def then(self, matrix: np.ndarray | None) -> Transform:
        """This transform with one more linear map before its length normalisation."""
        if matrix is None:
            return self
        return Transform(self.mean, matrix if self.matrix is None else self.matrix @ matrix, self.length_norm)

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Transform the rows of x. Single precision stays single; anything else becomes double."""
        x = as_matrix(x, least=0)
        if x.shape[1] != len(self.mean):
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


def steepness(variances: np.ndarray) -> float:
    """1 - effective rank / dimension: 0 for white vectors, and 0.7 to 0.95 for neural embeddings."""
    return max(float(1 - variances.mean() ** 2 / np.mean(variances**2)), 0.0)


def shrink_variances(values: np.ndarray, count: float) -> tuple[np.ndarray, float]:
    """The eigenvalues of a covariance of `count` vectors, drawn toward a mean of 1, and what becomes of a zero."""
    values = np.maximum(values, 0) / max(values.mean(), 1e-300)
    noise, spread = (len(values) ** 2 + values @ values) / max(count, 1), np.sum((values - 1) ** 2)
    weight = float(noise / max(spread, noise))
    return (1 - weight) * values + weight, weight


@dataclass(frozen=True)
class Spectrum:
    """A covariance's principal axes and variances, the latter freed of sampling noise as Ledoit and Wolf do."""

    axes: np.ndarray  # (D, D)
    variances: np.ndarray  # (D,) with a mean of 1
    unseen: float  # the variance of a direction in which the sample had none

    @classmethod
    def of(cls, covariance: np.ndarray, count: float) -> Spectrum:
        """For the covariance of `count` vectors."""
        values, axes = np.linalg.eigh(covariance)
        return cls(fix_signs(axes), *shrink_variances(values, count))

    def power(self, exponent: float) -> np.ndarray:
        return self.axes * self.variances**exponent @ self.axes.T

    def capping(self) -> np.ndarray:
        """The matrix that scales the directions of more than the mean variance down to it."""
        return self.axes / np.sqrt(np.maximum(self.variances, 1))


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


def as_matrix(x: Any, least: int = 1) -> np.ndarray:
    """A caller's vectors as the rows of a floating-point matrix, or an error."""
    if hasattr(x, "ids") and hasattr(x, "data"):
        raise InputError("expected a matrix of vectors, got a table; pass its .data")
    try:
        x = np.asarray(x)
        if x.dtype not in (np.float32, np.float64):
            x = x.astype(np.float64, casting="unsafe" if x.dtype == object else "same_kind")
    except TypeError, ValueError:
        raise InputError("expected a matrix of real numbers, with a vector in each row") from None
    if x.ndim != 2 or len(x) < least or not x.shape[1]:
        hint = "; give one vector as x[None]" if x.ndim == 1 and least < 2 else ""
        count = f"at least {least} " if least > 1 else ""
        raise InputError(f"expected {count}vectors as the rows of a matrix, got shape {x.shape}{hint}")
    return x


def check_vectors(x: Any) -> np.ndarray:
    """A caller's training vectors as a floating-point matrix, or an error."""
    x = as_matrix(x, least=2)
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
    if dims is not None and np.shape(dims) != (2,):
        raise InputError(f"expected the first and last eigenvector as dims, such as (1, {dim}), got {dims!r}")
    first, last = dims or (1, dim)
    if not 1 <= first <= last <= dim or first > rank:
        raise InputError(
            f"eigenvectors {first} to {last} do not fit {count} vectors of {dim} dimensions and rank {rank}"
        )
    keep = slice(first - 1, last)
    return Transform(mean, vectors[:, keep] / np.sqrt(values[keep]))


def estimate_centring(x: np.ndarray) -> Transform:
    """Centre without whitening."""
    return Transform(check_vectors(x).mean(axis=0, dtype=np.float64), None)


def estimate_scaling(x: np.ndarray) -> Transform:
    """Centre, and give the columns one variance if some would otherwise set every vector's length."""
    centring = estimate_centring(x)
    variances = x[:: len(x) // 5000 + 1].var(axis=0, dtype=np.float64)
    alive = variances[variances > 0]
    if not len(alive) or alive.max() <= DWARFING * np.quantile(alive, 0.75, method="lower"):
        return centring
    log.info("scaled the columns to one variance, since some dwarf the others")
    return centring.then(np.diag(np.maximum(variances, np.quantile(alive, 0.1)) ** -0.5))


def estimate_partial_whitening(x: np.ndarray) -> Transform:
    """Centre, and scale the strong directions, which hold the channels, down to the mean variance."""
    scaling = estimate_scaling(x)
    y = scaling.apply(x)
    return scaling.then(Spectrum.of(scatter(y, y.mean(axis=0, dtype=np.float64)), len(y)).capping())


def span(x: np.ndarray, transform: Transform) -> np.ndarray | None:
    """An orthonormal basis (K, rank) of the transformed vectors, if they are too few to fill their K dimensions."""
    if len(x) >= transform.output_dim:
        return None
    y = transform.apply(x).astype(np.float64)
    energy, mixtures = principal_axes(y @ y.T)
    return y.T @ (mixtures / np.sqrt(energy))
