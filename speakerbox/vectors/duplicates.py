"""Identical vectors, such as one recording under two ids."""

from hashlib import blake2b

import numpy as np


def first_twins(key: np.ndarray, *parts: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it in all of `parts`. Twins must share a `key`, and few other rows should."""
    twin = np.arange(len(key))
    seen: dict[bytes, int] = {}
    _, group, size = np.unique(key, return_inverse=True, return_counts=True)
    for row in np.flatnonzero(size[group] > 1).tolist():
        content = b"".join((part[row] + 0.0).tobytes() for part in parts)  # the sum turns -0.0 into 0.0
        twin[row] = seen.setdefault(blake2b(content).digest(), row)
    return twin


def keep_twins_equal(x: np.ndarray, *results: np.ndarray) -> None:
    """Make the rows of `results` equal, in place, wherever those of x are.

    BLAS rounds a row of a product according to its place in the matrix, and clustering knows twins by their bits.
    """
    twin = first_twins(np.einsum("ij,j->i", x, np.cos(np.arange(x.shape[1], dtype=np.float32))), x)
    later = np.flatnonzero(twin != np.arange(len(x)))
    for result in results:
        result[later] = result[twin[later]]
