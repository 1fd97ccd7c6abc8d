"""Checking a command's outputs before any work, by the types of its parameters.

An output may not replace a file that the command reads, unless it is a whole new version of that file and nothing else
points into it. Inputs that show only during the work, as in a piped scp, are caught by `io.atomic` before the rename.
"""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

import click

from speakerbox.cli.parameters import DataFolder, Input, Output, OutputFolder, OutputTable, given_names
from speakerbox.cli.reruns import telling_reruns
from speakerbox.io import atomic, references
from speakerbox.io.specifiers import parse_rspecifier, parse_wspecifier
from speakerbox.io.streams import SPECIFIER, check_writable, is_replaceable
from speakerbox.runtime.errors import InputError


@contextmanager
def guarding_files(ctx: click.Context, configs: Sequence[str], hold: bool) -> Iterator[None]:
    """Refuse outputs that could not be written or would destroy an input, and have the others appear together.

    With `hold`, even a single output waits for the end of the block.
    """
    outputs = [(kind, name) for _, kind, name in given_names(ctx, Output)]
    files = [(kind, name, _written(kind, name)) for kind, name in outputs if not isinstance(kind, OutputFolder)]
    paths = [path for *_, written in files for path in written]
    emptied = [file for path in paths if path.startswith("|") for file in references.files_overwritten(path)]
    at_risk = [path for path in paths + emptied if is_replaceable(path) and os.path.exists(path)]
    names = {os.path.basename(form) for path in at_risk for form in (path, os.path.realpath(path))}
    with atomic.sparing_inputs() if outputs else nullcontext():
        inputs = [*configs, *(path for _, kind, name in given_names(ctx, Input) for path in _read(kind, name, names))]
        for path in set(inputs):
            atomic.note_input(path)
        for kind, name, written in files:
            if not set(written).isdisjoint(at_risk):
                _allow_update(ctx, kind, name, inputs)
        targets = [os.path.realpath(path) for path in paths if is_replaceable(path)]
        for path in paths:
            check_writable(path)
            if targets.count(os.path.realpath(path)) > 1:
                raise InputError(f"cannot write {path}: it is named as two outputs")
        for path in filter(is_replaceable, emptied):
            atomic.check_replaceable(path)
        replaced = [(kind, path) for kind, _, written in files for path in filter(is_replaceable, written)]
        for kind, path in replaced:
            if not isinstance(kind, OutputTable) and _is_archive(path):
                raise InputError(f"cannot write {path}: it is an archive, and this output is not a table; name it last")
        with telling_reruns(ctx, replaced, inputs), atomic.together() if hold or len(files) > 1 else nullcontext():
            yield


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


def _is_archive(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return bool(re.match(rb"[!-~]+ \0B", file.read(1024)))
    return False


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
    folders = {os.path.dirname(form) for form in (new.name, os.path.relpath(os.path.realpath(new.name)))}
    beside = [path for folder in folders for path in glob.glob(os.path.join(glob.escape(folder), "*.scp"))]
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
