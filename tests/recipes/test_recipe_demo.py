"""The demo recipe, and through it the back end that all recipes share."""

import shutil

import numpy as np
import pytest
from recipe_helpers import AWKWARD, error_rates, run_sh, shell

SYSTEMS = ["cosine", "cosine-centred", "paper-round1", "paper-round2", "default", "supervised"]
SMALL = ["--dim=30", "--dev-vectors=800", "--dev-speakers=80", "--eval-vectors=200", "--eval-speakers=40"]


def scores(path):
    return {tuple(line.split()[:2]): float(line.split()[2]) for line in path.read_text().splitlines()}


def times(exp):
    return {path: path.stat().st_mtime_ns for path in exp.rglob("*") if path.suffix in (".h5", ".txt")}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A finished experiment, its corpus, and the command that made it."""
    top = tmp_path_factory.mktemp("demo") / AWKWARD
    shell("speakerbox", "simulate", *SMALL, top / "corpus")
    options = ["--corpus", top / "corpus", "--exp", top / "exp", "--rounds", 2]
    assert run_sh(*options).stdout == (top / "exp/results.md").read_text()
    return top / "exp", top / "corpus", options


def test_the_table_the_plot_and_the_scores(demo):
    exp, _, _ = demo
    eer = error_rates((exp / "results.md").read_text())
    assert list(eer) == SYSTEMS and "Cllr" not in (exp / "results.md").read_text()
    assert max(eer["paper-round2"], eer["default"], eer["supervised"]) < eer["cosine"]
    assert (exp / "det.png").read_bytes().startswith(b"\x89PNG")
    assert [len(scores(exp / f"scores/{name}.txt")) for name in SYSTEMS] == [200 * 199 // 2] * len(SYSTEMS)


def test_a_second_run_trains_and_scores_nothing(demo):
    exp, _, options = demo
    before = times(exp)
    run_sh(*options)
    assert times(exp) == before


def test_another_list_is_scored_by_a_moved_experiment_in_more_jobs_than_trials(demo, tmp_path):
    exp = shutil.copytree(demo[0], tmp_path / "moved")
    rows = [line.split() for line in (exp / "trials").read_text().splitlines()]
    chosen = [next(row for row in rows if row[2] == label) for label in ("target", "nontarget")]
    (tmp_path / "two").write_text("".join(f"{b} {a} {label}\n" for a, b, label in chosen))
    before = times(exp)
    jobs = ["--nj", 3, "--cmd", "speakerbox launch --max-jobs-run=2"]
    assert list(error_rates(run_sh("--exp", exp, "--trials", tmp_path / "two", *jobs).stdout)) == SYSTEMS
    assert times(exp).items() >= before.items()
    assert str(exp / "default/final.h5") in (exp / "rescored/two/log/default.1.log").read_text()
    for name in SYSTEMS:
        old, new = scores(exp / f"scores/{name}.txt"), scores(exp / f"rescored/two/{name}.txt")
        np.testing.assert_allclose([new[b, a] for a, b, _ in chosen], [old[a, b] for a, b, _ in chosen], atol=1e-4)


def test_other_data_replaces_every_result(demo, tmp_path):
    exp = shutil.copytree(demo[0], tmp_path / "exp")
    shell("speakerbox", "simulate", *SMALL, "--seed=1", tmp_path / "corpus")
    labels = (tmp_path / "corpus/dev.utt2spk").read_text().splitlines(True)
    (tmp_path / "corpus/dev.utt2spk").unlink()
    options = ["--corpus", tmp_path / "corpus", "--exp", exp, "--rounds", 1]
    assert "other data or settings" in run_sh(*options, "--stage", 2, ok=False).stderr
    assert list(error_rates(run_sh(*options).stdout)) == ["cosine", "cosine-centred", "paper-round1", "default"]
    left = list((exp / "scores").glob("*.txt"))
    assert len(left) == 4
    assert all(path.read_bytes() != (demo[0] / "scores" / path.name).read_bytes() for path in left)

    (tmp_path / "unlabelled").write_text(" ".join((exp / "trials").read_text().split()[:2]))
    assert "no error rates" in run_sh("--exp", exp, "--trials", tmp_path / "unlabelled").stderr
    assert len(scores(exp / "rescored/unlabelled/default.txt")) == 1

    (tmp_path / "other").mkdir()
    (tmp_path / "other/unlabelled").write_text((tmp_path / "unlabelled").read_text() + "\n")
    shutil.rmtree(exp / "rescored")
    run_sh(*options, "--trials", tmp_path / "unlabelled", "--trials", tmp_path / "other/unlabelled")
    assert sorted(path.name for path in (exp / "rescored").iterdir()) == ["unlabelled", "unlabelled-2"]
    elsewhere = ["--corpus", tmp_path / "other", "--exp", exp, "--trials", tmp_path / "unlabelled"]
    assert "its --corpus was" in run_sh(*elsewhere, ok=False).stderr
    assert "its --rounds was '1', not '3'" in run_sh(*elsewhere[2:], "--rounds", 3, ok=False).stderr

    (tmp_path / "corpus/dev.utt2spk").write_text("".join(labels[::2]))  # some labels, added later
    assert "supervised" in error_rates(run_sh(*options, "--stage", 4).stdout)

    shutil.copy(tmp_path / "corpus/dev.ark", tmp_path / "corpus/eval.ark")
    assert "have changed or moved" in run_sh("--exp", exp, "--trials", tmp_path / "unlabelled", ok=False).stderr


def test_skipping_the_paper_s_loop_takes_its_rows_away(demo, tmp_path):
    exp = shutil.copytree(demo[0], tmp_path / "exp")
    text = run_sh("--corpus", demo[1], "--exp", exp, "--skip-paper", "--stage", 2).stdout
    assert list(error_rates(text)) == [name for name in SYSTEMS if "paper" not in name]
    assert not list(exp.glob("scores/paper*"))


@pytest.mark.parametrize(
    "line",
    [
        "demo --corpus=x --seed=1",
        "demo --skip-paper --rounds=2",
        "demo --trials=x --stage=2",
        "speechocean --corpus=x --phonetic --vad=energy",
        "speechocean --corpus=x --phonetic --tandem=false",
        "ivector-challenge --corpus=. --stand-in=--dim=9",
        "sre10 --ivectors=x --num-gauss=8",
        "sre10 --data=x --gender=male",
        "sre10 --corpus=x --tandem-dim=4",
    ],
)
def test_an_option_that_would_do_nothing_is_refused_before_any_work(line, tmp_path):
    message = shell("speakerbox", "run", *line.split(), cwd=tmp_path, ok=False).stderr
    assert f"{line.split()[-1].partition('=')[0]} does nothing with" in message
    assert not list(tmp_path.iterdir())


def test_without_a_corpus_it_simulates_one(tmp_path):
    run_sh("--stop-stage", 0, cwd=tmp_path)
    assert (tmp_path / "exp/demo/data/dev.ark").is_file()
    assert "finished experiment" in run_sh("--trials", "exp/demo/trials", cwd=tmp_path, ok=False).stderr
    assert "dev.ark is missing" in run_sh("--corpus", "exp", cwd=tmp_path, ok=False).stderr
