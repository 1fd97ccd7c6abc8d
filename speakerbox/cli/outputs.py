"""Checking a command's outputs before any work, by the types of its parameters.

An output may not replace a file that the command reads, unless it is a whole new version of that file and nothing else
points into it. Inputs that show only during the work, as in a piped scp, are caught by `io.atomic` before the rename.
"""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import click

from speakerbox.cli import reruns
from speakerbox.cli.parameters import DataFolder, Input, Output, OutputFolder, OutputTable
from speakerbox.io import atomic, references
from speakerbox.io.specifiers import parse_rspecifier, parse_wspecifier
from speakerbox.io.streams import SPECIFIER, check_writable, describe, is_replaceable
from speakerbox.runtime.errors import InputError, some

Kind = TypeVar("Kind", Input, Output)


def _given(ctx: click.Context, cls: type[Kind]) -> Iterator[tuple[click.Parameter, Kind, str]]:
    """Each name that was given for a parameter of this type."""
    for param in ctx.command.params:
        if isinstance(param.type, cls):
            value: Any = ctx.params.get(str(param.name))
            for name in (
                value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else [value]
            ):
                if name and isinstance(name, str | os.PathLike):
                    yield param, param.type, os.fspath(name)


@contextmanager
def guarding_files(ctx: click.Context, configs: Sequence[str], hold: bool) -> Iterator[None]:
    """Refuse outputs that could not be written or would destroy an input, and have the others appear together.

    With `hold`, even a single output waits for the end of the block.
    """
    outputs = [(kind, name) for _, kind, name in _given(ctx, Output)]
    files = [(kind, name, _written(kind, name)) for kind, name in outputs if not isinstance(kind, OutputFolder)]
    paths = [path for *_, written in files for path in written]
    emptied = [file for path in paths if path.startswith("|") for file in references.files_overwritten(path)]
    at_risk = [path for path in paths + emptied if is_replaceable(path) and os.path.exists(path)]
    names = {os.path.basename(form) for path in at_risk for form in (path, os.path.realpath(path))}
    with atomic.sparing_inputs() if outputs else nullcontext():
        inputs = [*configs, *(path for _, kind, name in _given(ctx, Input) for path in _read(kind, name, names))]
        for path in set(inputs):
            atomic.note_input(path)
        for kind, name, written in files:
            if not set(written).isdisjoint(at_risk):
                _allow_update(ctx, kind, name, inputs)
                _refuse_forgotten_output(ctx, kind, name)
        listed = {kind.content for param, kind, _ in _given(ctx, Input) if param.nargs < 0}
        alike = [
            path for kind, _, written in files if kind.content in listed for path in filter(is_replaceable, written)
        ]
        ctx.meta["may_be_input"] = any(reruns.may_be_input(path, str(ctx.command.name), inputs) for path in alike)
        targets = [os.path.realpath(path) for path in paths if is_replaceable(path)]
        for path in paths:
            check_writable(path)
            if targets.count(os.path.realpath(path)) > 1:
                raise InputError(f"cannot write {path}: it is named as two outputs")
        for path in filter(is_replaceable, emptied):
            atomic.check_replaceable(path)
        with atomic.together() if hold or len(files) > 1 else nullcontext():
            yield
        for path in alike:
            reruns.mark(path, str(ctx.command.name))


def _read(kind: Input, name: str, wanted: set[str]) -> Iterator[str]:
    if isinstance(kind, DataFolder):
        return references.data_folder_files(name, wanted)
    return references.files_read(name, wanted, is_list=kind.content == "scp")


def _written(kind: Output, name: str) -> list[str]:
    if isinstance(kind, OutputTable):
        spec = parse_wspecifier(name)
        return [] if spec.kind == "scp" else list(filter(None, (spec.name, spec.index)))  # scp: says where entries go
    if SPECIFIER.match(name):
        raise InputError(f"cannot write {name}: this output is not a table, so give its name without a prefix")
    return [name]


def _allow_update(ctx: click.Context, kind: Output, name: str, inputs: list[str]) -> None:
    """Let the output replace the input that it rewrites, if nothing is lost by that."""
    source, job = ctx.params.get(kind.rewrites or ""), ctx.params.get("job")
    skips = ctx.meta.get("skip_bad") or any(value for key, value in ctx.params.items() if key.startswith("skip_"))
    if not source or skips or (job and job.count > 1):
        return
    if not isinstance(kind, OutputTable):
        atomic.allow_rewriting([name] if _same(source, name) else [])
        return
    old, new = parse_rspecifier(source), parse_wspecifier(name)
    pair = old.kind == "scp" and new.kind == "ark" and _same(old.name, new.index)
    if old.permissive or not (pair or (old.kind == new.kind and _same(old.name, new.name))):
        return
    atomic.allow_rewriting([old.name, *([str(old.index)] if _same(old.index, new.index) else [])])
    if new.kind != "ark" or not os.path.isfile(new.name):
        return
    beside = glob.glob(os.path.join(glob.escape(os.path.dirname(new.name)), "*.scp"))
    scripts = {*beside, *(path for path in inputs if path.endswith(".scp")), *([old.name] if pair else [])}
    pointers = references.scripts_into(new.name, scripts)
    if pair and old.name in pointers:
        from speakerbox.io.tables.access import TableReader

        with TableReader(f"ark:{new.name}") as archive:
            if sum(not place.endswith("]") for place in pointers[old.name]) == len(archive):
                atomic.allow_rewriting([new.name])
    if others := sorted(script for script in pointers if not _same(script, new.index)):
        atomic.protect(new.name, f"it is also an input, and {others[0]} points into it; give another name")


def _same(first: str | None, second: str | None) -> bool:
    found = first and atomic.identity("/dev/stdin" if first == "-" else first)
    return bool(found and second and found == atomic.identity(second))


def _refuse_forgotten_output(ctx: click.Context, kind: Output, name: str) -> None:
    """After a list of inputs, the last would be taken for the output. An HDF5 file's kind gives that away."""
    for param, listed, _ in _given(ctx, Input):
        if param.nargs < 0 and listed.content != kind.content and os.path.isfile(name):
            from speakerbox.io import hdf5

            if hdf5.kind_of(name) == listed.content:
                raise InputError(
                    f"cannot write {name}: it is a {listed.content} file like the inputs; name the output last"
                )
            return


def output_may_be_input() -> bool:
    """Whether the output after a list of like inputs is there already, and no earlier run is known to have left it."""
    return bool(click.get_current_context().meta["may_be_input"])


def with_inputs(ctx: click.Context, message: str) -> str:
    """Add the inputs to a message that names no file. The numerical code knows none."""
    inputs, outputs = ([name for *_, name in files] for files in (_given(ctx, Input), _given(ctx, Output)))
    parts = (part for name in inputs + outputs for part in SPECIFIER.sub("", name).strip("| ").split(","))
    if not inputs or any(re.search(rf"(?<![\w.-]){re.escape(describe(part))}(?![\w.-])", message) for part in parts):
        return message
    return f"{message} (given {some(list(dict.fromkeys(map(describe, inputs))))})"
