"""Time whole processes beside a peer. Peak memory is the resident size of all their processes together."""

import contextlib
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

# These two pin OpenBLAS to an older processor's kernels, which can halve matrix speed.
ENV = {name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
ENV["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{ENV['PATH']}"


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    stdout: str = ""


def kaldi(program):
    """The quoted path of one of Kaldi's programs. It is not looked up on PATH, where compute-eer is ours."""
    if "KALDI_BIN" not in ENV:
        sys.exit("set KALDI_BIN to the folder of Kaldi's programs")
    return shlex.quote(str(Path(ENV["KALDI_BIN"], program)))


def measure(command, repeats=1, cwd=None):
    """The fastest of `repeats` runs of a command: a list of arguments, or a line for bash."""
    args = ["bash", "-o", "pipefail", "-c", command] if isinstance(command, str) else [str(arg) for arg in command]
    return min((_run(args, cwd) for _ in range(repeats)), key=lambda run: run.seconds)


def _run(args, cwd):
    done, peak = threading.Event(), 0

    def watch(root):
        nonlocal peak
        while not done.wait(0.05):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [root, *root.children(recursive=True)]))

    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = psutil.Popen(args, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=ENV, cwd=cwd)
        watcher = threading.Thread(target=watch, args=(process,))
        watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
        out.seek(0), err.seek(0)
        if status:
            sys.exit(f"{shlex.join(args)} failed:\n{err.read()[-2000:]}")
        # Sampling can miss a short peak. The kernel's own figure is exact for one process, but it starts from ours.
        exact = usage.ru_maxrss * 1024
        inherited = usage.ru_maxrss <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Run(seconds, max(peak, 0 if inherited and peak else exact) / 1e9, out.read())


def report(job, ours, peer_name=None, peer=None):
    """Print one row of a Markdown table: job, our time and memory, the peer's, and the ratio."""
    theirs = f"{peer_name} | {peer.seconds:.2f} s | {peer.seconds / ours.seconds:.1f}x" if peer else " | | "
    print(f"| {job} | {ours.seconds:.2f} s | {ours.gigabytes:.2f} GB | {theirs} |", flush=True)
