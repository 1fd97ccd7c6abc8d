"""Runs jobs as Slurm job arrays. It needs sbatch, squeue, scancel and a shared file system, but no accounting.

Each job leaves a file N.done or N.failed. Slurm is asked only about jobs that fail or leave nothing.
"""

import logging
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speakerbox.launcher.tasks import Task, failure, make_log_folders
from speakerbox.runtime import signals
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 5.0, 60.0  # seconds between questions to the controller, which all users share
GRACE_SECONDS = 90.0  # for a job's file to show: by default NFS caches a folder for up to a minute
PATIENCE_SECONDS = 600.0  # for a controller that does not answer
LARGEST_ARRAY = 1000  # the default MaxArraySize allows indices up to this
MOST_QUEUED = 4000  # the default MaxJobCount is 10,000 for the whole cluster

# Job states, from squeue's manual. In any other, a job is waiting or running.
KILLED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "OUT_OF_MEMORY", "TIMEOUT"}
INTERRUPTED = {"NODE_FAIL", "PREEMPTED"}  # it may yet be requeued
FORGOTTEN = "FORGOTTEN"  # ours, for a job that squeue no longer lists
ENDED = {"COMPLETED", "FAILED", FORGOTTEN, *KILLED, *INTERRUPTED}


class _Array(NamedTuple):
    id: str
    cluster: str
    tasks: Sequence[Task]
    """Those with the indices 1, 2, ..."""

    def ask(self, program: str, *args: str) -> subprocess.CompletedProcess[str]:
        # An id means another job on another cluster. SQUEUE_STATES, SCANCEL_PARTITION and their like would hide ours.
        command = [program, *([f"--clusters={self.cluster}"] if self.cluster else []), *args]
        environment = {name: value for name, value in os.environ.items() if not name.startswith(f"{program.upper()}_")}
        return subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment, check=False)

    def states(self) -> dict[int, str] | None:
        """Each job's state by its number, or None if the controller does not answer."""
        result = self.ask(
            "squeue", "--noheader", "--array", "--all", "--states=all", f"--jobs={self.id}", "--format=%K %T"
        )
        if result.returncode and "Invalid job id" not in result.stderr:  # it says that of jobs which it has forgotten
            log.warning("squeue failed: %s", result.stderr.strip())
            return None
        listed = dict(line.strip().partition(" ")[::2] for line in result.stdout.splitlines())
        return {task.number: listed.get(str(index), FORGOTTEN) for index, task in enumerate(self.tasks, 1)}


