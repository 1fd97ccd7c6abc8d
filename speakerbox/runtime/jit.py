"""The decorator for loops that numpy cannot express, and the cache of their compiled code.

The cache extends classes that numba keeps private, so pyproject.toml caps numba's version. Before raising that cap,
run tests/runtime/test_jit.py with the new version.
"""

import hashlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


class _QuickCache(FunctionCache):
    """Loads compiled code without first importing all that compiling needs, which would take 0.3 s a process."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _Files(IndexDataCacheFile):
    """One file for each compiled version of a kernel, named after all that its code rests on.

    numba's own numbers the files and lists them in an index. Jobs that compile at the same time can then take the same
    number, and from there on load code for other argument types or another processor.
    """

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self.kernel = f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}"
        self.edition = f"{self.kernel}.{_digest(numba.__version__, _sources(function.__module__))}"
        super().__init__(folder, self.kernel, self.edition)

    def _name(self, key: Any) -> str:
        return f"{self.edition}.{_digest(key)}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run some seconds, and should not end this one
            self._save_data(self._name(key), data)
            for path in Path(self._cache_path).glob(f"{self.kernel}.*.nbc"):
                if not path.name.startswith(self.edition):
                    path.unlink()


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _sources(name: str) -> str:
    """A digest of a module and of all that it imports from its own package.

    Compiled code holds copies of other modules' kernels and constants, while numba watches one file only.
    """
    text = Path(str(sys.modules[name].__file__)).read_text(encoding="utf-8")
    imported = []
    for module, names in _IMPORT.findall(text):
        if module.partition(".")[0] == name.partition(".")[0]:
            imported += [module, *(f"{module}.{word}" for word in re.findall(r"\w+", names))]
    return _digest(text, [_sources(module) for module in imported if module in sys.modules])


@cache
def _warn_of_no_cache() -> None:
    log.warning("compiled code cannot be kept, so every run compiles it; set NUMBA_CACHE_DIR to a writable folder")


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, compiled code kept on disk. Use as `@kernel` or `@kernel(fastmath=True)`."""
    if function is None:
        return partial(kernel, **options)
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    try:
        store: Any = _QuickCache(function)
    except RuntimeError:  # neither the package's folder nor the user's cache folder can be written
        _warn_of_no_cache()
        return dispatcher
    store._cache_file = _Files(store.cache_path, function)
    dispatcher._cache = store
    return dispatcher
