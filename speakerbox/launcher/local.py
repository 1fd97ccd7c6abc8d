"""Runs jobs on this machine, never more threads in all than it has cores."""

import os
import signal
from collections.abc import Collection, Sequence
from contextlib import suppress

from speakerbox.launcher.cores import share_cores
from speakerbox.launcher.tasks import Task, failure, make_log_folders
from speakerbox.runtime import signals
from speakerbox.runtime.resources import num_cores

GRACE_SECONDS = 5  # for a job to remove its temporary files before it is killed


def run_local(tasks: Sequence[Task], threads: int | None = None, max_jobs: int | None = None) -> None:
    """Run them all. The first failure, or an interrupt, stops the others."""
    slots, threads = share_cores(min(len(tasks), max_jobs or len(tasks)), threads, num_cores())
    make_log_folders(tasks)
    signals.grace = max(signals.grace, 3 * GRACE_SECONDS)
    waiting = list(reversed(tasks))
    running: dict[int, Task] = {}
    try:
        while waiting or running:
            if waiting and len(running) < slots:
                task = waiting.pop()
                running[_start(task.script(threads))] = task
                continue
            pid, status = os.wait()
            if (ended := running.pop(pid, None)) and status:
                raise failure(ended, os.waitstatus_to_exitcode(status))
    finally:
        if running:
            _stop(running)


def _start(script: str) -> int:
    # Jobs stay in our process group, so that Ctrl-Z and a kill of the group reach them.
    # They must not inherit the two signals that Python ignores.
    return os.posix_spawnp("bash", ["bash", "-c", script], os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))


def _stop(pids: Collection[int]) -> None:
    """End these processes and all that they started."""
    import psutil

    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            job = psutil.Process(pid)
            processes += [job, *job.children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                end(process)
        _, processes = psutil.wait_procs(processes, timeout=GRACE_SECONDS)
