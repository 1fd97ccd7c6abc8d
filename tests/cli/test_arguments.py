"""Bad arguments and options files, across the commands."""

import os
import time
from pathlib import Path

import click
import pytest

from speakerbox.cli import speakerbox
from speakerbox.cli.parameters import OutputFile, OutputTable

pytestmark = [pytest.mark.usefixtures("in_small_corpus"), pytest.mark.filterwarnings("error::RuntimeWarning")]


def commands_with_an_output():
    context = click.Context(speakerbox)
    for name in speakerbox.list_commands(context):
        arguments = [p for p in speakerbox.get_command(context, name).params if isinstance(p, click.Argument)]
        if arguments and isinstance(arguments[-1].type, OutputFile | OutputTable):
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
        ("plda-score --mode=score-mean plda.h5 eval.ark eval.ark key new", "--mode does nothing without"),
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


def test_values_in_an_options_file_may_be_quoted_and_bad_ones_are_located(run):
    Path("a.conf").write_text('--preset="paper"\n')
    run("plda-train", "--config=a.conf", "dev.ark", "dev.utt2spk", "first.h5")
    time.sleep(1)  # HDF5 would record the second
    run("plda-train", "--preset=paper", "dev.ark", "dev.utt2spk", "second.h5")
    assert Path("first.h5").read_bytes() == Path("second.h5").read_bytes()
    Path("a.conf").write_text("--preset=paper\n--rank=many\n")
    assert "a.conf:2: --rank: 'many'" in run("plda-train", "--config=a.conf", "a", "b", "c", ok=False).stderr
