"""What the commands behind recipes/lib.sh and recipes/recipe.sh share."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli import speakerbox
from speakerbox.cli.command import Command, command, options
from speakerbox.runtime.errors import InputError

if TYPE_CHECKING:
    from speakerbox.workflows.recipes.steps import Launcher


def shipped() -> Path:
    """The folder that holds recipes/ and conf/: within an installed package, or else the checkout."""
    package = Path(__file__).parents[2]
    return package / "share" if (package / "share").is_dir() else package.parent


class Plumbing(Command):
    """Has none of the common options and guards no files. Both are left to the command that it runs."""

    def __init__(self, *args: Any, params: list[click.Parameter], **kwargs: Any) -> None:
        super().__init__(*args, params=list(params), **kwargs)
        self.params = params

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return click.Command.invoke(self, ctx)
        except (InputError, OSError) as error:
            click.echo(f"{self.name}: error: {error}", err=True)
            ctx.exit(1)


def plumbing(example: str) -> Callable[[Callable[..., Any]], click.Command]:
    """`command`, for one whose options end at the first other word."""
    return command(example, Plumbing, allow_interspersed_args=False)


launcher_options = options(
    click.option("--cmd", default="speakerbox launch", help="The launcher."),
    click.option("--nj", type=click.IntRange(1), default=1, help="The recipe's number of jobs."),
)


def words_argument(metavar: str, required: bool = True) -> Any:
    return click.argument("words", nargs=-1, required=required, type=click.UNPROCESSED, metavar=metavar)


def launcher(cmd: str, nj: int) -> Launcher:
    from speakerbox.workflows.recipes.steps import Launcher

    return Launcher(cmd, nj, _call)


def _call(args: list[str]) -> int:
    try:
        speakerbox.main(args, prog_name="speakerbox")
    except SystemExit as end:
        if isinstance(end.code, int) and end.code > 128:  # a signal, which is for the recipe too
            raise
        return end.code if isinstance(end.code, int) else 1


def assign(**values: str | list[str]) -> None:
    """Print assignments for bash to evaluate."""
    for name, value in values.items():
        text = f"({shlex.join(value)})" if isinstance(value, list) else shlex.quote(value)
        click.echo(os.fsencode(f"{name}={text}"))
