"""Bootstrap intervals, and scores-report's breakdowns."""

import json
from pathlib import Path

import numpy as np
import pytest

from speakerbox.evaluation.bootstrap import SpeakerBootstrap
from speakerbox.evaluation.metrics import SRE08, actual_dcf, cllr, roc
from speakerbox.evaluation.summary import CLLR, EER, Metric, summarise, with_samples
from speakerbox.io.lists.text import write_rows


def two_systems(rng, speakers, each):
    """Every pair of utterances, scored on 8 and on the first 6 dimensions. Some speakers vary more than others."""
    owner = np.repeat(np.arange(speakers), each)
    spread = rng.uniform(0.3, 1.1, speakers)[owner, None]
    x = rng.standard_normal((speakers, 8))[owner] + spread * rng.standard_normal((len(owner), 8))
    enroll, test = np.triu_indices(len(owner), 1)
    units = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in (x, x[:, :6]))
    return [5 * (unit @ unit.T)[enroll, test] - 1 for unit in units], enroll, test, owner


def coverage(runs, speakers, each, replicates):
    """How often the paired interval holds the population's difference in EER, and in Cllr."""
    rng, populations = np.random.default_rng(0), []
    for _ in range(40):
        systems, enroll, test, owner = two_systems(rng, 100, each)
        is_target = owner[enroll] == owner[test]
        kept = is_target | (rng.random(len(test)) < 0.05)
        populations.append([*(scores[kept] for scores in systems), is_target[kept]])
    *systems, is_target = map(np.concatenate, zip(*populations, strict=True))
    base, other = (summarise(scores, is_target, [], True) for scores in systems)
    truth, hits = {metric: other.figures[metric] - base.figures[metric] for metric in (EER, CLLR)}, []
    for _ in range(runs):
        systems, enroll, test, owner = two_systems(rng, speakers, each)
        is_target = owner[enroll] == owner[test]
        draws = SpeakerBootstrap(owner[enroll], owner[test], is_target, replicates)
        base, other = (with_samples(summarise(s, is_target, [], True), s, is_target, draws) for s in systems)
        hits.append([np.searchsorted(other.interval(metric, base), value) == 1 for metric, value in truth.items()])
    return np.mean(hits, axis=0)


def test_the_paired_interval_covers_the_true_difference(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert coverage(200, 40, 6, 60) == pytest.approx([0.95, 0.95], abs=0.045)  # three standard errors


def test_a_replicate_has_the_figures_of_its_repeated_trials():
    (scores, _), enroll, test, owner = two_systems(np.random.default_rng(1), 9, 3)
    enroll, test = owner[enroll], owner[test]
    is_target = enroll == test
    draws = SpeakerBootstrap(enroll, test, is_target, 1)
    samples = with_samples(summarise(scores, is_target, [SRE08], True), scores, is_target, draws).samples
    copies = np.bincount(np.random.default_rng([0, 0]).integers(9, size=9), minlength=9)
    times = copies[enroll] * np.where(is_target, 1, copies[test])
    drawn = scores.repeat(times), is_target.repeat(times)
    assert {metric: values[0] for metric, values in samples.items()} == pytest.approx(
        {
            EER: 100 * roc(*drawn).eer().value,
            Metric("min_dcf", SRE08): roc(*drawn).min_dcf(SRE08).value,
            Metric("actual_dcf", SRE08): actual_dcf(*drawn, SRE08).value,
            CLLR: cllr(*drawn),
        }
    )


def test_the_interval_of_independent_trials_has_the_binomial_width():
    is_target = np.arange(10_000) < 5000
    scores = np.random.default_rng(1).normal(2 * is_target, 1)
    low, high = with_samples(summarise(scores, is_target, [], False), scores, is_target, 400).interval(EER)
    assert low < 15.87 < high
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(15.87 * 84.13 / 10_000), rel=0.2)


