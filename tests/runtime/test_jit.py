"""The cache of compiled code, seen from new processes."""

import os
import subprocess
import sys

import pytest

INNER = """
from speakerbox.runtime.jit import kernel
from toy.constants import STEP

@kernel
def inner(x):
    return x + STEP
"""
OUTER = """
from speakerbox.runtime.jit import kernel
from toy.inner import inner

@kernel
def outer(x):
    return inner(x) * 2
"""
CALL = "from toy.outer import outer; print(outer({}), sum(outer.stats.cache_hits.values()))"


@pytest.fixture
def toy(tmp_path):
    (folder := tmp_path / "toy").mkdir()
    for name, text in {"__init__": "", "constants": "STEP = 1\n", "inner": INNER, "outer": OUTER}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def call(toy, *arguments, before="", **variables):
    """What `outer` gives for each argument, in processes that start together, and whether the code was cached."""
    env = {**os.environ, "NUMBA_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": "1", **variables}
    jobs = [
        subprocess.Popen(
            [sys.executable, "-c", before + CALL.format(x)], cwd=toy.parent, env=env, stdout=subprocess.PIPE, text=True
        )
        for x in arguments
    ]
    return [job.communicate()[0].strip() for job in jobs]


def test_a_change_in_an_imported_module_reaches_the_kernel(toy):
    assert call(toy, 1) == ["4 0"]
    assert call(toy, 1) == ["4 1"]
    (toy / "constants.py").write_text("STEP = 2\n")
    assert call(toy, 1) == ["6 0"]
    assert len(list((toy / "__pycache__").iterdir())) == 2  # the earlier code is gone


def test_jobs_that_compile_for_other_types_at_once_all_keep_their_code(toy):
    assert call(toy, 1, 0.25, 1j) == ["4 0", "2.5 0", "(2+2j) 0"]
    assert call(toy, 1, 0.25, 1j) == ["4 1", "2.5 1", "(2+2j) 1"]


def test_a_full_disk_does_not_stop_a_kernel(toy):
    assert call(toy, 1, before="import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); ") == ["4 0"]
    assert not list((toy / "__pycache__").iterdir())


def test_with_nowhere_to_keep_code_there_is_one_warning(toy, capfd):
    (toy / "__pycache__").touch()  # a file in the way stops root too
    assert call(toy, 1, HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == ["4 0"]
    assert capfd.readouterr().err.count("set NUMBA_CACHE_DIR") == 1
