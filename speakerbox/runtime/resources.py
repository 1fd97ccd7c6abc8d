"""The cores and memory that this process may use. Containers and schedulers give it less than the machine has."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PROC = Path("/proc/self")
# Where Slurm, PBS and Grid Engine tell a job its CPUs. Not every site confines the job to them.
GRANTED_CPUS = ("SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK", "NCPUS", "PBS_NUM_PPN", "NSLOTS")


def num_cores() -> int:
    """The least of the cores that it may run on, its cgroups' CPU quota, and what a scheduler gave it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_cpu_quotas(PROC), *counts(*GRANTED_CPUS)])


def memory_limit() -> int:
    """The least, in bytes, of the machine's memory and its cgroups' limits."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroups(PROC, "memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def counts(*variables: str) -> list[int]:
    """The values of those of these environment variables that hold a positive whole number."""
    values = (os.environ.get(name, "") for name in variables)
    return [int(value) for value in values if value.isdecimal() and int(value) > 0]


@cache
def _cpu_quotas(proc: Path) -> list[int]:
    quotas = []
    for folder in _cgroups(proc, "cpu"):
        version1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for pair in (version1, _numbers(folder / "cpu.max")):
            if len(pair) == 2:
                quotas.append(math.ceil(pair[0] / pair[1]))
    return quotas


def _cgroups(proc: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups, version 1 or 2, and of their parents, whose limits bind it too."""
    groups = {}
    for line in _text(proc / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _text(proc / "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        kind, *_, options = system.split(" ")
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            root, top = mount.split(" ")[3:5]  # a container mounts only its own part of the tree
            inner = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (top / part for part in (inner, *inner.parents))


def _numbers(path: Path) -> list[int]:
    """The numbers in a file, without the 'max' or -1 that stands for no limit."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
