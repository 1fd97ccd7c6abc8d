"""Our thread pools, and the limits on those of BLAS."""

import os
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.runtime.threads import THREAD_VARIABLES, for_each_span

PRELUDE = """
import numpy
from threadpoolctl import threadpool_info
from speakerbox.runtime.threads import one_blas_thread, set_num_threads, thread_map
def show():
    print(*{pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
"""


def blas_threads(code):
    """The thread counts at each `show()` of a new process."""
    env = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    return subprocess.check_output([sys.executable, "-c", PRELUDE + code], env=env, text=True).splitlines()


def test_the_limits_cover_a_blas_that_loads_late():
    assert blas_threads("set_num_threads(1)\nimport scipy.linalg\nshow()") == ["1"]
    code = "set_num_threads(2)\nwith one_blas_thread():\n import scipy.linalg\n show()\nshow()"
    assert blas_threads(code) == ["1", "2"]


def test_the_last_user_lifts_the_limit_in_whatever_order_they_end():
    code = "set_num_threads(2)\na, b = thread_map(abs, [1]), thread_map(abs, [2])\nnext(a), next(b)\n"
    assert blas_threads(code + "list(a), show(), list(b), show()") == ["1", "2"]


@given(st.integers(0, 40), st.integers(1, 9), st.integers(1, 4))
def test_nested_spans_cover_each_item_once(count, size, threads):
    seen = []

    def rows(outer):
        for_each_span(lambda inner: seen.extend((i, inner.start) for i in range(count)[outer]), 3, 1, least=2)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", str(threads))
        for_each_span(rows, count, size, least=2)
    assert sorted(seen) == [(i, j) for i in range(count) for j in range(3)]


def test_an_error_in_a_helper_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    caller, both = threading.current_thread(), threading.Barrier(2, timeout=60)

    def work(_):
        both.wait()
        if threading.current_thread() is not caller:
            raise KeyError

    with pytest.raises(KeyError):
        for_each_span(work, 2, 1, least=2)
