"""Checking a command's outputs before any work, and naming its inputs in an error."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from speakerbox.cli.parameters import Input, Output, OutputFolder, OutputTable
from speakerbox.runtime.errors import InputError, some


class _File(NamedTuple):
    name: str
    role: str | None
    is_output: bool
    is_table: bool


def _named_files(ctx: click.Context) -> Iterator[_File]:
    for param in ctx.command.params:
        kind, value = param.type, ctx.params.get(str(param.name))
        if isinstance(kind, Input | Output) and not isinstance(kind, OutputFolder):
            role = kind.rewrites if isinstance(kind, Output) else param.name
            for name in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]:
                if name:
                    yield _File(os.fspath(name), role, isinstance(kind, Output), isinstance(kind, OutputTable))


def _read(file: _File) -> list[str]:
    from speakerbox.io.specifiers import parse_rspecifier

    with suppress(InputError):  # not a table, or a fault that its reader reports
        spec = parse_rspecifier(file.name)
        return list(filter(None, (spec.name, spec.index)))
    return [file.name]


def _written(file: _File) -> list[str]:
    from speakerbox.io.specifiers import parse_wspecifier
    from speakerbox.io.streams import SPECIFIER

    if file.is_table:
        spec = parse_wspecifier(file.name)
        return [] if spec.kind == "scp" else list(filter(None, (spec.name, spec.index)))  # scp: says where entries go
    if SPECIFIER.match(file.name):
        raise InputError(f"cannot write {file.name}: this output is not a table, so give its name without a prefix")
    return [file.name]


def check_outputs(ctx: click.Context) -> int:
    """Refuse outputs that could not be written, or would destroy an input, before any work. Returns their number."""
    from speakerbox.io.streams import check_writable, is_replaceable

    files = list(_named_files(ctx))
    inputs = [(os.path.realpath(name), file.role) for file in files if not file.is_output for name in _read(file)]
    outputs = [(name, file.role) for file in files if file.is_output for name in _written(file)]
    paths = [os.path.realpath(name) for name, _ in outputs if is_replaceable(name)]
    for name, role in outputs:
        check_writable(name)
        if paths.count(path := os.path.realpath(name)) > 1:
            raise InputError(f"cannot write {name}: it is named as two outputs")
        read_as = {input_role for input_path, input_role in inputs if input_path == path}
        # FEATS_OUT may replace FEATS: that is an update in place.
        if read_as and role not in read_as and is_replaceable(name) and os.path.isfile(path):
            raise InputError(f"cannot write {name}: it is also an input, which would be lost; give another name")
    return sum(file.is_output for file in files)


def with_inputs(ctx: click.Context, message: str) -> str:
    """Add the inputs to a message that names no file. The numerical code knows none."""
    from speakerbox.io.streams import SPECIFIER, describe

    files = list(_named_files(ctx))
    parts = (part for file in files for part in SPECIFIER.sub("", file.name).strip("| ").split(","))
    if any(re.search(rf"(?<![\w.-]){re.escape(describe(part))}(?![\w.-])", message) for part in parts):
        return message
    inputs = list(dict.fromkeys(describe(file.name) for file in files if not file.is_output))
    return f"{message} (given {some(inputs)})" if inputs else message