@pytest.fixture
def files(in_tmp):
    """Speakers 0 to 14 are f, and utterance i lasts i % 4 + 1 seconds. Returns the better scores and their trials."""
    (good, poor), enroll, test, owner = two_systems(np.random.default_rng(0), 30, 4)
    is_target, pairs = owner[enroll] == owner[test], [(f"u{e}", f"u{t}") for e, t in zip(enroll, test, strict=True)]
    rows = [(*pair, int(label), "fm"[int(t >= 60)]) for pair, label, t in zip(pairs, is_target, test, strict=True)]
    write_rows("key", [("enroll", "test", "label", "Gender"), *rows])
    for name, scores in (("good", good), ("poor", poor - 2 * is_target), ("shifted", good + 1)):
        write_rows(name, [(*pair, score) for pair, score in zip(pairs, scores, strict=True)])
    write_rows("utt2spk", [(f"u{i}", f"s{speaker}") for i, speaker in enumerate(owner)])
    write_rows("spk2gender", [("speaker", "gender"), *((f"s{i}", "fm"[i >= 15]) for i in range(30))])
    write_rows("utt2dur", [(f"u{i}", i % 4 + 1) for i in range(120)])
    return good, is_target, enroll, test


def report(run, *args):
    return json.loads(run("scores-report", "--json", *args).stdout)


def test_each_breakdown_has_the_figures_of_its_trials(run, files):
    scores, is_target, enroll, test = files
    options = "--by=gender --by-map=spk2gender --utt2spk=utt2spk --by-duration=utt2dur --bands=2,3"
    result = report(run, *options.split(), "key", "good")
    shorter = np.minimum(enroll % 4, test % 4) + 1
    for title, value, rows in (
        ("gender", "m", test >= 60),
        ("spk2gender", "m", enroll >= 60),
        ("duration", "under 2 s", shorter == 1),
        ("duration", "2 to 3 s", shorter == 2),
    ):
        own = result["by"][title][value]["good"]
        assert own["eer_percent"] == pytest.approx(100 * roc(scores[rows], is_target[rows]).eer().value)
        assert own["cllr"] == pytest.approx(cllr(scores[rows], is_target[rows]))
    assert result["by"]["spk2gender"]["f / m"]["good"] == {"targets": 0, "nontargets": 3600}
    assert result["systems"]["good"] == json.loads(run("compute-eer", "--json", "good", "key").stdout)
    assert report(run, "--by=4", "key", "good")["by"]["column 4"] == result["by"]["gender"]
    assert (
        "| f / m      | good   |       0 |       3,600 |       - |"
        in run("scores-report", *options.split(), "key", "good").stdout
    )
    assert "its columns are enroll, test" in run("scores-report", "--by=age", "key", "good", ok=False).stderr
    Path("some").write_text("u1 x\n")
    assert "no value for 119 ids" in run("scores-report", "--by-map=some", "key", "good", ok=False).stderr


def test_intervals_are_paired_and_speakers_follow_from_the_targets(run, files):
    result = report(run, "--bootstrap=100", "--by=gender", "key", "good", "poor", "shifted")
    good, poor, shifted = result["systems"].values()
    assert (result["baseline"], result["speakers"]) == ("good", 30)
    assert shifted["eer_percent_difference_interval"] == [0, 0] and np.ptp(good["eer_percent_interval"]) > 2
    low, high = poor["eer_percent_difference_interval"]
    assert 0 < low < poor["eer_percent"] - good["eer_percent"] < high
    assert result["by"]["gender"]["f"]["shifted"]["eer_percent_difference_interval"] == [0, 0]
    alone = json.loads(run("compute-eer", "--json", "--bootstrap=100", "good", "key").stdout)
    assert alone == good
    text = run("scores-report", "--bootstrap=100", "--utt2spk=utt2spk", "key", "good", "poor", "shifted").stdout
    assert "over 30 speakers" in text and "- poor lost to good significantly on EER" in text
    assert "shifted lost" not in text and "+0.00 (+0.00 to +0.00)" in text
