"""The UBM and i-vector commands: jobs, resuming, given posteriors and bad input."""

import re
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from mixtures import direct_ivector, direct_posteriors, planted, random_gmm

from speakerbox.io.lists.text import read_durations
from speakerbox.io.models.ivector_models import read_extractor, read_ubm, write_model
from speakerbox.io.tables.access import read_vectors, table_writer
from speakerbox.ivectors import extractor, gmm

UBM = random_gmm(np.random.default_rng(0), 4, 3)
FEATURES = {key: frames.features for key, frames in planted(np.random.default_rng(1), UBM, 2, 30, 101)[2]}


def write(name, matrices):
    with table_writer(f"ark,scp:{name}.ark,{name}.scp") as writer:
        for key, matrix in matrices.items():
            writer.write(key, np.asarray(matrix, np.float32))
    return f"scp:{name}.scp"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("feats", FEATURES)
    write_model("ubm.h5", UBM)
    write_model("extractor.h5", extractor.random_extractor(UBM, 2))


def in_jobs(run, count, command, *args):
    for job in range(1, count + 1):
        run(command, f"--job={job}/{count}", *args, f"part.{job}")
    return [f"part.{job}" for job in range(1, count + 1)]


@pytest.mark.parametrize("count", [3, 31])  # with 31, a job has no utterances
def test_jobs_give_the_one_process_result(run, count):
    start = ["--num-gauss=4", "--num-frames=500", "--subsample=2"]
    run("ubm-train", *start, "--num-iters=1", "--num-full-iters=1", "feats.scp", "whole.h5")
    run("ubm-init", *start, "feats.scp", "ubm.h5")
    for full in ("false", "true"):
        parts = in_jobs(
            run, count, "ubm-acc-stats", "--subsample=2", f"--full-covariance={full}", "ubm.h5", "feats.scp"
        )
        run("ubm-update", "ubm.h5", *parts, "ubm.h5")
    assert read_ubm("ubm.h5").full
    np.testing.assert_allclose(read_ubm("ubm.h5").covariances, read_ubm("whole.h5").covariances, atol=1e-4)

    run("extractor-train", "--ivector-dim=2", "--num-iters=2", "whole.h5", "feats.scp", "whole-extractor.h5")
    run("extractor-init", "--ivector-dim=2", "ubm.h5", "extractor.h5")
    run("baum-welch-stats", "ubm.h5", "feats.scp", "stats.h5")
    for _ in range(2):
        parts = in_jobs(run, count, "extractor-acc-stats", "extractor.h5", "stats.h5")
        run("extractor-update", "extractor.h5", *parts, "extractor.h5")

    run("extract-ivectors", "whole-extractor.h5", "feats.scp", "whole.ark")
    extract = ["extract-ivectors", "extractor.h5", "feats.scp", "ark,t:-"]
    Path("parts.ark").write_text("".join(run(*extract, f"--job={j + 1}/{count}").stdout for j in range(count)))
    whole, parts = read_vectors("whole.ark"), read_vectors("parts.ark")
    assert parts.ids == whole.ids == list(FEATURES)
    np.testing.assert_allclose(parts.data, whole.data, atol=1e-3)


def test_threads_change_nothing(run, monkeypatch):
    write("many", {f"{key}-{copy}": x + copy / 20 for copy in range(10) for key, x in FEATURES.items()})
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        run("ubm-train", "--num-gauss=4", "many.scp", "ubm.h5")
        run("extractor-train", "--ivector-dim=4", "ubm.h5", "many.scp", "extractor.h5")
        run("extract-ivectors", "extractor.h5", "many.scp", f"{threads}.ark")
    np.testing.assert_allclose(read_vectors("1.ark").data, read_vectors("3.ark").data, atol=1e-4)


