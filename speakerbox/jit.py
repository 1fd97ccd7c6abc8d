"""The decorator for loops that numpy cannot express."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

LAST_CHECKED = (0, 68)  # the latest numba whose cache _QuickCache was checked against; later ones use their own


class _QuickCache(FunctionCache):
    """Loads compiled code without first importing all that compiling needs, which would take 0.3 s a process."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, compiled code kept on disk. Use as `@kernel` or `@kernel(fastmath=True)`."""
    if function is None:
        return partial(kernel, **options)
    compile_ = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        dispatcher: Any = compile_(cache=True)
    except RuntimeError:  # neither the package's folder nor the user's cache folder can be written
        return compile_()
    if numba.version_info.short <= LAST_CHECKED:
        dispatcher._cache = _QuickCache(function)
    return dispatcher
