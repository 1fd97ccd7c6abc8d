"""Every kind of HDF5 file, as an earlier release wrote it, still opens with the same values.

`python tests/io/test_stored_files.py` writes the fixtures that are missing. Existing ones are never written again:
a new layout gets a new version, and a new file beside the old one.
"""

import dataclasses
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from speakerbox.corpora.challenge.trials import ChallengeKey
from speakerbox.ehu.logistic import LinearModels
from speakerbox.ehu.network import Networks
from speakerbox.ehu.within import Within
from speakerbox.evaluation.calibration import Calibration
from speakerbox.features.tandem import Tandem, TandemStats
from speakerbox.io import hdf5
from speakerbox.io.models import ivector_models, similarity, speaker_models
from speakerbox.io.models import plda as models
from speakerbox.io.tables import access as tables
from speakerbox.io.tables import posteriors
from speakerbox.ivectors.baum_welch import Statistics
from speakerbox.ivectors.extractor import Extractor, ExtractorAccumulator
from speakerbox.ivectors.gmm import Gmm, GmmAccumulator
from speakerbox.plda.model import Plda
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.selftrain.factors import Factors, Metric
from speakerbox.selftrain.state import State
from speakerbox.selftrain.units import Units
from speakerbox.vectors.neighbours import NeighbourPart
from speakerbox.vectors.partition import Partition
from speakerbox.vectors.similarity import Similarity
from speakerbox.vectors.transform import Transform
from speakerbox.workflows.ivectors import train_resumably
from speakerbox.workflows.training import Share

pytestmark = pytest.mark.usefixtures("in_tmp")

FIXTURES = Path(__file__).parents[1] / "fixtures"


def ramp(*shape, dtype=np.float64):
    """0.25, 0.5, 0.75 and so on: exact in any precision, and different if transposed."""
    return (np.arange(1, np.prod(shape) + 1).reshape(shape) / 4).astype(dtype)


IDS = ["a/1", "é"]
UTF8_IDS = np.char.encode(IDS)
TRANSFORM = Transform(ramp(3), ramp(3, 2))
DIAGONAL = Gmm(np.array([0.25, 0.75]), ramp(2, 2), ramp(2, 2) + 1)
UBM = Gmm(DIAGONAL.weights, DIAGONAL.means, np.array([[[2, 0.5], [0.5, 1]]] * 2), DIAGONAL)
EXTRACTOR = Extractor(UBM, ramp(2, 2, 3, dtype=np.float32))
EACH = np.int32([0, 1])
STATE = State(
    Units(TRANSFORM, True, ramp(2, 2), ramp(2), -EACH, EACH, EACH, EACH, ramp(2, 1)),
    *(ramp(2), ramp(2, 2), EACH, Metric(ramp(2, 2), ramp(2)), Factors(ramp(2, 2), ramp(2), 0.125)),
    *(Partition(EACH[:, None]), True, 0.25, ramp(2, 2), 1.5, True, 3, 2, False),
)


def plain(kind, value):
    return value, lambda path: hdf5.save(path, kind, value), lambda path: hdf5.load(path, kind, type(value))


def through(write, read, value):
    return value, lambda path: write(path, value), read


def accumulator(value, model):
    return (
        value,
        lambda path: ivector_models.write_accumulator(path, value, model),
        lambda path: ivector_models.sum_accumulators([path], type(value), model),
    )


def checkpoint(model):
    """Training that is interrupted in its second step, and training that takes up from there."""

    def train(path, start, step):
        train_resumably(path.removesuffix(".h5"), type(model), "setup", start, step, 2)

    def first_step_only(current, iteration):
        if iteration == 2:
            raise KeyboardInterrupt
        return current

    def write(path):
        with pytest.raises(KeyboardInterrupt):
            train(path, lambda: model, first_step_only)
        Path(path).with_suffix(".checkpoint").rename(path)

    def read(path):
        steps = {}
        shutil.copy(path, "resumed.checkpoint")
        train("resumed.h5", pytest.fail, lambda current, iteration: steps.setdefault(iteration, current))
        assert list(steps) == [2]
        return steps[2]

    return model, write, read


def write_matrices(path, entries):
    with tables.table_writer(path) as writer:
        for key, matrix in entries:
            writer.write(key, matrix)


def speakers(linear, networks):
    value = speaker_models.SpeakerModels(UTF8_IDS, TRANSFORM, linear, networks)
    return through(speaker_models.write_speaker_models, speaker_models.read_speaker_models, value)


