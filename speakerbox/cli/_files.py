"""A command's files, known by how its help names them: checking outputs early, and naming inputs in an error."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from speakerbox.errors import InputError, some

if TYPE_CHECKING:
    from speakerbox.io.tables import Vectors

_LONGEST = 1e12  # some commands sum the squares of raw vectors in single precision
_OUTPUT = re.compile(r".*[-_]OUT|--write-.*|--report|--plot")
_TABLE = re.compile(r"VECTORS|FEATS|FEATURES|VAD|POSTERIORS|TABLE")
_FILE = re.compile(r"FILE|MODEL|KEY|LABELS|UTT2SPK|SPK2UTT")


def _named_files(ctx: click.Context) -> Iterator[tuple[str, bool, bool]]:
    """Each file that the command line names, whether it is an output, and whether it is a table."""
    for param in ctx.command.params:
        is_argument = isinstance(param, click.Argument)
        shown = param.human_readable_name if is_argument else param.metavar or ""
        value = ctx.params.get(str(param.name))
        if param.type is click.STRING and (is_argument or _FILE.match(shown) or _TABLE.match(shown)):
            for name in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]:
                if name:
                    is_output = _OUTPUT.fullmatch(shown if is_argument else param.opts[0])
                    yield name, bool(is_output), bool(_TABLE.match(shown))


def check_outputs(ctx: click.Context) -> int:
    """Refuse outputs that could not be written, before any work is done. Returns how many there are."""
    from speakerbox.io.specifiers import parse_wspecifier
    from speakerbox.io.streams import SPECIFIER, check_writable, is_replaceable

    outputs = [(name, is_table) for name, is_output, is_table in _named_files(ctx) if is_output]
    names: list[str] = []
    for name, is_table in outputs:
        if is_table:
            spec = parse_wspecifier(name)
            if spec.kind != "scp":  # that one is read: it says where the entries go
                names += filter(None, (spec.name, spec.index))
        elif SPECIFIER.match(name):
            raise InputError(f"cannot write {name}: this output is not a table, so give its name without a prefix")
        else:
            names.append(name)
    paths = [os.path.realpath(name) for name in names if is_replaceable(name)]
    for name in names:
        check_writable(name)
        if paths.count(os.path.realpath(name)) > 1:
            raise InputError(f"cannot write {name}: it is named as two outputs")
    return len(outputs)


def with_inputs(ctx: click.Context, message: str) -> str:
    """Add the inputs to a message that names no file. The numerical code knows none."""
    from speakerbox.io.streams import SPECIFIER, describe

    files = list(_named_files(ctx))
    parts = (part for name, _, _ in files for part in SPECIFIER.sub("", name).strip("| ").split(","))
    if any(re.search(rf"(?<![\w.-]){re.escape(describe(part))}(?![\w.-])", message) for part in parts):
        return message
    inputs = list(dict.fromkeys(describe(name) for name, is_output, _ in files if not is_output))
    return f"{message} (given {some(inputs)})" if inputs else message


def load_vectors(rspecifier: str) -> Vectors:
    """Vectors to compute with."""
    from speakerbox.backend.transform import check_scale
    from speakerbox.io.tables import read_vectors

    vectors = read_vectors(rspecifier)
    try:
        check_scale(vectors.data, _LONGEST)
    except InputError as error:
        raise InputError(f"{rspecifier}: {error}") from None
    return vectors
