"""Which column of a score file holds the scores."""

import os
import time
from pathlib import Path

import pytest

pytestmark = [pytest.mark.usefixtures("in_small_corpus"), pytest.mark.filterwarnings("error::RuntimeWarning")]


def test_scores_before_ids_that_are_numbers(run):
    Path("first").write_text("16 0031 0032\n-2.5 0031 0047\n")
    assert run("scores-fuse", "first", "first", "-").stdout == "0031 0032 32\n0031 0047 -5\n"
    Path("either").write_text("1.5 31 32\n2.5 31 47\n")
    assert "first column or a later one" in run("scores-fuse", "either", "either", "-", ok=False).stderr
    Path("named").write_text("score enroll test\n1.5 31 32\n")
    assert run("scores-fuse", "named", "named", "-").stdout == "31 32 3\n"


def test_columns_are_named_on_the_command_line(run):
    Path("two").write_text("a b 0.1 2.5\na c 0.9 1.5\n")
    Path("labels").write_text("a b 1\na c 0\n")
    assert "--columns" in run("compute-eer", "two", "labels", ok=False).stderr
    assert run("compute-eer", "--columns=enroll,test,-,score", "two", "labels").stdout == "0\n"
    assert run("compute-eer", "--columns=two=enroll,test,score,-", "two", "labels").stdout == "100\n"
    assert run("compute-eer", "--columns=enroll,test,score", "labels", "labels").stdout == "0\n"
    Path("headed").write_text("wav_a wav_b try2\nm1 t1 2.5\nm1 t2 1.5\n")
    assert run("scores-fuse", "--columns=enroll,test,score", "headed", "-").stdout == "m1 t1 2.5\nm1 t2 1.5\n"
    assert "labels but no scores" in run("compute-eer", "labels", ok=False).stderr
    result = run("compute-eer", "--columns=score,label,-", "-", input="1 target\n0 nontarget\n", ok=False)
    assert "fits no list" in result.stderr and not result.stdout


def test_no_input_is_lost_to_an_output(run):
    Path("one").write_text("a b 0.5 target\na c 0.7 nontarget\na d 0.9 target\n")
    Path("two").write_text("a b 1.5\na c 2.5\na d 3.5\n")
    run("scores-calibrate", "--key=one", "--write-model=model.h5", "two", "llr")
    before = [Path(name).read_text() for name in ("one", "two")]
    assert "name the output last" in run("scores-fuse", "one", "two", ok=False).stderr
    run("scores-fuse", "--weights=1,2", "one", "two", ok=False)
    assert "also an input" in run("scores-calibrate", "--model=model.h5", "one", "one", ok=False).stderr
    assert [Path(name).read_text() for name in ("one", "two")] == before


@pytest.mark.parametrize("attributes", [True, False])
def test_a_rerun_is_told_from_a_forgotten_output(run, monkeypatch, attributes):
    def save(name, *scores, age=0):
        Path(name).write_text("".join(f"m t{i} {score}\n" for i, score in enumerate(scores)))
        os.utime(name, (time.time() - age,) * 2)

    if not attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)
        monkeypatch.delattr(os, "getxattr", raising=False)
    save("a", 1, 2, age=20)
    save("b", 3, 5, age=20)
    for last in (0.5, 0.25), (0.5, 0.25, 2), ("target", "nontarget"):
        save("c", *last)
        assert "name the output last" in run("scores-fuse", "a", "b", "c", ok=False).stderr
        assert Path("c").read_text().split()[2] == str(last[0])
    save("sum", 4, 7)  # as another machine left it
    run("scores-fuse", "a", "b", "sum")
    save("b", 6, 8, age=-20)
    run("scores-fuse", "a", "b", "sum")
    assert Path("sum").read_text() == "m t0 7\nm t1 10\n"
