"""Damaged tables and failing machines: one message, a non-zero status, and earlier outputs intact."""

import os
import pickle
import resource
import signal
import struct
import subprocess
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import speakerbox as sb
from speakerbox.io import hdf5
from speakerbox.io.tables.access import (
    TableReader,
    read_matrices,
    read_table,
    read_vectors,
    table_writer,
    write_vectors,
)
from speakerbox.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("in_tmp")

X = np.arange(12, dtype=np.float32).reshape(4, 3)
READERS = [read_vectors, lambda spec: list(read_table(spec)), lambda spec: dict(TableReader(spec))]


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def copy_with_limit(limit, value, *args):
    """The one line that copy-vector fails with under a resource limit."""
    result = subprocess.run(
        ["speakerbox", "copy-vector", "--num-threads=1", *args],
        preexec_fn=lambda: resource.setrlimit(limit, (value, value)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_a_cut_anywhere_inside_a_record_is_found(mode, reader):
    write_vectors(f"{mode},scp:t.ark,t.scp", ["aa", "bb", "cc", "dd"], X)
    whole = Path("t.ark").read_bytes().removesuffix(b"\n")
    for end in range(whole.index(b"dd") + 1, len(whole)):
        Path("t.ark").write_bytes(whole[:end])
        with pytest.raises(InputError, match=r"t.ark, (after key 'cc'|key 'dd'): truncated"):
            reader("t.ark")
        with pytest.raises(InputError, match=r"t.scp, key 'dd': t.ark:\d+: truncated"):
            reader("t.scp")


@pytest.mark.parametrize("name", ["t.h5", "t.npy", "t.npz", "t.ark.gz"])
def test_other_formats_cut_short(name):
    write_vectors(name, "abcd", X)
    os.truncate(name, os.path.getsize(name) - 5)
    with pytest.raises(InputError, match=rf"{name}: (truncated|not a whole|not a complete)"):
        read_vectors(name)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "spec", ["ark:cat t.ark; exit 3 |", "ark:head -c 30 t.ark; exit 3 |", "ark,p:exit 3 |", "scp:cat t.scp; exit 3 |"]
)
def test_a_failed_pipe_is_not_a_short_table(spec, reader):
    write_vectors("ark,scp:t.ark,t.scp", "abcd", X)
    with pytest.raises(InputError, match="failed with status 3"):
        reader(spec)


@pytest.mark.parametrize("reader", READERS)
def test_nothing_is_unpickled_and_no_output_pipe_is_run(reader):
    Path("t.ark").write_bytes(b"a PKL" + pickle.dumps(MakesAFolder()))
    Path("t.scp").write_text("a t.ark:2\n")
    np.save("t.npy", np.array([MakesAFolder()]))
    np.savez("t.npz", a=np.array([MakesAFolder()]))
    for name in ("t.ark", "t.scp", "t.npy", "t.npz"):
        with pytest.raises(InputError, match="pickled"):
            reader(name)
    Path("t.scp").write_text("a | mkdir unpickled\n")
    with pytest.raises(InputError, match="an output pipe cannot be read"):
        reader("t.scp")
    assert not os.path.exists("unpickled")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("a [ 1 2 ]", "duplicate id 'a'"),
        ("d [ 1 nan ]", "key 'd': holds NaN or infinity"),
        ("d [ 1 1e99 ]", "key 'd': holds NaN or infinity"),
        ("d [ 1 2 3 ]", "'d' has 3 dimensions, but 'a' has 2"),
        ("d [ 1 ]", "'d' has 1 dimensions, but 'a' has 2"),
        ("d [ ]", "key 'd': expected a vector, found a vector of 0 values"),
        ("d [\n1 2\n3 4 ]", "key 'd': expected a vector, found a 2 x 2 matrix"),
        ("d [\n1 2\n3 ]", "key 'd': row 2 has 1 values, but row 1 has 2"),
        ("d [ 1 x ]", "key 'd': expected a number, found 'x'"),
        ("d [ 1,5 2 ]", "write decimals with a point"),
        ("d [ 1 2\ne [ 1 2 ]", "key 'd': truncated: no closing"),
        ("d t.ark:12", "an scp file is read with scp:"),
    ],
)
def test_bad_text_entries_are_named(last, message):
    Path("t.ark").write_text(f"a [ 1 2 ]\nb [ 1 2 ]\nc [ 1 2 ]\n{last}\n")
    with pytest.raises(InputError, match=message):
        read_vectors("t.ark")