def run_slurm(
    tasks: Sequence[Task], threads: int | None = None, max_jobs: int | None = None, options: Sequence[str] = ()
) -> None:
    """Submit them with these extra sbatch options, and wait. The first failure, or an interrupt, cancels the others."""
    if not shutil.which("sbatch"):
        raise InputError("--slurm: sbatch is not on PATH")
    make_log_folders(tasks)
    signals.grace = max(signals.grace, 60)  # scancel may have to wait for a busy controller
    first_log, threads = Path(tasks[0].log), threads or 1
    options = [f"--cpus-per-task={threads}", f"--job-name={first_log.name.partition('.')[0]}", *options]
    with tempfile.TemporaryDirectory(prefix="slurm.", dir=first_log.parent, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        for task in tasks:
            Path(task.log).unlink(missing_ok=True)
            script = task.script(f"${{SLURM_CPUS_PER_TASK:-{threads}}}")  # `options` may ask for more
            (folder / f"{task.number}.sh").write_bytes(os.fsencode(script))
        watch, size = _Watch(folder), LARGEST_ARRAY
        try:
            while tasks:
                # Slurm's limit on running jobs holds within one array, so then the arrays take turns.
                watch.wait(until=0 if max_jobs else MOST_QUEUED - size)
                if array := _submit(folder, tasks[:size], max_jobs, options):
                    watch.add(array)
                    tasks = tasks[size:]
                else:
                    size = min(size, len(tasks)) // 2
            watch.wait(until=0)
        except BaseException:
            for array in watch.unfinished():
                array.ask("scancel", "--quiet", array.id)
            raise


def _submit(folder: Path, tasks: Sequence[Task], max_jobs: int | None, options: Sequence[str]) -> _Array | None:
    """None if this cluster allows no array so large."""
    script = f"""#!/bin/sh
task={shlex.quote(str(folder))}/$((SLURM_ARRAY_TASK_ID + {tasks[0].number - 1}))
test -e "$task.done" && exit # requeued just as it finished
exec >"$task.out" 2>&1
rm -f "$task.failed"
bash "$task.sh" && exec touch "$task.done"
status=$?
echo $status >"$task.part" && mv "$task.part" "$task.failed"
exit $status
"""
    # In --output, % starts a pattern and a backslash turns patterns off.
    output = "/dev/null" if "\\" in str(folder) else str(folder).replace("%", "%%") + f"/{tasks[0].number}-%a.slurm"
    array = f"--array=1-{len(tasks)}" + (f"%{max_jobs}" if max_jobs else "")
    command = ["sbatch", "--parsable", "--export=ALL", "--nodes=1", "--ntasks=1", f"--output={output}", array, *options]
    result = subprocess.run(command, input=os.fsencode(script), capture_output=True, check=False)
    if result.returncode and len(tasks) > 1 and b"Invalid job array specification" in result.stderr:
        return None
    if result.returncode:
        raise InputError(f"Slurm refused the jobs: {result.stderr.decode(errors='replace').strip()}")
    job_id, _, cluster = os.fsdecode(result.stdout).strip().rpartition("\n")[2].partition(";")
    if not job_id.isdecimal():
        raise InputError("sbatch printed no job id; give it neither --quiet nor --test-only")
    return _Array(job_id, cluster, tasks)


class _Watch:
    """Follows the submitted jobs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pending: dict[int, _Array] = {}
        self.failed: set[int] = set()
        self.ended_at: dict[int, float] = {}
        self.started = self.answered = time.monotonic()
        self.pause, self.ask_at = FIRST_PAUSE, self.started + FIRST_PAUSE

    def add(self, array: _Array) -> None:
        self.pending.update((task.number, array) for task in array.tasks)

    def unfinished(self) -> list[_Array]:
        return list({(array.id, array.cluster): array for array in self.pending.values()}.values())

    def wait(self, until: int) -> None:
        """Return when no more than this many jobs are unfinished."""
        while len(self.pending) > until:
            time.sleep(min(3, 0.02 + (time.monotonic() - self.started) / 50))
            if self._read_folder():
                self.pause, self.ask_at = 1, min(self.ask_at, time.monotonic() + 0.5)
            if self.pending and time.monotonic() >= self.ask_at:
                self._ask_slurm()

    def _read_folder(self) -> bool:
        """Whether another job has failed."""
        if self.ended_at:  # changing a folder makes an NFS client drop what it has cached of it
            tempfile.NamedTemporaryFile(dir=self.folder).close()
        failed = set()
        for number, _, kind in (name.partition(".") for name in os.listdir(self.folder)):
            if kind == "done":
                self.pending.pop(int(number), None)
            elif kind == "failed":
                failed.add(int(number))
        more, self.failed = failed - self.failed, failed
        return bool(more)

    def _ask_slurm(self) -> None:
        for array in self.unfinished():
            states, now = array.states(), time.monotonic()
            if states is not None:
                self.answered = now
                self._read_folder()
                for task in array.tasks:
                    self._judge(task, states[task.number], now)
            elif now - self.answered > PATIENCE_SECONDS:
                raise InputError(f"squeue has not answered for {PATIENCE_SECONDS:.0f} s about job {array.id}")
        self.pause = min(2 * self.pause, LONGEST_PAUSE)
        self.ask_at = time.monotonic() + self.pause

    def _judge(self, task: Task, state: str, now: float) -> None:
        # Pre-emption fails a job's commands too. So a failure counts only once Slurm will not start the job again.
        if task.number not in self.pending or state not in ENDED:
            self.ended_at.pop(task.number, None)
            return
        overdue = now - self.ended_at.setdefault(task.number, now) >= GRACE_SECONDS
        if overdue or state in KILLED or (task.number in self.failed and state in ("FAILED", FORGOTTEN)):
            raise self._failure(task, state)

    def _failure(self, task: Task, state: str) -> InputError:
        if state == "COMPLETED":
            return InputError(f"job {task.number} has ended, but the file that it wrote in {self.folder} does not show")
        # Add what Slurm itself said, such as a time or memory limit, to the job's log.
        first = self.pending[task.number].tasks[0].number
        for name in (f"{task.number}.out", f"{first}-{task.number - first + 1}.slurm"):
            if (self.folder / name).is_file():
                with open(task.log, "ab") as file:
                    file.write((self.folder / name).read_bytes())
        status = int((self.folder / f"{task.number}.failed").read_text()) if task.number in self.failed else None
        return failure(task, status, "" if state in ("FAILED", FORGOTTEN) else state)
