"""Embeddings as people save them, outside Kaldi's formats."""

import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from speakerbox.io.tables import hdf5_tables
from speakerbox.io.tables.access import TableReader, read_table, read_vectors, table_writer, write_vectors
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job

pytestmark = pytest.mark.usefixtures("in_tmp")

IDS = ["007", "b/c.wav", "é"]
X = np.float32([[0.5, -1.25, 3, 4], [1, 2, 0.125, 0], [-7, 8, 9, 1]])


def assert_reads(spec, ids=IDS, x=X):
    found = read_vectors(spec)
    assert found.ids == ids
    assert_array_equal(found.data, x)
    assert [key for job in (1, 2) for key, _ in read_table(spec, Job(job, 2), ndim=1)] == ids
    with TableReader(spec, ndim=1) as table:
        assert_array_equal(table[ids[1]], x[1])


def save_h5(name, arrays):
    with h5py.File(name, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize("shape", [(4,), (1, 4), (1, 1, 4), (4, 1), (1, 4, 1)])
def test_an_array_for_each_id(shape):
    entries = {key: x.reshape(shape) for key, x in zip(IDS, X, strict=True)}
    Path("my emb/b").mkdir(parents=True)
    for key, x in entries.items():
        np.save(f"my emb/{key}.npy", x)
    Path("my emb/._007.npy").write_bytes(b"left by macOS")
    Path("my emb/notes.txt").touch()
    Path("my emb/b/up").symlink_to("..")
    Path("e.scp").write_text("".join(f"{key} my emb/{key}.npy\n" for key in IDS))
    np.savez("e.npz", **entries)
    save_h5("e.h5", entries)
    save_h5("under.h5", {f"embeddings/{key}": x for key, x in entries.items()})
    save_h5("groups.hdf5", {f"{key}/xvector": x for key, x in entries.items()})
    save_h5("more.h5", {f"{key}/{name}": x for key in IDS for name, x in (("emb", entries[key]), ("speaker", "ann"))})
    Path("named.scp").write_text("".join(f"{key} e.h5:{key}\n" for key in IDS))
    Path("keyed.scp").write_text("".join(f"{key} e.h5\n" for key in IDS))
    for spec in ("more.h5", "named.scp", "keyed.scp"):
        assert_reads(spec)
    for spec in ("my emb", "my emb/", "npy:my emb", "e.scp", "e.npz", "e.h5", "under.h5", "groups.hdf5"):
        assert_reads(spec)


@pytest.mark.parametrize("shape", [(3, 4), (3, 1, 4), (3, 1, 1, 4), (3, 4, 1), (1, 3, 4)])
@pytest.mark.parametrize("dtype", [np.float16, np.int8, ">i4"])
def test_ids_and_a_matrix(shape, dtype):
    x = X.astype(dtype)
    data, utf8 = x.reshape(shape), np.char.encode(IDS)
    np.save("e.npy", data)
    np.save("names.npy", IDS)
    np.savez("e.npz", utt_ids=IDS, embeddings=data, speakers=["a", "a", "b"], labels=[0, 0, 1])
    save_h5("plain.h5", {"ids": IDS, "data": data})
    save_h5("other.h5", {"g/who": utf8[:, None], "g/what": data, "rate": 16000})
    save_h5("sidekit.h5", {"modelset": utf8[::-1], "segset": utf8, "stat0": np.ones((3, 1)), "stat1": data})
    for spec in ("npy:e.npy,names.npy", "e.npy,names.npy", "e.npz", "plain.h5", "other.h5", "sidekit.h5"):
        assert_reads(spec, x=x)


def test_ids_may_be_integers_and_are_written_to_a_npy_file_as_an_array():
    np.savez("e.npz", ids=[5, 6, 7], data=X.astype(int))
    assert_reads("e.npz", ["5", "6", "7"], X.astype(int))
    write_vectors("npy:e.npy,names.npy", IDS, X)
    assert np.load("names.npy").tolist() == IDS


def test_an_scp_of_text_files_with_a_number_on_each_line():
    for number, x in enumerate(X):
        np.savetxt(f"{number}.txt", x if number else x[None])
    Path("e.scp").write_text("".join(f"{key} {number}.txt\n" for number, key in enumerate(IDS)))
    assert_reads("e.scp")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{id},{0},{1},{2},{3}"),
        ("", "{0},{1},{2},{3},{id}"),
        ("", "{n},{id},{0},{1},{2},{3}"),
        ("", "{id}, speaker, {0}, {1}, {2}, {3}"),
        ("", '{id}\t"[{0}, {1}, {2}, {3}]"'),
        ("# made by a script", "{id},,{0},{1},{2},{3},"),
        ("x3,x2,id,x1,x0", "{3},{2},{id},{1},{0}"),
        (",0,1,2,3", "{id},{0},{1},{2},{3}"),
        ("utt_id,0,1,2,3,label", "{id},{0},{1},{2},{3},{n}"),
        (",File,speaker,dim_0,dim_1,dim_2,dim_3,seconds", "{n},{id},x,{0},{1},{2},{3},2.5"),
        ('\ufeff"";"V1";"V2";"V3";"V4"', '"{id}";{0};{1};{2};{3}'),
        ("0,1,2,3,4", "{id},{0},{1},{2},{3}"),
        (",V1,V2,V3,V4,V5", "{n},{id},{0},{1},{2},{3}"),
        ("speaker,wav_path,d0_mean,d1_mean,d2_mean,d3_mean,age", "ann,{id},{0},{1},{2},{3},3{n}"),
        ("id,snr,embedding", "{id},2.5,\"tensor([[{0}, {1},\n {2}, {3}]], device='cuda:0')\""),
        ("id,embedding", '{id},"[np.float32({0}), np.float32({1}), np.float32({2}), np.float32({3})]"'),
        ("id\ta\tb\tc\td", "{id}\t{0}\t{1}\t{2}\t{3}"),
        ("name,seconds,values[4]", "{id},30.5,{0} {1} {2} {3}"),
        ("speaker,wav,embedding", 'ann,{id},"{0},{1},{2},{3}"'),
        ("", "{id}\t{0},{1},{2},{3}"),
        ("id,embedding", '{id},"[{0} {1}\n {2} {3}]"'),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n\r\n"])
def test_csv(header, row, end):
    order = [1, 2, 0]
    rows = [row.format(*X[n], id=IDS[n], n=n) for n in order]
    Path("e.csv").write_bytes(end.join([header, *rows]).encode())
    assert_reads("e.csv", [IDS[n] for n in order], X[order])


def test_a_csv_row_that_counts_up_is_data():
    Path("e.csv").write_text("a,0,1,2\nb,3,4,5\n")
    assert_reads("e.csv", ["a", "b"], np.arange(6).reshape(2, 3))


@pytest.mark.parametrize(
    ("spec", "text", "message"),
    [
        ("ark:e", "-1.69e+00 0.5 2\n0.3 1 2\n", "seem to have no ids.*paste IDS e"),
        ("ark:e", "0 0.5 2\n0.3 1 2\n", "seem to have no ids"),
        ("csv:e", "0.1,0.5,2\n0.3,1,2\n", "seem to have no ids"),
        ("csv:e", "x0,x1,x2\n1,0.5,2\n3,1,2\n", "seem to have no ids"),
        ("ark:e", "a,0.5,2\nb,1,2\n", "found CSV; read it with csv:"),
        ("csv:e", "a,1,2\nb,1,2\nc,1,2,3\n", "line 3: expected 3 fields"),
        ("csv:e", "a,1,2\nb,1,2\nc,1,x\n", "line 3: .*'x'"),
        ("csv:e", "a,1,2\nb,x,2\n", "line 2: .*'x'"),
        ("csv:e", "a,x,2\nb,1,2\nc,1,2\n", "line 1: .*'x'"),
        ("csv:e", "id,x0,x1,x2\na,n/a,2,3\nb,1,2,3\n", "line 2: .*'n/a'"),
        ("csv:e", "a,1,2\nb,1,\n", "key 'b': holds NaN"),
        ("csv:e", "a;1,5;2\nb;1,5;2\n", "write decimals with a point"),
        ("csv:e", "a 1 2\nb 1 2\n", "read with ark:"),
        ("csv:e", "ann,bob,cy\n0.5,1.5,2\n0.25,1,2\n", "seem to have no ids"),
        ("csv:e", ",a/1.wav,b/1.wav\n0,1.5,2\n1,1,2\n", "transpose it"),
        ("csv:e", ",a1,a2,b1,b2,c1\n0,1.5,2,3,4,5\n1,1,2,3,4,5\n", "transpose it"),
        ("csv:e", "".join(f"u{n},0.5,1.5,{n // 4}\n" for n in range(8)), "last value is always a whole number"),
        ("csv:e", "id,a,b,c,y\n" + "".join(f"u{n},0.5,1.5,2.5,{n // 4}\n" for n in range(8)), "always a whole number"),
        ("csv:e", "id,start,end\na,0.5,2\nb,2,3.5\n", "under a header such as"),
        ("csv:e", "id,snr,pitch,vector\na,0.5,2,a.npy\nb,2,3.5,b.npy\n", "under a header such as"),
        ("ark:e", "utt_id 0 1 2 3\na 0.5 1 2 3\n", "no header row"),
        ("csv:e", "", "holds no vectors"),
    ],
)
def test_text_that_could_be_misread_is_refused(spec, text, message):
    Path("e").write_text(text)
    with pytest.raises(InputError, match=message):
        read_vectors(spec)


def test_the_advice_for_rows_without_ids_works_and_brackets_allow_any_id():
    np.savetxt("rows", X)
    Path("ids").write_text("\n".join(IDS))
    assert_reads("ark:paste ids rows |")
    Path("e.ark").write_text("1.5 [ 1 2 ]\n-2 [ 3 4 ]\n")
    assert read_vectors("e.ark").ids == ["1.5", "-2"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embeddings": X}, "holds the matrix 'embeddings' but no ids"),
        ({"X": X, "y": [0, 0, 1]}, "holds the matrix 'X' but no ids"),
        ({"ids": [b"a", b"b", b"c"], "before": X, "after": X}, "a matrix called 'data', found"),
        ({"ids": [b"a", b"b"], "data": X}, "a row for each of the 2 ids"),
        ({"ids": [b"a", b"b", b"\xff"], "data": X}, "not UTF-8"),
    ],
)
def test_arrays_that_make_no_table(arrays, message):
    np.savez("e.npz", **arrays)
    save_h5("e.h5", arrays)
    for name in ("e.npz", "e.h5"):
        with pytest.raises(InputError, match=message):
            read_vectors(name)


