import bz2
import csv
import os

import numpy as np
import pytest
from recipe_helpers import AWKWARD, run_sh

SIZES = "--dim=24 --dev-vectors=400 --dev-speakers=50 --eval-vectors=100 --eval-speakers=20 --test-vectors=60"
OPTIONS = ("--recipe", "ivector-challenge", "--rounds=2", "--neighbours=2", "--classes=5000")


@pytest.fixture(scope="module")
def exp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("challenge") / AWKWARD
    assert "simulated stand-in" in run_sh(*OPTIONS, "--exp", folder, "--stand-in", SIZES).stderr
    return folder


def scores(path):
    return np.loadtxt(path, usecols=2)


def table_rows(exp):
    lines = (exp / "results.md").read_text().splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]


def nist_baseline(corpus):
    """The baseline's five steps, written out in double precision from the CSV files."""

    def read(name):
        with open(corpus / f"{name}.csv") as file:
            return {row[0]: row[-1].split() for row in list(csv.reader(file))[1:]}

    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    dev = np.array(list(read("dev_ivectors").values()), float)
    values, vectors = np.linalg.eigh(np.cov(dev.T))
    model, test = (
        {
            key: unit((np.array(x, float) - dev.mean(axis=0)) @ vectors / np.sqrt(values))
            for key, x in read(name).items()
        }
        for name in ("model_ivectors", "test_ivectors")
    )
    speakers = [
        unit(np.mean([model[key] for key in keys], axis=0)) for _, keys in sorted(read("target_speaker_models").items())
    ]
    return (np.array(speakers) @ np.array([test[key] for key in sorted(test)]).T).ravel()


def test_the_baseline_is_nist_s(exp):
    np.testing.assert_allclose(scores(exp / "scores/baseline.txt"), nist_baseline(exp / "stand-in"), atol=2e-6)


def test_the_fusion_is_the_sum_of_six_logistic_regressions(exp):
    parts = [scores(exp / f"scores/w1-{dim}-lr.txt") for dim in (4, 8, 12, 16, 20, 24)]
    np.testing.assert_allclose(scores(exp / "scores/ehu-fusion.txt"), np.sum(parts, axis=0), atol=1e-3)


def test_the_submission_holds_the_default_system(exp):
    submitted = np.array(bz2.decompress((exp / "submission/default.txt.bz2").read_bytes()).split(), float)
    np.testing.assert_allclose(submitted, scores(exp / "scores/default.txt"), atol=1e-6)


def test_results_set_every_system_beside_the_published_figures(exp, run):
    text, rows = (exp / "results.md").read_text(), table_rows(exp)
    assert "not on NIST's data" in text
    assert "200 target and 4,750 non-target" in text and "20 target and 1,900 non-target" in text
    assert all((exp / f"{plot}.png").exists() for plot in ("official", "single-enrolment", "multiple-enrolment"))
    published = {row[0]: row[-1] for row in rows}
    assert published["w17-24"] == "*0.847*" and published["round2"] == "*5.02*" and published["joint"] == "*2.07*"
    later = {"w1-12-network", "lda-cosine-2", "lda-logistic-2", "lda-euclidean-55", "lda-gmm-55", "lda-supervised"}
    assert later <= published.keys() and not (exp / "scores/w17-24.txt").exists()

    # The subsets' figures by the recipe's route are those of the general command.
    row = next(row for row in rows if row[:2] == ["baseline", "W1:600"])
    for subset, figure in zip(("prog", "eval"), row[2:4], strict=True):
        report = run("scores-report", "--subset", exp / f"data/key.{subset}", exp / "scores/baseline.txt").stdout
        assert report.splitlines()[2].split("|")[5].strip() == figure


def test_another_list_is_fused_from_its_own_scores(exp, tmp_path):
    (tmp_path / "few").write_text("".join((exp / "data/trials").read_text().splitlines(True)[:3]))
    run_sh(*OPTIONS, "--exp", exp, "--trials", tmp_path / "few")
    for name in ("ehu-fusion", "default"):
        expected = scores(exp / f"scores/{name}.txt")[:3]
        np.testing.assert_allclose(scores(exp / f"rescored/few/{name}.txt"), expected, atol=1e-3)


def test_a_second_run_leaves_the_data_alone(exp):
    """At full size the archives count by their times, so writing them again would outdate every system."""
    before = (exp / "data/dev.ark").stat().st_mtime_ns
    run_sh(*OPTIONS, "--exp", exp, "--stand-in", SIZES, "--stop-stage=0")
    assert (exp / "data/dev.ark").stat().st_mtime_ns == before
    assert (exp / "results.md").exists()


def test_a_corpus_without_key_or_labels_gets_scores_and_a_submission(exp, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for path in (exp / "stand-in").glob("*s.csv"):
        if "labels" not in path.name:
            (corpus / path.name).symlink_to(path)
    options = ("--skip-paper", "--neighbours=", "--logistic-search-limit=0", "--stop-stage=9")
    text = run_sh(*OPTIONS[:2], *options, "--corpus", corpus, "--exp", tmp_path / "exp").stdout
    assert "no trial key" in text and "stand-in" not in text and "Table 4" not in text
    assert not (tmp_path / "exp/scores/supervised.txt").exists()
    # The label-free systems come out the same, so the labels had not reached them.
    for name in ("scores/ehu-fusion.txt", "submission/default.txt.bz2"):
        assert (tmp_path / "exp" / name).read_bytes() == (exp / name).read_bytes()


def test_an_outdated_submission_goes_and_the_user_s_own_copy_stays(exp):
    again = (*OPTIONS, "--exp", exp, "--stand-in", SIZES, "--stage=9", "--stop-stage=9")
    run_sh(*again, "--submit", "default baseline ehu-fusion")
    (exp / "submission/default-sent.txt.bz2").write_bytes(b"kept")
    os.utime(exp / "submission/baseline.txt.bz2", (0, 0))  # older than its scores
    run_sh(*again)
    left = sorted(path.name.removesuffix(".txt.bz2") for path in (exp / "submission").glob("*.bz2"))
    assert left == ["default", "default-sent", "ehu-fusion"]
