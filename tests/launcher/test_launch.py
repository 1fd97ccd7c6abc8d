"""The launcher, on this machine and on a real Slurm."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from recipe_helpers import AWKWARD, is_running, needs_slurm, start_sleeper, wait_for

from speakerbox.launcher.cores import share_cores
from speakerbox.launcher.options import parse_options, sbatch_options
from speakerbox.launcher.tasks import expand, thread_lines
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


@needs_slurm
def test_job_numbers_may_pass_the_largest_array_index(tmp_path):
    assert launch("--slurm", "JOB=5000:5001", "JOB.log", "touch", "out.JOB", cwd=tmp_path).returncode == 0
    assert sorted(path.name for path in tmp_path.glob("out.*")) == ["out.5000", "out.5001"]


@needs_slurm
def test_a_requeued_job_runs_again(tmp_path):
    # The first run survives Slurm's SIGTERM long enough to fail, as a pre-empted command may.
    script = 'test -n "$SLURM_RESTART_COUNT" && exit; trap "exit 1" TERM; echo $SLURM_JOB_ID >id; mv id pid; sleep 300'
    process, job = start_sleeper(tmp_path, "speakerbox", "launch", "--slurm", "x.log", "bash", "-c", script)
    subprocess.run(["scontrol", "requeue", str(job)], check=True)
    wait_for(lambda: b"PENDING" in subprocess.check_output(["squeue", f"--jobs={job}", "--format=%T"]))
    time.sleep(2)  # the node refuses a job within the second in which it ended it
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)  # it would wait two minutes
    assert process.communicate(timeout=200) == (None, "")
    assert process.returncode == 0


@needs_slurm
def test_kaldis_slurm_conf_decides_the_requests(tmp_path):
    rules = "command sbatch --export=PATH\noption mem=* --mem-per-cpu $0\ndefault big=1\noption big=1 -c 2\n"
    (tmp_path / "slurm.conf").write_text(rules)
    script = "echo $OMP_NUM_THREADS $SLURM_MEM_PER_CPU $SLURM_JOB_NAME"
    options = ["--slurm", "--config", "slurm.conf", "--mem", "1G", "-V", "-J", "mine"]
    assert launch(*options, "x.log", "sh", "-c", script, ">", "out", cwd=tmp_path).stderr == ""
    assert (tmp_path / "out").read_text() == "2 1024 mine\n"


@needs_slurm
@pytest.mark.skipif("KALDI_ROOT" not in os.environ, reason="no Kaldi scripts: set KALDI_ROOT")
@pytest.mark.parametrize(("options", "threads"), [([], 1), (["--num-threads", "2"], 2)])
def test_jobs_of_kaldis_slurm_pl_use_the_cpus_that_they_asked_for(tmp_path, options, threads):
    cmd = [str(Path(os.environ["KALDI_ROOT"], "egs/wsj/s5/utils/parallel/slurm.pl")), *options]
    (tmp_path / "q").mkdir()  # slurm.pl sleeps after making it
    (tmp_path / "job.sh").write_text(thread_lines(1, " ".join(cmd)) + "printenv OPENBLAS_NUM_THREADS >out\n")
    subprocess.run(["perl", *cmd, "x.log", "bash", "job.sh"], cwd=tmp_path, check=True)
    assert (tmp_path / "out").read_text() == f"{threads}\n"


@pytest.mark.parametrize(
    "options",
    [
        "-tc 1",
        "--max-jobs-run 1 -tc 8 --config queue.conf --mem 4G --gpu 0",
        "--config absent.conf -V -sync y -pe smp 1 -q all.q -l arch=*64 --tmp 2 --pick all --max_jobs_run=1",
        "--config ours.conf",
    ],
)
def test_the_options_of_kaldis_cmd_files(tmp_path, options):
    (tmp_path / "queue.conf").write_text("command qsub -v PATH -cwd\noption mem=* -l mem_free=$0 # --mem\n")
    (tmp_path / "ours.conf").write_text("# one at a time\n--max-jobs-run=1\n")
    script = "mkdir lock && sleep 0.1 && rmdir lock && touch out.JOB"
    result = launch("JOB=1:2", *options.split(), "JOB.log", "sh", "-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("out.*"))) == 2


@pytest.mark.parametrize(
    ("given", "config", "wanted"),
    [
        ("--mem 4G --gpu 0 --num-threads 2 -p short --sbatch=--qos=low", "", "--mem=4G -p short --qos=low"),
        ("--mem 0 --time 5", "command sbatch -A me # x\noption mem=* --mem $0\noption mem=0", "-A me --time=5"),
        ("", "default gpu=0\noption gpu=0 -p cpu\noption gpu=* --gres=gpu:$0", "-p cpu"),
        ("--gpu 2", "default gpu=0\noption gpu=0 -p cpu\noption gpu=* --gres=gpu:$0", "--gres=gpu:2"),
    ],
)
def test_what_sbatch_is_given(given, config, wanted):
    assert sbatch_options(parse_options(given.split())[0], config.splitlines()) == wanted.split()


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
        (["--slrum", "x.log", "bash", "job.sh"], "--slurm"),
        (["--mem", "JOB=1:2", "x.JOB.log", "true"], "--mem needs a value"),
        (["-tc", "0", "x.log", "true"], "from 1 up"),
        (["--slurm", "--tmp", "2", "x.log", "true"], "--sbatch=--tmp=2"),
        (["--slurm", "--config", __file__, "x.log", "true"], "line 1: expected 'command sbatch"),
        (["x.log"], "a log file and a command"),
    ],
)
def test_bad_command_lines(run, words, message):
    assert message in run("launch", *words, ok=False).stderr
