"""Runs jobs as one Slurm job array. It needs sbatch, squeue, scancel and a shared file system, but no accounting."""

import logging
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from speakerbox.launcher.tasks import Task, failure, make_log_folders
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

QUEUE_SECONDS = 2.0  # between questions to the controller
GRACE_SECONDS = 5.0  # for a status file to cross a network file system after its job has left the queue
PATIENCE_SECONDS = 600.0  # for a controller that does not answer


def run_slurm(
    tasks: Sequence[Task], threads: int | None = None, max_jobs: int | None = None, options: Sequence[str] = ()
) -> None:
    """Submit them with these extra sbatch options, and wait. The first failure, or an interrupt, cancels the others."""
    if not shutil.which("sbatch"):
        raise InputError("--slurm: sbatch is not on PATH")
    make_log_folders(tasks)
    threads = threads or 1
    with tempfile.TemporaryDirectory(
        prefix="slurm.", dir=Path(tasks[0].log).parent, ignore_cleanup_errors=True
    ) as name:
        folder = Path(name).resolve()
        for task in tasks:
            Path(task.log).unlink(missing_ok=True)
            (folder / f"{task.number}.sh").write_bytes(os.fsencode(task.script(threads)))
        array = f"--array={tasks[0].number}-{tasks[-1].number}" + (f"%{max_jobs}" if max_jobs else "")
        title = Path(tasks[0].log).name.partition(".")[0]
        job_id = _submit(folder, [array, f"--cpus-per-task={threads}", f"--job-name={title}", *options])
        try:
            _wait(job_id, folder, tasks)
        except BaseException:
            subprocess.run(["scancel", "--quiet", job_id], check=False)
            raise


def _submit(folder: Path, options: Sequence[str]) -> str:
    script = f"""#!/bin/sh
task={shlex.quote(str(folder))}/$SLURM_ARRAY_TASK_ID
exec >"$task.out" 2>&1
bash "$task.sh"
status=$?
echo $status >"$task.part" && mv "$task.part" "$task.status"
exit $status
"""
    # In --output, % starts a pattern and a backslash turns patterns off.
    output = "/dev/null" if "\\" in str(folder) else str(folder).replace("%", "%%") + "/%a.slurm"
    command = ["sbatch", "--parsable", "--export=ALL", "--nodes=1", "--ntasks=1", f"--output={output}", *options]
    result = subprocess.run(command, input=os.fsencode(script), capture_output=True, check=False)
    if result.returncode:
        raise InputError(f"Slurm refused the jobs: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout.decode().split()[-1].partition(";")[0]


def _wait(job_id: str, folder: Path, tasks: Sequence[Task]) -> None:
    pending = {task.number: task for task in tasks}
    gone_since: dict[int, float] = {}
    asked = answered = time.monotonic()
    while True:
        # Listing the folder, unlike looking for one name, makes an NFS client refresh its cache.
        for path in list(folder.glob("*.status")):
            if (task := pending.pop(int(path.stem), None)) and (status := int(path.read_text())):
                raise _failure(task, status, folder)
        if not pending:
            return
        now = time.monotonic()
        for number, since in gone_since.items():
            if number in pending and now - since > GRACE_SECONDS:
                raise _failure(pending[number], None, folder)
        if now - asked > QUEUE_SECONDS:
            queued, asked = _queued(job_id), now
            if queued is not None:
                answered = now
                gone_since = {number: gone_since.get(number, now) for number in pending.keys() - queued}
            elif now - answered > PATIENCE_SECONDS:
                raise InputError(f"squeue has not answered for {PATIENCE_SECONDS:.0f} s about job {job_id}")
        time.sleep(0.1)


def _queued(job_id: str) -> set[int] | None:
    """The array's tasks that are waiting or running, or None if the controller does not answer."""
    command = ["squeue", "--noheader", "--array", "--all", f"--jobs={job_id}", "--format=%K"]
    # SQUEUE_STATES, SQUEUE_PARTITION and their like would hide running jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if result.returncode and "Invalid job id" not in result.stderr:  # it says that of jobs which it has forgotten
        log.warning("squeue failed: %s", result.stderr.strip())
        return None
    return {int(word) for word in result.stdout.split() if word.isdecimal()}


def _failure(task: Task, status: int | None, folder: Path) -> InputError:
    """Add what Slurm itself said, such as a time or memory limit, to the job's log."""
    for remarks in (folder / f"{task.number}.out", folder / f"{task.number}.slurm"):
        if remarks.is_file():
            with open(task.log, "ab") as file:
                file.write(remarks.read_bytes())
    return failure(task, status)
