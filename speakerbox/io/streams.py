"""Kaldi's extended file names as binary streams: files, `-`, pipes, offsets and gzip."""

import errno
import gzip
import io
import logging
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from speakerbox.io.atomic import Name as Name
from speakerbox.io.atomic import check_replaceable, note_input, replacing, reporting, temporary_beside
from speakerbox.runtime import signals
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

_DESCRIPTOR = re.compile(r"/dev/fd/(\d+)|/proc/self/fd/(\d+)")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SPECIFIER = re.compile(r"^(\w+,)*(ark|scp|h5|npy|npz|csv)(,\w+)*:")
_SIGPIPE_STATUSES = (128 + signal.SIGPIPE, -signal.SIGPIPE)


def as_name(name: Name) -> str:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"expected the name of a file, got {type(name).__name__}")
    return os.fspath(name)


def describe(name: Name) -> str:
    """What a message calls the input `name`."""
    return "standard input" if as_name(name) in ("", "-") else as_name(name)


def is_command(name: str) -> bool:
    """Whether reading `name` runs a command."""
    return name.rstrip().endswith("|")


def split_offset(name: str) -> tuple[str, int]:
    """Split `file:123` into the file and the byte offset, which is 0 where there is none."""
    path, _, digits = name.rpartition(":")
    if path and digits.isascii() and digits.isdigit():
        return path, int(digits)
    return name, 0


def plain_file(name: Name) -> Path | None:
    """The path, if `name` is an uncompressed regular file that can be mapped or read twice."""
    name = as_name(name)
    if name == "-" or name.endswith(".gz") or not os.path.isfile(name):
        return None
    return Path(name)


@contextmanager
def open_input(name: Name) -> Iterator[BinaryIO]:
    """Read a file, `file.gz`, `file:offset`, `-` or `command |`.

    A command's failure is raised on leaving the block, so trust the data only after that.
    """
    name = as_name(name)
    log.debug("reading %s", describe(name))
    if name in ("", "-"):
        yield sys.stdin.buffer
    elif is_command(name):
        with _read_command(name.rstrip()[:-1].strip()) as stream:
            yield stream
    else:
        with _read_file(name) as stream:
            yield stream


@contextmanager
def open_seekable(name: Name) -> Iterator[BinaryIO]:
    """`open_input` for a reader that jumps about: anything but a regular file is copied to a temporary one."""
    with ExitStack() as stack:
        with open_input(name) as stream:
            if file_size(stream) is not None:
                yield stream
                return
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def file_size(stream: BinaryIO) -> int | None:
    """The size of the regular file that `stream` reads directly, if it does."""
    if not isinstance(getattr(stream, "raw", None), io.FileIO):
        return None
    status = os.fstat(stream.fileno())
    return status.st_size if stat.S_ISREG(status.st_mode) else None


@contextmanager
def open_output(name: Name) -> Iterator[BinaryIO]:
    """Write a file, `file.gz`, `-` or `| command`.

    A file appears under its name only once the block has ended without an error.
    """
    name = as_name(name)
    _refuse_input_pipe(name)
    with _reporting_no_room("standard output" if name in ("", "-") else name):
        if name in ("", "-", "/dev/stdout"):
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif name.startswith("|"):
            with _write_command(name[1:].strip()) as stream:
                yield stream
        else:
            with _write_file(name) as stream:
                yield stream


def is_replaceable(name: Name) -> bool:
    """Whether the output `name` is a regular file, present or to come, and not a stream."""
    name = as_name(name)
    if name in ("", "-") or name.startswith("|") or _descriptor(name) is not None:
        return False
    return os.path.isfile(name) or not os.path.exists(name)


def check_writable(name: str) -> None:
    """Raise now what `open_output` would raise after the work is done."""
    _refuse_input_pipe(name)
    if is_replaceable(name):
        with temporary_beside(name):
            check_replaceable(name)
    elif os.path.isdir(name):
        raise InputError(f"cannot write {name}: {os.strerror(errno.EISDIR)}")


def _refuse_input_pipe(name: str) -> None:
    if is_command(name):
        raise InputError(f"cannot write to '{name}': an output pipe is written '| command'")


@contextmanager
def _reporting_no_room(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(f"cannot write {name}: {os.strerror(error.errno)}") from error


@contextmanager
def _read_file(name: str) -> Iterator[BinaryIO]:
    path, offset = (name, 0) if os.path.exists(name) else split_offset(name)
    if SPECIFIER.match(name) and not os.path.exists(path):
        raise InputError(f"cannot read {name}: expected the name of a file here, without a prefix")
    with ExitStack() as stack:
        with reporting(f"cannot read {path}"):
            stream: BinaryIO = stack.enter_context(open(path, "rb"))
        note_input(path)
        try:
            if path.endswith(".gz"):
                stream = cast(BinaryIO, stack.enter_context(gzip.open(stream)))
            if offset:
                stream.seek(min(offset, 2**40))
            yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            if not path.endswith(".gz"):
                raise
            raise InputError(f"{path}: not a complete gzip file ({error})") from error


def _descriptor(name: str) -> int | None:
    if match := _DESCRIPTOR.fullmatch(name):
        return int(match[1] or match[2])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


@contextmanager
def _write_file(name: str) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        with reporting(f"cannot write {name}"):
            target: Name | int = name
            if (descriptor := _descriptor(name)) is not None:
                target = os.dup(descriptor)  # opening it by name would undo the shell's >>
            elif is_replaceable(name):
                target = stack.enter_context(replacing(name))
            stream: BinaryIO = stack.enter_context(open(target, "wb", buffering=1 << 18))
        if name.endswith(".gz"):
            # No name or time in the header: the same content gives the same bytes.
            packed = gzip.GzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0)
            stream = cast(BinaryIO, stack.enter_context(packed))
        yield stream


def _shell(command: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", command]


def _check_status(command: str, status: int) -> None:
    # A stage that dies of SIGPIPE was cut short on purpose, as in `cat list | head |`.
    if status != 0 and status not in _SIGPIPE_STATUSES:
        how = f"failed with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise InputError(f"the command '{command}' {how}")


@contextmanager
def _read_command(command: str) -> Iterator[BinaryIO]:
    with subprocess.Popen(_shell(command), stdout=subprocess.PIPE) as process:
        stream = cast(BinaryIO, process.stdout)
        signals.cleanups.add(process.terminate)
        try:
            yield stream
            while stream.read(1 << 16):  # let it finish, or its status would mean nothing
                pass
            _check_status(command, process.wait())
        except InputError:
            # Damaged data is often a symptom; where the command failed, that is the cause.
            stream.close()
            with suppress(subprocess.TimeoutExpired):
                _check_status(command, process.wait(timeout=1))
            raise
        finally:
            process.terminate()
            signals.cleanups.discard(process.terminate)


@contextmanager
def _write_command(command: str) -> Iterator[BinaryIO]:
    process = subprocess.Popen(_shell(command), stdin=subprocess.PIPE)
    stream = cast(BinaryIO, process.stdin)
    signals.cleanups.add(process.terminate)  # or it would take the end of its input for success
    try:
        yield stream
        stream.close()
    except BrokenPipeError as error:
        _close_quietly(stream)
        _check_status(command, process.wait())
        raise InputError(f"the command '{command}' stopped reading before the end") from error
    except BaseException:
        process.terminate()
        _close_quietly(stream)
        process.wait()
        raise
    finally:
        signals.cleanups.discard(process.terminate)
    _check_status(command, process.wait())


def _close_quietly(stream: BinaryIO) -> None:
    with suppress(BrokenPipeError):
        stream.close()
