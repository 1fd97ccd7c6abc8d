import json
import os
import re
import shlex
from pathlib import Path
from string import Template
from typing import Any

import click

from speakerbox.cli.command import Flag
from speakerbox.cli.recipes._plumbing import Plumbing, assign, plumbing, shipped, words_argument
from speakerbox.runtime.resources import num_cores

DECLARATION = re.compile(r"""(?m)^([a-z][a-z0-9_]*)=(\(\)|"[^"]*"|'[^']*'|\S*)(?: +# (.*))?""")
RANGES = {"nj": click.IntRange(1), "stage": click.INT, "stop_stage": click.INT}
NOT_SETTINGS = {"cmd", "nj", "exp", "stage", "stop_stage", "trials"}  # no result depends on them


class Script(Plumbing):
    comment = re.compile(r"(^|\s)#.*")  # a path may hold a #

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        usage = re.search(r"(?m)^Usage: .*", self.help or "")
        formatter.write(f"{usage[0]}\n" if usage else f"Usage: {ctx.info_name} [options]\n")

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"{self.help}\n")
        self.format_options(ctx, formatter)


def _option(name: str, text: str, help: str, variables: dict[str, str]) -> click.Option:
    """The option for a line `name=default # help`. Its default says what it takes."""
    names, settings = [f"--{name.replace('_', '-')}"], dict[str, Any](help=help, show_default=True)
    if text == "()":
        return click.Option(names, multiple=True, **settings)
    default = Template("".join(shlex.split(text))).safe_substitute(variables)
    if default in ("true", "false"):
        return Flag(names, default=default == "true", **settings)
    if default.isdecimal():
        return click.Option(names, type=RANGES.get(name, click.IntRange(0)), default=default, metavar="N", **settings)
    kind = float if re.fullmatch(r"\d*\.\d+", default) else str
    return click.Option(names, type=kind, default=default or None, **settings)


def _text(value: object) -> str:
    """A value as bash is to see it. A file of conf/ may be named from any folder."""
    text = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
    own = shipped() / text
    return str(own) if text.startswith("conf/") and not os.path.exists(text) and own.exists() else text


@plumbing(example="""eval "$(speakerbox recipe-options --library=recipes/lib.sh step.sh --nj 4 in out)" """)
@click.option("--library", multiple=True, help="A sourced file that declares more options. Repeatable.")
@click.option("--defaults", metavar="FILE", help="Options to read first, if the file exists.")
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@words_argument("[ARGUMENT]...", required=False)
def main(library: tuple[str, ...], defaults: str | None, script: Path, words: tuple[str, ...]) -> None:
    """Read a recipe's command line, and print it as assignments for bash.

    Each line `name=default # help` above parse_options in SCRIPT declares an option, and its first comment is its help.
    """
    texts = [re.split(r"(?m)^parse_options\b", Path(file).read_text())[0] for file in (str(script), *library)]
    variables = {"root": str(shipped()), "_recipe": script.absolute().parent.resolve().name}
    declared: dict[str, click.Parameter] = {}
    for name, text, help in DECLARATION.findall("\n".join(texts)):
        declared.setdefault(name, _option(name, text, help, variables))
    config = click.Option(["--config"], multiple=True, metavar="FILE", help="Read options, one --name=value a line.")
    asks_help = click.Option(["--help", "-h"], is_flag=True, help="Show this message.")
    parser = Script(
        script.name,
        params=[*declared.values(), config, asks_help, click.Argument(["args"], nargs=-1)],
        help=re.sub(r"(?m)^# ?", "", re.split(r"\n(?!#)", texts[0].partition("\n")[2])[0]),
        example="",
        context_settings={"allow_interspersed_args": False, "max_content_width": 120},
    )
    args = parser.spell_out([*[f"--config={defaults}"][: os.path.isfile(defaults or "")], *words])
    args = [f"--config={_text(arg[9:])}" if arg.startswith("--config=") else arg for arg in args]
    ctx = parser.make_context(script.name, args)
    if ctx.params["help"]:
        return assign(_help=ctx.get_help())
    values = {name: ctx.params[name] for name in declared}
    for name, value in values.items():
        if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            assign(**{name: list(value) if isinstance(value, tuple) else _text(value)})
    typed = [name for name, option in declared.items() if option.opts[0] in ctx.meta["typed"]]
    settings = {name: _text(value) for name, value in values.items() if name not in NOT_SETTINGS}
    settings |= {name: os.path.realpath(text) for name, text in settings.items() if os.path.exists(text)}
    assign(args=list(ctx.params["args"]), cores=str(num_cores()), _typed=typed, _settings=json.dumps(settings))
    assign(_typed_settings=json.dumps({name: settings[name] for name in typed if name in settings}))
