"""The i-vector steps in jobs, and the speechocean recipe on a miniature corpus of synthetic voices."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from recipe_helpers import ROOT, resonant_noise, run_sh, shell

from speakerbox.io.lists.text import read_durations, read_map
from speakerbox.io.tables.access import read_matrices, read_vectors, table_writer


def test_steps_in_jobs_resume_and_match_one_process(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(1)
    features = {f"u{i}": rng.normal(rng.normal(size=3), size=(100, 3)).astype(np.float32) for i in range(30)}
    with table_writer("ark,scp:feats.ark,feats.scp") as writer:
        for key, frames in features.items():
            writer.write(key, frames)
    # A launcher that loses one accumulation job of the second iteration, once.
    Path("launcher").write_text(
        'echo "$*" >>launched\n'
        "if [[ $* == *extractor/log/acc2* && ! -e lost ]]; then touch lost; exit 137; fi\n"
        'exec speakerbox launch "$@"\n'
    )
    jobs = ["--nj=2", "--cmd=bash launcher"]
    ubm = ["--num-gauss=4", "--num-iters=0", "--num-full-iters=1"]
    extractor = ["--ivector-dim=2", "--num-iters=2"]
    train = [ROOT / "recipes/steps/train_extractor.sh", *jobs, *extractor, "my ubm/final.h5", "feats.scp", "extractor"]

    shell(ROOT / "recipes/steps/train_ubm.sh", *jobs, *ubm, "feats.scp", "my ubm")
    shell(*train, ok=False)
    assert not Path("extractor/final.h5").exists()
    Path("launched").unlink()
    shell(*train)
    assert [line.split()[-1 - ("acc2" in line)] for line in Path("launched").read_text().splitlines()] == [
        "extractor/log/acc2.sh",
        "extractor/log/update2.sh",
    ]
    shell(ROOT / "recipes/steps/extract_ivectors.sh", *jobs, "extractor/final.h5", "feats.scp", "ivectors/all")

    run("ubm-train", *ubm, "feats.scp", "ubm.h5")
    run("extractor-train", *extractor, "ubm.h5", "feats.scp", "extractor.h5")
    run("extract-ivectors", "extractor.h5", "feats.scp", "whole.ark")
    np.testing.assert_allclose(read_vectors("ivectors/all.scp").data, read_vectors("whole.ark").data, atol=1e-3)
    assert list(read_durations("ivectors/all.utt2dur")) == list(features)


@pytest.fixture
def corpus(tmp_path):
    """In the published layout: tabs in wav.scp, and paths from the root to .WAV files."""
    rng, root = np.random.default_rng(0), tmp_path / "the corpus"
    for half, speakers in (("train", range(16)), ("test", range(16, 22))):
        (root / half).mkdir(parents=True)
        with open(root / half / "wav.scp", "w") as wav_scp, open(root / half / "utt2spk", "w") as utt2spk:
            for speaker in speakers:
                formants = rng.uniform([300, 1200, 2800], [900, 2400, 4500])
                (root / f"WAVE/SPEAKER{speaker:04}").mkdir(parents=True)
                for key in (f"{speaker:05}{u:04}" for u in range(6)):
                    path = f"WAVE/SPEAKER{speaker:04}/{key}.WAV"
                    soundfile.write(root / path, resonant_noise(rng, formants), 16000)
                    print(key, path, sep="\t", file=wav_scp)
                    print(key, f"{speaker:04}", file=utt2spk)
    return root


def test_recipe(corpus, tmp_path, run):
    soundfile.write(corpus / "WAVE/SPEAKER0016/000160000.WAV", np.zeros(8000), 16000)
    exp = tmp_path / "exp"
    recipe = ["--recipe", "speechocean", "--corpus", corpus, "--exp", exp]
    run_sh(*recipe, "--num-gauss=2", "--ivector-dim=6", "--rounds=1", "--skip-bad")

    assert read_vectors(exp / "ivectors/eval.scp").ids == list(read_map(corpus / "test/utt2spk"))[1:]
    assert len((exp / "scores/default.txt").read_text().splitlines()) == 35 * 34 // 2
    metrics = json.loads(run("compute-eer", "--json", exp / "scores/default.txt", exp / "data/trials").stdout)
    assert metrics["eer_percent"] < 10
    results = (exp / "results.md").read_text()
    assert all(text in results for text in ("35 of 36", "cosine", "paper-round1", "default", "supervised"))

    soundfile.write(corpus / "WAVE/SPEAKER0016/000160001.WAV", np.ones(4000), 16000)
    assert "stage 1 (Features) ran on other data" in run_sh(*recipe, "--skip-bad", "--stage=2", ok=False).stderr


def test_recipe_with_phones_on_one_channel_of_two(corpus, tmp_path):
    pytest.importorskip("pocketsphinx")
    halves = [
        line.split()[1] for half in ("train", "test") for line in (corpus / half / "wav.scp").read_text().splitlines()
    ]
    for path in halves:
        soundfile.write(corpus / path, soundfile.read(corpus / path)[0][:, None] * [0, 1], 16000)
    config = tmp_path / "mfcc.conf"
    config.write_text((ROOT / "conf/mfcc-16k.conf").read_text() + "# --channel=0\n--Channel = 1  # the far end\r\n")
    options = ["--corpus", corpus, "--exp", tmp_path / "exp", "--mfcc-config", config, "--stop-stage=1"]
    run_sh("--recipe", "speechocean", *options, "--tandem", "--vad=none")
    assert {x.shape for _, x in read_matrices(f"scp:{tmp_path}/exp/feats/eval/feats.scp")} == {(48, 36 + 52)}


def test_durations_follow_the_frame_shift(corpus, tmp_path):
    config = tmp_path / "mfcc.conf"
    config.write_text("--frame_shift=20\n")
    options = ["--mfcc-config", config, "--vad=none", "--num-gauss=2", "--ivector-dim=2", "--extractor-iters=1"]
    run_sh("--recipe", "speechocean", "--corpus", corpus, "--exp", tmp_path / "exp", *options, "--stop-stage=4")
    assert set(read_durations(tmp_path / "exp/ivectors/dev.utt2dur").values()) == {0.48}  # 24 whole frames in 0.5 s


@pytest.mark.parametrize("option", ["--posteriors=scp:states.scp", "--non-speech=sil"])
def test_a_linked_step_refuses_options_that_would_do_nothing(corpus, tmp_path, option):
    (tmp_path / "steps").symlink_to(ROOT / "recipes/steps")
    step = [tmp_path / "steps/make_features.sh", "test", tmp_path / "feats"]
    assert " is for --" in shell(step[0], option, *step[1:], cwd=corpus, ok=False).stderr
    assert "36 utterances done" in shell(*step, cwd=corpus).stderr


def test_preparation(corpus, tmp_path, run):
    (corpus / "train/utt2spk").unlink()  # dev needs no labels
    run("speechocean-prepare", corpus, tmp_path / "data")
    assert all(key == speaker for key, speaker in read_map(tmp_path / "data/dev/utt2spk").items())
    assert read_map(tmp_path / "data/dev/wav.scp", rest=True)["000000001"] == f"{corpus}/WAVE/SPEAKER0000/000000001.WAV"

    (corpus / "test/utt2spk").write_text("000160000 0016\n")
    assert "no speaker for 35" in run("speechocean-prepare", corpus, tmp_path / "other", ok=False).stderr
    assert not (tmp_path / "other").exists()
    assert "holds train/" in run("speechocean-prepare", tmp_path, tmp_path / "data", ok=False).stderr
    assert "README.md says where" in run_sh("--recipe", "speechocean", ok=False).stderr
