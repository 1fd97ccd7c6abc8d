"""The launcher, on this machine and on a real Slurm."""

import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from recipe_helpers import AWKWARD, is_running, needs_slurm, start_sleeper, wait_for

from speakerbox.launcher.cores import share_cores
from speakerbox.launcher.tasks import expand
from speakerbox.runtime.resources import num_cores

anywhere = pytest.mark.parametrize("where", ["--slurm=false", pytest.param("--slurm", marks=needs_slurm)])


def launch(*args, cwd):
    return subprocess.run(["speakerbox", "launch", *map(str, args)], cwd=cwd, capture_output=True, text=True)


@anywhere
def test_jobs_get_their_numbers_and_paths_stay_text(tmp_path, where):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    words = ["echo", "JOB", "JOBS", "it's $x *", "|", "tr", "a-z", "A-Z", ">", folder / "out.JOB"]
    result = launch(
        where, "--mem", "100M", "JOB=2:4", "--max-jobs-run", 2, folder / "log/x.JOB.log", *words, cwd=folder
    )
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in (folder / "log").iterdir()) == ["x.2.log", "x.3.log", "x.4.log"]
    for job in (2, 3, 4):
        assert (folder / f"out.{job}").read_text() == f"{job} JOBS IT'S $X *\n"
        assert "# Ended (code 0)" in (folder / f"log/x.{job}.log").read_text()


def test_redirections_and_words_that_look_like_them(tmp_path):
    words = ["echo", "<unk>", "JOB", ">partJOB.txt", ";", "echo", "aside", "1>&2"]
    assert launch("JOB=1:2", "JOB.log", *words, cwd=tmp_path).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.log", "2.log", "part1.txt", "part2.txt"]
    assert (tmp_path / "part2.txt").read_text() == "<unk> 2\n"
    assert "\naside\n" in (tmp_path / "1.log").read_text()


@anywhere
def test_a_failure_early_in_a_pipe_is_reported_with_its_log(tmp_path, where):
    script = "echo last words of JOB; test JOB != 2"
    result = launch(where, "JOB=1:2", "x.JOB.log", "sh", "-c", script, "|", "cat", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr == "launch: error: job 2 failed with status 1. Its log is x.2.log\n  last words of 2\n"


@anywhere
def test_a_killed_command_is_reported(tmp_path, where):
    result = launch(where, "x.log", "sh", "-c", "echo partial; kill -9 $$", cwd=tmp_path)
    assert result.returncode == 1
    assert "was killed by signal 9" in result.stderr
    assert "partial" in result.stderr


@needs_slurm
def test_a_job_that_slurm_cancels_is_reported(tmp_path):
    result = launch("--slurm", "x.log", "sh", "-c", "echo partial; scancel $SLURM_JOB_ID; sleep 300", cwd=tmp_path)
    assert result.returncode == 1
    assert "job 1 was killed" in result.stderr
    assert "partial" in result.stderr


@needs_slurm
def test_slurm_gets_the_requests_and_its_refusal_is_shown(tmp_path):
    script = "echo $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS $SLURM_MEM_PER_NODE"
    launch("--slurm", "--num-threads", 2, "--mem", "1G", "x.log", "sh", "-c", script, ">", "out", cwd=tmp_path)
    assert (tmp_path / "out").read_text() == "2 2 1024\n"
    result = launch("--slurm", "--partition", "absent", "x.log", "true", cwd=tmp_path)
    assert result.returncode == 1
    assert "invalid partition" in result.stderr.lower()


@anywhere
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_cancels_the_jobs(tmp_path, where, number):
    script = "sleep 300 & echo $! >pid.part; mv pid.part pid; wait"
    # A background test run may have been started with some of these signals ignored.
    command = ["env", "--default-signal", "speakerbox", "launch", where, "x.log", "bash", "-c", script]
    process, pid = start_sleeper(tmp_path, *command)
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode != 0
    wait_for(lambda: not is_running(pid))


def test_after_a_failure_no_further_job_starts(tmp_path):
    result = launch("--max-jobs-run", 1, "JOB=1:3", "x.JOB.log", "test", "JOB", "=", 1, cwd=tmp_path)
    assert result.returncode == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.1.log", "x.2.log"]


def test_jobs_are_told_their_share_of_the_cores(tmp_path):
    launch(f"JOB=1:{num_cores()}", "x.JOB.log", "printenv", "OPENBLAS_NUM_THREADS", ">", "out.JOB", cwd=tmp_path)
    assert [path.read_text() for path in tmp_path.glob("out.*")] == ["1\n"] * num_cores()


@given(st.integers(1, 500), st.none() | st.integers(1, 200), st.integers(1, 128))
def test_jobs_times_threads_stay_within_the_cores(jobs, threads, cores):
    at_once, each = share_cores(jobs, threads, cores)
    assert 1 <= at_once * each <= cores


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0<>|&;")), min_size=1))
def test_any_word_reaches_the_command_unchanged(words):
    (task,) = expand(["log", "printf", r"%s\0", *words])
    output = subprocess.run(["bash", "-c", task.command], capture_output=True, check=True).stdout
    assert output.decode().split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["JOB=0:2", "x.JOB.log", "true"], "starts at 1"),
        (["JOB=3:2", "x.JOB.log", "true"], "starts at 1"),
        (["JOB=1:99999999999", "x.JOB.log", "true"], "at most"),
        (["JOB=1:2", "x.log", "true"], "needs JOB in it"),
        (["x.log"], "a log file and a command"),
    ],
)
def test_bad_command_lines(run, words, message):
    assert message in run("launch", *words, ok=False).stderr
