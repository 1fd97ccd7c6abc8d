"""The own recipe, from a tree of synthetic voices and from embeddings."""

import json

import numpy as np
import soundfile
import soxr
from recipe_helpers import AWKWARD, error_rates, resonant_noise, shell

from speakerbox.io.lists.text import read_map
from speakerbox.io.tables.access import read_vectors, write_vectors


def own(*args, **settings):
    return shell("speakerbox", "run", "own", *args, **settings)


def voices(folder, rng, speakers):
    """Mono and stereo files, in two formats and at two rates. Returns each one's speaker."""
    utt2spk = {}
    for speaker in range(speakers):
        formants = rng.uniform([300, 1200, 2800], [900, 2400, 4500])
        (folder / f"voice {speaker}").mkdir(parents=True)
        for take in range(6):
            x, rate = resonant_noise(rng, formants), (16000, 48000)[take % 2]
            x = soxr.resample(x, 16000, rate)[:, None] * ([0, 1] if take == 2 else [1])
            soundfile.write(folder / f"voice {speaker}/{take}.{'flac' if take > 3 else 'wav'}", x, rate)
            utt2spk[f"voice_{speaker}/{take}"] = speaker
    return utt2spk


def test_audio_to_a_model_and_then_to_scores(tmp_path, run):
    rng, top = np.random.default_rng(0), tmp_path / AWKWARD
    train, test = voices(top / "train", rng, 24), voices(top / "test", rng, 6)
    (top / "train/broken.wav").write_text("no audio")
    exp = top / "exp/own"

    text = own("--corpus", "train", cwd=top).stdout
    report = json.loads((exp / "default/report.json").read_text())
    assert text == (exp / "results.md").read_text()
    assert f"{report['speakers']} speakers" in text and "Bad recordings left out: 1," in text
    assert read_map(exp / "default/utt2spk").keys() == train.keys()
    assert (exp / "clusters.png").read_bytes().startswith(b"\x89PNG")

    trained = (exp / "default/final.h5").stat().st_mtime_ns
    (top / "utt2spk").write_text("".join(f"{key} {speaker}\n" for key, speaker in test.items()))
    run("trials-all-pairs", top / "utt2spk", top / "key")
    text = own("--corpus", "train", "--test-corpus", "test", "--trials", "key", "--stage", 6, cwd=top).stdout
    assert error_rates(text.partition("## The trials")[2].partition("![DET")[0])["default"] < 15
    assert (exp / "default/final.h5").stat().st_mtime_ns == trained


def test_embeddings_with_a_failed_one_and_lists_without_labels(tmp_path, run):
    run(
        "simulate",
        "--dim=20",
        "--dev-vectors=600",
        "--dev-speakers=60",
        "--eval-vectors=8",
        "--eval-speakers=2",
        tmp_path,
    )
    ids, x = read_vectors(tmp_path / "dev.ark")
    write_vectors(tmp_path / "dev.ark", [*ids, "failed"], np.vstack([x, 0 * x[0]]))
    for name, pair in (("one", ids[:2]), ("two", ids[2:4])):
        (tmp_path / name).write_text(" ".join(pair) + "\n")
    assert (
        "--num-gauss does nothing with embeddings" in own("--corpus=.", "--num-gauss=8", cwd=tmp_path, ok=False).stderr
    )

    result = own("--corpus=.", "--trials=one", "--trials=two", cwd=tmp_path)
    assert "failed" in result.stderr and "no error rates" in result.stdout
    exp = tmp_path / "exp/own"
    assert f"{json.loads((exp / 'default/report.json').read_text())['thresholds']['0.01']:.4g}" in result.stdout
    assert (exp / "scores.png").exists()
    for name, scores in (("one", "scores"), ("two", "rescored/two")):
        direct = run("plda-score", exp / "default/final.h5", *[exp / "vectors/train.scp"] * 2, tmp_path / name, "-")
        assert (exp / scores / "default.txt").read_text() == direct.stdout


def test_a_failed_test_embedding_that_no_trial_names_is_left_out(in_small_corpus):
    ids, x = read_vectors("eval.ark")
    np.savez("test.npz", ids=[*ids, "failed"], data=np.vstack([x, np.nan * x[0]]))
    assert "failed" in own("--corpus=dev.ark", "--test-corpus=test.npz", "--stop-stage=6", cwd=".").stderr
    assert read_vectors("exp/own/vectors/test.scp").ids == ids


def test_a_lone_matrix_is_told_where_its_ids_belong(tmp_path):
    np.save(tmp_path / "embeddings.npy", np.eye(3))
    assert "embeddings.ids, one a line" in own("--corpus=.", cwd=tmp_path, ok=False).stderr
