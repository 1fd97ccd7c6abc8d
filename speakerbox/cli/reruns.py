"""Telling a rerun from a forgotten output.

After a list of inputs, the last is taken for the output. `scores-fuse a b c` replaces c, which is right only if an
earlier run wrote it. A score file has no room to say who wrote it, so that is noted in an extended attribute.
"""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import click

from speakerbox.cli.parameters import Input, Output, given_names
from speakerbox.io.atomic import identity
from speakerbox.runtime.errors import InputError

_ATTRIBUTE = "user.speakerbox.output"


@contextmanager
def telling_reruns(ctx: click.Context, outputs: Sequence[tuple[Output, str]], inputs: Sequence[str]) -> Iterator[None]:
    """Refuse an output whose kind shows it to be an input. Mark those that are of the inputs' kind, once written."""
    listed = {kind.content for param, kind, _ in given_names(ctx, Input) if param.nargs < 0}
    alike = [path for kind, path in outputs if kind.content in listed]
    for _, path in outputs:
        if listed and path not in alike and os.path.isfile(path):
            from speakerbox.io import hdf5

            if (found := hdf5.kind_of(path)) in listed:
                raise InputError(f"cannot write {path}: it is a {found} file like the inputs; name the output last")
    ctx.meta["may_be_input"] = any(_unknown_origin(ctx, path, inputs) for path in alike)
    yield
    for path in alike:
        with suppress(OSError, AttributeError):  # Python has extended attributes only on Linux
            os.setxattr(path, _ATTRIBUTE, _stamp(ctx, path))


def output_may_be_input() -> bool:
    """Whether the running command's output holds something that no earlier run is known to have written."""
    return bool(click.get_current_context().meta["may_be_input"])


def _stamp(ctx: click.Context, path: str) -> bytes:
    return f"{ctx.command.name} {os.stat(path).st_mtime_ns}".encode()  # a shell's > keeps attributes, but not the time


def _unknown_origin(ctx: click.Context, path: str, inputs: Sequence[str]) -> bool:
    if not (os.path.isfile(path) and os.path.getsize(path)) or identity(path) in map(identity, inputs):
        return False  # nothing to lose, or an update in place
    try:
        return os.getxattr(path, _ATTRIBUTE) != _stamp(ctx, path)
    except (OSError, AttributeError) as error:
        if getattr(error, "errno", None) == errno.ENODATA:
            return True
    # Where nothing can be noted, an output is outdated as it is for make.
    return all(os.path.getmtime(name) <= os.path.getmtime(path) for name in inputs if os.path.isfile(name))
