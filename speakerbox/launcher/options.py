"""Reads a launcher's options as Kaldi's run.pl, queue.pl and slurm.pl do."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from speakerbox.launcher.tasks import RANGE
from speakerbox.runtime.errors import InputError

_SWITCHES = ("slurm", "quiet", "help")
_SBATCH_NAMES = {"mem": "--mem", "gpu": "--gpus", "time": "--time", "partition": "--partition"}
_NOT_FOR_SBATCH = (*_SWITCHES, "config", "num_threads", "max_jobs_run", "verbose", "print_args")


class Options(NamedTuple):
    named: dict[str, str]
    """Those with two dashes, under names like num_threads. The last value wins, or for max_jobs_run the least."""
    sbatch: list[str]
    """The values of --sbatch."""
    foreign: list[str]
    """Those with one dash and their values, which Kaldi's launchers hand to the scheduler."""

    def number(self, name: str) -> int | None:
        return _count(name, self.named[name]) if name in self.named else None


def parse_options(args: Sequence[str]) -> tuple[Options, list[str]]:
    """The options, which may stand on both sides of the range, and the words that remain."""
    options, rest, ranges = Options({}, [], []), list(args), list[str]()

    def take(option: str) -> str:
        if not rest or rest[0].startswith("JOB="):
            raise InputError(f"{option} needs a value")
        return rest.pop(0)

    while rest and (rest[0].startswith("-") or (not ranges and RANGE.fullmatch(rest[0]))):
        word = rest.pop(0)
        if word == "--":
            break
        if word == "-pe":  # -pe smp 4
            take(word)
        word = {"-tc": "--max-jobs-run", "-pe": "--num-threads", "-h": "--help"}.get(word, word)
        if not word.startswith("-"):
            ranges.append(word)
        elif not word.startswith("--"):
            options.foreign.extend([] if word == "-V" else [word, take(word)])  # -V exports the environment, as we do
        else:
            name, equals, value = word[2:].partition("=")
            name = name.lower().replace("-", "_")
            if not equals:
                bare = name in _SWITCHES and not (rest and rest[0].lower() in ("true", "false"))
                value = "true" if bare else take(word)
            if name == "max_jobs_run":
                value = str(min(_count(name, value), options.number(name) or _count(name, value)))
            if name == "sbatch":
                options.sbatch.append(value)
            else:
                options.named[name] = value
    return options, ranges + rest


def sbatch_options(options: Options, config: Iterable[str] = ()) -> list[str]:
    """What to give sbatch. `config` is the lines of a file like Kaldi's conf/slurm.conf, whose rules come first."""
    words: list[str] = []
    values, rules = dict(options.named), {}
    for number, line in enumerate(config, 1):
        try:
            kind, first, *others = shlex.split(line, comments=True) or ("", "")
        except ValueError:
            kind, first, others = "unreadable", "", []
        name, equals, value = first.partition("=")
        if kind == "command" and first.rpartition("/")[2] == "sbatch":
            words = others
        elif kind == "option" and equals:
            rules[name, value] = others
        elif kind == "default" and equals:
            values.setdefault(name, value)
        elif kind:
            raise InputError(
                f"{values.get('config')}, line {number}: expected 'command sbatch ...', 'option NAME=VALUE ...' "
                f"or 'default NAME=VALUE', found {line.strip()!r}"
            )
    for name, value in values.items():
        if (rule := rules.get((name, value), rules.get((name, "*")))) is not None:
            words += [word.replace("$0", value) for word in rule]
        elif name in _SBATCH_NAMES:
            words += [f"{_SBATCH_NAMES[name]}={value}"] if value != "0" else []  # to Kaldi, 0 asks for nothing
        elif name not in _NOT_FOR_SBATCH:
            option = "--" + name.replace("_", "-")
            raise InputError(f"{option}: no rule in --config describes it; for sbatch, write --sbatch={option}={value}")
    return [*words, *options.foreign, *options.sbatch]


def _count(name: str, text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise InputError(f"--{name.replace('_', '-')}: expected a whole number from 1 up, found '{text}'")
    return int(text)
