"""Bad recordings are skipped, counted and listed up to a share of the whole list, however it is cut into jobs."""

from pathlib import Path

import numpy as np
import pytest
from sounds import data_folder, table, voice

from speakerbox.workflows.utterances import write_table

BAD = {"u00": "empty", "u01": "silent", "u19": "truncated"}


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    recordings = {f"u{u:02}": voice(0.3, seed=u) for u in range(20)} | {"u01": np.zeros(8000, np.int16)}
    monkeypatch.chdir(data_folder(tmp_path, recordings))
    Path("u00.wav").write_bytes(b"")
    Path("u19.wav").write_bytes(Path("u19.wav").read_bytes()[:2000])


def assert_lists_the_bad(name):
    causes = dict(line.split(None, 1) for line in Path(name).read_text().splitlines())
    assert list(causes) == list(BAD) and all(BAD[key] in causes[key] for key in BAD)


def test_one_job(run):
    command = ["compute-feats", "--norm=none", "--write-skipped=out.txt", ".", "out.ark"]
    assert "u00" in run(*command, ok=False).stderr
    for options in (["--max-bad-share=0.14"], ["--skip-bad", "--max-bad-share=0.14"]):
        assert "3 of 20 utterances are bad" in run(*command, *options, ok=False).stderr
    assert not list(Path().glob("out*"))
    assert "17 utterances done, 3 skipped" in run(*command, "--max-bad-share=0.15").stderr
    assert len(table("out.ark")) == 17
    assert_lists_the_bad("out.txt")


def test_jobs_are_judged_together(run):
    parts = [f"{job}.txt" for job in range(1, 11)]
    for job, part in enumerate(parts, 1):  # the whole of the first is bad
        run("compute-mfcc-feats", f"--job={job}/10", "--max-bad-share=0.1", f"--write-skipped={part}", ".", "out.ark")
    assert "3 of 20" in run("skipped-merge", "--max-bad-share=0.1", ".", *parts, "all.txt", ok=False).stderr
    assert not Path("all.txt").exists()
    assert "3 of 20 utterances skipped" in run("skipped-merge", "--max-bad-share=0.15", ".", *parts, "all.txt").stderr
    assert_lists_the_bad("all.txt")


def test_a_job_stops_once_it_alone_passes_the_limit(run):
    error = run("compute-mfcc-feats", "--job=1/2", "--max-bad-share=0.05", ".", "out.ark", ok=False).stderr
    assert "2 of 20 utterances are bad, which is above --max-bad-share=0.05: u00, u01" in error


def test_the_share_holds_for_tables_too(run):
    loud = np.arange(20, dtype=np.float32)[:, None]
    write_table("in.ark", ((f"u{u}", loud * (u > 1)) for u in range(10)))
    assert "2 of 10" in run("compute-vad", "--max-bad-share=0.1", "in.ark", "out.ark", ok=False).stderr
    assert "3 utterances done" in run("compute-vad", "--job=1/2", "--max-bad-share=0.2", "in.ark", "out.ark").stderr
