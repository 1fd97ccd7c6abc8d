"""Vectors of the wrong size or scale, odd ids and every kind of table, across the commands."""

from pathlib import Path

import numpy as np
import pytest

from speakerbox import (
    read_vectors,
    write_vectors,
)

pytestmark = [pytest.mark.usefixtures("in_small_corpus"), pytest.mark.filterwarnings("error::RuntimeWarning")]


def change_dev(change):
    ids, x = read_vectors("dev.ark")
    write_vectors("dev.ark", ids, change(x))


@pytest.mark.parametrize(
    "line",
    [
        "whiten --transform=white.h5 dev.ark out.ark",
        "plda-train --transform=white.h5 dev.ark dev.utt2spk out",
        "plda-self-train --adapt=plda.h5 dev.ark out",
        "similarity-update plda.h5 dev.ark similarity.h5 out",
        "kmeans-cluster --classes=2 --transform=white.h5 dev.ark out",
        "cosine-score --cohort=dev.ark --cohort-top=9 eval.ark eval.ark key out",
    ],
)
def test_wrong_dimensions_give_one_line_that_names_the_file(run, line):
    change_dev(lambda x: x[:, :7])
    (message,) = run(*line.split(), ok=False).stderr.splitlines()
    assert all(word in message for word in ("7", "12", "dimensions", "dev.ark"))


@pytest.mark.parametrize(("scale", "message"), [(1e30, "scale the vectors down"), (1e-25, "scale the vectors up")])
@pytest.mark.parametrize(
    "line",
    [
        "whiten --transform=white.h5 dev.ark out.ark",
        "plda-self-train dev.ark out",
        "kmeans-cluster --classes=5 dev.ark out",
        "plda-score --cohort=dev.ark plda.h5 eval.ark eval.ark key out",
    ],
)
def test_scales_beyond_single_precision_are_refused(run, line, scale, message):
    change_dev(lambda x: x * np.float32(scale))
    stderr = run(*line.split(), ok=False).stderr
    assert "dev.ark: " in stderr and message in stderr


@pytest.mark.parametrize(("value", "fault"), [(0, "only zeros"), (np.nan, "NaN"), (-np.inf, "NaN or infinity")])
@pytest.mark.parametrize(
    "line",
    [
        "whiten --transform=white.h5 {} ark,t:-",
        "plda-train {} dev.utt2spk -",
        "kmeans-cluster --classes=5 {} -",
        "ap-cluster {} -",
        "plda-score --cohort={} plda.h5 eval.ark eval.ark key -",
    ],
)
def test_vectors_without_evidence_are_refused_by_name_or_skipped(run, line, value, fault):
    ids, x = read_vectors("dev.ark")
    np.savez("bad.npz", ids=["lost", *ids[:9], "failed", *ids[9:]], x=np.insert(x, [0, 9], value, axis=0))
    (message,) = run(*line.format("bad.npz").split(), ok=False).stderr.splitlines()
    assert all(words in message for words in ("bad.npz: 2 of the 202 vectors", fault, "lost, failed", "--skip-bad"))
    skipping = run(*line.format("bad.npz").split(), "--skip-bad")
    assert "lost, failed; skipped 2" in skipping.stderr
    assert skipping.stdout_bytes == run(*line.format("dev.ark").split()).stdout_bytes


@pytest.mark.parametrize("job", ["--job=1/1", "--job=2/2"])
def test_copy_vector_keeps_zeros_unless_it_skips_bad_vectors(run, job):
    Path("v.ark").write_text("a [ 1 0 ]\nb [ 1 2 ]\nc [ 1 3 ]\nsilent [ 0 0 ]\nlost [ nan 1 ]\nd [ 1e-30 0 ]\n")
    assert "'lost': holds NaN" in run("copy-vector", job, "v.ark", "out.ark", ok=False).stderr
    assert "skipped 2" in run("copy-vector", job, "--skip-bad", "v.ark", "out.ark").stderr
    assert read_vectors("out.ark").ids == (list("abcd") if job == "--job=1/1" else ["d"])
    assert run("copy-vector", "ark:grep silent v.ark |", "ark,t:-").stdout == "silent  [ 0 0 ]\n"


ODD_IDS = ["007", "7", "1e3", "nan", "a/b.wav", "naïve", "說話", "x:12", "#1", "a,b", "-1", "$(id)", "%s", "target"]


@pytest.mark.parametrize(
    "table",
    [
        ("x.h5", "h5:x.h5"),
        ("x.npy", "x.npy"),
        ("x.npz", "x.npz"),
        ("ark,scp:x.ark,x.scp", "scp:x.scp"),
        ("ark,t:| gzip >x.gz", "ark,s,cs:gunzip -c x.gz |"),
    ],
    ids=lambda table: table[0],
)
def test_the_main_job_with_odd_ids_and_every_kind_of_table(run, table):
    def main_job(vectors, trials):
        run("plda-self-train", "--preset", "paper", "--rounds=1", vectors, "model.h5")
        return run("plda-score", "model.h5", vectors, vectors, "-", "-", input=trials).stdout.split()

    def pairs(ids):
        return "".join(f"{ids[20]} {name}\n" for name in ids[:20])

    ids, x = read_vectors("dev.ark")
    odd = ODD_IDS + ids[len(ODD_IDS) :]
    write_vectors(table[0], odd, x)
    plain, found = main_job("dev.ark", pairs(ids)), main_job(table[1], pairs(odd))
    assert found[1::3] == odd[:20]
    np.testing.assert_allclose(np.double(found[2::3]), np.double(plain[2::3]), atol=1e-3)
