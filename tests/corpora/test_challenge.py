import bz2
import csv
import gzip
import shutil
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

from speakerbox.cli import speakerbox
from speakerbox.corpora.challenge.layout import KEY, LABELS, MODELS, prepare
from speakerbox.io.tables.access import read_vectors

SIZES = "--dim=6 --dev-vectors=60 --dev-speakers=12 --eval-vectors=20 --eval-speakers=4 --test-vectors=25"
DEV = "dev_ivectors.csv"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("challenge")
    assert (
        not CliRunner()
        .invoke(speakerbox, ["simulate", "--layout=challenge", *SIZES.split(), f"{folder}/nist"])
        .exit_code
    )
    prepare(folder / "nist", folder / "data")
    return folder


@pytest.fixture
def corpus(clean, tmp_path):
    return shutil.copytree(clean / "nist", tmp_path / "nist")


def rows(path):
    return [line.split() for line in path.read_text().splitlines()]


def edit(path, change):
    path.write_bytes("".join(f"{line}\n" for line in change(path.read_text().splitlines())).encode())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".h5"}


def test_vectors_are_those_that_the_csv_module_reads(clean):
    with open(clean / "nist" / DEV) as file:
        records = list(csv.DictReader(file))
    ids, data = read_vectors(clean / "data/dev.ark")
    assert ids == [record["ivectorid"] for record in records]
    assert np.array_equal(data, np.array([record["values[6]"].split() for record in records], np.float32))
    assert [float(row[1]) for row in rows(clean / "data/dev.utt2dur")] == [float(r["duration_secs"]) for r in records]


def test_the_key_is_split_into_its_subsets(clean):
    released = rows(clean / "nist" / KEY)[1:]
    assert rows(clean / "data/trials") == sorted(row[:2] for row in released) and len(released) == 4 * 25
    for subset in ("prog", "eval"):
        assert rows(clean / f"data/key.{subset}") == [row[:3] for row in released if row[3] == subset]


def test_multiple_enrolment_follows_the_paper(clean):
    speakers = {model: sorted(names) for model, *names in rows(clean / "data/model.spk2utt")}
    assert rows(clean / "data/multiple.spk2utt") == [[model, *names[:4]] for model, names in speakers.items()]
    key = rows(clean / "data/multiple.key")
    assert len(key) == 4 * (20 - 4) and not any(test in speakers[model][:4] for model, test, _ in key)
    assert [row[:2] for row in key if row[2] == "target"] == [[model, names[4]] for model, names in speakers.items()]


