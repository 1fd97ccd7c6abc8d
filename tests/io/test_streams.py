"""Extended file names: files, pipes, offsets, gzip and special files."""

import gzip
import os
import subprocess
import threading
from pathlib import Path

import pytest

from speakerbox.io import atomic
from speakerbox.io.streams import open_input, open_output
from speakerbox.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("in_tmp")


def read(name):
    with open_input(name) as stream:
        return stream.read()


def write(name, content=b"new"):
    with open_output(name) as stream:
        stream.write(content)


def test_files_offsets_pipes_and_gzip_give_the_bytes_back(tmp_path):
    write("plain", b"0123456789")
    write("packed.gz", b"0123456789")
    write("| rev > piped", b"abc\n")
    write("named:4", b"whole")
    assert gzip.decompress((tmp_path / "packed.gz").read_bytes()) == b"0123456789"
    assert read("plain:4") == read("packed.gz:4") == read("tail -c 6 plain |") == b"456789"
    assert read("piped") == b"cba\n"
    assert read("named:4") == b"whole"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "cannot read absent: No such file"),
        (".", "Is a directory"),
        ("echo some; exit 3 |", "'echo some; exit 3' failed with status 3"),
        ("false | cat |", "failed with status 1"),
        ("kill -9 $$ |", "killed by signal 9"),
        ("cut.gz", "cut.gz: not a complete gzip file"),
    ],
)
def test_failed_inputs(tmp_path, name, message):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(bytes(1000))[:-6])
    with pytest.raises(InputError, match=message):
        read(name)


def test_a_failure_after_the_part_that_was_read_still_counts():
    with pytest.raises(InputError, match="status 3"), open_input("seq 100000; exit 3 |") as stream:
        stream.read(1)


def test_head_may_cut_a_pipeline_short():
    assert read("yes | head -n 2 |") == b"y\ny\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("| cat > /dev/null; exit 4", "failed with status 4"),
        ("| true", "stopped reading"),
        ("absent/file", "cannot write absent/file: No such file"),
        (".", "Is a directory"),
        ("cat |", "an output pipe is written"),
    ],
)
def test_failed_outputs(name, message):
    with pytest.raises(InputError, match=message):
        write(name, bytes(1 << 20))


def test_an_error_leaves_the_earlier_file_and_nothing_else():
    write("out", b"old")
    with pytest.raises(KeyboardInterrupt), open_output("out") as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert (os.listdir(), read("out")) == (["out"], b"old")


def test_a_folder_is_written_whole_or_not_at_all():
    def prepare(fail):
        with atomic.output_folder("data") as data:
            write(data / "list")
            atomic.remove(data / "stale")
            with atomic.output_folder(data / "a/b") as inner:
                write(inner / "list")
            if fail:
                raise KeyboardInterrupt

    def found():
        return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    with pytest.raises(KeyboardInterrupt):
        prepare(fail=True)
    assert not found()
    os.mkdir("data")
    for name in ("list", "stale", "mine"):
        write(f"data/{name}", b"old")
    before = found()
    with pytest.raises(KeyboardInterrupt):
        prepare(fail=True)
    os.chmod("data/stale", 0o444)
    with pytest.raises(InputError, match="data/stale: it is read-only"):
        prepare(fail=False)
    assert found() == before
    os.chmod("data/stale", 0o644)
    prepare(fail=False)
    assert {name: content for name, content in found().items() if content} == {
        "data/list": b"new",
        "data/a/b/list": b"new",
        "data/mine": b"old",
    }


def test_the_content_is_synced_before_the_rename_and_the_folder_after(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor), os.path.exists("out"))))
    write("out")
    assert [(status.st_ino, renamed) for status, renamed in synced] == [
        (os.stat("out").st_ino, False),
        (os.stat(".").st_ino, True),
    ]
    assert synced[0][0].st_size == 3


def test_a_link_stays_a_link_and_its_target_keeps_its_mode():
    write("target", b"old")
    os.chmod("target", 0o600)
    os.symlink("target", "link")
    write("link")
    assert os.path.islink("link")
    assert (read("target"), os.stat("target").st_mode & 0o777) == (b"new", 0o600)


def test_a_fifo_is_written_in_place():
    os.mkfifo("fifo")
    received = []
    reader = threading.Thread(target=lambda: received.append(read("fifo")), daemon=True)
    reader.start()
    write("fifo")
    reader.join(10)
    assert received == [b"new"]
    assert not os.path.isfile("fifo")


def test_descriptors_and_devices_are_written_in_place(tmp_path):
    write("in.ark", b"a [ 1 2 ]\n")
    write("log", b"earlier\n")
    copy = "speakerbox copy-vector in.ark"
    script = f"{copy} ark,t:/dev/stdout >> log && {copy} ark,t:/dev/fd/3 3>> log && {copy} h5:/dev/null"
    subprocess.run(["bash", "-c", script], check=True)
    assert read("log") == b"earlier\n" + b"a  [ 1 2 ]\n" * 2
    assert not os.path.isfile("/dev/null")
