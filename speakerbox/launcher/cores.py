"""How many threads a job gets."""

import os

from speakerbox.runtime.resources import GRANTED_CPUS, counts, num_cores
from speakerbox.runtime.threads import num_threads

JOB_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "JOB_ID")  # of Slurm, PBS and Grid Engine


def share_cores(jobs: int, threads: int | None, cores: int) -> tuple[int, int]:
    """How many of `jobs` run at once on one machine, and the threads of each."""
    threads = min(threads, cores) if threads else min(num_threads(), max(1, cores // jobs))
    return min(jobs, cores // threads), threads


def allocation() -> str:
    """The id of the scheduler's job that this process is in, if any."""
    return next(filter(None, map(os.environ.get, JOB_IDS)), "")


def job_threads(jobs: int, submitter: str | None, asked: int | None = None) -> int:
    """Called inside one of `jobs` jobs that another launcher runs at once. `submitter` is that one's `allocation`.

    A job in another allocation than its launcher's has that to itself. Otherwise the jobs share what there is.
    """
    if submitter is not None and allocation() not in ("", submitter):
        return num_cores() if counts(*GRANTED_CPUS) else min(asked or 1, num_cores())
    return min(asked or num_threads(), max(1, num_cores() // jobs))
