"""The shell loop's options, and when a step is redone."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from speakerbox import read_plda

STEP = Path(__file__).parents[2] / "recipes/steps/self_train.sh"
pytestmark = pytest.mark.usefixtures("in_small_corpus")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ark:- exp", "cannot come from standard input"),
        ("exp dev.ark", "dev.ark is not a folder"),
        ("--clusterer kmeans dev.ark exp", "--clusterer is ap or ahc"),
        ("--beta 8 dev.ark exp", "--beta takes a number from 0 to 1"),
        ("--rank 0 dev.ark exp", "--rank takes a whole number"),
        ("--known absent dev.ark exp", "cannot read absent"),
        ("--preset paper --utt2dur dev.utt2dur dev.ark exp", "does not use durations"),
    ],
)
def test_the_shell_loop_checks_its_options_first(line, message):
    result = subprocess.run(["bash", STEP, *line.split()], capture_output=True, text=True)
    assert result.returncode == 1 and message in result.stderr and not Path("exp").exists()


@pytest.mark.parametrize(
    ("spread", "options"),
    [
        (True, "--preset=default --utt2dur=dev.utt2dur --utt2reco=dev.utt2spk"),
        (True, "--preset=paper --rounds=2"),
        (False, "--preset=default --num-speakers=30"),
        (False, "--preset=paper --rounds=1 --damping=0.7 --preference-quantile=0.9"),
        (False, "--preset=paper --rounds=1 --clusterer=ahc --threshold=0.4"),
    ],
)
def test_the_shell_chain_gives_the_same_model(run, spread, options):
    jobs = ["--nj", "2", "--cmd", "speakerbox launch --max-jobs-run=2"] * spread
    subprocess.run([STEP, *options.split(), *jobs, "dev.ark", "exp"], check=True)
    run("plda-self-train", *options.split(), "--write-labels=labels", "--report=report", "dev.ark", "one.h5")
    np.testing.assert_allclose(read_plda("exp/final.h5").covariances(), read_plda("one.h5").covariances(), atol=1e-7)
    if "default" in options:
        assert Path("exp/utt2spk").read_text() == Path("labels").read_text()
        assert Path("exp/report.json").read_text() == Path("report").read_text()
        assert Path("exp/round1/neighbours.2.h5").exists() == spread


def test_steps_refuse_the_files_of_other_vectors_and_missing_jobs(run):
    run("clusters-init", "dev.ark", "c0.h5")
    run("clusters-search", "--job=1/2", "c0.h5", "n1.h5")
    assert "other vectors" in run("clusters-update", "eval.ark", "c0.h5", "c1.h5", ok=False).stderr
    assert "found 1/2" in run("clusters-update", "--neighbours=n1.h5", "dev.ark", "c0.h5", "c1.h5", ok=False).stderr
    run("clusters-update", "dev.ark", "c0.h5", "c1.h5")
    assert (
        "other clusters" in run("clusters-update", "--neighbours=n1.h5", "dev.ark", "c1.h5", "c2.h5", ok=False).stderr
    )


def test_the_default_goes_on_from_another_clusterers_result(run):
    run("whiten", "--train=dev.ark", "--drop-channels", "--write-transform=t.h5")
    run("similarity-init", "--transform=t.h5", "dev.ark", "s1.h5")
    run("ap-cluster", "--similarity=s1.h5", "dev.ark", "clusters")
    run("plda-train", "--transform=t.h5", "--similarity=s1.h5", "--write-labels=labels", "dev.ark", "clusters", "m.h5")
    run("similarity-update", "m.h5", "dev.ark", "s1.h5", "s2.h5")
    assert len(Path("labels").read_text().splitlines()) == 200
