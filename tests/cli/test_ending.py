"""Signals and closed standard streams, on real processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("in_tmp")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_command_that_waits_for_input_ends_and_leaves_nothing(how):
    words = ["speakerbox", "copy-vector", "ark:echo $$ >pid; exec sleep 100 |", "ark,scp:out.ark,out.scp"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(how, signal.SIG_DFL)) as process:
        wait_for(lambda: Path("pid").exists() and Path("pid").read_text())
        process.send_signal(how)
        assert process.wait(30) == 128 + how
    assert os.listdir() == ["pid"]
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_a_command_whose_output_nobody_reads_ends():
    Path("in.ark").write_text("".join(f"u{i} [ 1 2 3 ]\n" for i in range(50_000)))
    with subprocess.Popen(["speakerbox", "copy-vector", "in.ark", "ark,t:-"], stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.terminate()
        assert process.wait(30) == 143


@pytest.mark.parametrize(
    "work",
    [
        "threading.Timer(0.2, lambda: signal.raise_signal(15)).start(); sys.stdin.read()",  # it reaches another thread
        "threading.Timer(0.2, os.kill, (os.getpid(), 15)).start(); hashlib.pbkdf2_hmac('sha1', b'', b'', 2**30)",
        "with contextlib.suppress(BaseException): signal.raise_signal(15)\n    sys.stdin.read()",
        "type('A', (), {'__del__': lambda self: signal.raise_signal(15)})()",
    ],
    ids=["blocked read", "long library call", "swallowed exit", "in a destructor"],
)
def test_one_signal_is_enough(work):
    code = f"""
import contextlib, hashlib, os, signal, sys, threading
from speakerbox.io.streams import open_output
from speakerbox.runtime import signals
signals.grace = 0.3
with signals.ending_on_signals(), open_output("out"):
    {work}
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert (process.wait(30), process.stderr.read()) == (143, b"")
    assert not os.listdir()


def test_nohup_is_respected():
    script = "trap '' HUP; exec speakerbox copy-vector 'ark:kill -HUP $PPID; sleep 0.2; echo a 1 2 |' out.ark"
    subprocess.run(["bash", "-c", script], check=True)
    assert os.listdir() == ["out.ark"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("copy-vector ark:- out.ark <&-", "standard input is closed"),
        ("copy-vector in.ark ark:- >&-", "standard output is closed"),
        ("compute-eer --quiet scores >&-", "standard output is closed"),
        ("--version >&-", "standard output is closed"),
        ("copy-vector in.ark out.ark <&- >&- 2>&-", None),
    ],
)
def test_closed_standard_streams(line, message):
    Path("in.ark").write_text("a  [ 1 2 ]\n")
    Path("scores").write_text("1 target\n0 nontarget\n")
    result = subprocess.run(["bash", "-c", f"speakerbox {line}"], capture_output=True, text=True)
    assert (result.returncode, Path("out.ark").exists()) == ((1, False) if message else (0, True))
    assert not message or (message in result.stderr and result.stderr.count("\n") == 1)
