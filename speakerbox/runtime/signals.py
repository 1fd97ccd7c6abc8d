"""Ending a command when it is told to, whatever it is doing.

Python runs a signal's handler only between two steps of the main thread. A signal that comes just before a blocking
read, or during a long call into a library, would wait for that to return. So a second thread watches.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

grace = 3.0
"""Seconds that a command has to unwind, before only its `cleanups` are run."""
cleanups: set[Callable[[], object]] = set()
"""What must be done even if the command cannot unwind: removing temporary files, and ending child processes."""
uninterrupted = threading.Lock()
"""Held during a few quick steps that must all be taken, or none."""


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """Within the block, SIGTERM, SIGHUP and SIGINT end the process, with status 128 plus the signal's number."""
    wanted = signal.SIGTERM, signal.SIGHUP, signal.SIGINT
    numbers = [number for number in wanted if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        if not received and not uninterrupted.locked():
            received.append(number)
            raise SystemExit(128 + number)

    def on_unraisable(report: Any) -> None:
        if received and report.exc_type is SystemExit:  # raised within a destructor, where Python drops it
            _end(received[0])
        sys.__unraisablehook__(report)

    def watch() -> None:
        while (number := os.read(reader, 1)[0]) not in numbers:
            pass
        start = time.monotonic()
        while time.monotonic() < start + grace:
            time.sleep(0.05)
            if not received:
                signal.pthread_kill(main_thread, number)  # breaks into a blocking call
        with uninterrupted:
            _end(number)

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))  # a child's signals are not ours
    sys.unraisablehook = on_unraisable
    main_thread = threading.get_ident()
    threading.Thread(target=watch, daemon=True).start()
    try:
        for number in numbers:
            signal.signal(number, unwind)
        yield
    finally:
        if received:
            _end(received[0])  # a normal exit would wait for other threads, and for the reader of standard output
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _end(number: int) -> None:
    for cleanup in list(cleanups):
        with suppress(OSError):
            cleanup()
    os._exit(128 + number)
