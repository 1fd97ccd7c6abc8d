"""The commands. Module `topic/foo_bar` is `speakerbox foo-bar`, and `topic/_name` is what a topic's commands share."""

import gc
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from speakerbox import __version__
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.signals import ending_on_signals

MAIN_JOB = ("plda-self-train", "plda-score", "compute-eer", "run")
# The folders of commands, as --help lists them after the main job.
TOPICS = {
    "training": "Training a back end, step by step",
    "scoring": "Scoring and search",
    "evaluation": "Error rates, calibration and fusion",
    "clustering": "Clustering",
    "tables": "Converting vectors and features",
    "features": "From audio to features",
    "phones": "Phones and tandem features",
    "ivectors": "From features to i-vectors",
    "ehu": "LDA, WCCN and per-speaker classifiers",
    "corpora": "Corpora",
    "recipes": "What recipes call",
}


def _topics() -> dict[str, str]:
    """Each command's folder."""
    return {path.stem.replace("_", "-"): path.parent.name for path in Path(__path__[0]).glob("*/[a-z]*.py")}


class Commands(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_topics())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        topic = _topics().get(cmd_name)
        return _load(topic, cmd_name) if topic else None

    def sections(self) -> dict[str, dict[str, click.Command]]:
        """Every command by name, under the title of its section."""
        topics = dict(sorted(_topics().items()))
        sections = {"The main job": {name: _load(topics.pop(name), name) for name in MAIN_JOB if name in topics}}
        sections |= {title: {} for title in TOPICS.values()}
        for name, topic in topics.items():
            sections.setdefault(TOPICS.get(topic, topic.capitalize()), {})[name] = _load(topic, name)
        return sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = self.sections()
        width = max(len(name) for commands in sections.values() for name in commands)
        for title, commands in sections.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary(command)) for name, command in commands.items()])


def _load(topic: str, name: str) -> click.Command:
    return import_module(f"{__name__}.{topic}.{name.replace('-', '_')}").main


def summary(command: click.Command) -> str:
    """The first paragraph of a command's help."""
    return " ".join((command.help or "").partition("\n\n")[0].split())


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="%(version)s")
def speakerbox() -> None:
    """Speaker verification with a PLDA back end learnt from unlabelled vectors.

    `speakerbox COMMAND --help` explains a command, with an example.
    """


class _Closed(io.RawIOBase):
    """Stands for a standard stream that the caller closed, for which Python has None."""

    def __init__(self, name: str) -> None:
        self.name = name

    def readinto(self, buffer: Any) -> int:
        raise InputError(f"{self.name} is closed")

    write = readinto

    def readable(self) -> bool:
        return True

    writable = readable


def _fill_closed_streams() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:  # or the next file to be opened would take its number, and get what is meant for it
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(_Closed("standard input")))
    sys.stdout = sys.stdout or io.TextIOWrapper(_Closed("standard output"), write_through=True)
    sys.stderr = sys.stderr or open(2, "w", errors="replace")  # noqa: SIM115


def main(args: list[str] | None = None) -> None:
    _fill_closed_streams()
    try:
        with ending_on_signals():
            speakerbox.main(args, prog_name="speakerbox")
    except InputError as error:  # from --help or --version
        sys.exit(f"speakerbox: error: {error}")
    finally:
        gc.freeze()  # spares the interpreter a last sweep over everything that numba imported


def alias() -> None:
    """Entry point of the commands that are also executables of their own."""
    main([os.path.basename(sys.argv[0]), *sys.argv[1:]])
