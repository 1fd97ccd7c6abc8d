"""Limits on cores and memory, read from imitations of /proc and of the cgroup file systems."""

import os

import pytest

from speakerbox.runtime import resources
from speakerbox.runtime.resources import memory_limit, num_cores


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes the files of a machine with 128 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(resources, "PROC", tmp_path)
    for name in resources.GRANTED_CPUS:
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.replace("TOP", str(tmp_path)) + "\n")

    return write


def test_version_2_takes_the_tightest_limit_of_the_group_and_its_parents(machine):
    machine(
        {
            "cgroup": "0::/job_7/step_0/task_0",
            "mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda rw\n9 1 0:9 / TOP/fs rw shared:4 - cgroup2 cgroup2 rw",
            "fs/job_7/cpu.max": "250000 100000",
            "fs/job_7/memory.max": "300000000",
            "fs/job_7/step_0/memory.max": "400000000",
            "fs/job_7/step_0/task_0/cpu.max": "max 100000",
            "fs/job_7/step_0/task_0/memory.max": "max",
            "fs/job_8/memory.max": "1000",
        }
    )
    assert (num_cores(), memory_limit()) == (3, 300_000_000)


def test_version_1_in_a_container_that_mounts_only_its_own_group(machine):
    machine(
        {
            "cgroup": "5:cpuset:/\n4:memory:/docker/a:b\n2:cpu,cpuacct:/docker/a:b\n0::/",
            "mountinfo": "8 1 0:8 /docker/a:b TOP/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
            "9 1 0:9 /docker/a:b TOP/memory ro - cgroup cgroup rw,memory",
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "200000000",
        }
    )
    assert (num_cores(), memory_limit()) == (1, 200_000_000)


@pytest.mark.parametrize("cgroups", [False, True])
def test_without_limits_the_machine_counts(machine, cgroups):
    unlimited = {
        "cgroup": "1:cpu,memory:/",
        "mountinfo": "8 1 0:8 / TOP/fs rw - cgroup cgroup rw,cpu,memory",
        "fs/cpu.cfs_quota_us": "-1",
        "fs/cpu.cfs_period_us": "100000",
        "fs/memory.limit_in_bytes": "9223372036854771712",
    }
    machine(unlimited if cgroups else {})
    assert (num_cores(), memory_limit()) == (128, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def test_a_slurm_allocation_counts_where_the_node_does_not_enforce_it(machine, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "32")
    assert num_cores() == 32
