"""Tables in every format: round trips, Kaldi's conventions, and files as other tools write them."""

import os
import struct
from pathlib import Path

import h5py
import kaldiio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from speakerbox.io import scanner
from speakerbox.io.tables import archives, hdf5_tables
from speakerbox.io.tables.access import (
    TableReader,
    read_counts,
    read_matrices,
    read_table,
    read_vectors,
    table_writer,
    write_vectors,
)
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job

pytestmark = pytest.mark.usefixtures("in_tmp")

EXACT = [
    ("t.ark", "t.ark"),
    ("ark,scp:t.ark,t.scp", "scp:t.scp"),
    ("t.scp", "t.scp"),
    ("t.ark.gz", "t.ark.gz"),
    ("ark:| gzip > t.gz", "ark:gunzip -c t.gz |"),
    ("h5:t", "h5:t"),
    ("h5:| cat > t", "h5:cat t |"),
    ("t.npz", "t.npz"),
]
TEXT = [("ark,t:t.ark", "t.ark"), ("ark,t,scp:t.ark,t.scp", "t.scp")]
NPY = [("t.npy", "t.npy"), ("npy:t.npy,list", "npy:t.npy,list")]
IDS = ["z", "007", "audio/file.wav", "话者", "1e3", "a,b", "x" * 300, "ids", "PKL", "[", "7"]


