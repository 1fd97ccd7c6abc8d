"""Float32 linear algebra for the extractor, as far as possible in matrix products."""

from functools import cache

import numpy as np

from speakerbox.ivectors.batching import in_parallel
from speakerbox.runtime.errors import InputError


def add_product(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """out += a @ b for a wide b, without a second array the size of `out`."""
    in_parallel(lambda columns: np.add(out[:, columns], a @ b[:, columns], out=out[:, columns]), b.shape[1], 1024)


@cache
def _packing(size: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * size + columns, places


def pack(matrices: np.ndarray) -> np.ndarray:
    """The lower triangles, by row, of a stack of symmetric matrices."""
    size = matrices.shape[-1]
    return matrices.reshape(-1, size * size).take(_packing(size)[0], axis=1)


def unpack(triangles: np.ndarray, size: int) -> np.ndarray:
    return triangles.take(_packing(size)[1], axis=1)


def inverse_cholesky(matrices: np.ndarray) -> np.ndarray:
    """Lower triangular K with K' K = A^-1, for a stack of positive definite A, which is overwritten.

    Recursion on halves turns nearly all the work into stacked products. That is several times faster than numpy's
    stacked solvers, which work in float64 and do not use the symmetry.
    """
    result = np.zeros_like(matrices)
    try:
        _fill_inverse_cholesky(matrices, result)
    except np.linalg.LinAlgError:
        raise InputError(
            "an i-vector covariance is singular: look for features far outside the UBM's range, or lower --ivector-dim"
        ) from None
    return result


def _fill_inverse_cholesky(A: np.ndarray, K: np.ndarray) -> None:
    size = A.shape[-1]
    if size <= 16:
        K[:] = np.linalg.inv(np.linalg.cholesky(A))
        return
    top, bottom = slice(size // 2), slice(size // 2, None)
    _fill_inverse_cholesky(A[:, top, top], K[:, top, top])
    upper = K[:, top, top] @ A[:, top, bottom]
    lower = upper.mT.copy()
    A[:, bottom, bottom] -= lower @ upper
    _fill_inverse_cholesky(A[:, bottom, bottom], K[:, bottom, bottom])
    K[:, bottom, top] = -K[:, bottom, bottom] @ (lower @ K[:, top, top])