VARIANTS = {
    "crlf and bom": lambda lines: ["\ufeff" + lines[0] + "\r", *(line + "\r" for line in lines[1:])],
    "title and blanks": lambda lines: ["The 2014 challenge", "", *lines[:3], "", *lines[3:], ""],
    "semicolons": lambda lines: [line.replace(",", ";") for line in lines],
    "tabs": lambda lines: [line.replace(",", "\t") for line in lines],
    "upper-case header": lambda lines: [lines[0].upper(), *lines[1:]],
    "quoted": lambda lines: [",".join(f'"{field}"' for field in line.replace("\t", ",").split(",")) for line in lines],
    "columns reversed": lambda lines: [",".join(line.split(",")[::-1]) for line in lines],
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(clean, corpus, tmp_path, variant):
    for path in corpus.iterdir():
        edit(path, VARIANTS[variant])
    prepare(corpus, tmp_path / "data")
    assert contents(tmp_path / "data") == contents(clean / "data")


def test_a_nested_gzipped_copy_with_a_shuffled_headerless_key(clean, corpus, tmp_path):
    edit(corpus / KEY, lambda lines: lines[:0:-1])
    for path in list(corpus.iterdir()):
        path.with_name(f"{path.name.upper()}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    prepare(tmp_path, tmp_path / "data")
    assert contents(tmp_path / "data") == contents(clean / "data")


def test_key_and_labels_are_optional_and_old_ones_do_not_linger(clean, corpus, tmp_path):
    data = shutil.copytree(clean / "data", tmp_path / "data")
    (corpus / KEY).unlink(), (corpus / LABELS).unlink()
    prepare(corpus, data)
    assert (data / "trials").exists() and not [*data.glob("key*"), *data.glob("dev.utt2spk")]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (DEV, lambda lines: lines[1:], "expected a header row"),
        (DEV, lambda lines: lines[:1], "no rows"),
        (DEV, lambda lines: [*lines, lines[1]], "line 62: duplicate id"),
        (DEV, lambda lines: [*lines, "new,3,1 2"], "line 62: 'new' has 2 values"),
        (DEV, lambda lines: [*lines, "new,3,1 2 3 nan 5 6"], "line 62: expected a finite number, found 'nan'"),
        (DEV, lambda lines: [*lines, "new,3,1,2,3,4,5,6"], "line 62: expected '<ivectorid>"),
        (DEV, lambda lines: [*lines, "new,0,1 2 3 4 5 6"], "line 62: expected a positive duration"),
        ("test_ivectors.csv", lambda lines: [lines[0], "new,3,1 2"], "2 dimensions, but the development set has 6"),
        (MODELS, lambda lines: [*lines, "m9,ghost"], "line 6: 'ghost' is not a model vector"),
        (MODELS, lambda lines: lines[:-1], "5 model vectors belong to no speaker"),
        (LABELS, lambda lines: lines[:-2], "no speaker for 2"),
        (KEY, lambda lines: lines[:-3], "3 trials are missing"),
        (KEY, lambda lines: [*lines, lines[1]], "1 trials are listed more than once"),
        (KEY, lambda lines: [*lines, "m0000\tghost\ttarget\teval"], "1 of its tests are not in the corpus: ghost"),
        (KEY, lambda lines: [*lines, "m0000\tghost\tmaybe\teval"], "line 102"),
    ],
)
def test_bad_files_are_named_and_nothing_is_written(run, corpus, tmp_path, name, change, message):
    edit(corpus / name, change)
    error = run("challenge-prepare", corpus, tmp_path / "data", ok=False).stderr
    assert name in error and message in error and not (tmp_path / "data").exists()


def test_subsets_are_measured_apart_and_a_third_is_left_out(run, corpus, tmp_path):
    edit(corpus / KEY, lambda lines: [line[:-4] + "none" if n % 7 == 1 else line for n, line in enumerate(lines)])
    assert "15 trials are in neither" in run("challenge-prepare", corpus, tmp_path / "data").stderr
    # Right on prog, and on eval but for one missed target; wrong on all the rest.
    key = rows(corpus / KEY)[1:]
    scores = {(m, t): int((label == "target") == (subset != "none")) for m, t, label, subset in key}
    scores[next((m, t) for m, t, *rest in key if rest == ["target", "eval"])] = -1
    (tmp_path / "scores").write_text("".join(f"{m} {t} {s}\n" for (m, t), s in reversed(scores.items())))
    _, prog, evaluation = run("challenge-eval", tmp_path / "scores", tmp_path / "data/key.h5").stdout.splitlines()
    assert prog == "prog 0.0000 0.00"
    assert evaluation.startswith(f"eval {1 / Counter(tuple(row[2:]) for row in key)['target', 'eval']:.4f} ")


def test_a_submission_is_sorted_as_strings(run, tmp_path):
    lines = ["m2 b 1", "m10 a -2.5", "m2 B 3", "m10 b 4", "m2 a 0.1234567", "m10 B 6"]
    run("challenge-submit", "-", tmp_path / "s.txt.bz2", input="\n".join(lines))
    text = bz2.decompress((tmp_path / "s.txt.bz2").read_bytes())
    assert text == b"6.000000\n-2.500000\n4.000000\n3.000000\n0.123457\n1.000000\n"
    for faulty in (lines[1:], [lines[1], *lines[1:]]):
        assert "lack or repeat" in run("challenge-submit", "-", "-", input="\n".join(faulty), ok=False).stderr


def test_a_failed_write_changes_nothing(clean, corpus, tmp_path, run):
    data = shutil.copytree(clean / "data", tmp_path / "data")
    (data / "sizes").chmod(0o444)  # the last to be written
    (corpus / KEY).unlink()
    edit(corpus / DEV, lambda lines: [lines[0], *lines[:0:-1]])
    assert "read-only" in run("challenge-prepare", corpus, data, ok=False).stderr
    assert contents(data) == contents(clean / "data")
