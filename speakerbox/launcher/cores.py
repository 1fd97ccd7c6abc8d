"""How many threads a job gets."""

import os

from speakerbox.runtime.resources import counts, num_cores
from speakerbox.runtime.threads import num_threads

# The variables in which Slurm, PBS and Grid Engine give a job its id and its CPUs.
SCHEDULERS = {
    "SLURM_JOB_ID": ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"),
    "PBS_JOBID": ("NCPUS", "PBS_NUM_PPN"),
    "JOB_ID": ("NSLOTS",),
}


def share_cores(jobs: int, threads: int | None, cores: int) -> tuple[int, int]:
    """How many of `jobs` run at once on one machine, and the threads of each."""
    threads = min(threads, cores) if threads else min(num_threads(), max(1, cores // jobs))
    return min(jobs, cores // threads), threads


def allocation() -> tuple[str, int | None]:
    """The id of the scheduler's job that this process is in, and its CPUs if the scheduler tells them."""
    for name, cpus in SCHEDULERS.items():
        if os.environ.get(name):
            return os.environ[name], min(counts(*cpus), default=None)
    return "", None


def job_threads(jobs: int, submitter: str | None, asked: int | None = None) -> int:
    """Called inside one of `jobs` jobs that another launcher runs at once. `submitter` is that one's `allocation` id.

    A job in another allocation than its launcher's has that to itself. Otherwise the jobs share what there is.
    """
    job, cpus = allocation()
    if job and submitter is not None and job != submitter:
        return min(cpus or asked or 1, num_cores())
    cores = min(cpus or num_cores(), num_cores())
    return min(asked or num_threads(), max(1, cores // jobs))
