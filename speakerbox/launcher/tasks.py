"""Turns `[JOB=1:N] log command...` into one bash script a job, and a failed job into a message."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from speakerbox.launcher.cores import allocation
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import THREAD_VARIABLES

RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
MOST_JOBS = 100_000
_OPERATOR = re.compile(r"(\|\|?$|&&$|;$|[12]?>&[12]$|[12&]?>>?|<(?!.*>$))?(.*)", re.DOTALL)  # <unk> is text


class Task(NamedTuple):
    number: int
    log: str
    command: str

    def script(self, threads: int | str) -> str:
        """Bash that runs the command and writes its log, with the first and last lines that Kaldi's logs have."""
        limits = " ".join(f"{name}={threads}" for name in (*THREAD_VARIABLES, "SPEAKERBOX_JOB_THREADS"))
        return f"""set -o pipefail
cd {shlex.quote(os.getcwd())} && exec </dev/null >{shlex.quote(self.log)} 2>&1 || exit
export {limits}
printf '# %s\\n' {shlex.quote(self.command)} "Started at $(date) on $HOSTNAME"
( {self.command} )
status=$?
echo "# Accounting: time=$SECONDS threads={threads}"
echo "# Ended (code $status) at $(date)"
exit $status
"""


def thread_lines(jobs: int, cmd: str) -> str:
    """Bash that sets the thread count inside each of `jobs` jobs, whichever launcher `cmd` is."""
    ask = shlex.join(["speakerbox", "job-threads", f"--jobs={jobs}", f"--submitter={allocation()}", f"--cmd={cmd}"])
    limits = " ".join(f"{name}=$threads" for name in THREAD_VARIABLES)
    return f"threads=${{SPEAKERBOX_JOB_THREADS:-$({ask})}}\nexport {limits}\n"


def expand(words: Sequence[str]) -> list[Task]:
    """The jobs that `[NAME=FIRST:LAST] log command...` stands for."""
    name, numbers = "", range(1, 2)
    if words and (match := RANGE.fullmatch(words[0])):
        name, numbers = match[1], range(int(match[2]), int(match[3] or match[2]) + 1)
        if not 1 <= numbers.start < numbers.stop <= numbers.start + MOST_JOBS:
            raise InputError(f"{words[0]}: expected a range of at most {MOST_JOBS} jobs that starts at 1 or more")
        words = words[1:]
    if len(words) < 2:
        raise InputError("expected a log file and a command")
    log, *command = (_split_at(name, word) for word in words)
    if len(numbers) > 1 and len(log) == 1:
        raise InputError(f"{words[0]}: the log's name needs {name} in it, or all jobs would write one file")
    return [Task(n, str(n).join(log), " ".join(_quote(str(n).join(word)) for word in command)) for n in numbers]


def _split_at(name: str, word: str) -> list[str]:
    """Cut `word` where the job's number goes: not inside a longer word, nor in the name of a file that exists."""
    pieces, start = [], 0
    letter = "[A-Z]" if name.isupper() else "[A-Za-z]"  # so partJOB is two words
    for match in re.finditer(rf"(?<!{letter}){name}(?![A-Za-z])", word) if name else ():
        if not _names_a_file(word, match.start(), match.end()):
            pieces.append(word[start : match.start()])
            start = match.end()
    return [*pieces, word[start:]]


def _names_a_file(word: str, start: int, end: int) -> bool:
    if word == word[start:end]:
        return False
    starts = [0, *(match.end() for match in re.finditer(r"[=:,<> ]", word[:start]))]
    path_end = end + len(word[end:].partition("/")[0])
    return any(os.path.lexists(word[first:path_end]) for first in starts)


def _quote(word: str) -> str:
    """Pipes and redirections reach the shell. Everything else stays text."""
    operator, rest = _OPERATOR.findall(word)[0]
    return operator + (shlex.quote(rest) if rest or not operator else "")


def make_log_folders(tasks: Sequence[Task]) -> None:
    for folder in {os.path.dirname(task.log) for task in tasks} - {""}:
        os.makedirs(folder, exist_ok=True)


def failure(task: Task, status: int | None, state: str = "", lines: int = 10) -> InputError:
    """The error for a job that ended with `status`, which is None if it vanished, and in this scheduler's `state`."""
    if status is None:
        what = "was killed"
    elif status < 0 or 128 < status <= 192:
        what = f"was killed by signal {-status if status < 0 else status - 128}"
    else:
        what = f"failed with status {status}"
    if state:
        what += f" ({state})"
    if not os.path.isfile(task.log):
        return InputError(f"job {task.number} {what}, and did not write its log {task.log}")
    with open(task.log, "rb") as file:
        file.seek(max(0, os.path.getsize(task.log) - 4096))
        tail = [line for line in file.read().decode(errors="replace").splitlines() if not line.startswith("# ")]
    return InputError("\n  ".join([f"job {task.number} {what}. Its log is {task.log}", *tail[-lines:]]))
