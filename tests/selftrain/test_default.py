"""The default method on nested data: copies within recordings within speakers, channels, junk and singletons."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from training_sets import better_cosine, corpus, eer

import speakerbox as sb
from speakerbox.corpora.simulate import Population, simulate
from speakerbox.io.lists.speakers import read_speakers
from speakerbox.io.lists.text import write_rows
from speakerbox.selftrain import default
from speakerbox.vectors import partition


def fit(x, **hints):
    return sb.SelfTrainedPlda().fit(x, **hints)


def nested(rng, speakers, recordings, segments, dim=80, room=0.8):
    """A population of another make than the simulator's. Returns vectors, speakers and recordings."""
    recording = np.arange(speakers * recordings * segments) // segments
    speaker = recording // recordings
    rooms = room * rng.normal(size=(recording.max() + 1, dim)) * np.linspace(1.5, 0.2, dim)
    return (
        rng.normal(size=(speakers, dim))[speaker] + rooms[recording] + rng.normal(size=(len(speaker), dim)),
        speaker,
        recording,
    )


@pytest.mark.parametrize(("speakers", "recordings", "segments"), [(100, 4, 5), (15, 12, 8), (150, 1, 8)])
def test_speakers_are_found_and_not_recordings(speakers, recordings, segments):
    x, truth, _ = nested(np.random.default_rng(0), speakers, recordings, segments)
    found = fit(x)
    assert adjusted_rand_score(truth, found.labels_) > 0.93
    assert found.n_speakers_ == pytest.approx(speakers, rel=0.15)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_copies_count_once(noise):
    dev, error = corpus(dim=60)
    rng = np.random.default_rng(0)
    copies = [dev.data + noise * dev.data.std(axis=0) * rng.normal(size=dev.data.shape) for _ in range(2)]
    plain, copied = fit(dev.data), fit(np.vstack([dev.data, *copies]))
    assert copied.report_["copies"] == pytest.approx(2400, rel=0.02)
    assert (
        adjusted_rand_score(np.tile(dev.labels, 3), copied.labels_)
        > adjusted_rand_score(dev.labels, plain.labels_) - 0.05
    )
    assert error(copied.model_) < 1.1 * error(plain.model_)


@pytest.mark.parametrize(("size", "offset"), [(100, 1), (5000, 1), (2000, 0)])
def test_junk_is_left_out_and_counted(size, offset):
    dev, error = corpus()
    rng, scale = np.random.default_rng(0), dev.data.std(axis=0)
    blob = dev.data.mean(axis=0) + scale * (offset * rng.normal(size=40) + 0.02 * rng.normal(size=(size, 40)))
    found = fit(np.vstack([dev.data, blob]).astype(np.float32))
    assert found.report_["junk"] == size == np.sum(found.labels_[1200:] == -1) == np.sum(found.confidence_ == 0)
    assert error(found.model_) == pytest.approx(error(sb.self_train(dev.data)), rel=0.02)


def test_shared_channels_are_not_taken_for_speakers():
    dev, error = corpus(3000, 300, dim=100, channels=10, channel_strength=1)
    found = fit(dev.data)
    assert adjusted_rand_score(dev.labels, found.labels_) > 0.7
    assert error(found.model_) < 0.7 * better_cosine(dev.data, error)


def test_speakers_that_appear_once_leave_cosine_scoring():
    dev, error = corpus(1000, 1000)
    found = fit(dev.data)
    assert found.report_["backend"] == "cosine" and found.n_speakers_ > 850
    assert error(found.model_) < 1.05 * better_cosine(dev.data, error)


def test_the_loop_ends_though_every_level_seems_to_have_one_above(monkeypatch):
    monkeypatch.setattr(default, "_level_above", lambda raw, state: np.arange(state.labels.max() + 1))
    assert fit(corpus(300, 30)[0].data).report_["rounds"] < 40


def test_a_few_strong_channels_among_faint_voices_are_whitened_away():
    dev, error = corpus(1200, 40, dim=100, session_strength=0, channel_strength=1)
    assert error(fit(dev.data).model_) < 1.05 * better_cosine(dev.data, error)


@pytest.mark.parametrize(("spectrum", "least", "most"), [("white", 0, 0.1), ("level", 0.8, 1), ("fading", 0.1, 0.4)])
def test_the_fallback_whitens_as_the_spectrum_asks(spectrum, least, most):
    k = np.arange(100)
    variances = {"white": k**0, "level": 1 + 8 * (k < 10), "fading": np.exp(-k / 10)}[spectrum]
    report = fit(np.random.default_rng(0).normal(size=(500, 100)) * variances**0.5).report_
    whitening = re.search(r"whitening ([\d.]+)", report["model"])
    assert report["backend"] == "cosine" and least <= float(whitening[1] if whitening else 0) <= most


def test_given_recordings_help_where_rooms_outweigh_voices():
    x, speaker, recording = nested(np.random.default_rng(0), 360, 5, 4, room=1.3)
    dev, test = speaker < 200, speaker >= 200
    plain, hinted = fit(x[dev]), fit(x[dev], recordings=recording[dev])
    scorers = [sb.plda_scorer(found.model_, x[test], x[test]) for found in (plain, hinted)]
    scorers.append(sb.cosine_scorer(x[test], x[test], transform=sb.estimate_centring(x[dev])))
    without, given, cosine = (eer(scorer, speaker[test], recording[test]) for scorer in scorers)
    assert given < min(1.02 * without, 0.8 * cosine)  # true labels reach 0.7