@pytest.mark.parametrize("spec", ["e.pkl", "ark:e.pkl", "e.npy", "e.npz"])
def test_pickles_are_refused_with_python_that_converts_them(spec):
    entries = dict(zip(IDS, X, strict=True))
    Path("e.pkl").write_bytes(pickle.dumps(entries))
    np.save("e.npy", entries)
    np.savez("e.npz", ids=np.array(IDS, object), data=X)
    with pytest.raises(InputError, match="never loaded") as refusal:
        read_vectors(spec)
    code = "\n".join(line.strip() for line in str(refusal.value).splitlines()[1:])
    subprocess.run([sys.executable, "-c", code], check=True)
    assert_reads("converted.npz")


@pytest.mark.parametrize("spec", ["emb/a.pt", "npz:emb/a.pt", "emb", "scp:echo a emb/a.pt |"])
def test_pytorch_files_are_refused(spec):
    Path("emb").mkdir()
    with zipfile.ZipFile("emb/a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({}))
    with pytest.raises(InputError, match=r"torch\.load\('emb/a\.pt'"):
        read_vectors(spec)


@pytest.mark.parametrize("block", [1, 1000])
@pytest.mark.parametrize("shape", [(2,), (3, 2)])
def test_an_hdf5_table_keeps_a_later_entrys_precision(monkeypatch, block, shape):
    monkeypatch.setattr(hdf5_tables, "_BLOCK", block)
    entries = {key: np.full(shape, 0.1, dtype) for key, dtype in zip("abcd", ["f4", "f4", "f8", "f4"], strict=True)}
    with table_writer("t.h5") as writer:
        for entry in entries.items():
            writer.write(*entry)
    for key, array in read_table("t.h5"):
        assert_array_equal(array, entries[key])
