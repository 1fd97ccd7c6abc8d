"""The commands. Module `topic/foo_bar` is `speakerbox foo-bar`, and `topic/_name` is what a topic's share."""

import gc
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import click

from speakerbox import __version__


def _modules() -> dict[str, str]:
    paths = Path(__path__[0]).glob("*/[a-z]*.py")
    return {path.stem.replace("_", "-"): f"{__name__}.{path.parent.name}.{path.stem}" for path in paths}


class Commands(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return import_module(_modules()[cmd_name]).main


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="%(version)s")
def speakerbox() -> None:
    """Speaker verification with a PLDA back end learnt from unlabelled vectors.

    `speakerbox COMMAND --help` explains a command, with an example.
    """


def main(args: list[str] | None = None) -> None:
    # Schedulers stop jobs with SIGTERM. Unwinding removes temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        speakerbox.main(args, prog_name="speakerbox")
    finally:
        gc.freeze()  # spares the interpreter a last sweep over everything that numba imported


def alias() -> None:
    """Entry point of the commands that are also executables of their own."""
    main([os.path.basename(sys.argv[0]), *sys.argv[1:]])
