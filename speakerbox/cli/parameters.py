"""Parameter types that say what a command reads and writes.

Give every parameter that names a file one of these types, with the kind of its content:

    @click.option("--model", type=InputFile("calibration"), help="...")
    @click.argument("vectors", type=InputTable("vectors"))
    @click.argument("scores_out", type=OutputFile("scores"))

The value stays the string that the user gave. From the types alone, `outputs.py` checks each output before any work,
keeps it from replacing anything that the command reads, and has all of a command's outputs appear or none.

The content is a plain word. For one of our HDF5 files it is the file's kind in `io.hdf5.VERSIONS`. An output that is
a whole new version of one input may take that input's place: name the input's parameter as `rewrites`.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

LISTS = {"trials", "key", "scores", "utt2spk", "spk2utt", "utt2reco", "utt2dur", "segments", "data folder"}
"""A command that reads one of these gets --columns, as one that reads "vectors" gets --skip-bad."""


class Input(click.ParamType):
    """Something that the command reads."""

    def __init__(self, content: str) -> None:
        self.content = content


class Output(click.ParamType):
    """Something that the command writes."""

    def __init__(self, content: str, rewrites: str | None = None) -> None:
        self.content, self.rewrites = content, rewrites


class InputFile(Input):
    """A file, `file.gz`, `-` or `command |`."""

    name = "file"


class InputTable(Input):
    """A table specifier, or any other `kind:NAME` whose lines or folder may lead to further files."""

    name = "table"


class DataFolder(Input):
    """A Kaldi data folder or a wav.scp, with the audio that it names."""

    name = "data"

    def __init__(self) -> None:
        super().__init__("data folder")


class OutputFile(Output):
    """A file, `file.gz`, `-` or `| command`."""

    name = "file"


class OutputTable(Output):
    """A table specifier."""

    name = "table"


class InputFolder(click.Path, Input):
    """A folder that must exist. The value is a `Path`."""

    def __init__(self, content: str) -> None:
        click.Path.__init__(self, exists=True, file_okay=False, path_type=Path)
        Input.__init__(self, content)


class OutputFolder(click.Path, Output):
    """A folder to write files in, made if need be. The value is a `Path`."""

    def __init__(self, content: str) -> None:
        click.Path.__init__(self, file_okay=False, path_type=Path)
        Output.__init__(self, content)


def given_names[Kind: (Input, Output)](
    ctx: click.Context, cls: type[Kind]
) -> Iterator[tuple[click.Parameter, Kind, str]]:
    """Each name that was given for a parameter of this type."""
    for param in ctx.command.params:
        if isinstance(param.type, cls):
            value: Any = ctx.params.get(str(param.name))
            for name in (
                value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else [value]
            ):
                if name and isinstance(name, str | os.PathLike):
                    yield param, param.type, os.fspath(name)
