"""A command's files, known by how its help names them: checking outputs early, and naming inputs in an error."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import click

from speakerbox.runtime.errors import InputError, some

if TYPE_CHECKING:
    from speakerbox.io.tables.access import Vectors

_LONGEST = 1e12  # some commands sum the squares of raw vectors in single precision
_OUTPUT = re.compile(r".*[-_]OUT|--write-.*|--report|--plot")
_TABLE = re.compile(r"VECTORS|FEATS|FEATURES|VAD|POSTERIORS|TABLE")
_FILE = re.compile(r"FILE|MODEL|KEY|LABELS|UTT2SPK|SPK2UTT")


class _File(NamedTuple):
    name: str
    role: str  # the same for FEATS, FEATS_IN and FEATS_OUT
    is_output: bool
    is_table: bool


def _named_files(ctx: click.Context) -> Iterator[_File]:
    for param in ctx.command.params:
        is_argument = isinstance(param, click.Argument)
        shown = param.human_readable_name if is_argument else param.metavar or ""
        value = ctx.params.get(str(param.name))
        if param.type is click.STRING and (is_argument or _FILE.match(shown) or _TABLE.match(shown)):
            label = shown if is_argument else param.opts[0]
            role = re.sub(r"[-_](IN|OUT)$", "", label)
            for name in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]:
                if name:
                    yield _File(name, role, bool(_OUTPUT.fullmatch(label)), bool(_TABLE.match(shown)))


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


def load_vectors(rspecifier: str) -> Vectors:
    """Vectors to compute with."""
    from speakerbox.io.tables.access import read_vectors
    from speakerbox.vectors.transform import check_scale

    vectors = read_vectors(rspecifier)
    try:
        check_scale(vectors.data, _LONGEST)
    except InputError as error:
        raise InputError(f"{rspecifier}: {error}") from None
    return vectors