@pytest.mark.parametrize("name", ["t.ark", "t.scp", "t.h5", "t.npz"])
def test_binary_entries_of_the_wrong_shape_are_named(name):
    with table_writer(name) as writer:
        for key, length in zip("abcd", (3, 3, 2, 3), strict=True):
            writer.write(key, np.ones(length))
    with pytest.raises(InputError, match="'c' has 2 dimensions, but 'a' has 3"):
        read_vectors(name)
    with pytest.raises(InputError, match="key 'a': expected a matrix, found a vector of 3 values"):
        list(read_matrices(name))


@pytest.mark.parametrize("reader", READERS)
def test_duplicates_and_nans_in_binary_tables(reader):
    write_vectors("ark,scp:t.ark,t.scp", "abcd", X)
    for spec in ("ark:cat t.ark t.ark |", "scp:cat t.scp t.scp |"):
        with pytest.raises(InputError, match="duplicate id 'a'"):
            reader(spec)
    Path("t.ark").write_bytes(Path("t.ark").read_bytes()[:-4] + struct.pack("<f", np.nan))
    for spec in ("t.ark", "t.scp"):
        with pytest.raises(InputError, match="key 'd': holds NaN"):
            reader(spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("vectors.txt", "does not name a table"),
        ("ark,x:t.ark", "unknown option 'x'"),
        ("ark,scp:t.ark", "exactly one of"),
        ("ark:t.h5", "found an HDF5 file; read it with h5:"),
        ("ark:cat t.ark.gz |", "found gzip data"),
        ("h5:t.ark", "not a whole HDF5 file"),
        ("h5:absent", "cannot read absent: No such file"),
        ("scp:t.ark", "not UTF-8 text"),
        ("scp:echo a t.ark |", "key 'a': t.ark: this is an archive, so the entry needs the record's offset"),
        ("scp:echo a t.ark:4 |", "key 'a': t.ark:4: expected a number"),
        ("t.npy", "its ids belong in t.ids"),
        ("npy:t.npy,echo a |", r"expected a row for each of the 1 ids, found shape \(4, 3\)"),
    ],
)
def test_mistaken_names_get_advice(spec, message):
    for name in ("t.ark", "t.ark.gz", "t.h5", "npy:t.npy,list"):
        write_vectors(name, "abcd", X)
    with pytest.raises(InputError, match=message):
        read_vectors(spec)


@pytest.mark.parametrize(
    ("spec", "ids", "last", "message"),
    [
        ("t.ark", "abca", 0, "duplicate id 'a'"),
        ("t.h5", ["a", "b", "c", "d e"], 0, "'d e' is empty or holds a blank"),
        ("t.ark", ["a", "b", "c", "d\1"], 0, "control character"),
        ("t.ark", "abcd", np.inf, "key 'd': holds NaN or infinity"),
        ("ark,scp:-,t.scp", "abcd", 0, "regular file as ARCHIVE"),
        ("ark,scp:t.ark,./t.ark", "abcd", 0, "expected ark,scp:ARCHIVE,SCP"),
        ("scp,ark:t.scp,t.ark", "abcd", 0, "ark,scp in that order"),
        ("scp:t.scp", "abcd", 0, "ark,scp:A,S makes a new one"),
    ],
)
def test_what_could_not_be_read_back_is_not_written(spec, ids, last, message):
    with pytest.raises(InputError, match=message):
        write_vectors(spec, ids, np.vstack([X[:3], [0, 0, last]]))
    assert not os.listdir()


@settings(max_examples=150)
@given(st.sampled_from(["ark:t", "ark,t:t", "npz:t", "npy:t,list"]), st.integers(0, 10**6), st.binary(max_size=3))
def test_any_damage_gives_finite_vectors_or_a_message(spec, place, noise):
    write_vectors(spec, "abcd", X)
    whole = Path("t").read_bytes()
    place %= len(whole)
    Path("t").write_bytes(whole[:place] + noise + whole[place + 1 :])
    try:
        ids, data = read_vectors(spec)
    except InputError as error:
        assert str(error).startswith("t")
    else:
        assert len(ids) == len(data) and np.isfinite(data).all()


