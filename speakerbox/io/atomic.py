"""Replacing files safely: whole or not at all, alone or together, and never at the cost of an input."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from speakerbox.runtime import signals
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

Name = str | os.PathLike[str]
Identity = tuple[int, int, int]

_IS_INPUT = "it is also an input, which would be lost; give another name"


@dataclass
class _Batch:
    """What `together` has still to do."""

    changes: list[tuple[Name, Path | None]] = field(default_factory=list)  # a name, and what takes its place
    temporaries: ExitStack = field(default_factory=ExitStack)
    new_folders: list[Path] = field(default_factory=list)


_BATCH: ContextVar[_Batch | None] = ContextVar("batch", default=None)
# Within `sparing_inputs`: why each file that was read may not be replaced, or None if it may. Threads share it.
_inputs: dict[Identity, str | None] | None = None


@contextmanager
def together() -> Iterator[None]:
    """No file that is written or removed within the block changes unless the whole block succeeds."""
    if _BATCH.get():
        yield
        return
    token = _BATCH.set(batch := _Batch())
    try:
        with batch.temporaries:
            yield
            _commit(batch.changes)
    except BaseException:
        for folder in reversed(batch.new_folders):
            with suppress(OSError):  # another job has written there
                folder.rmdir()
        raise
    finally:
        _BATCH.reset(token)


@contextmanager
def output_folder(path: Name) -> Iterator[Path]:
    """`together`, for files in a folder that is made if need be, and is gone again if the block fails.

    Blocks may nest, for folders within. Files that the block does not write or `remove` are left alone. What it writes
    cannot be read back before the outermost block ends.
    """
    with together():
        folder, batch = Path(path), _BATCH.get()
        assert batch is not None
        for missing in [step for step in (*reversed(folder.parents), folder) if not step.is_dir()]:
            with reporting(f"cannot write {missing}"):
                missing.mkdir(exist_ok=True)
            batch.new_folders.append(missing)
        yield folder


@contextmanager
def replacing(path: Name) -> Iterator[Path]:
    """Yield an empty temporary file that takes the place of `path` if the block succeeds."""
    check_replaceable(path)
    batch = _BATCH.get()
    with ExitStack() as stack:
        temporary = (batch.temporaries if batch else stack).enter_context(temporary_beside(path))
        yield temporary
        with reporting(f"cannot write {path}"):
            _sync(temporary)
        _change(path, temporary)


def remove(path: Name) -> None:
    """Delete an outdated file if it is there: now, or at the end of `together`."""
    if os.path.lexists(path):
        _change(path, None)


@contextmanager
def temporary_beside(path: Name) -> Iterator[Path]:
    """An empty hidden file, from which a rename can reach `path`."""
    target = Path(os.path.realpath(path))  # write through a symbolic link, and keep the link
    temporary = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.tmp")
    signals.cleanups.add(discard := partial(temporary.unlink, missing_ok=True))
    try:
        with reporting(f"cannot write {path}"):
            temporary.touch(exist_ok=False)
        yield temporary
    finally:
        with suppress(OSError):
            discard()
        signals.cleanups.discard(discard)


def _change(path: Name, temporary: Path | None) -> None:
    if batch := _BATCH.get():
        batch.changes.append((path, temporary))
    else:
        _commit([(path, temporary)])


def _commit(changes: list[tuple[Name, Path | None]]) -> None:
    for path, _ in changes:
        check_replaceable(path)
    with signals.uninterrupted:
        for path, temporary in changes:
            with reporting(f"cannot write {path}"):
                if temporary is None:
                    Path(path).unlink(missing_ok=True)
                    continue
                if os.path.exists(path):
                    shutil.copymode(path, temporary)
                temporary.replace(os.path.realpath(path))
    for folder in {temporary.parent for _, temporary in changes if temporary}:
        with suppress(OSError):  # not every file system syncs folders
            _sync(folder)
    for path, temporary in changes:
        log.debug("%s %s", "wrote" if temporary else "removed", path)


def _sync(path: Path) -> None:
    """Without this, a power cut after the rename could leave an empty file in the place of both versions."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_replaceable(path: Name) -> None:
    """Refuse to replace a folder, a read-only file or an input. A rename itself would replace the last two."""
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: Is a directory")
    if not (found := identity(path)):
        return
    if _inputs and (reason := _inputs.get(found)):
        raise InputError(f"cannot write {path}: {reason}")
    if not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise InputError(f"cannot write {path}: it is read-only")


def identity(path: Name) -> Identity | None:
    """What all the names of one regular file share."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_mtime_ns  # the time tells a new file on a freed inode


@contextmanager
def sparing_inputs() -> Iterator[None]:
    """Within the block, no file that is given to `note_input` or `protect` is replaced or removed."""
    global _inputs
    outer, _inputs = _inputs, {}
    try:
        yield
    finally:
        _inputs = outer


def note_input(path: Name) -> None:
    """Record that a file is read. `streams.open_input` does this."""
    if _inputs is not None and (found := identity(path)):
        _inputs.setdefault(found, _IS_INPUT)


def allow_rewriting(paths: Iterable[Name]) -> None:
    """Let these inputs be replaced, since an output is a whole new version of them."""
    if _inputs is not None:
        _inputs.update(dict.fromkeys(filter(None, map(identity, paths))))


def protect(path: Name, reason: str = _IS_INPUT) -> None:
    """Keep an input even from an update in place. For a reader that leaves some of its content unread."""
    if _inputs is not None and (found := identity(path)):
        _inputs[found] = reason


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """Turn the system's refusal into one message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{action}: {error.strerror}") from error
