"""The threads that a job of another launcher takes, on an imitation of a machine with 128 cores."""

import os

import pytest

from speakerbox.launcher.cores import JOB_IDS
from speakerbox.runtime import resources


@pytest.mark.parametrize(
    ("variables", "submitter", "jobs", "cmd", "threads"),
    [
        ("", "", 4, "run.pl", 32),
        ("", "", 500, "run.pl", 1),
        ("", "", 40, "utils/run.pl --mem 2G -tc 8", 16),
        ("", "", 4, "run.pl --num-threads 2", 2),
        ("", "", 4, "my-launcher -v", 32),
        ("OMP_NUM_THREADS=3", "", 4, "run.pl", 3),
        ("SLURM_JOB_ID=7 SLURM_CPUS_PER_TASK=32 SLURM_CPUS_ON_NODE=32", "7", 4, "run.pl", 8),
        ("SLURM_JOB_ID=7 SLURM_CPUS_ON_NODE=32", "7", 4, "run.pl --num-threads 16", 8),
        ("JOB_ID=7 NSLOTS=32", "7", 4, "run.pl", 8),
        ("SLURM_JOB_ID=8", "", 1, "slurm.pl", 1),
        ("SLURM_JOB_ID=8 SLURM_CPUS_ON_NODE=4 SLURM_CPUS_PER_TASK=3 OMP_NUM_THREADS=1", "", 40, "slurm.pl", 3),
        # sbatch hands a new job the variables of the job that submits it.
        ("SLURM_JOB_ID=8 SLURM_CPUS_ON_NODE=1 SLURM_CPUS_PER_TASK=32", "7", 4, "slurm.pl", 1),
        ("JOB_ID=8 NSLOTS=4", "", 40, "queue.pl -pe smp 4", 4),
        ("PBS_JOBID=8.head", "", 40, "pbs.pl --num-threads 4", 4),
    ],
)
def test_a_job_takes_its_own_allocation_or_its_share(run, monkeypatch, variables, submitter, jobs, cmd, threads):
    hidden = {"OMP_NUM_THREADS", *JOB_IDS, *resources.GRANTED_CPUS}
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    monkeypatch.setattr(os, "environ", environment | dict(word.split("=") for word in variables.split()))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(resources, "PROC", resources.PROC / "absent")
    monkeypatch.setattr("threadpoolctl.threadpool_limits", lambda count: None)
    assert run("job-threads", f"--jobs={jobs}", f"--submitter={submitter}", f"--cmd={cmd}").stdout == f"{threads}\n"
