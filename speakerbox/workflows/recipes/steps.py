"""Runs a recipe's command through its launcher, with a log, unless it has finished before."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from speakerbox.io.streams import open_output
from speakerbox.launcher.local import run_local
from speakerbox.launcher.tasks import Task, failure, thread_lines
from speakerbox.runtime.errors import InputError

JOB = "__job_number__"  # no path holds this, while some hold the letters JOB
LOCAL = "speakerbox launch"
MOST_WARNINGS = 5


def for_all_jobs(words: Sequence[str], jobs: int) -> list[str]:
    """The words, with each that holds `JOB` once for every job."""
    return [word.replace(JOB, str(job)) for word in words for job in range(1, (jobs if JOB in word else 1) + 1)]


@dataclass(frozen=True)
class Launcher:
    cmd: str
    nj: int
    call: Callable[[list[str]], int]
    """Runs a speakerbox command in this process, and returns its status."""

    @property
    def spread(self) -> bool:
        """Whether to split work that threads can also share. On one machine, jobs would only add start-ups."""
        return self.nj > 1 and self.cmd != LOCAL

    def run(self, log: str, words: Sequence[str], jobs: int = 0, resources: Sequence[str] = ()) -> None:
        """Run one command into LOG.log, or `jobs` of them into LOG.<job>.log, and show their warnings."""
        script = Path(f"{log}.sh")
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_bytes(os.fsencode(self._script(words, jobs)))
        for old in script.parent.iterdir():
            if re.fullmatch(rf"{re.escape(script.stem)}\.\d+\.log", old.name):
                old.unlink()
        logs = [f"{log}.{job}.log" for job in range(1, jobs + 1)] or [f"{log}.log"]
        tasks = [Task(job, name, shlex.join(["bash", str(script), str(job)])) for job, name in enumerate(logs, 1)]
        if self.cmd != LOCAL:
            name = "JOB"
            while name in log:
                name += "X"
            array = [f"{name}=1:{jobs}", f"{log}.{name}.log"] if jobs else logs
            self._submit([*resources, *array, "bash", str(script), *[name][:jobs]])
        elif jobs <= 1 and words[0] == "speakerbox" and "|" not in words:
            self._run_here(tasks[0], for_all_jobs(words, 1))
        else:
            run_local(tasks)
        _show_warnings(logs)

    def score(self, words: Sequence[str], whole: bool) -> None:
        """Run a command that ends in `<trials> <scores>`. Unless it must stay `whole`, jobs may share the trials."""
        *command, trials, scores = words
        log = log_of(scores)
        if whole or not self.spread:
            return self.run(log, words)
        self.run(log, [*command, f"--job={JOB}/{self.nj}", trials, f"{log}.{JOB}.scores"], self.nj)
        parts = for_all_jobs([f"{log}.{JOB}.scores"], self.nj)
        with open_output(scores) as output:
            for part in parts:
                with open(part, "rb") as file:
                    shutil.copyfileobj(file, output)
        for part in parts:
            os.unlink(part)

    def _script(self, words: Sequence[str], jobs: int) -> str:
        """A script keeps quoting, pipefail and PATH right under any launcher, and lets a user repeat a job."""
        line = " ".join(
            word if word in ("|", ">") else '"$1"'.join(map(shlex.quote, word.split(JOB))) for word in words
        )
        return f"""set -eo pipefail
cd {shlex.quote(os.getcwd())}
export PATH={shlex.quote(os.environ["PATH"])}
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
{thread_lines(max(jobs, 1), self.cmd)}printf '# %s\\n' {shlex.quote(line)}
{line}
"""

    def _submit(self, arguments: Sequence[str]) -> None:
        # The recipe may itself be a job, whose thread count is not that of the jobs that it starts.
        environment = {name: value for name, value in os.environ.items() if name != "SPEAKERBOX_JOB_THREADS"}
        with subprocess.Popen(["bash", "-c", f'{self.cmd} "$@"', "--cmd", *arguments], env=environment) as launcher:
            try:
                if launcher.wait():
                    raise InputError(f"the launcher '{self.cmd}' failed with status {launcher.returncode}")
            finally:
                launcher.terminate()

    def _run_here(self, task: Task, words: list[str]) -> None:
        """Most steps are one local command, which then need not start Python a second time."""
        with ExitStack() as stack:
            log = output = stack.enter_context(open(task.log, "wb", buffering=0))
            log.write(os.fsencode(f"# {shlex.join(words)}\n"))
            if words[-2] == ">":
                output, words = stack.enter_context(open(words[-1], "wb", buffering=0)), words[:-2]
            for number, file in enumerate([stack.enter_context(open(os.devnull, "rb")), output, log]):
                stack.enter_context(_redirected(number, file.fileno()))
            status = self.call(words[1:])
        if status:
            raise failure(task, status)


def log_of(scores: str) -> str:
    folder, name = os.path.split(scores)
    return os.path.join(folder, "log", name.removesuffix(".txt"))


@contextmanager
def _redirected(number: int, target: int) -> Iterator[None]:
    saved = os.dup(number)
    os.dup2(target, number)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(saved, number)
        os.close(saved)


def _show_warnings(logs: Sequence[str]) -> None:
    texts = (Path(log).read_text(errors="replace") for log in logs if os.path.exists(log))
    warnings = list(dict.fromkeys(line for text in texts for line in re.findall(r"(?m)^[a-z0-9-]+: warning: .*", text)))
    if (more := len(warnings) - MOST_WARNINGS) > 0:
        warnings[MOST_WARNINGS:] = [f"... and {more} more warnings in {os.path.dirname(logs[0])}"]
    sys.stderr.writelines(f"{line}\n" for line in warnings)