# name: (the value, how the product writes it, how the product reads it)
CASES = {
    "table.vectors": through(
        lambda path, value: tables.write_vectors(path, *value), tables.read_vectors, (IDS, ramp(2, 3, dtype=np.float32))
    ),
    "table.matrices": through(
        write_matrices, lambda path: list(tables.read_matrices(path)), [("a/1", ramp(3, 2)), ("é", -ramp(1, 2))]
    ),
    "transform": through(models.write_transform, models.read_transform, TRANSFORM),
    "plda": through(
        models.write_plda, models.read_plda, Plda(TRANSFORM, ramp(2), ramp(2, 2), ramp(2)[::-1], False, 2.5)
    ),
    "similarity": through(
        lambda path, value: similarity.write_similarity(path, *value),
        similarity.read_similarity,
        (IDS, Similarity(ramp(2, 3), ramp(2))),
    ),
    "neighbours": plain("neighbours", NeighbourPart(1, 2, 2, np.array([0, 1]), np.array([[1 << 61 | 1], [1 << 61]]))),
    "clusters": plain("clusters", STATE),
    "share": plain("share", Share(1, 2, 2.5, ramp(2, 3, dtype=np.float32), np.int32([[1, 0, 1], [0, 1, 0]]))),
    "calibration": plain("calibration", Calibration(ramp(2), -1.5)),
    "calibration.durations": plain("calibration", Calibration(ramp(2), -1.5, ramp(2, 3), ramp(2, 2))),
    "within-covariance": plain("within-covariance", Within(UBM.covariances[0])),
    "speaker-models.linear": speakers(LinearModels(ramp(2, 2), ramp(2)), None),
    "speaker-models.networks": speakers(None, Networks(ramp(2, 3, 2), ramp(2, 3), -ramp(2, 3), ramp(2))),
    "challenge-key": plain(
        "challenge-key", ChallengeKey(UTF8_IDS, UTF8_IDS[::-1], np.eye(2, dtype=bool), np.uint8([[0, 1], [2, 0]]))
    ),
    "tandem": through(posteriors.write_tandem, posteriors.read_tandem, Tandem(ramp(3), ramp(3, 2), True)),
    "tandem-stats": through(
        posteriors.write_tandem_stats, posteriors.read_tandem_stats, TandemStats(7, ramp(2), ramp(2, 2))
    ),
    "ubm": through(ivector_models.write_model, ivector_models.read_ubm, UBM),
    "ubm-accumulator": accumulator(GmmAccumulator(ramp(2), ramp(2, 2), ramp(2, 2) + 1, -3.5), DIAGONAL),
    "ubm-checkpoint": checkpoint(DIAGONAL),
    "baum-welch-statistics": through(
        lambda path, value: ivector_models.write_statistics(path, UBM, value),
        lambda path: list(ivector_models.read_statistics(path, UBM, Job())),
        [Statistics(ramp(2, 2, dtype=np.float32), ramp(2, 2, 2, dtype=np.float32), IDS)],
    ),
    "ivector-extractor": through(ivector_models.write_model, ivector_models.read_extractor, EXTRACTOR),
    "extractor-accumulator": accumulator(
        ExtractorAccumulator(ramp(2), ramp(2, 6), ramp(3, 4), ramp(6), 5, 1.5), EXTRACTOR
    ),
    "ivector-extractor-checkpoint": checkpoint(EXTRACTOR),
}


def current_file(name):
    return FIXTURES / f"{name}.v{hdf5.VERSIONS[name.partition('.')[0]]}.h5"


def assert_same(found, expected):
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected)
        for field in dataclasses.fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, list | tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, np.ndarray):
        assert_array_equal(found, expected, strict=True)
    else:
        assert found == expected


def test_every_kind_has_a_fixture_and_a_documented_layout():
    assert {name.partition(".")[0] for name in CASES} == set(hdf5.VERSIONS)
    assert all(current_file(name).is_file() for name in CASES)
    manual = (FIXTURES.parents[1] / "docs/formats.md").read_text(encoding="utf-8")
    for path in map(current_file, CASES):
        with h5py.File(path) as file:
            kind = hdf5.attribute(file, "kind")
            rows = [line for line in manual.splitlines() if line.startswith(f"| `{kind}` | {hdf5.VERSIONS[kind]} |")]
            assert len(rows) == 1, kind
            if not kind.endswith("checkpoint"):  # those refer to their model's row
                assert not [name for name in {*file, *file.attrs} - {"kind", "version"} if f"`{name}" not in rows[0]]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.h5")), ids=lambda path: path.name)
def test_stored_files_open_with_their_values(path):
    value, _, read = CASES[path.stem.rpartition(".v")[0]]
    assert_same(read(str(path)), value)


@pytest.mark.parametrize("name", CASES)
def test_new_files_read_back(name):
    value, write, read = CASES[name]
    write("new.h5")
    assert_same(read("new.h5"), value)


@pytest.mark.parametrize("name", CASES)
def test_other_kinds_later_versions_and_cut_files_are_refused(name):
    read, content = CASES[name][2], current_file(name).read_bytes()
    other = "calibration" if name == "transform" else "transform"
    with pytest.raises(InputError, match=f"expected a {name.partition('.')[0]} file, found a {other} file"):
        read(str(current_file(other)))
    Path("bad.h5").write_bytes(content)
    with h5py.File("bad.h5", "r+") as file:
        file.attrs["version"] += 1
    with pytest.raises(InputError, match=r"format version \d+ is later than \d+; upgrade"):
        read("bad.h5")
    Path("bad.h5").write_bytes(content[:-20])
    with pytest.raises(InputError, match="not a whole HDF5 file"):
        read("bad.h5")


