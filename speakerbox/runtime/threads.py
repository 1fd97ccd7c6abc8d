"""One thread count for BLAS, numba and our own pools."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from speakerbox.runtime.resources import counts, num_cores

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def num_threads() -> int:
    """What `set_num_threads` or OMP_NUM_THREADS says, or else every core that this process may use."""
    return min(counts("OMP_NUM_THREADS") or [num_cores()])


def set_num_threads(count: int) -> None:
    # Libraries read these when they load, and child processes inherit them.
    for name in THREAD_VARIABLES:
        if name != "NUMBA_NUM_THREADS" or "numba" not in sys.modules:  # numba refuses a later change
            os.environ[name] = str(count)
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(count)


@lru_cache(maxsize=1)
def _blas_libraries(modules_loaded: int) -> Any:
    """Finding them takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def _limit_blas() -> Iterator[None]:
    # scipy has a BLAS of its own, which may load within the block. It then takes its count from these variables.
    variables = {name: os.environ.get(name) for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")}
    before = {library.filepath: library.num_threads for library in _blas_libraries(len(sys.modules))}
    os.environ.update(dict.fromkeys(variables, "1"))
    for library in _blas_libraries(len(sys.modules)):
        library.set_num_threads(1)
    try:
        yield
    finally:
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        for library in _blas_libraries(len(sys.modules)):
            library.set_num_threads(before.get(library.filepath) or num_threads())


_blas_lock, _blas_limit, _blas_users = threading.RLock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keeps our own threads from oversubscribing the cores, and a product's rounding from depending on their number."""
    global _blas_users
    # The limit is the whole process's, and threads and generators leave their blocks in any order: the last lifts it.
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_limit_blas())
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on `num_threads()` threads, in order, reading only a few items ahead.

    BLAS runs on one thread meanwhile. `function` gains only where it releases the GIL, as numpy and our kernels do.
    """
    workers = num_threads()
    if workers == 1:
        with one_blas_thread():
            yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def spans(count: int, size: int) -> list[slice]:
    """range(count) in runs of `size`. The cuts do not depend on the number of threads, so rounding does not either."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@lru_cache(maxsize=1)
def _helpers(count: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count)


def for_each_span(function: Callable[[slice], object], count: int, size: int, least: int = 4) -> None:
    """Call `function` on each of the `spans`, on all threads if there are at `least` so many."""
    parts, threads = deque(spans(count, size)), num_threads()

    def work() -> None:
        try:
            while (part := _take(parts)) is not None:
                function(part)
        finally:
            parts.clear()  # an error in one thread stops the others

    if len(parts) < least:
        return work()
    # The caller works too, and never waits for a helper to wake, so short calls gain and nested ones cannot deadlock.
    with one_blas_thread():
        helpers = [_helpers(threads - 1).submit(work) for _ in range(min(threads, len(parts)) - 1)]
        try:
            work()
        finally:
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
    if error := next(filter(None, errors), None):
        raise error


def _take(parts: deque[slice]) -> slice | None:
    try:
        return parts.popleft()
    except IndexError:
        return None
