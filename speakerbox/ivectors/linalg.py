"""Float32 linear algebra on stacks of symmetric matrices, for the extractor."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_char_p, c_int, c_void_p, py_object, pythonapi
from functools import cache

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import for_each_span

TOLERANCE = 1e-4


def add_product(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """out += a @ b for a wide b, without a second array the size of `out`."""
    for_each_span(lambda part: np.add(out[:, part], a @ b[:, part], out=out[:, part]), b.shape[1], 1024, least=1)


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
    return triangles.take(_packing(size)[1], axis=1, mode="wrap")  # the quickest mode; no index is out of range


@cache
def _lapack(name: str) -> Callable[..., None]:
    """spotrf or spotri from scipy's table for Cython. Its Python wrappers hold the GIL, and so idle our threads."""
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__[name]
    label = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))(capsule)
    address = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))(capsule, label)
    return CFUNCTYPE(None, c_char_p, POINTER(c_int), c_void_p, POINTER(c_int), POINTER(c_int))(address)


def invert(matrices: np.ndarray) -> float:
    """Replace the lower triangles of positive definite matrices by their inverses'. Returns the sum of log det."""
    assert matrices.dtype == np.float32 and matrices.flags.c_contiguous
    diagonals, size, failed = np.empty(matrices.shape[:2]), c_int(matrices.shape[1]), c_int()
    for A, diagonal in zip(matrices, diagonals, strict=True):
        arguments = b"U", size, A.ctypes.data, size, failed  # LAPACK's upper triangle is our lower one
        _lapack("spotrf")(*arguments)
        if failed:
            raise InputError("an i-vector covariance is singular: are there features far outside the UBM's range?")
        diagonal[:] = A.diagonal()
        _lapack("spotri")(*arguments)
    return 2 * float(np.log(diagonals).sum())


def solve(L: np.ndarray, b: np.ndarray) -> np.ndarray:
    """L^-1 b for a stack of symmetric L >= I and rows b, by conjugate gradients on all of them at once.

    As L >= I, the error is at most the residual. About 25 products of R^2 then do the work of a factorisation of R^3.
    """
    w, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    with np.errstate(all="ignore"):  # whatever overflows is left to LAPACK
        squares = np.vecdot(b, b)[:, None]
        for _ in range(b.shape[1]):
            if squares.max() < TOLERANCE**2:
                return w
            image = (direction[:, None] @ L)[:, 0]
            step = squares / (np.vecdot(direction, image)[:, None] + 1e-30)
            w += step * direction
            residual -= step * image
            previous, squares = squares, np.vecdot(residual, residual)[:, None]
            direction *= squares / (previous + 1e-30)
            direction += residual
    slow = ~(squares[:, 0] < TOLERANCE**2)
    w[slow] = np.linalg.solve(L[slow], b[slow, :, None])[..., 0]
    return w
