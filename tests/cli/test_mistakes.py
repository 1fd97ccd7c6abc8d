"""What a new user gets wrong, across the commands that work on vectors."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

from speakerbox import (
    InputError,
    PldaOptions,
    cosine_scorer,
    plda_scorer,
    read_plda,
    read_vectors,
    self_train,
    write_vectors,
)
from speakerbox.cli import speakerbox
from speakerbox.io.models.plda import read_transform

STEP = Path(__file__).parents[2] / "recipes/steps/self_train.sh"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in [
            "simulate --dim=12 --dev-vectors=200 --dev-speakers=40 --eval-vectors=20 --eval-speakers=5 .",
            "trials-all-pairs eval.utt2spk key",
            "whiten --train=dev.ark --write-transform=white.h5",
            "plda-train dev.ark dev.utt2spk plda.h5",
            "similarity-init --preset=paper dev.ark similarity.h5",
            "cosine-score eval.ark eval.ark key scores",
        ]:
            assert CliRunner().invoke(speakerbox, line.split()).exit_code == 0
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(corpus, tmp_path / "copy"))


def change_dev(change):
    ids, x = read_vectors("dev.ark")
    write_vectors("dev.ark", ids, change(x))


def commands_with_an_output():
    context = click.Context(speakerbox)
    for name in speakerbox.list_commands(context):
        arguments = [p for p in speakerbox.get_command(context, name).params if isinstance(p, click.Argument)]
        if arguments[-1].human_readable_name.endswith("OUT") and arguments[-1].type is click.STRING:
            yield name, ["f" if p.name == "gender" else "absent.ark" for p in arguments[:-1]]


@pytest.mark.parametrize(("name", "inputs"), list(commands_with_an_output()))
def test_a_missing_output_folder_is_found_before_any_input_is_read(run, name, inputs):
    output = "nowhere/out.png" if name.startswith("plot") else "nowhere/out.ark"
    needed = ["--classes=2"] if name in ("kmeans-cluster", "within-from-gmm") else []
    stderr = run(name, *needed, *inputs, output, ok=False).stderr
    assert stderr == f"{name}: error: cannot write {output}: No such file or directory\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plda-self-train --write-labels=nowhere/labels absent.ark model", "cannot write nowhere/labels"),
        ("plda-self-train absent.ark .", "cannot write .: Is a directory"),
        ("plda-self-train --write-labels=./model absent.ark model", "named as two outputs"),
        ("cosine-score eval.ark eval.ark key ./key", "./key: it is also an input"),
        ("plda-self-train ark,s:dev.ark dev.ark", "dev.ark: it is also an input"),
        ("whiten --train=dev.ark eval.ark ark,t:dev.ark", "dev.ark: it is also an input"),
        ("ap-cluster --transform=white.h5 --similarity=similarity.h5 dev.ark labels", "--transform or --similarity"),
        ("cosine-score --cohort-top=5 eval.ark eval.ark key new", "--cohort-top needs --cohort"),
        ("scores-fuse --p-target=0.01 scores scores new", "--p-target needs --key"),
        ("ap-cluster absent.ark ark,t:labels", "give its name without a prefix"),
        ("whiten --train=absent.ark absent.ark white.txt", "'white.txt' does not name a table"),
        ("whiten --train=absent.ark absent.ark ark,scp:a.ark,nowhere/a.scp", "cannot write nowhere/a.scp"),
        ("plda-train dev.ark ark:dev.utt2spk model", "the name of a file here, without a prefix"),
        ("ap-cluster --preference=-inf dev.ark labels", "'--preference': expected a finite number"),
    ],
)
def test_bad_arguments_are_refused_at_once(run, line, message):
    before = sorted(os.listdir())
    assert message in run(*line.split(), ok=False).stderr
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    "line",
    [
        "whiten --train=dev.ark dev.ark ark,scp:first,first.scp --write-transform",
        "plda-self-train --preset=paper --rounds=1 --write-labels=first dev.ark",
        "plda-train --preset=paper --similarity=similarity.h5 --write-labels=first dev.ark dev.utt2spk",
        "ap-cluster --report=first dev.ark",
        "scores-calibrate --key=key scores first --write-model",
    ],
)
def test_when_the_last_output_fails_the_others_stay_as_they_were(run, line):
    for name in ("first", "first.scp"):
        Path(name).write_text("earlier")
    before = sorted(os.listdir())
    assert "failed with status 3" in run(*line.split(), "| cat >/dev/null; exit 3", ok=False).stderr
    assert Path("first").read_text() == Path("first.scp").read_text() == "earlier"
    assert sorted(os.listdir()) == before
    run(*line.split(), "last")
    assert Path("first").read_bytes() != b"earlier" and Path("last").stat().st_size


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


def test_durations_with_the_papers_method_are_refused_before_clustering(run):
    result = run("plda-self-train", "--preset=paper", "--utt2dur=dev.utt2dur", "dev.ark", "out", ok=False)
    assert "does not use durations" in result.stderr and "round 1" not in result.stderr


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


@pytest.mark.parametrize("scale", [2.0**-39, 2.0**33])
def test_within_those_limits_the_scale_changes_nothing(scale):
    x = read_vectors("dev.ark").data
    np.testing.assert_allclose(self_train(x * scale).psi, self_train(x).psi, rtol=1e-3)


def test_one_corrupt_vector_does_not_ruin_a_model_silently():
    x = read_vectors("dev.ark").data.copy()
    x[16] *= 1e5
    with pytest.raises(InputError, match=r"vector 17 of 200 is .* times as long as the median"):
        self_train(x)


@pytest.mark.parametrize(
    ("preset", "message"), [("default", "rank is 12: floored 2 directions"), ("paper", "have rank 12: dropped 2")]
)
def test_dead_directions_are_counted(run, preset, message):
    change_dev(lambda x: np.column_stack([x, x[:, 0], np.ones(len(x), x.dtype)]))
    assert message in run("plda-train", "--preset", preset, "dev.ark", "dev.utt2spk", "out").stderr


def test_too_few_vectors_for_the_papers_model_name_the_options_that_help(run):
    change_dev(lambda x: np.random.default_rng(0).normal(size=(len(x), 300)))
    stderr = run("plda-train", "--preset=paper", "dev.ark", "dev.utt2spk", "out").stderr
    assert "200 vectors of 300 dimensions have rank 199" in stderr
    assert "at most 160 of 199 dimensions" in stderr and "--preset=default, or whiten with --dims" in stderr


def test_a_quantile_gives_each_round_its_own_preference(run):
    stderr = run(
        "plda-self-train", "--preset=paper", "--rounds=2", "--preference-quantile=0.8", "dev.ark", "out"
    ).stderr
    first, second = map(float, re.findall(r"clusters of \d+ to \d+ .*; preference (\S+);", stderr))
    x = read_transform("white.h5").apply(read_vectors("dev.ark").data)
    assert first == pytest.approx(np.quantile((x @ x.T)[np.triu_indices(200, 1)], 0.8), abs=1e-3)
    assert abs(second - first) > 0.01


def test_values_in_an_options_file_may_be_quoted_and_bad_ones_are_located(run):
    Path("a.conf").write_text('--preset="paper"\n')
    run("plda-train", "--config=a.conf", "dev.ark", "dev.utt2spk", "first.h5")
    time.sleep(1)  # HDF5 would record the second
    run("plda-train", "--preset=paper", "dev.ark", "dev.utt2spk", "second.h5")
    assert Path("first.h5").read_bytes() == Path("second.h5").read_bytes()
    Path("a.conf").write_text("--preset=paper\n--rank=many\n")
    assert "a.conf:2: --rank: 'many'" in run("plda-train", "--config=a.conf", "a", "b", "c", ok=False).stderr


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
    ("word", "file"),
    [
        ("ark:cat dev.ark |", "dev.ark"),
        ("--train=ark:cat 'dev.ark' e*.ark|", "eval.ark"),
        ("ark:copy-vector ark:dev.ark ark:- |", "dev.ark"),
        ("npy:x.npy,names", "x.npy"),
        ("npy:x.npy,names", "names"),
        ("x.npy", "x.ids"),
    ],
)
def test_a_step_is_redone_when_a_file_behind_a_specifier_changes(word, file):
    script = (
        '. "$1"; work() { echo done; }; touch "$3"'
        '; for n in 1 2 3; do once s work "$2"; ((n != 2)) || echo >>"$3"; done'
    )
    words = ["bash", "-c", script, "step", STEP.parents[1] / "lib.sh", word, file]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == "done\ndone\n"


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


def test_scores_before_ids_that_are_numbers(run):
    Path("first").write_text("16 0031 0032\n-2.5 0031 0047\n")
    assert run("scores-fuse", "first", "first", "-").stdout == "0031 0032 32\n0031 0047 -5\n"
    Path("either").write_text("1.5 31 32\n2.5 31 47\n")
    assert "first column or the last" in run("scores-fuse", "either", "either", "-", ok=False).stderr
    Path("named").write_text("score enroll test\n1.5 31 32\n")
    assert run("scores-fuse", "named", "named", "-").stdout == "31 32 3\n"


def test_labels_for_only_some_vectors(run):
    ids, x = read_vectors("dev.ark")
    write_vectors("some.ark", ids[:150], x[:150])
    lines = [line for line in Path("dev.utt2spk").read_text().splitlines(True) if line.split()[0] in ids[:150]]
    Path("some").write_text("".join(lines) + "stranger.wav a\n")
    log = run("plda-train", "--skip-unlabelled", "dev.ark", "some", "a.h5").stderr
    assert "warning: some: 150 of its 151 utterances are among the 200 vectors" in log
    run("plda-train", "some.ark", "some", "b.h5")
    np.testing.assert_array_equal(read_plda("a.h5").psi, read_plda("b.h5").psi)


@pytest.mark.parametrize("scorer", [cosine_scorer, lambda *sides: plda_scorer(read_plda("plda.h5"), *sides)])
def test_python_callers_get_an_input_error(scorer):
    x = read_vectors("eval.ark").data
    for sides, message in ((x, x * np.nan), "NaN"), ((x[0], x[1]), "rows of a"), ((x, x, [[0, 20]]), "from 0 to 19"):
        with pytest.raises(InputError, match=message):
            scorer(*sides)
    with pytest.raises(InputError, match="from 1 up"):
        PldaOptions(rank=-1)
