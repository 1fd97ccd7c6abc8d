"""The sre10 recipe on its generated miniature."""

import shutil
import struct

import numpy as np
import pytest
from recipe_helpers import ROOT, error_rates, run_sh, shell

from speakerbox.io.tables.access import read_matrices, read_vectors

SETS = ("dev", "enroll", "test")


def sre10(exp, *options, **settings):
    small = ["--config", ROOT / "conf/sre10-miniature.conf", "--rounds", 2, "--caps", "1,60,400"]
    return run_sh("--recipe", "sre10", "--exp", exp, *small, *options, **settings)


@pytest.fixture(scope="module")
def exp(tmp_path_factory):
    """An experiment that was stopped and resumed after every stage, and that lacks one training corpus."""
    top = tmp_path_factory.mktemp("sre10")
    shell("speakerbox", "sre10-simulate", top / "discs")
    shutil.rmtree(top / "discs/LDC2011S09")
    for stage in range(11):
        stderr = sre10(top / "my JOB", "--corpus", top / "discs", "--stage", stage, "--stop-stage", stage).stderr
        assert stderr.count("run.sh: stage ") == 1
    return top / "my JOB"


def test_the_results_have_both_tables_and_say_what_they_rest_on(exp):
    text = (exp / "results.md").read_text()
    table1, table2 = text.split("## Table 2")
    eer = error_rates(table1)
    assert list(eer) == ["cosine", "cosine-centred", "paper-round1", "paper-round2", "default", "supervised"]
    assert max(eer.values()) < 25
    assert error_rates(table2)["cap400"] == eer["paper-round2"]
    assert (exp / "scores/cap400.txt").read_bytes() == (exp / "scores/paper-round2.txt").read_bytes()
    for phrase in ("not NIST's data", "by energy", "MFCCs alone", "| sre06 | missing", "a cap of 1,"):
        assert phrase in text
    assert all((exp / name).read_bytes().startswith(b"\x89PNG") for name in ("det.png", "fitness.png"))


def test_bad_training_recordings_are_left_out_and_listed(exp):
    (broken,), (silent,) = ((exp / name).read_text().splitlines() for name in ("data/skipped.txt", "feats/dev/skipped"))
    assert broken.endswith(".sph: empty")
    utterances = (exp / "data/dev/utt2spk").read_text().split()[::2]
    assert set(utterances) - set(read_vectors(f"scp:{exp}/ivectors/dev.scp").ids) == {silent.split()[0]}
    assert "silent or unreadable: 1." in (exp / "results.md").read_text()


def test_a_silent_test_recording_or_too_many_training_ones_stop_the_recipe(exp, tmp_path):
    data = shutil.copytree(exp / "data", tmp_path / "data")
    silent = (exp / "feats/dev/skipped").read_text().split()[0]
    assert silent in sre10(tmp_path / "exp", "--data", data, "--skip-bad", "false", ok=False).stderr
    line = next(line for line in (data / "dev/wav.scp").read_text().splitlines() if line.startswith(silent))
    with open(data / "test/wav.scp", "a") as file:
        print(line, file=file)
    assert silent in sre10(tmp_path / "exp", "--data", data, "--max-bad-share", 1, ok=False).stderr


def test_own_data_folders_and_resuming_after_a_kill_in_mid_write(exp, tmp_path):
    data = shutil.copytree(exp / "data", tmp_path / "data")
    # The last recording comes through a command that kills the whole recipe, once.
    *lines, last = (data / "dev/wav.scp").read_text().splitlines()
    key, source = last.split(None, 1)
    command = f"if rm armed; then kill -9 0; fi; {source}"
    (data / "dev/wav.scp").write_text("\n".join([*lines, f"{key} {command}\n"]))
    (tmp_path / "armed").touch()
    own = tmp_path / "exp"
    assert sre10(own, "--data", data, cwd=tmp_path, start_new_session=True, ok=False).returncode == -9
    assert list(own.glob("feats/dev/.*.tmp"))
    assert "stage 1 (Features) has not finished" in sre10(own, "--data", data, "--stage", 2, ok=False).stderr

    sre10(own, "--data", data, "--stage", 1, "--stop-stage", 4, cwd=tmp_path)
    assert not list(own.rglob("*.tmp"))
    for name in SETS:
        resumed, reference = (read_vectors(f"scp:{folder}/ivectors/{name}.scp") for folder in (own, exp))
        assert resumed.ids == reference.ids
        np.testing.assert_array_equal(resumed.data, reference.data)


def test_own_vectors(exp, tmp_path):
    own = tmp_path / "vectors"
    own.mkdir()
    for name in SETS:
        (own / f"{name}.scp").symlink_to(exp / f"ivectors/{name}.scp")
    (own / "trials").symlink_to(exp / "data/trials")
    (own / "enroll.spk2utt").symlink_to(exp / "data/enroll/spk2utt")
    sre10(tmp_path / "exp", "--ivectors", own, "--stop-stage", 5)
    assert (tmp_path / "exp/scores/cosine.txt").read_bytes() == (exp / "scores/cosine.txt").read_bytes()


def test_phone_labels_and_posteriors_as_phnrec_writes_them(exp, tmp_path):
    rng = np.random.default_rng(0)
    for name in SETS:
        (tmp_path / name).mkdir()
        for line in (exp / f"data/{name}/wav.scp").read_text().splitlines():
            stem = tmp_path / name / line.split()[0]
            stem.with_suffix(".rec").write_text(
                "000000 10000000 pau -3.0\n10000000 20000000 a: -9.5\n20000000 30000000 spk -1\n"
            )
            (tmp_path / f"post-{name}").mkdir(exist_ok=True)
            frames = rng.dirichlet(np.ones(12), 298).astype(">f4")
            header = struct.pack(">iihh", 298, 100_000, 48, 6)
            (tmp_path / f"post-{name}/{stem.name}.htk").write_bytes(header + frames.tobytes())
    options = ["--labels", "htk:{set}", "--posteriors", "htk:post-{set}", "--tandem-dim", 4, "--stop-stage", 1]
    sre10(tmp_path / "exp", "--data", exp / "data", *options, cwd=tmp_path)
    for name in SETS:
        assert {x.shape for _, x in read_matrices(f"scp:{tmp_path}/exp/feats/{name}/feats.scp")} == {(100, 36 + 4)}
    assert len(list(tmp_path.glob("exp/feats/*/tandem.h5"))) == 1


def test_it_asks_for_the_corpora(tmp_path):
    assert "--corpus DIR" in sre10(tmp_path / "exp", ok=False).stderr
    assert "found no SRE 2010" in sre10(tmp_path / "exp", "--corpus", tmp_path, ok=False).stderr