@pytest.mark.parametrize("name", CASES)
def test_a_missing_part_is_never_a_traceback(name):
    with h5py.File(current_file(name)) as file:
        datasets = [key for key, item in file.items() if isinstance(item, h5py.Dataset)]
    for key in set(datasets) - {{"transform": "matrix", "clusters": "within", "share": "index"}.get(name)}:  # optional
        shutil.copy(current_file(name), "bad.h5")
        with h5py.File("bad.h5", "r+") as file:
            del file[key]
        with pytest.raises(InputError, match=r"^(bad.h5|resumed.checkpoint)"):
            CASES[name][2]("bad.h5")


@pytest.mark.parametrize("name", CASES)
def test_every_byte_of_a_new_file_is_under_a_checksum(name):
    CASES[name][1]("new.h5")
    content, unchecked = Path("new.h5").read_bytes(), []
    assert content[8] == 3 and b"GCOL" not in content and b"TREE" not in content  # no heap and no old index
    with h5py.File("new.h5") as file:
        file.visititems(lambda key, item: None if getattr(item, "fletcher32", True) else unchecked.append(key))
    assert not unchecked


@pytest.mark.parametrize("name", CASES)
def test_no_changed_byte_changes_the_result(name):
    """A seeded sample of the bytes, or all of them if SPEAKERBOX_EVERY_BYTE is set."""
    value, write, read = CASES[name]
    write("new.h5")
    content, rng, refused = Path("new.h5").read_bytes(), np.random.default_rng(0), 0
    for place in rng.permutation(len(content))[: None if os.environ.get("SPEAKERBOX_EVERY_BYTE") else 80]:
        damaged = bytearray(content)
        damaged[place] ^= int(rng.integers(1, 256))
        Path("bad.h5").write_bytes(damaged)
        try:
            found = read("bad.h5")
        except InputError as error:
            assert str(error).startswith(("bad.h5", "resumed.checkpoint"))
            refused += 1
        else:
            assert_same(found, value)
    assert refused


def test_damage_is_found_in_every_chunk_of_a_large_table():
    x = np.random.default_rng(0).standard_normal((3000, 100), np.float32)
    tables.write_vectors("in.ark", [f"u{i}" for i in range(len(x))], x)
    tables.copy_table("in.ark", "big.h5", ndim=1)
    content = Path("big.h5").read_bytes()
    for row in range(0, len(x), 299):
        Path("bad.h5").write_bytes(content.replace(x[row].tobytes(), np.nextafter(x[row], 9).tobytes()))
        with pytest.raises(InputError, match=r"bad\.h5: a damaged table file: its values do not match their checksum"):
            tables.read_vectors("bad.h5")


def test_a_damaged_string_heap_in_an_old_file_is_no_hang():
    """In a process of its own, since no signal would end the library's loop."""
    code = f"""
from pathlib import Path
from speakerbox import InputError, read_vectors
content = Path({str(FIXTURES / "table.vectors.v1.h5")!r}).read_bytes()
for place in range(content.index(b"GCOL"), content.index(b"GCOL") + 112):
    for byte in 0, 1, 16, 255:
        Path("bad.h5").write_bytes(content[:place] + bytes([byte]) + content[place + 1 :])
        try:
            read_vectors("bad.h5")
        except InputError as error:
            print(error)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=60)
    assert "the sizes of its strings do not add up" in result.stdout


@pytest.mark.parametrize(("mode", "libver"), [("r", None), ("r+", None), ("w", None), ("w", "latest")])
def test_a_file_that_this_process_has_open_is_read(mode, libver):
    tables.write_vectors("open.h5", IDS, ramp(2, 3))
    with h5py.File("open.h5", mode, libver=libver) as file:
        if mode == "w":
            file["ids"], file["data"] = IDS, ramp(2, 3)
        assert_same(tables.read_vectors("open.h5"), (IDS, ramp(2, 3)))
        assert file["data"].shape == (2, 3)


def test_many_processes_read_one_file_without_locks():
    """Each reader holds the file open until all have it, while we hold the lock that HDF5 would ask for."""
    shutil.copy(current_file("table.vectors"), "shared.h5")
    code = "from speakerbox.io.tables.access import TableReader; t = TableReader('shared.h5'); print(flush=True)"
    code += "; input(); print(t['a/1'])"
    with open("shared.h5", "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        readers = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(6)]
        assert [reader.stdout.readline() for reader in readers] == ["\n"] * 6
        tables.write_vectors("shared.h5", IDS, np.zeros((2, 3)))  # a new file of that name does not disturb them
        assert [reader.communicate("\n")[0] for reader in readers] == ["[0.25 0.5  0.75]\n"] * 6


if __name__ == "__main__":
    for name, (_, write, _) in CASES.items():
        if not current_file(name).exists():
            write(str(current_file(name)))
