"""What one node cannot show: an imitation of Slurm's commands, with a clock of its own."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from speakerbox.launcher import slurm
from speakerbox.launcher.tasks import expand
from speakerbox.runtime.errors import InputError


class Cluster:
    """Each job lives through `life`: (seconds since it was submitted, its state, the file that it shows)."""

    def __init__(self):
        self.now, self.name, self.max_array_size, self.answers = 0, "", 1001, True
        self.life = [(0, "RUNNING", None), (1, "COMPLETED", "done")]
        self.arrays, self.calls = [], []

    def launch(self, jobs="1:2", **options):
        slurm.run_slurm(expand([f"JOB={jobs}", "JOB.log", "true"]), **options)

    def monotonic(self):
        return self.now

    def stage(self, array):
        return max(stage for stage in self.life if stage[0] <= self.now - array["submitted"])

    def sleep(self, seconds):
        self.now += seconds
        (folder,) = Path().glob("slurm.*")
        for array in self.arrays:
            if (stage := self.stage(array)) != array.get("stage"):
                array["stage"] = stage
                for number in array["numbers"]:
                    (folder / f"{number}.failed").unlink(missing_ok=True)
                    if stage[2]:
                        (folder / f"{number}.{stage[2]}").write_text("143\n")

    def run(self, command, input=None, **_):
        self.calls.append((self.now, command))
        line = " ".join(command)
        if command[0] == "sbatch":
            size, offset = int(re.search(r"--array=1-(\d+)", line)[1]), int(re.search(rb"_ID \+ (\d+)", input)[1])
            if size >= self.max_array_size:
                error = b"sbatch: error: Batch job submission failed: Invalid job array specification"
                return subprocess.CompletedProcess(command, 1, b"", error)
            self.arrays.append({"submitted": self.now, "numbers": range(offset + 1, offset + size + 1)})
            return subprocess.CompletedProcess(command, 0, f"{len(self.arrays)};{self.name}".strip(";").encode(), b"")
        if not self.answers:
            return subprocess.CompletedProcess(command, 1, "", "Unable to contact slurm controller")
        if command[0] == "scancel" or (self.name and f"--clusters={self.name}" not in command):
            return subprocess.CompletedProcess(command, 1, "", "Invalid job id specified")
        array = self.arrays[int(re.search(r"--jobs=(\d+)", line)[1]) - 1]
        state = self.stage(array)[1]
        rows = [f"{index + 1} {state}" for index in range(len(array["numbers"])) if state]
        return subprocess.CompletedProcess(command, 0, "\n".join([f"CLUSTER: {self.name}", *rows]), "")

    def called(self, program):
        return [(when, command) for when, command in self.calls if command[0] == program]


@pytest.fixture
def cluster(monkeypatch, in_tmp):
    cluster = Cluster()
    monkeypatch.setattr(slurm, "time", cluster)
    monkeypatch.setattr(slurm.subprocess, "run", cluster.run)
    monkeypatch.setattr(slurm.shutil, "which", str)
    return cluster


def test_jobs_are_followed_and_cancelled_on_the_cluster_that_took_them(cluster):
    cluster.name, cluster.life = "far", [(0, "PENDING", None), (500, "TIMEOUT", None)]
    with pytest.raises(InputError, match=r"job 1 was killed \(TIMEOUT\)"):
        cluster.launch()
    assert cluster.now > 500
    assert [command for _, command in cluster.called("scancel")] == [["scancel", "--clusters=far", "--quiet", "1"]]


def test_the_controller_is_asked_ever_less_often(cluster):
    cluster.life = [(0, "RUNNING", None), (3600, "COMPLETED", "done")]
    cluster.launch()
    pauses = [b - a for (a, _), (b, _) in pairwise(cluster.called("squeue"))]
    assert min(pauses) >= 10
    assert min(pauses[3:]) >= 60
    assert cluster.now < 3604


@pytest.mark.parametrize("state", ["COMPLETED", ""])
def test_a_file_may_take_over_a_minute_to_cross_the_network(cluster, state):
    cluster.life = [(0, "RUNNING", None), (4, state, None), (85, state, "done")]
    cluster.launch()
    assert not cluster.called("scancel")


@pytest.mark.parametrize(("state", "message"), [("", "job 1 was killed"), ("COMPLETED", "does not show")])
def test_a_job_that_leaves_nothing_is_reported_in_the_end(cluster, state, message):
    cluster.life = [(0, state, None)]
    with pytest.raises(InputError, match=message):
        cluster.launch()
    assert 90 < cluster.now < 200


@pytest.mark.parametrize("state", ["COMPLETING", "PREEMPTED", "NODE_FAIL", "REQUEUED"])
def test_a_requeued_job_has_not_failed(cluster, state):
    cluster.life = [(0, "RUNNING", None), (10, state, "failed"), (40, "PENDING", "failed"), (900, "COMPLETED", "done")]
    cluster.launch()
    assert cluster.now >= 900


@pytest.mark.parametrize("state", ["PREEMPTED", "FAILED"])
def test_one_that_is_not_requeued_has(cluster, state):
    cluster.life = [(0, "RUNNING", None), (10, state, "failed")]
    with pytest.raises(InputError, match="job 1 was killed by signal 15"):
        cluster.launch()


@pytest.mark.parametrize(("limit", "jobs", "max_jobs"), [(1001, 1200, None), (8, 30, None), (8, 30, 2)])
def test_more_jobs_than_an_array_holds(cluster, limit, jobs, max_jobs):
    cluster.max_array_size = limit
    cluster.launch(f"1:{jobs}", max_jobs=max_jobs)
    assert [number for array in cluster.arrays for number in array["numbers"]] == list(range(1, jobs + 1))
    in_turns = all(b["submitted"] >= a["submitted"] + 1 for a, b in pairwise(cluster.arrays))
    assert in_turns == bool(max_jobs)


def test_a_controller_that_is_down_is_given_ten_minutes(cluster):
    cluster.answers, cluster.life = False, [(0, "RUNNING", None), (500, "COMPLETED", "done")]
    cluster.launch()
    cluster.life = [(0, "RUNNING", None)]
    with pytest.raises(InputError, match="squeue has not answered"):
        cluster.launch()
