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
