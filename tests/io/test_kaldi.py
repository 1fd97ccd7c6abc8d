"""Kaldi's PLDA files, and exchange with Kaldi's own programs."""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.plda import read_plda, write_transform
from speakerbox.io.tables.access import read_matrices, read_vectors, table_writer, write_vectors
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.transform import estimate_whitening

pytestmark = pytest.mark.usefixtures("in_tmp")

MODEL = "<Plda>  [ 1 2 ]\n [\n  1 0 \n  3 2 ]\n [ 4 0.5 ]\n</Plda> "


@pytest.fixture
def sh(kaldi):
    """Run a script with Kaldi's programs first on the path."""

    def shell(script):
        env = os.environ | {"PATH": f"{kaldi}{os.pathsep}{os.environ['PATH']}"}
        result = subprocess.run(
            ["/bin/bash", "-euo", "pipefail", "-c", script], env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr

    return shell


@pytest.fixture
def corpus(in_tmp):
    """40 speakers with one to six vectors each, off centre and with correlated dimensions."""
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(40), np.arange(40) % 6 + 1)
    x = (rng.normal(size=(40, 12))[speakers] + 0.7 * rng.normal(size=(len(speakers), 12))) @ rng.normal(size=(12, 12))
    ids = [f"s{speaker:02}-{i:03}" for i, speaker in enumerate(speakers)]
    write_vectors("x.ark", ids, (x + 3).astype(np.float32))
    write_rows("utt2spk", [(key, key[:3]) for key in ids])
    write_rows("spk2utt", [(f"s{s:02}", *(key for key in ids if key[:3] == f"s{s:02}")) for s in range(40)])
    write_rows("trials", [(a, b) for a in ids[::7] for b in ids[::5]])
    write_rows("speaker_trials", [(f"s{s:02}", b) for s in range(12) for b in ids[::5]])


def assert_scores_agree(*names):
    ours, theirs = (np.loadtxt(name, str) for name in names or ("ours", "theirs"))
    assert_array_equal(ours[:, :2], theirs[:, :2])
    assert theirs[:, 2].astype(float).std() > 1
    assert_allclose(ours[:, 2].astype(float), theirs[:, 2].astype(float), atol=1e-3, rtol=0)


def test_a_text_model_by_hand():
    Path("plda").write_text(MODEL)
    model = read_plda("cat plda |")
    assert model.kaldi_norm
    assert_array_equal(model.psi, [4, 0.5])
    assert_array_equal(model.project(np.array([[2.0, 4.0]])), [[1, 7]])