def random(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def write(spec, entries, **options):
    with table_writer(spec, **options) as writer:
        for key, array in entries.items():
            writer.write(key, array)


def assert_same(found, expected, rtol=0.0):
    found = dict(found)
    assert list(found) == list(expected)
    for key, array in expected.items():
        assert found[key].shape == array.shape
        assert found[key].flags.writeable
        assert_allclose(found[key], array, rtol=rtol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("specs", EXACT + TEXT + NPY, ids=str)
def test_vectors_round_trip(specs, dtype):
    x, text = random(len(IDS), 5, dtype=dtype), specs in TEXT
    write_vectors(specs[0], IDS, x)
    ids, data = read_vectors(specs[1])
    assert (ids, data.dtype) == (IDS, np.float32 if text else dtype)
    assert data.flags.writeable and data.flags.c_contiguous and data.flags.aligned
    assert_allclose(data, x, rtol=1e-6 * text)
    assert_same(read_table(specs[1]), dict(zip(IDS, data, strict=True)))


@pytest.mark.parametrize("width", [(), (3,)], ids=["vectors", "matrices"])
@pytest.mark.parametrize("specs", EXACT + TEXT, ids=str)
def test_entries_of_any_length_stream_split_and_seek(specs, width):
    entries = {
        key: random(length, *width) for key, length in zip(IDS, [2, 2, 2, 1, 900, 3, 1, 4, 4, 7, 2], strict=True)
    }
    rtol = 1e-6 * (specs in TEXT)
    write(specs[0], entries)
    for count in (1, 3, 13):
        parts = [entry for index in range(count) for entry in read_table(specs[1], Job(index + 1, count))]
        assert len(parts) == len(entries)
        assert_same(parts, entries, rtol)
    with TableReader(specs[1]) as reader:
        assert_same({key: reader[key] for key in IDS[::-1]}, {key: entries[key] for key in IDS[::-1]}, rtol)
        assert "absent" not in reader and reader.get("absent") is None
        with pytest.raises(InputError, match="no entry for 'absent'"):
            reader["absent"]


@pytest.mark.parametrize("specs", EXACT + TEXT, ids=str)
def test_empty_tables_and_empty_matrices(specs):
    write(specs[0], {})
    assert list(read_matrices(specs[1])) == []
    with pytest.raises(InputError, match="holds no vectors"):
        read_vectors(specs[1])
    write(specs[0], {"a": random(0, 3), "b": random(2, 3), "c": random(0, 0)})
    assert [(matrix.ndim, len(matrix)) for _, matrix in read_matrices(specs[1])] == [(2, 0), (2, 2), (2, 0)]


@given(data=st.data(), specs=st.sampled_from(EXACT[:2] + EXACT[5:6] + TEXT), block=st.integers(1, 200))
def test_any_ids_and_values_survive_any_block_size(data, specs, block):
    letters = st.characters(categories=["L", "N", "P", "S"])
    ids = data.draw(st.lists(st.text(letters, min_size=1).map("k{}".format), min_size=1, max_size=12, unique=True))
    values = st.floats(width=32, allow_nan=False, allow_infinity=False, allow_subnormal=False)
    x = data.draw(arrays(np.float32, (len(ids), data.draw(st.integers(1, 6))), elements=values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archives, "_BINARY_BLOCK", block)
        patch.setattr(archives, "_TEXT_BLOCK", block)
        write_vectors(specs[0], ids, x)
        found = read_vectors(specs[1])
    assert found.ids == ids
    assert_allclose(found.data, x, rtol=1e-6 * (specs in TEXT))


def test_values_that_look_like_records_are_values():
    lookalike = b"k \0BFV \4" + struct.pack("<i", 4) + b"abcd"
    x = np.frombuffer(lookalike * 50, np.float32).reshape(50, 4)
    write_vectors("t.ark", [f"u{i}" for i in range(50)], x)
    assert_array_equal(read_vectors("t.ark").data, x)


def test_records_larger_than_a_read_come_through_a_pipe(monkeypatch):
    monkeypatch.setattr(scanner, "_PIECE", 100)
    write("t.ark", entries := {"a": random(500, 7), "b": random(30, 7)})
    assert_same(read_matrices("ark:cat t.ark |"), entries)


@pytest.mark.parametrize("shapes", [[(4,)] * 9, [(4,)] * 7 + [(5,), (4,)], [(3, 2), (9, 2), (1, 2)] * 3])
def test_hdf5_is_written_and_read_in_blocks(monkeypatch, shapes):
    monkeypatch.setattr(hdf5_tables, "_BLOCK", 40)
    write("t.h5", entries := {f"a/{i}": random(*shape) + i for i, shape in enumerate(shapes)})
    assert_same(read_table("t.h5"), entries)
    with h5py.File("t.h5") as file:
        assert list(file["ids"].asstr()) == list(entries)
        assert set(file) == ({"ids", "data"} if len(set(shapes)) == 1 else {"ids", "data", "offsets"})


def test_joined_archives_may_mix_text_float_and_double():
    x = np.arange(18.0).reshape(9, 2)
    write_vectors("a.ark", "abc", x[:3].astype(np.float32))
    write_vectors("ark,t:b.ark", "def", x[3:6])
    write_vectors("c.ark", "ghi", x[6:] + 1e-12)
    x[6:] += 1e-12
    ids, data = read_vectors("ark:cat a.ark b.ark c.ark |")
    assert ids == list("abcdefghi")
    assert_array_equal(data, x)


@pytest.mark.parametrize(
    "text",
    [
        "a  [ 0 0.5 ]\nb  [ 1e-05 0.5 ]\nc  [ 3 -4 ]\n",  # kaldiio takes these for integers
        "\n\na [ 0 0.5 ]\n\n b [ 1e-05 0.5 ]\n\nc [ 3 -4 ]\n\n",  # and a blank line for part of a key
        "\ufeffa\t[0\t.5]\r\nb\t[1E-5   +0.5]  \r\nc\t[3. -4]",
        "a 0 0.5\nb 1e-05 0.5\r\nc 3 -4",
        "a [\n 0 0.5 ]\nb [\n 1e-05 0.5\n]\nc [ 3 -4 ]\n",
    ],
)
def test_text_archives_as_people_write_them(text):
    Path("t.ark").write_bytes(text.encode())
    ids, data = read_vectors("t.ark")
    assert ids == ["a", "b", "c"]
    assert_array_equal(data, np.float32([[0, 0.5], [1e-5, 0.5], [3, -4]]))


def test_integers_in_text_and_binary():
    Path("text.ark").write_bytes(b"spk1 12 \nspk2 3")
    Path("binary.ark").write_bytes(b"spk1 \0B\4\x0c\0\0\0spk2 \0B\4\3\0\0\0")
    assert read_counts("text.ark") == read_counts("binary.ark") == {"spk1": 12, "spk2": 3}
    kaldiio.save_ark("list.ark", entries := {"a": np.int32([4, 0, -1]), "b": np.int32([7])})
    assert_same(read_table("list.ark"), entries)
    with pytest.raises(InputError, match="key 'a': expected one positive integer"):
        read_counts("list.ark")


@pytest.mark.parametrize("method", [2, 3, 5], ids=["CM", "CM2", "CM3"])
def test_compressed_matrices_decode_as_in_kaldiio(method):
    kaldiio.save_ark("t.ark", {"a": random(300, 5), "b": random(9, 5)}, compression_method=method)
    for (_, ours), (_, theirs) in zip(read_matrices("t.ark"), kaldiio.load_ark("t.ark"), strict=True):
        assert ours.dtype == np.float32 and ours.flags.c_contiguous and ours.flags.writeable
        assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("options", ["ark,s,cs", "o,ark", "ark,b,bg", "ns,ncs,no,np,ark", "t,ark,p"])
def test_read_options(options):
    write_vectors("ark,b,f,nf:t", ["b", "a"], np.eye(2))
    assert read_vectors(f"{options}:t").ids == ["b", "a"]


@pytest.mark.parametrize("text", ["", ",t"])
def test_scp_in_any_order_over_many_files(text):
    x, lines = random(140, 3), []
    os.mkdir("a b,c")
    for i in range(70):
        write_vectors(f"ark,scp{text}:a b,c/{i}.ark,part.scp", [f"u{i}", f"u{i + 70}"], x[i::70])
        lines += Path("part.scp").read_text().splitlines()
    Path("all.scp").write_text("\r\n".join(lines[::2] + lines[1::2]))
    assert_allclose(read_vectors("all.scp").data, x, rtol=1e-6)


def test_scp_ranges_include_both_ends():
    write("ark,scp:t.ark,t.scp", {"m": (m := random(10, 4))})
    cuts = {"0:2": m[:3], "2:2,1:3": m[2:3, 1:], ":,0:1": m[:, :2], "8:12": m[8:]}
    Path("cut.scp").write_text("".join(f"{span} t.ark:2[{span}]\n" for span in cuts))
    assert_same(read_matrices("cut.scp"), cuts)
    for span in ("8:13", "10:11", "3:2", "0:1,0:4", "1", "-1:2"):
        Path("cut.scp").write_text(f"m t.ark:2[{span}]\n")
        with pytest.raises(InputError, match=r"key 'm'.*range"):
            list(read_matrices("cut.scp"))


def test_writing_to_scp_alone_follows_an_existing_scp():
    Path("out.scp").write_text("a a.vec\nb | gzip > b.gz\n")
    write_vectors("scp,p:out.scp", "abc", x := random(3, 2))
    Path("in.scp").write_text("a a.vec\nb gunzip -c b.gz |\n")
    assert_array_equal(read_vectors("in.scp").data, x[:2])
    with pytest.raises(InputError, match="no line says where to write 'c'"):
        write_vectors("scp:out.scp", "abc", x)


def test_option_p_skips_bad_scp_entries_and_keeps_an_archives_good_start(caplog):
    write_vectors("ark,scp:t.ark,t.scp", "abc", x := random(3, 2))
    Path("t.scp").write_text(Path("t.scp").read_text().replace("b t.ark", "b absent.ark"))
    assert_array_equal(read_vectors("scp,p:t.scp").data, x[::2])
    assert [key for key, _ in read_table("scp,p:t.scp")] == ["a", "c"]
    assert read_vectors("ark,p:head -c -1 t.ark |").ids == ["a", "b"]
    assert "key 'b'" in caplog.text and "key 'c'" in caplog.text


def test_embeddings_as_numpy_users_save_them():
    x, ids = random(3, 4).astype(np.float16), ["7", "b/c", "é"]
    np.save("e.npy", np.asfortranarray(x))
    np.save("batch.npy", x[:, None].astype(">f4"))
    Path("e.ids").write_bytes("\ufeffutt_id\r\n7\r\nb/c\r\né\r\n".encode())
    Path("utt2spk").write_bytes("7 x\nb/c x\né y\n".encode())
    np.savez("pair.npz", embeddings=x, ids=ids, speakers=["x", "x", "y"])
    np.savez_compressed("bytes.npz", np.char.encode(ids), x)
    np.savez("each.npz", **dict(zip(ids, x[:, None], strict=True)))
    for spec in ("e.npy", "npy:batch.npy,utt2spk", "pair.npz", "bytes.npz", "each.npz"):
        found = read_vectors(spec)
        assert (found.ids, found.data.dtype) == (ids, np.float32)
        assert_array_equal(found.data, x)


def test_copy_commands(run):
    assert (
        run("copy-vector", "ark:-", "ark,t:-", input="a [ 0 0.5 ]\nb [1e-5]").stdout == "a  [ 0 0.5 ]\nb  [ 1e-05 ]\n"
    )
    run("copy-feats", "-", "t.h5", input="a [\n1 2\n3 4 ]\nb [\n5 6 ]")
    assert run("copy-feats", "--job=1/2", "t.h5", "ark,t:-").stdout == "a  [\n  1 2 \n  3 4 ]\n"
    run("copy-feats", "--compress", "t.h5", "t.ark")
    assert b"CM2 " in Path("t.ark").read_bytes()
    assert_same(read_matrices("t.ark"), dict(read_matrices("t.h5")), rtol=1e-4)
    assert "expected a vector, found a 2 x 2 matrix" in run("copy-vector", "t.h5", "out.ark", ok=False).stderr
    assert "holds no entries" in run("copy-feats", "ark:true |", "out.ark", ok=False).stderr
    assert not os.path.exists("out.ark")
