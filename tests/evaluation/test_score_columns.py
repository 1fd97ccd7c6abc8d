"""Which column of a score file holds the scores."""

from pathlib import Path

import pytest

pytestmark = [pytest.mark.usefixtures("in_small_corpus"), pytest.mark.filterwarnings("error::RuntimeWarning")]


def test_scores_before_ids_that_are_numbers(run):
    Path("first").write_text("16 0031 0032\n-2.5 0031 0047\n")
    assert run("scores-fuse", "first", "first", "-").stdout == "0031 0032 32\n0031 0047 -5\n"
    Path("either").write_text("1.5 31 32\n2.5 31 47\n")
    assert "first column or the last" in run("scores-fuse", "either", "either", "-", ok=False).stderr
    Path("named").write_text("score enroll test\n1.5 31 32\n")
    assert run("scores-fuse", "named", "named", "-").stdout == "31 32 3\n"
