"""Telling a rerun from a forgotten output.

`scores-fuse a b c` replaces c, which is right if an earlier run wrote it, and wrong if it was meant as a third input. A
score file has no room to say who wrote it, so that is noted in an extended attribute.
"""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress

_ATTRIBUTE = "user.speakerbox.output"


def _stamp(path: str, command: str) -> bytes:
    return (
        f"{command} {os.stat(path).st_mtime_ns}".encode()
    )  # the attribute outlives a shell's >, but the time does not


def mark(path: str, command: str) -> None:
    """Note that `command` has just written this file."""
    with suppress(OSError, AttributeError):  # Python has extended attributes only on Linux
        os.setxattr(path, _ATTRIBUTE, _stamp(path, command))


def may_be_input(path: str, command: str, inputs: Iterable[str]) -> bool:
    """Whether the output `path` holds something that an earlier run of `command` is not known to have written."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return False
    try:
        return os.getxattr(path, _ATTRIBUTE) != _stamp(path, command)
    except (OSError, AttributeError) as error:
        if getattr(error, "errno", None) == errno.ENODATA:
            return True
    # Where nothing can be noted, an output is outdated as it is for make.
    return all(os.path.getmtime(name) <= os.path.getmtime(path) for name in inputs if os.path.isfile(name))
