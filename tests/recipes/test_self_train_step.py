"""The shell loop's options, and when a step is redone."""

import subprocess
from pathlib import Path

import pytest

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