@pytest.mark.parametrize("spec", ["huge.ark", "big.ark", "ark:cat big.ark |", "t.npy", "t.npz", "t.h5"])
def test_absurd_sizes_are_refused_under_a_memory_cap(spec):
    Path("huge.ark").write_bytes(b"a \0BCM " + struct.pack("<ffii", 0, 1, 2**31 - 1, 2**31 - 1))
    Path("big.ark").write_bytes(b"a \0BFV \4" + struct.pack("<i", 10**9) + bytes(100))
    with open("t.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (1, 10**11)})
    with zipfile.ZipFile("t.npz", "w") as archive:
        archive.write("t.npy")
    with hdf5.writing("t.h5", "table") as file:
        file.create_dataset("ids", data=["a"], dtype=h5py.string_dtype())
        file.create_dataset("data", (1, 10**11), "f4", chunks=(1, 1000))
    assert "claims" in copy_with_limit(resource.RLIMIT_AS, 1 << 30, spec, "out.ark")


@pytest.mark.parametrize("spec", ["ark,scp:out.ark,out.scp", "out.h5", "out.npy", "out.npz"])
def test_a_full_disk_leaves_the_earlier_output(spec):
    write_vectors("in.ark", [f"u{i}" for i in range(100)], np.ones((100, 100)))
    write_vectors(spec, "abcd", X)
    before = contents()
    assert "cannot write out." in copy_with_limit(resource.RLIMIT_FSIZE, 20_000, "in.ark", spec)
    assert contents() == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_device_is_reported():
    with pytest.raises(InputError, match="cannot write /dev/full: No space left"):
        write_vectors("ark:/dev/full", "abcd", X)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("spec", ["ark,scp,f:out.ark,out.scp", "out.h5"])
def test_a_kill_in_mid_write_leaves_the_earlier_output(spec, how):
    write_vectors("in.ark", [f"u{i}" for i in range(600)], np.ones((600, 1000)))
    write_vectors(spec, "abcd", X)
    before = contents()
    with subprocess.Popen(["speakerbox", "copy-vector", "ark:-", spec], stdin=subprocess.PIPE) as process:
        process.stdin.write(before["in.ark"])
        deadline = time.monotonic() + 60
        while sum(path.stat().st_size for path in Path().glob(".*.tmp")) < 10**6:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        process.send_signal(how)
        assert process.wait() != 0
    after = contents()
    assert before.items() <= after.items()
    assert how == signal.SIGKILL or after == before


def test_a_kill_between_the_renames_leaves_no_scp_that_points_into_the_wrong_archive(monkeypatch):
    write_vectors("ark,scp:t.ark,t.scp", "abcd", X)
    rename = Path.replace

    def die_after(source, target):
        rename(source, target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", die_after)
    with pytest.raises(KeyboardInterrupt):
        write_vectors("ark,scp:t.ark,t.scp", "dcba", X)
    assert os.listdir() == ["t.ark"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: sb.load_vectors(np.eye(2)),
        lambda: sb.read_plda(None),
        lambda: sb.read_calibration(3),
        lambda: sb.write_plda("m.h5", sb.SelfTrainedPlda()),
        lambda: sb.write_vectors("x.ark", range(2), np.eye(2)),
        lambda: sb.write_vectors("x.ark", np.eye(2), ["a", "b"]),
        lambda: sb.write_vectors("x.ark", ["a", "b"], [[1], [1, 2]]),
        lambda: sb.write_vectors("h5,t:x.h5", ["a", "b"], np.eye(2)),
        lambda: sb.compute_features("data", "x.ark"),
    ],
)
def test_wrong_arguments_in_python(in_tmp, call):
    with pytest.raises(InputError):
        call()
    assert not list(Path().iterdir())


def test_vectors_may_be_written_from_lists(in_tmp):
    sb.write_vectors("x.ark", iter("ab"), [[1, 2], [3, 4]])
    assert sb.read_vectors("x.ark").data.tolist() == [[1, 2], [3, 4]]