@pytest.mark.parametrize(
    ("module", "command"),
    [(gmm, ["ubm-train", "--num-gauss=4"]), (extractor, ["extractor-train", "--ivector-dim=2", "ubm.h5"])],
)
def test_interrupted_training_resumes(run, monkeypatch, module, command):
    def iterations(*args, **kwargs):
        return re.findall(r"iteration (\d):", run(*command, "--num-iters=4", *args, **kwargs).stderr)

    def fail_in_the_third(model, stats, prefix):
        if "3" in prefix:
            raise MemoryError

    assert iterations("feats.scp", "whole.h5") == ["1", "2", "3", "4"]
    with monkeypatch.context() as patch:
        patch.setattr(module, "log_step", fail_in_the_third)
        iterations("feats.scp", "model.h5", ok=False)
    assert not Path("model.h5").exists()
    for name in ("seed", "data"):
        shutil.copy("model.h5.checkpoint", f"{name}.h5.checkpoint")

    assert iterations("feats.scp", "model.h5") == ["3", "4"]
    assert Path("model.h5").read_bytes() == Path("whole.h5").read_bytes()
    assert len(iterations("--seed=1", "feats.scp", "seed.h5")) == 4
    assert len(iterations(write("other", {key: x + 0.1 for key, x in FEATURES.items()}), "data.h5")) == 4
    assert not list(Path().glob("*checkpoint*"))


def test_memory_does_not_grow_with_the_corpus(run, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    x = np.random.default_rng(0).standard_normal((200, 20))

    def peak(count):
        features = write("long", {f"u{u}": x + u / count for u in range(count)})
        tracemalloc.start()
        run("ubm-train", "--num-gauss=8", "--num-frames=1000", "--num-iters=1", features, "ubm.h5")
        run("extractor-train", "--ivector-dim=2", "--num-iters=1", "ubm.h5", features, "extractor.h5")
        run("extract-ivectors", "extractor.h5", features, "ivectors.ark")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(4000) < 1.2 * peak(1000)


def test_ivectors_and_durations(run):
    result = run("extract-ivectors", "--write-utt2dur=utt2dur", "extractor.h5", "ark:cat feats.ark |", "ivectors.h5")
    model = read_extractor("extractor.h5")
    expected = [direct_ivector(model, x, direct_posteriors(UBM, x)[0]) for x in FEATURES.values()]
    np.testing.assert_allclose(read_vectors("ivectors.h5").data, expected, atol=1e-3)
    assert read_durations("utt2dur") == dict.fromkeys(FEATURES, 1.01)
    assert "GB of memory" in result.stderr.splitlines()[0]
    assert "30 utterances, 3030 frames; 0 skipped" in result.stderr.splitlines()[-1]


def test_kaldis_compressed_features(run, kaldi):
    for args in (["--compress=true", "scp:feats.scp", "ark:small.ark"], ["ark:small.ark", "ark:plain.ark"]):
        subprocess.run([kaldi / "copy-feats", *args], check=True)
    for name in ("small", "plain"):
        run("extract-ivectors", "extractor.h5", f"{name}.ark", f"{name}.h5")
    np.testing.assert_allclose(read_vectors("small.h5").data, read_vectors("plain.h5").data, atol=1e-4)


@pytest.mark.parametrize("full", [0, 1])
def test_given_posteriors_replace_the_ubms(run, full):
    rng = np.random.default_rng(2)
    posteriors = {key: rng.dirichlet(np.full(5, 0.2), len(x)) for key, x in FEATURES.items()}
    given = "--posteriors=" + write("posteriors", dict(reversed(posteriors.items())))
    run("ubm-train", given, f"--num-full-iters={full}", "feats.scp", "ubm.h5")
    run("extractor-train", given, "--ivector-dim=3", "ubm.h5", "feats.scp", "extractor.h5")
    run("extract-ivectors", given, "extractor.h5", "feats.scp", "ivectors.ark")

    model, x, gamma = read_extractor("extractor.h5"), *(np.vstack(list(t.values())) for t in (FEATURES, posteriors))
    for c in range(5):
        covariance = np.cov(x.T, aweights=gamma[:, c], ddof=0)
        np.testing.assert_allclose(model.ubm.means[c], np.average(x, axis=0, weights=gamma[:, c]), atol=1e-4)
        np.testing.assert_allclose(model.ubm.covariances[c], covariance if full else covariance.diagonal(), atol=1e-3)
    expected = [direct_ivector(model, FEATURES[key], posteriors[key]) for key in FEATURES]
    np.testing.assert_allclose(read_vectors("ivectors.ark").data, expected, atol=1e-3)
    assert "give --posteriors" in run("extract-ivectors", "extractor.h5", "feats.scp", "x.ark", ok=False).stderr


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (np.full((120, 2), 0.5), "a row for each of the 101 frames"),
        (np.full((101, 4), 0.25), "has 4 classes"),
        (np.full((101, 2), -0.7), "not logs"),
        (np.zeros((101, 2)), "sum above 0"),
    ],
)
def test_bad_posteriors_are_named(run, last, message):
    posteriors = write("posteriors", dict.fromkeys(FEATURES, np.full((101, 2), 0.5)) | {"u29": last})
    error = run("ubm-train", f"--posteriors={posteriors}", "feats.scp", "new.h5", ok=False).stderr
    assert "'u29'" in error and message in error


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.zeros((0, 0)), "has no frames"),
        (np.zeros((9, 5)), "has 5 dimensions, but the UBM has 3"),
        (np.full((9, 3), 1e30), "values beyond"),
        (np.zeros(3), "expected a matrix"),
    ],
)
def test_bad_features_are_named_and_leave_no_output(run, bad, message):
    features = write("bad", FEATURES | {"odd": bad})
    error = run("extract-ivectors", "--write-utt2dur=out.dur", "extractor.h5", features, "out.ark", ok=False).stderr
    assert "'odd'" in error and message in error
    assert not list(Path().glob("*out*"))