def test_two_speakers_in_one_recording_stay_apart():
    x, speaker, recording = nested(np.random.default_rng(0), 100, 4, 5, room=0.5)
    calls = np.random.default_rng(1).permutation(400)[recording] // 2
    assert adjusted_rand_score(speaker, fit(x, recordings=calls).labels_) > 0.95


def test_the_confident_half_is_the_better_half():
    dev, _ = corpus(2000, 200, separation=2.6)
    found = fit(dev.data)
    order = np.argsort(found.confidence_)
    low, high = (adjusted_rand_score(dev.labels[half], found.labels_[half]) for half in (order[:1000], order[1000:]))
    assert high > low + 0.15 and 0 < found.confidence_.min() < found.confidence_.max() <= 1


@pytest.mark.parametrize("speakers", [300, 3000], ids=["plda", "cosine"])
def test_the_thresholds_let_in_the_stated_share_of_strangers(speakers):
    population = Population(dim=60)
    found, test = fit(simulate(population, 3000, speakers).data), simulate(population, 1500, 1500, name="eval").data
    scores = found.score_matrix(test, test)[np.triu_indices(1500, 1)]
    assert found.report_["backend"] == ("plda" if speakers == 300 else "cosine")
    for rate, threshold in found.report_["thresholds"].items():
        assert 0.5 < np.mean(scores >= threshold) / float(rate) < 2


def test_the_partitioned_search_gives_about_the_same_result(monkeypatch):
    dev, error = corpus(6000, 500, dim=60)
    exact = fit(dev.data)
    monkeypatch.setattr(partition, "EXACT", 1000)
    monkeypatch.setattr(partition, "COMPARISONS", 1200)
    first, second = fit(dev.data), fit(dev.data)
    np.testing.assert_array_equal(first.labels_, second.labels_)
    assert adjusted_rand_score(exact.labels_, first.labels_) > 0.85
    assert error(first.model_) < 1.05 * error(exact.model_)


def test_the_command_writes_labels_confidence_and_a_report(run, in_tmp):
    dev, _ = corpus(recordings=3)
    sb.write_vectors("x.ark", dev.ids, dev.data)
    write_rows("utt2reco", list(zip(dev.ids, dev.recordings, strict=True))[5:])
    outputs = "--write-labels=labels", "--write-confidence=confidence", "--report=report"
    log = run("plda-self-train", "--utt2reco=utt2reco", *outputs, "x.ark", "m.h5").stderr
    report, labels = json.loads(Path("report").read_text()), read_speakers("labels", dev.ids)
    assert report["cluster_sizes"] == sorted(np.bincount(labels), reverse=True)
    assert report["speakers"] == labels.max() + 1 and f"about {report['speakers']} speakers" in log
    assert report["backend"] == "plda" and report["thresholds"]["0.01"] < report["thresholds"]["0.001"]
    ids, values = np.loadtxt("confidence", str).T
    assert list(ids) == dev.ids and 0 < values.astype(float).min() < values.astype(float).max() <= 1
    assert "held-out error" not in log


@pytest.mark.parametrize(
    "options", ["--num-em-iters=3", "--preset=paper --write-confidence=c", "--preset=paper --utt2reco=u"]
)
def test_an_option_that_the_preset_rejects_is_refused_before_the_vectors_are_read(run, in_tmp, options):
    assert "--preset=" in run("plda-self-train", *options.split(), "absent.ark", "m.h5", ok=False).stderr


def test_a_small_sweep_never_loses_much_to_cosine():
    script = Path(__file__).parents[2] / "benchmarks/sweep.py"
    summary = subprocess.run(
        [sys.executable, script, "--problems=12"], capture_output=True, text=True, check=True
    ).stdout
    median, worst = map(float, re.search(r"median ratio ([\d.]+), worst ([\d.]+)", summary).groups())
    assert median <= 1 and worst <= 1.1, summary


@pytest.mark.parametrize(
    ("name", "most", "least_ari"),
    [
        ("ivector-clean", 4.6, 0.9),
        ("ivector-phone", 13.3, 0.55),
        ("ivector-rooms", 26, 0.4),
        ("neural-learners", 5.75, 0.75),
        ("neural-books", 4.85, 0.92),
        ("campp-rooms", 3.95, 0.88),
        ("ecapa-voxceleb1", 0.73, 0.85),
        ("ecapa-mismatch", 15.1, 0.4),
    ],
)
def test_real_vectors(shared, name, most, least_ari):
    """Guards against a fall. Rounding moves the harder sets' figures by a few percent."""
    folder = shared / "data/vectors" / name
    (dev_ids, dev), (ids, x) = (sb.read_vectors(str(folder / f"{part}.ark")) for part in ("dev", "eval"))
    found, utt2reco = fit(dev), folder / "eval.utt2reco"
    recordings = read_speakers(str(utt2reco), ids, "recording") if utt2reco.exists() else None
    assert eer(sb.plda_scorer(found.model_, x, x), read_speakers(str(folder / "eval.utt2spk"), ids), recordings) <= most
    assert adjusted_rand_score(read_speakers(str(folder / "dev.utt2spk"), dev_ids), found.labels_) >= least_ari
