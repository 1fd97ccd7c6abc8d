"""What every command shares: Kaldi's option style, logging, threads, and one-line errors."""

import logging
import math
import re
import resource
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import click

from speakerbox.cli.parameters import LISTS, Input, Output, given_names
from speakerbox.cli.vectors import note_skip_bad
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.threads import num_threads, set_num_threads

log = logging.getLogger(__name__)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def option_name(text: str) -> str:
    """Kaldi ignores case in option names, and reads `_` as `-`."""
    return text.lower().replace("_", "-")


class Flag(click.Option):
    """A Kaldi boolean: `--x`, `--x=true` or `--x=false`."""

    def __init__(self, names: Sequence[str], default: bool | None = False, **settings: Any) -> None:
        super().__init__(names, type=bool, default=default, metavar="[true|false]", **settings)


class Command(click.Command):
    """Adds the common options, checks the outputs first, and turns expected failures into one line."""

    comment = re.compile("#.*")  # in an options file

    def __init__(self, *args: Any, example: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.example = example
        contents = {param.type.content for param in self.params if isinstance(param.type, Input)}
        if "vectors" in contents:
            help = "Name and leave out vectors of zeros, NaN or infinity instead of failing."
            self.params.append(Flag(["--skip-bad"], help=help, expose_value=False, callback=note_skip_bad))
        if contents & LISTS:
            help = "Name the columns of a list that has no header, with - for one to ignore. Repeatable."
            self.params.append(click.Option(["--columns"], metavar="[FILE=]NAME,...", multiple=True, help=help))
        self.params += [
            click.Option(["--config"], metavar="FILE", multiple=True, help="Read options, one --name=value a line."),
            click.Option(["--num-threads"], type=click.IntRange(1), help="Threads, BLAS included.  [default: all]"),
            Flag(["--quiet"], help="Log warnings and errors only."),
            click.Option(["--verbose"], type=int, metavar="N", help="From 1, also log files, time and memory."),
            Flag(["--print-args"], hidden=True),  # Kaldi's scripts pass it to any program
        ]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            for line in self.example.strip().splitlines():
                formatter.write(f"  {line.strip()}\n")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["args"] = list(args)
        args = self.spell_out(args)
        given = [arg.partition("=") for arg in takewhile(lambda arg: arg != "--", args)]
        ctx.meta["typed"] = {name for name, _, _ in given}
        for name, option in self.options().items():
            if isinstance(option.type, Input | Output) and not option.multiple:  # noqa: SIM102
                if len({value for key, equals, value in given if key == name and equals}) > 1:
                    raise click.UsageError(f"{name} is given twice, and takes one file", ctx)
        configs = [value for name, equals, value in given if name == "--config" and equals]
        # The last value of an option wins, so the files go first.
        return super().parse_args(ctx, [arg for name in configs for arg in self.read_config(name)] + args)

    def options(self) -> dict[str, click.Option]:
        return {name: param for param in self.params if isinstance(param, click.Option) for name in param.opts}

    def spell_out(self, args: list[str]) -> list[str]:
        """Rewrite each of this command's options as `--name=value`."""
        options, rest = self.options(), list(args)
        result: list[str] = []
        interspersed = self.context_settings.get("allow_interspersed_args", True)
        while rest and rest[0] != "--":
            arg = rest.pop(0)
            name, equals, value = arg.partition("=")
            option = options.get(name := option_name(name))
            if option is None and not name.startswith("-") and not interspersed:
                return [*result, "--", arg, *rest]
            if option is None or option.is_flag:
                result.append(arg)
            elif equals:
                result.append(f"{name}={value}")
            elif isinstance(option, Flag):
                result.append(f"{name}={rest.pop(0) if rest and rest[0].lower() in ('true', 'false') else 'true'}")
            else:
                result.append(f"{name}={rest.pop(0)}" if rest else name)
        return result + rest

    def read_config(self, name: str) -> list[str]:
        try:
            with open(name, encoding="utf-8-sig") as file:
                lines = [self.comment.sub("", line).strip() for line in file]
        except (OSError, UnicodeDecodeError) as error:
            raise click.ClickException(f"{name}: cannot read it as UTF-8 options: {error}") from None
        args, options = [], self.options()
        for number, line in enumerate(lines, 1):
            if not line:
                continue
            key, *value = (part.strip() for part in (line.split("=", 1) if "=" in line else line.split(None, 1)))
            option = options.get(key := option_name(key))
            if option is None or key == "--config" or not (value or isinstance(option, Flag)):
                raise click.ClickException(
                    f"{name}:{number}: expected --name=value with an option of {self.name}: {line}"
                )
            text = re.sub(r"""^(["'])(.*)\1$""", r"\2", value[0]) if value else "true"
            try:
                option.type.convert(text, None, None)
            except click.BadParameter as error:
                raise click.ClickException(f"{name}:{number}: {key}: {error.message}") from None
            args.append(f"{key}={text}")
        return args

    def invoke(self, ctx: click.Context) -> Any:
        from speakerbox.cli.outputs import guarding_files
        from speakerbox.io.lists.given_columns import naming_columns

        configs, threads, quiet, verbose, print_args = map(
            ctx.params.pop, ("config", "num_threads", "quiet", "verbose", "print_args")
        )
        columns = ctx.params.pop("columns", ())
        for param in self.params:
            value = ctx.params.get(str(param.name))
            if isinstance(value, float) and not math.isfinite(value):  # NaN passes every range check
                raise click.BadParameter("expected a finite number", ctx, param)
        set_num_threads(threads or num_threads())  # BLAS by itself would ignore a scheduler's allocation
        _log_to_stderr(str(self.name), -1 if quiet else verbose or 0)
        log.log(logging.INFO if print_args else logging.DEBUG, "%s", shlex.join([str(self.name), *ctx.meta["args"]]))
        start = time.monotonic()
        try:
            with guarding_files(ctx, configs, hold=bool(columns)), naming_columns(columns):
                result = super().invoke(ctx)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            log.debug("took %.2f s and %.2f GB on %d threads", time.monotonic() - start, peak / 1e9, num_threads())
            return result
        except BrokenPipeError:
            raise  # click ends quietly, as `command | head` expects
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError as error:
            message = f"out of memory. {error}"
        except InputError as error:
            message = _with_inputs(ctx, str(error))
        click.echo(f"{self.name}: error: {message}", err=True)
        ctx.exit(1)


def _with_inputs(ctx: click.Context, message: str) -> str:
    """Add the inputs to a message that names no file. The numerical code knows none."""
    from speakerbox.io.streams import SPECIFIER, describe

    inputs, outputs = ([name for *_, name in files] for files in (given_names(ctx, Input), given_names(ctx, Output)))
    parts = (part for name in inputs + outputs for part in SPECIFIER.sub("", name).strip("| ").split(","))
    if not inputs or any(re.search(rf"(?<![\w.-]){re.escape(describe(part))}(?![\w.-])", message) for part in parts):
        return message
    return f"{message} (given {some(list(dict.fromkeys(map(describe, inputs))))})"


def _log_to_stderr(name: str, verbosity: int) -> None:
    def mark(record: logging.LogRecord) -> bool:
        record.mark = "warning: " if record.levelno >= logging.WARNING else ""
        return True

    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(mark)
    handler.setFormatter(logging.Formatter(f"{name}: %(mark)s%(message)s"))
    logger = logging.getLogger("speakerbox")
    logger.handlers = [handler]
    logger.setLevel(logging.WARNING if verbosity < 0 else logging.DEBUG if verbosity else logging.INFO)


def command(
    example: str, cls: type[Command] = Command, **settings: Any
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a module's `main` a command named after the module. `settings` go to click's context."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        name = function.__module__.rpartition(".")[2].replace("_", "-")
        context = {"show_default": True, **settings}
        return click.command(name, cls=cls, example=example, context_settings=context)(function)

    return decorate


def flag(name: str, default: bool | None, help: str) -> Decorator:
    return click.option(name, cls=Flag, default=default, help=help)


def options(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, for commands that share them."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def needs(option: str, other: str) -> None:
    """Refuse `option` on a command line without `other`, where it would do nothing."""
    ctx = click.get_current_context()
    source = ctx.get_parameter_source(option.replace("-", "_"))
    if source is click.core.ParameterSource.COMMANDLINE and not ctx.params.get(other):
        raise click.UsageError(f"--{option} needs --{other}")


def unused(reason: str, *names: str) -> None:
    """Refuse these options, as in `unused("with --norm=warp", "cmn-window")`.

    One from a --config file passes, since such a file may serve several commands.
    """
    for name in names:
        if (option := f"--{option_name(name)}") in click.get_current_context().meta["typed"]:
            raise click.UsageError(f"{option} does nothing {reason}")


def _parse_job(ctx: click.Context, param: click.Parameter, text: str) -> Job:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise click.BadParameter(f"expected J/N with 1 <= J <= N, got {text}")
    return Job(int(index), int(count))


job_option = click.option(
    "--job", default="1/1", metavar="J/N", callback=_parse_job, help="Do part J of N of the work."
)