@pytest.mark.parametrize(
    "command",
    [
        "ubm-train --posteriors=feats.scp --num-gauss=4",
        "ubm-train --posteriors=feats.scp --num-iters=9",
        "ubm-init --posteriors=feats.scp --num-iters-init=9",
        "extract-ivectors --frame-shift=20 extractor.h5",
    ],
)
def test_options_that_do_nothing_are_refused(run, command):
    assert "does nothing" in run(*command.split(), "feats.scp", "out.h5", ok=False).stderr


def test_empty_utterances_can_be_skipped(run):
    result = run(
        "extract-ivectors", "--skip-bad", "extractor.h5", write("bad", {"odd": np.zeros((0, 0))} | FEATURES), "out.ark"
    )
    assert "'odd'" in result.stderr and "1 skipped" in result.stderr.splitlines()[-1]
    assert read_vectors("out.ark").ids == list(FEATURES)


def test_files_that_do_not_belong_together_are_refused(run):
    def error(*args):
        return run(*args, "out.h5", ok=False).stderr

    run("ubm-acc-stats", "ubm.h5", "feats.scp", "acc.h5")
    run("ubm-acc-stats", "--full-covariance", "ubm.h5", "feats.scp", "full.h5")
    run("ubm-update", "ubm.h5", "acc.h5", "next.h5")
    run("baum-welch-stats", "next.h5", "feats.scp", "stats.h5")
    Path("cut.h5").write_bytes(Path("acc.h5").read_bytes()[:-20])
    Path("empty.ark").touch()
    assert "acc.h5: made with another model" in error("ubm-update", "next.h5", "acc.h5")
    assert "named twice" in error("ubm-update", "ubm.h5", "acc.h5", "./acc.h5")
    assert "some for full ones" in error("ubm-update", "ubm.h5", "acc.h5", "full.h5")
    assert "cut.h5: not a whole HDF5 file" in error("ubm-update", "ubm.h5", "acc.h5", "cut.h5")
    assert "stats.h5: made with another UBM" in error("extractor-acc-stats", "extractor.h5", "stats.h5")
    assert "found a ubm file" in error("extract-ivectors", "ubm.h5", "feats.scp")
    assert "trained with --posteriors" in error(
        "extract-ivectors", "--posteriors=feats.scp", "extractor.h5", "feats.scp"
    )
    assert "holds no features" in error("ubm-train", "empty.ark")
    assert "expected a file" in run("ubm-train", "feats.scp", "-", ok=False).stderr
    assert not Path("out.h5").exists()


@pytest.mark.parametrize("command", ["extractor-train", "extractor-init"])
def test_a_model_too_large_for_the_machine_is_refused_at_once(run, command):
    write_model("ubm.h5", random_gmm(np.random.default_rng(0), 4096, 100))
    features = ["absent.scp"] if command == "extractor-train" else []
    assert "GB of memory" in run(command, "--ivector-dim=400000", "ubm.h5", *features, "out.h5", ok=False).stderr


def test_select_gender(run):
    Path("utt2spk").write_text("a anna\nb bo\nc anna\n")
    Path("spk2gender").write_text("anna Female\r\nbo M\r\n")
    Path("some.scp").write_text("a my feats.ark:1\nb x.ark:2\nc x.ark:3\n")
    assert run("select-gender", ".", "f", "some.scp", "-").stdout == "a my feats.ark:1\nc x.ark:3\n"
    assert "30 utterances: u0, u1" in run("select-gender", ".", "m", "feats.scp", "-", ok=False).stderr
