"""Print the command reference: python docs/make_commands.py > docs/commands.md"""

import click

from speakerbox.cli import speakerbox, summary

COMMON = ("--config", "--num-threads", "--quiet", "--verbose", "--help")
INTRODUCTION = """# Commands

`python docs/make_commands.py > docs/commands.md` writes this page from the commands themselves.

Every command is `speakerbox NAME`. `extract-ivectors`, `whiten`, `ap-cluster`, `plda-train`, `plda-score` and
`compute-eer` are also executables of their own. Results go to stdout or the named file, and logs and progress bars to
stderr. [Formats](formats.md) says how to name tables and lists.

Options are written `--name=value` or `--name value`, in any case and with `_` or `-`. A bare switch is true, and
`--name=false` turns it off. Every command takes these:

| Option | Meaning |
|---|---|
| `--config=FILE` | Read options, one `--name=value` a line, with `#` for comments. The command line wins. |
| `--num-threads=N` | Threads, BLAS included. The default is `OMP_NUM_THREADS`, or else every core that it may use. |
| `--quiet` | Log warnings and errors only. |
| `--verbose=N` | From 1, also log the command line, each file read and written, and the time and memory taken. |
| `--print-args` | Log the command line, as Kaldi's programs do. |
| `--help` | Explain the command, with an example. |
"""


def cell(text):
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def option_row(option):
    if isinstance(option.type, click.Choice):
        value = "|".join(map(str, option.type.choices))
    else:
        value = option.metavar or {"integer": "N", "float": "X"}.get(kind := option.type.name.split()[0], kind.upper())
    default = option.to_info_dict()["default"]
    plain = isinstance(default, str | int | float) and default != ""
    shown = f" [default: {str(default).lower() if isinstance(default, bool) else default}]" if plain else ""
    notes = shown + (" [required]" if option.required else "")
    return f"| `{option.opts[0]}={cell(value.strip('[]'))}` | {cell((option.help or '') + notes)} |"


def section(name, command):
    context = click.Context(command, info_name=name)
    usage = " ".join(command.collect_usage_pieces(context))
    lines = [f"### {name}", "", f"`speakerbox {name} {usage}`", "", command.help.strip().replace("\b\n", ""), ""]
    lines = [line.strip() for text in lines for line in text.split("\n")]
    options = [p for p in command.params if isinstance(p, click.Option) and p.opts[0] not in COMMON and not p.hidden]
    if options:
        lines += ["| Option | Meaning |", "|---|---|", *map(option_row, options), ""]
    return "\n".join([*lines, "```sh", *(line.strip() for line in command.example.strip().splitlines()), "```"])


def reference():
    index, pages = [], []
    for title, commands in speakerbox.sections().items():
        rows = [f"| [`{name}`](#{name}) | {cell(summary(command))} |" for name, command in commands.items()]
        index.append("\n".join([f"| {title} | |", "|---|---|", *rows]))
        pages += [f"## {title}", *(section(name, command) for name, command in commands.items())]
    return "\n\n".join([INTRODUCTION.strip(), *index, *pages])


if __name__ == "__main__":
    print(reference())
