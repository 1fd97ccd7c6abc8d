"""One thread count for BLAS, numba and our own pools."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def num_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def num_threads() -> int:
    """What `set_num_threads` or OMP_NUM_THREADS says, or else every core."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    return int(value) if value.isdigit() and int(value) > 0 else num_cores()


def set_num_threads(count: int) -> None:
    # Libraries read these when they load, and child processes inherit them.
    for name in THREAD_VARIABLES:
        if name != "NUMBA_NUM_THREADS" or "numba" not in sys.modules:  # numba refuses a later change
            os.environ[name] = str(count)
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(count)


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """The loaded thread pools. Finding them takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keeps our own threads from oversubscribing the cores, and a product's rounding from depending on their number."""
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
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


def for_each_span(function: Callable[[slice], None], count: int, size: int) -> None:
    """Call `function` on each of the `spans`, on all threads where there is work enough to pay for them."""
    parts = spans(count, size)
    list(thread_map(function, parts) if len(parts) > 3 else map(function, parts))
