"""Metrics against their definitions and scikit-learn, and the commands that evaluate, calibrate and fuse."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from speakerbox.evaluation import calibration, metrics
from speakerbox.evaluation.calibration import train_calibration
from speakerbox.evaluation.metrics import CHALLENGE, SRE08, SRE10, OperatingPoint, actual_dcf, cllr, roc
from speakerbox.io.lists.scores import read_scores
from speakerbox.io.lists.text import write_rows
from speakerbox.runtime.errors import InputError

tied_scores = st.lists(st.integers(-6, 6), min_size=1, max_size=40)


def trials(targets, nontargets):
    return np.array([*targets, *nontargets], float), np.arange(len(targets) + len(nontargets)) < len(targets)


def true_llrs(seed, targets=2000, nontargets=20_000):
    """N(2, 4) against N(-2, 4): each score is its own log-likelihood ratio, and the EER is 15.87%."""
    rng = np.random.default_rng(seed)
    return trials(rng.normal(2, 2, targets), rng.normal(-2, 2, nontargets))


@given(tied_scores, tied_scores)
def test_eer_is_where_the_roc_crosses_the_diagonal(targets, nontargets):
    scores, is_target = trials(targets, nontargets)
    p_fa, p_hit, _ = roc_curve(is_target, scores)
    assert roc(scores, is_target).eer().value == pytest.approx(np.interp(1, p_fa + p_hit, p_fa))


@given(tied_scores, tied_scores, st.sampled_from([SRE08, SRE10, CHALLENGE, OperatingPoint("", 0.9, 2, 3)]))
def test_min_dcf_is_the_least_cost_and_its_threshold_reaches_it(targets, nontargets, point):
    miss, fa = point.c_miss * point.p_target, point.c_fa * (1 - point.p_target)

    def cost(threshold):
        p_miss, p_fa = np.mean(np.array(targets) < threshold), np.mean(np.array(nontargets) >= threshold)
        return (miss * p_miss + fa * p_fa) / min(miss, fa)

    result = roc(*trials(targets, nontargets)).min_dcf(point)
    assert result.value == pytest.approx(min(map(cost, range(-7, 8)))) == cost(result.threshold)
    assert actual_dcf(*trials(targets, nontargets), point).value == pytest.approx(cost(np.log(fa / miss)))


@given(tied_scores, tied_scores)
def test_min_cllr_is_the_cllr_of_isotonic_regression(targets, nontargets):
    scores, is_target = trials(targets, nontargets)
    weights = np.where(is_target, 1 / len(targets), 1 / len(nontargets))
    p = IsotonicRegression().fit_transform(scores, is_target, sample_weight=weights)
    expected = -weights @ np.log2(np.where(is_target, p, 1 - p)) / 2
    assert roc(scores, is_target).min_cllr() == pytest.approx(expected, abs=1e-9)


def test_standard_operating_points():
    assert [SRE08.beta, SRE10.beta, CHALLENGE.beta] == pytest.approx([9.9, 999, 100])


def test_cllr_by_hand():
    assert cllr(*trials([0, 0], [0])) == pytest.approx(1)
    assert cllr(*trials([np.log(3)], [1000])) == pytest.approx((np.log2(4 / 3) + 1000 / np.log(2)) / 2)


def test_runs_give_the_curve_of_the_whole(monkeypatch):
    scores, is_target = true_llrs(0, targets=50)
    whole = roc(scores.round(1), is_target)
    monkeypatch.setattr(metrics, "CHUNK", 1000)
    np.testing.assert_array_equal(roc(scores.round(1), is_target).nontargets, whole.nontargets)


def test_a_large_list_needs_no_square_array():
    assert roc(*true_llrs(0, 17_777, 196 * 17_777)).eer().value == pytest.approx(0.1587, abs=0.005)


@pytest.mark.parametrize("function", [roc, cllr, train_calibration])
@pytest.mark.parametrize(
    ("scores", "labels"),
    [
        ([1, 2], [1, 1]),
        ([1, np.nan], [1, 0]),
        ([1, 2], [1, -1]),
        ([1], []),
        ([], []),
        ([1, 2], ["target", "nontarget"]),
        (["1", "2"], [1, 0]),
        ("scores.txt", "key"),
        ([[1, 2], [3]], [1, 0]),
        ([True, False], [0.3, 0.7]),
        (None, None),
        ({"a": 1}, [1]),
    ],
)
def test_meaningless_input_is_refused(function, scores, labels):
    with pytest.raises(InputError):
        function(scores, labels)


def test_other_wrong_arguments_are_refused():
    scores, labels = [1, 2, 3], [1, 0, 1]
    plain, timed = (train_calibration(scores, labels, durations=seconds) for seconds in (None, [3, 4, 5]))
    for call in (
        lambda: roc(scores, labels).min_dcf(0.01),
        lambda: actual_dcf(scores, labels, "sre10"),
        lambda: OperatingPoint(0.01, "mine"),
        lambda: train_calibration(scores, labels, "0.5"),
        lambda: train_calibration(scores, labels, durations=[1, 0, 1]),
        lambda: train_calibration(scores, labels, durations=[1, 2]),
        lambda: plain.apply([scores, scores]),
        lambda: plain.apply(scores, [3, 4, 5]),
        lambda: plain.apply([np.inf]),
        lambda: timed.apply(scores),
    ):
        with pytest.raises(InputError):
            call()


def test_one_systems_scores_may_have_any_shape():
    scores, is_target = true_llrs(0, 40, 60)
    model = train_calibration(scores, is_target)
    expected = model.weights[0] * scores + model.offset
    np.testing.assert_allclose(model.apply([scores]), expected)
    np.testing.assert_allclose(model.apply(scores.reshape(4, 25)), expected.reshape(4, 25))
    assert model.apply(scores[0]) == pytest.approx(expected[0])
    assert train_calibration(scores.reshape(4, 25), is_target.reshape(4, 25)).offset == pytest.approx(model.offset)


@pytest.mark.parametrize(("system", "published"), [("cosine", "15.6"), ("lda", "7.937"), ("plda", "5.652")])
def test_published_voxceleb_eers(run, shared, system, published):
    folder = shared / "data/scores/voxceleb1"
    assert run("compute-eer", folder / f"{system}_scores", folder / "key").stdout == f"{published}\n"


def test_compute_eer_stands_in_for_kaldis_and_groups_ties(run):
    for text in ("0 target\n" * 10 + "0 nontarget\n" * 10, "0 nontarget\n0 target\n" * 10):
        assert run("compute-eer", "-", input=text).stdout == "50\n"
    assert "2 target and 0 nontarget" in run("compute-eer", "-", input="1 target\n2 target\n", ok=False).stderr


def test_thresholds_priors_and_units_are_stated(run):
    text = "3 target\n1 target\n2 nontarget\n0 nontarget\n"
    log = run("compute-eer", "--p-target=0.05", "-", input=text).stderr
    assert "EER 50% at threshold" in log and "0.05 (Ptarget 0.05, Cmiss 1, Cfa 1) 0.5000 at threshold 3" in log
    result = json.loads(run("compute-eer", "--json", "--operating-point=0.5:4:1", "-", input=text).stdout)
    assert (result["eer_percent"], result["min_cllr"]) == (50, 0.5)
    point = result["operating_points"]["0.5:4:1"]
    assert (point["min_dcf"], point["min_dcf_threshold"], point["actual_dcf"]) == (0.5, 1, 1)
    assert "0 < P < 1" in run("compute-eer", "--p-target=5", "-", input=text, ok=False).stderr


@pytest.mark.parametrize(("high", "low"), [("inf", "-inf"), ("+Infinity", "-INF"), ("1.#INF", "-1.#INF")])
def test_infinite_scores_rank_as_very_large_ones(run, high, low):
    text = "{0} target\n{1} target\n2 target\n3 target\n{1} nontarget\n{0} nontarget\n0 nontarget\n1 nontarget\n"
    assert run("compute-eer", "-", input=text.format(high, low)).stdout == "25\n"
    assert run("compute-eer", "-", input=text.format(99, -99)).stdout == "25\n"
    output = run("compute-eer", "--json", "--bootstrap=20", "-", input=text.format(high, low)).stdout
    assert json.loads(output, parse_constant=pytest.fail)["cllr"] is None
    assert "line 1: expected a number" in run("compute-eer", "-", input=text.format("nan", 0), ok=False).stderr


def test_distances_get_a_warning(run):
    assert "look like distances" in run("compute-eer", "--quiet", "-", input="0.1 target\n0.9 nontarget\n").stderr
    assert not run("compute-eer", "--quiet", "-", input="0.5 target\n0.5 nontarget\n").stderr


@pytest.mark.parametrize("prior", [0.5, 0.01])
def test_fusion_equals_scikit_learns_logistic_regression(prior, monkeypatch):
    monkeypatch.setattr(calibration, "SAMPLE", 500)
    (a, is_target), (b, _) = true_llrs(0), true_llrs(1)
    systems = [a / 3 + 7, 10 * b]
    weights = np.where(is_target, prior / 2000, (1 - prior) / 20_000) * 22_000
    peer = LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-12)
    peer.fit(np.transpose(systems), is_target, sample_weight=weights)
    ours = train_calibration(systems, is_target, prior)
    np.testing.assert_allclose(ours.weights, peer.coef_[0], rtol=1e-4)
    assert ours.offset == pytest.approx(peer.intercept_[0] - np.log(prior / (1 - prior)), rel=1e-4)


def test_degenerate_training_gives_finite_weights(caplog):
    scores, is_target = trials([2, 3], [0, 1])
    fused = train_calibration([scores, scores, np.ones(4)], is_target).apply([scores, scores, np.ones(4)])
    assert np.isfinite(fused).all() and ((fused > 0) == is_target).all()
    assert "separated without error" in caplog.text


@pytest.fixture
def systems(tmp_path, monkeypatch):
    """A key, and two score files of which the second is better and in reverse order."""
    monkeypatch.chdir(tmp_path)
    a, is_target = true_llrs(0, 1000, 3000)
    b = a + true_llrs(1, 1000, 3000)[0]
    write_rows("key", [(f"m{i}", "t", int(target)) for i, target in enumerate(is_target)])
    write_rows("a.txt", [(f"m{i}", "t", score / 5 + 3) for i, score in enumerate(a)])
    write_rows("b.txt", [(f"m{i}", "t", score) for i, score in enumerate(b)][::-1])
    return a, b


def test_calibration_recovers_the_llrs_and_can_be_saved(run, systems, tmp_path):
    run("scores-calibrate", "--key=key", "--write-model=model.h5", "a.txt", "llr")
    np.testing.assert_allclose(read_scores("llr")[1], systems[0], rtol=0.1, atol=0.15)
    assert run("scores-calibrate", "--model=model.h5", "a.txt", "-").stdout == (tmp_path / "llr").read_text()
    result = json.loads(run("compute-eer", "--json", "llr", "key").stdout)
    assert result["min_cllr"] < result["cllr"] < result["min_cllr"] + 0.02
    assert "1 weights for 2" in run("scores-fuse", "--model=model.h5", "a.txt", "b.txt", "-", ok=False).stderr


def test_fusion_joins_by_id(run, systems):
    a, b = systems
    for options, expected in (([], a / 5 + 3 + b), (["--weights=5,-1"], a + 15 - b)):
        run("scores-fuse", *options, "a.txt", "b.txt", "sum")
        np.testing.assert_allclose(read_scores("sum")[1], expected, rtol=1e-6)
    write_rows("short", [("m0", "t", 1)])
    assert "no score for 3999" in run("scores-fuse", "a.txt", "short", "-", ok=False).stderr


def test_fusion_trains_on_a_subset(run, systems, tmp_path):
    (tmp_path / "half").write_text("".join((tmp_path / "key").read_text().splitlines(keepends=True)[::2]))
    run("scores-fuse", "--key=half", "a.txt", "b.txt", "fused")
    assert np.corrcoef(read_scores("fused")[1], systems[1])[0, 1] > 0.99  # b is the true LLR of both
    assert "no trial in half for 2000" in run("compute-eer", "fused", "half", ok=False).stderr
    assert json.loads(run("compute-eer", "--json", "--subset", "fused", "half").stdout)["targets"] == 500


def test_the_report_says_which_system_lost(run, systems):
    table = run("scores-report", "--baseline=b", "key", "k=1|<i>=a.txt", "b.txt").stdout
    eer = float(run("compute-eer", "a.txt", "key").stdout)
    assert f"| k=1\\|\\<i\\> | {eer:7.2f} |" in table
    assert "- k=1\\|\\<i\\> lost to b on EER" in table and "1,000 target and 3,000 non-target" in table
    assert "No system lost to a." in run("scores-report", "--baseline=a", "key", "a.txt", "same=a.txt").stdout


def test_plot_det_shows_each_name_as_text(run, systems, tmp_path):
    run("plot-det", "--title=$x^$", "key", "_$\\bad$=a.txt", "b.txt", "det.svg")
    drawing = (tmp_path / "det.svg").read_text()
    assert "_$\\bad$ (EER" in drawing and "b (EER" in drawing
    run("scores-report", "--plot=det.png", "key", "a.txt")
    assert (tmp_path / "det.png").read_bytes().startswith(b"\x89PNG")


def test_calibration_with_durations_recovers_the_llrs(run, in_tmp):
    """The true ratio's mean grows with the log of the shorter duration, and the raw score has that divided out."""
    rng = np.random.default_rng(0)
    seconds = np.exp(rng.uniform(0.2, 3, 200))
    enroll, test = np.triu_indices(200, 1)
    is_target, mean = rng.random(len(test)) < 0.5, 2 * np.log(np.minimum(seconds[enroll], seconds[test]))
    llrs = rng.normal(np.where(is_target, mean, -mean), np.sqrt(2 * mean))
    write_rows("utt2dur", [(f"u{i}", value) for i, value in enumerate(seconds)])
    rows = zip(enroll, test, llrs / mean + 1, is_target, strict=True)
    write_rows("both", [(f"u{e}", f"u{t}", score, target) for e, t, score, target in rows])
    run("scores-calibrate", "--key=both", "both", "plain")
    run("scores-calibrate", "--key=both", "--utt2dur=utt2dur", "--write-model=model.h5", "both", "timed")
    assert np.std(read_scores("timed")[1] - llrs) < 0.2 < 1 < np.std(read_scores("plain")[1] - llrs)
    run("scores-calibrate", "--model=model.h5", "--utt2dur=utt2dur", "both", "again")
    np.testing.assert_array_equal(read_scores("again")[1], read_scores("timed")[1])
    assert "--utt2dur" in run("scores-calibrate", "--model=model.h5", "both", "-", ok=False).stderr
    write_rows("few", [("u1", 2)])
    assert "no duration for" in run("scores-calibrate", "--key=both", "--utt2dur=few", "both", "-", ok=False).stderr


def test_durations_beyond_those_of_training_are_not_extrapolated():
    scores, is_target = true_llrs(0, 100, 100)
    model = train_calibration(scores, is_target, durations=np.tile([2, 8], 100))
    assert model.apply([1, 1], [0.1, 600]).tolist() == model.apply([1, 1], [2, 8]).tolist()
