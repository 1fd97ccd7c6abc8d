"""What the tests of the launcher and of the recipes share."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

ROOT = Path(__file__).resolve().parents[1]
AWKWARD = 'a JOB\'s "dir" $HOME & 100%a'

needs_slurm = pytest.mark.skipif(
    "SLURM_CONF" not in os.environ or not shutil.which("sbatch"),
    reason="no Slurm: set SLURM_CONF (.ci/slurm starts one)",
)


def shell(*command, ok=True, **settings):
    """Run a command that must succeed, or with `ok=False` must fail without a traceback."""
    environment = {**os.environ, "SPEAKERBOX_NO_VENV": "1", **settings.pop("env", {})}
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, **settings)
    assert (result.returncode == 0) == ok, result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_sh(*args, **settings):
    return shell(ROOT / "run.sh", *args, **settings)


def error_rates(markdown):
    """Each system's EER in a results table."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines() if line[:1] == "|"]
    width = len(next(row for row in rows if row[0] == "System"))
    return {row[0]: float(row[1]) for row in rows if len(row) == width and row[1][:1].isdigit()}


def resonant_noise(rng, formants):
    """Half a second of noise through a speaker's resonances."""
    from scipy.signal import lfilter

    poles = 0.95 * np.exp(2j * np.pi * formants * rng.normal(1, 0.01, 3) / 16000)
    x = lfilter([1], np.poly([*poles, *poles.conj()]).real, rng.standard_normal(8000))
    return 0.5 * x / np.abs(x).max()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def start_sleeper(folder, *command):
    """Start `command`, and return its process and the number that one of its jobs then writes to the file pid."""
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
    wait_for((folder / "pid").exists)
    return process, int((folder / "pid").read_text())