@pytest.mark.parametrize("binary", ["true", "false"])
def test_export_and_import_lose_nothing(run, binary):
    Path("plda").write_text(MODEL.replace("0.5", repr(1 / 3)))
    run("plda-export", f"--binary={binary}", "plda", "out")
    for field in ("mean", "projection", "psi"):
        assert_array_equal(getattr(read_plda("out/plda"), field), getattr(read_plda("plda"), field))
    whole = Path("out/plda").read_bytes()
    for end in range(len(whole) - 1):
        Path("cut").write_bytes(whole[:end])
        with pytest.raises(InputError, match=r"^cut: "):
            read_plda("cut")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<Plda>", "<DiagGMM>", "expected a speakerbox or Kaldi PLDA model"),
        ("[ 1 2 ]", "[ 1 2 3 ]", "disagree"),
        ("0.5", "-0.5", "no negative psi"),
        ("3 2", "nan 2", "expected finite values"),
    ],
)
def test_bad_models(old, new, message):
    Path("plda").write_text(MODEL.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_plda("plda")


@pytest.mark.parametrize("binary", ["true", "false"])
def test_kaldis_model_gives_kaldis_scores(run, sh, corpus, binary):
    sh(f"""
        ivector-compute-plda --binary={binary} ark:spk2utt ark:x.ark plda
        ivector-plda-scoring plda ark:x.ark ark:x.ark trials theirs""")
    run("plda-score", "plda", "x.ark", "x.ark", "trials", "ours")
    assert_scores_agree()
    sh(f"""
        ivector-mean ark:spk2utt ark:x.ark ark:means.ark ark{",t" * (binary == "false")}:num_utts.ark
        ivector-plda-scoring --num-utts=ark:num_utts.ark plda ark:means.ark ark:x.ark speaker_trials theirs""")
    run("plda-score", "--num-utts=ark:num_utts.ark", "plda", "means.ark", "x.ark", "speaker_trials", "ours")
    assert_scores_agree()


def test_negative_psi_of_rounding_size_is_zero():
    Path("plda").write_text(MODEL.replace("0.5", "-3e-16"))
    assert_array_equal(read_plda("plda").psi, [4, 0])


@pytest.mark.parametrize("binary", ["true", "false"])
def test_a_recipes_folder_takes_raw_vectors(run, sh, corpus, binary):
    sh(f"""
        mkdir k; ivector-mean --binary={binary} ark:x.ark k/mean.vec
        ivector-compute-lda --binary={binary} --dim=8 ark:x.ark ark:utt2spk k/transform.mat
        ivector-subtract-global-mean k/mean.vec ark:x.ark ark:- | transform-vec k/transform.mat ark:- ark:- |
            ivector-normalize-length ark:- ark:y.ark
        ivector-compute-plda ark:spk2utt ark:y.ark k/plda""")
    for option in ("--normalize-length=true", "--normalize-length=false", "--simple-length-normalization=true"):
        sh(f"ivector-plda-scoring {option} k/plda ark:y.ark ark:y.ark trials theirs")
        for model in (["k"], ["--mean-vec=k/mean.vec", "--transform-mat=k/transform.mat", "k/plda"]):
            run("plda-score", option, *model, "x.ark", "x.ark", "trials", "ours")
            assert_scores_agree()


@pytest.mark.parametrize("length_norm", [True, False])
def test_an_exported_folder_gives_the_models_scores(run, corpus, length_norm):
    x = read_vectors("x.ark").data
    write_transform("t.h5", replace(estimate_whitening(x, (1, 9)), length_norm=length_norm))
    run("plda-train", "--transform=t.h5", "x.ark", "utt2spk", "plda.h5")
    run("plda-export", "plda.h5", "k")
    run("plda-export", "k", "again")
    for model in ("plda.h5", "k", "again"):
        log = run(
            "plda-score", "--enroll-map=spk2utt", model, "x.ark", "x.ark", "speaker_trials", f"{model}.txt"
        ).stderr
        assert "warning" not in log
        assert_scores_agree(f"{model}.txt", "plda.h5.txt")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("mean.vec", None, r"cannot read k/mean\.vec"),
        ("mean.vec", "[ 1 ]", r"mean\.vec has 1 dimensions, but k/transform\.mat takes 3"),
        ("mean.vec", "[ 1 nan 3 ]", "finite values"),
        ("transform.mat", "[\n 1 0 0 ]", "gives 1 dimensions, but the PLDA model takes 2"),
        ("transform.mat", "[\n 1 0 0\n 0", "truncated"),
        ("transform.mat", "[\n 1 0 0 1\n 1 0 0 2 ]", "offset"),
        ("normalization.json", '{"normalize-length": 0}', "expected true or false"),
    ],
)
def test_bad_folders(name, content, message):
    os.mkdir("k")
    for file, text in {
        "plda": MODEL,
        "mean.vec": "[ 1 2 3 ]",
        "transform.mat": "[\n 1 0 0\n 0 1 1 ]",
        name: content,
    }.items():
        if text:
            Path("k", file).write_text(text)
    with pytest.raises(InputError, match=message):
        read_plda("k")


def test_a_published_model_gives_kaldis_scores(run, sh, shared):
    model = next(path for path in (shared / "data/kaldi-models").rglob("*plda*") if path.is_file())
    write_vectors("x.ark", "abcdefgh", np.random.default_rng(0).normal(size=(8, 128)).astype(np.float32))
    write_rows("trials", [(a, b) for a in "abcd" for b in "cdefgh"])
    sh(f"ivector-plda-scoring '{model}' ark:x.ark ark:x.ark trials theirs")
    run("plda-score", model, "x.ark", "x.ark", "trials", "ours")
    assert_scores_agree()


