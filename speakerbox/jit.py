"""The decorator for loops that numpy cannot express."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, compiled code kept on disk. Use as `@kernel` or `@kernel(fastmath=True)`."""
    if function is None:
        return partial(kernel, **options)
    compile_ = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return compile_(cache=True)
    except RuntimeError:  # neither the package's folder nor the user's cache folder can be written
        return compile_()