@pytest.mark.parametrize(("binary", "options"), [("true", []), ("false", ["--preset=paper", "--rank=5"])])
def test_our_model_gives_our_scores_in_kaldi(run, sh, corpus, binary, options):
    run("plda-train", *options, "x.ark", "utt2spk", "plda.h5")
    run("plda-score", "plda.h5", "x.ark", "x.ark", "trials", "ours")
    log = run("plda-export", f"--binary={binary}", "plda.h5", "out").stderr
    prepare, score = (line.partition("with: ")[2] for line in log.splitlines())
    sh(f"{prepare.replace('VECTORS', 'ark:x.ark')} > y.ark; {score} ark:y.ark ark:y.ark trials theirs")
    assert_scores_agree()


def test_the_manuals_examples(sh, corpus):
    recipe = """
        mkdir -p data/{enroll,test} exp/xvectors_{adapt,train,enroll,test}
        for set in adapt enroll test; do copy-vector ark:x.ark ark,scp:$set.ark,exp/xvectors_$set/xvector.scp; done
        cp spk2utt data/enroll
        awk '{print $0, (index($2, $1) ? "target" : "nontarget")}' speaker_trials > data/test/trials
        ivector-mean ark:spk2utt ark:x.ark ark,scp:spk.ark,exp/xvectors_enroll/spk_xvector.scp \\
            ark,t:exp/xvectors_enroll/num_utts.ark
        dir=exp/xvectors_train
        ivector-mean ark:x.ark $dir/mean.vec
        ivector-subtract-global-mean ark:x.ark ark:centred.ark
        ivector-compute-lda --dim=8 ark:centred.ark ark:utt2spk $dir/transform.mat
        transform-vec $dir/transform.mat ark:centred.ark ark:- | ivector-normalize-length ark:- ark:- |
            ivector-compute-plda ark:spk2utt ark:- $dir/plda
    """
    manual = (Path(__file__).parents[2] / "docs/kaldi.md").read_text(encoding="utf-8")
    reference = """
        ivector-plda-scoring --num-utts=ark:exp/xvectors_enroll/num_utts.ark exp/xvectors_train/plda \\
            "$enroll" "$test" speaker_trials theirs
    """
    sh(recipe + "".join(re.findall(r"```bash\n(.*?)```", manual, re.DOTALL)) + reference)
    assert_scores_agree("exp/scores_kaldi_model", "theirs")
    assert_scores_agree("exp/scores_folder", "theirs")
    assert_scores_agree("exp/scores", "exp/scores_exported")
    assert np.loadtxt("exp/scores_adapted", usecols=2).shape == np.loadtxt("theirs", usecols=2).shape


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kaldi_reads_our_vectors_and_writes_the_same_bytes(sh, mode, dtype):
    x = np.float32([[0, 0.5, 1e-5], [1e10, -1 / 3, 7]])
    write_vectors(f"{mode},scp:ours.ark,ours.scp", ["b/1", "é"], x.astype(dtype))
    sh(f"copy-vector ark:ours.ark {mode}:theirs.ark; copy-vector scp:ours.scp ark,scp:again.ark,again.scp")
    assert_allclose(read_vectors("again.scp").data, x, rtol=1e-6)
    if dtype is np.float32:
        assert Path("ours.ark").read_bytes() == Path("theirs.ark").read_bytes()


@pytest.mark.parametrize(("mode", "compress"), [("ark", False), ("ark,t", False), ("ark", True)])
def test_matrices_pass_both_ways(sh, mode, compress):
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=(rows, 5)).astype(np.float32) for rows in (40, 0, 3, 1, 9)] + [np.ones((20, 5))]
    with table_writer(f"{mode},scp:ours.ark,ours.scp", compress=compress) as writer:
        for index, matrix in enumerate(matrices):
            writer.write(f"u{index}", matrix)
    sh("copy-feats ark:ours.ark ark:plain.ark")
    for (_, found), matrix in zip(read_matrices("plain.ark"), matrices, strict=True):
        assert_allclose(found.ravel(), matrix.ravel(), atol=0.03 if compress else 1e-6)
    for method in (1, 3, 5):
        sh(f"""
            copy-feats --compress --compression-method={method} scp:ours.scp ark,scp:packed.ark,packed.scp
            copy-feats scp:packed.scp ark:unpacked.ark""")
        for name in ("packed.ark", "packed.scp"):
            for (key, ours), theirs in zip(read_matrices(name), read_matrices("unpacked.ark"), strict=True):
                assert key == theirs[0]
                assert_allclose(ours, theirs[1], atol=1e-5)
