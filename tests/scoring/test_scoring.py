"""Scorers against literal formulas and Kaldi, and the commands that score trial lists."""

import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.plda import write_plda, write_transform
from speakerbox.io.tables.access import write_vectors
from speakerbox.plda.model import Plda
from speakerbox.runtime.errors import InputError
from speakerbox.scoring import plda as plda_scoring
from speakerbox.scoring import scorers as scoring
from speakerbox.scoring import tiles
from speakerbox.scoring.cosine import cosine_scorer
from speakerbox.scoring.normalisation import cohort_statistics
from speakerbox.scoring.plda import plda_scorer
from speakerbox.scoring.scorers import FactorScorer
from speakerbox.scoring.tiles import TileCache
from speakerbox.vectors.transform import Transform, estimate_whitening

DIM = 6
RNG = np.random.default_rng(0)
X, COHORT = RNG.standard_normal((12, DIM)), RNG.standard_normal((30, DIM))
IDS = [f"u{i}" for i in range(len(X))]
MODEL = Plda(
    Transform(RNG.standard_normal(DIM) / 5, RNG.standard_normal((DIM, DIM))),
    RNG.standard_normal(DIM) / 5,
    2 * RNG.standard_normal((DIM, DIM)),
    np.array([9, 3, 1, 0.2, 0, 0]),
    input_variance=DIM,
)
SINGLE = [[i] for i in range(len(X))]
EQUAL, VARIED = [[0, 1, 2], [3, 4, 5]], [[0], [5, 1], [2, 3, 4, 7, 11], [6, 8]]


@pytest.fixture(params=[False, True], ids=["numpy", "compiled"])
def route(request, monkeypatch):
    for module in (scoring, plda_scoring, tiles):
        monkeypatch.setattr(module, "worth_compiling", lambda _: request.param)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vectors("x.ark", IDS, X)
    write_vectors("cohort.ark", [f"c{i}" for i in range(len(COHORT))], COHORT)
    write_plda("plda.h5", MODEL)
    write_rows("trials", [(e, t) for e in IDS for t in IDS])
    write_rows("spk2utt", [(f"s{i}", *(IDS[j] for j in group)) for i, group in enumerate(VARIED)])
    write_rows("speaker-trials", [(f"s{i}", t) for i in range(len(VARIED)) for t in IDS])
    return tmp_path


def values(text):
    return np.array([float(line.split()[2]) for line in text.splitlines()])


def equation_9(enroll, test):
    """The paper's likelihood ratio of two stacked Gaussians, for preprocessed vectors."""
    between, within = MODEL.covariances()

    def covariance(n):
        return np.kron(np.ones((n, n)), between) + np.kron(np.eye(n), within)

    eta = (np.vstack([enroll, test]) - MODEL.mean).ravel()
    same, different = covariance(len(enroll) + len(test)), block_diag(covariance(len(enroll)), covariance(len(test)))
    return multivariate_normal(cov=same).logpdf(eta) - multivariate_normal(cov=different).logpdf(eta)


LITERAL = {
    "joint": equation_9,
    "vector-mean": lambda e, t: equation_9(e.mean(axis=0)[None], t.mean(axis=0)[None]),
    "score-mean": lambda e, t: np.mean([equation_9(a[None], b[None]) for a in e for b in t]),
}


def literal(mode, enroll_groups, test_groups):
    x = MODEL.transform.apply(X)
    return np.array([[LITERAL[mode](x[e], x[t]) for t in test_groups] for e in enroll_groups])


@pytest.mark.parametrize("mode", LITERAL)
@pytest.mark.parametrize("groups", [(None, None), (EQUAL, None), (EQUAL, EQUAL), (VARIED, EQUAL), (VARIED, VARIED)])
def test_scores_equal_equation_9(route, mode, groups):
    scorer = plda_scorer(MODEL, X, X, *groups, mode=mode)
    expected = literal(mode, *(group or SINGLE for group in groups))
    np.testing.assert_allclose(scorer.matrix(), expected, rtol=1e-6, atol=2e-5)
    rows, columns = np.indices(scorer.shape, np.int32).reshape(2, -1)
    np.testing.assert_allclose(scorer.pairs(rows, columns), scorer.matrix().ravel(), atol=1e-11)


def test_scorers_leave_their_input_alone():
    x = X.astype(np.float32)
    plain = replace(MODEL, transform=Transform(np.zeros(DIM), None, length_norm=False))
    plda_scorer(plain, x, x), cosine_scorer(x, x)
    np.testing.assert_array_equal(x, X.astype(np.float32))


@pytest.mark.parametrize("order", ["by row", "by column", "shuffled", "sparse"])
@pytest.mark.parametrize("kept", [1, 5, 1000])
def test_the_tile_cache_gives_the_same_scores_in_any_order_and_memory(route, monkeypatch, order, kept):
    monkeypatch.setattr(TileCache, "TILE_BITS", 4)
    monkeypatch.setattr(TileCache, "MEMORY", kept * 4 * 16 * 16)
    rng = np.random.default_rng(1)
    u, v = rng.standard_normal((70, 5), np.float32), rng.standard_normal((50, 5), np.float32)
    scorer = FactorScorer(u, v, rng.standard_normal(70), rng.standard_normal(50))
    rows, columns = np.indices((70, 50), np.int32).reshape(2, -1)
    shuffled = rng.permutation(3500)
    index = {"by row": np.arange(3500), "by column": columns.argsort(), "shuffled": shuffled, "sparse": shuffled[:60]}
    cache = TileCache(scorer)
    for part in np.array_split(index[order], 30):
        expected = (u[rows[part]] * v[columns[part]]).sum(axis=1) + scorer.a[rows[part]] + scorer.b[columns[part]]
        np.testing.assert_allclose(cache(rows[part], columns[part]), expected, atol=1e-5)


def test_plda_score_takes_groups_on_both_sides(run, files):
    write_rows("both", [(f"s{i}", f"s{j}") for i in range(4) for j in range(4)])
    result = run("plda-score", "--enroll-map=spk2utt", "--test-map=spk2utt", "plda.h5", "x.ark", "x.ark", "both", "-")
    np.testing.assert_allclose(values(result.stdout), literal("joint", VARIED, VARIED).ravel(), atol=1e-4)
    assert "warning" not in result.stderr


def test_cosine_score_is_the_nist_baseline(run, files):
    write_transform("whiten.h5", estimate_whitening(COHORT))
    spread, axes = np.linalg.eigh(np.cov(COHORT.T))
    x = (X - COHORT.mean(axis=0)) @ axes / np.sqrt(spread)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    models = np.array([x[group].mean(axis=0) for group in VARIED])
    expected = models / np.linalg.norm(models, axis=1, keepdims=True) @ x.T
    result = run(
        "cosine-score", "--transform=whiten.h5", "--enroll-map=spk2utt", "x.ark", "x.ark", "speaker-trials", "-"
    )
    np.testing.assert_allclose(values(result.stdout), expected.ravel(), atol=1e-6)


@pytest.mark.parametrize("options", [[], ["--cohort=cohort.ark", "--cohort-top=10"]])
def test_a_score_does_not_depend_on_the_rest_of_the_list(run, files, options):
    def score(*more, trials="trials"):
        return run("plda-score", *options, *more, "plda.h5", "x.ark", "x.ark", trials, "-").stdout

    whole = score()
    for count in (2, 7):
        assert "".join(score(f"--job={j}/{count}") for j in range(1, count + 1)) == whole
    write_rows("one", [("u0", "u5")])
    assert score(trials="one") == whole.splitlines(keepends=True)[5]


def test_unknown_ids_are_counted_and_named_and_skipped_only_on_request(run, files):
    write_rows("list", [("u0", "u1"), ("bob", "u1"), ("u0", "eve"), ("bob", "mallory"), ("u2", "u3")])
    (files / "out").write_text("earlier")
    message = run("cosine-score", "x.ark", "x.ark", "list", "out", ok=False).stderr
    assert "3 of 5 trials name unknown ids: 1 enrolment id (bob) and 2 test ids (eve, mallory)" in message
    assert (files / "out").read_text() == "earlier"
    assert "3 of 5 trials" in run("cosine-score", "--skip-missing", "x.ark", "x.ark", "list", "out").stderr
    assert [line[:5] for line in (files / "out").read_text().splitlines()] == ["u0 u1", "u2 u3"]


def test_ids_in_another_style_are_shown_beside_a_known_one(run, files):
    write_rows("list", [("dir/u0.wav", "dir/u1.wav")])
    message = run("cosine-score", "x.ark", "x.ark", "list", "-", ok=False).stderr
    assert "(dir/u1.wav); known ids look like u0" in message
    assert "--skip-missing" not in message


def test_many_lists_give_what_each_gives_alone_or_nothing(run, files):
    write_rows("few", [("u3", "u1"), ("u0", "u5")])
    write_rows("bad", [("u3", "eve")])
    both = ["--trials=few", "--scores=a", "--trials", "trials", "--scores", "b"]
    run("plda-score", *both, "plda.h5", "x.ark", "x.ark", "few", "c")
    for trials, output in ("few", "a"), ("trials", "b"), ("few", "c"):
        assert (files / output).read_text() == run("plda-score", "plda.h5", "x.ark", "x.ark", trials, "-").stdout
    run("cosine-score", "--trials=few", "--scores=d", "--trials=bad", "--scores=e", "x.ark", "x.ark", ok=False)
    assert not (files / "d").exists()
    for args, message in (
        (["--trials=few", "--trials=trials", "--scores=f"], "each --trials needs a --scores"),
        (["--trials=few", "--scores=f", "trials"], "expected TRIALS and SCORES-OUT"),
        ([], "expected TRIALS and SCORES-OUT"),
        (["--trials=few", "--scores=f", "trials", "few"], "also an input"),
    ):
        assert message in run("cosine-score", "x.ark", "x.ark", *args, ok=False).stderr


@pytest.mark.parametrize("value", [0, np.nan])
def test_failed_extractions_are_refused_by_name_or_skipped_with_their_trials(run, files, value):
    np.savez("bad.npz", **dict(zip(IDS, np.where(np.isin(IDS, ["u0", "u5"])[:, None], value, X), strict=True)))
    sides = ["plda.h5", "bad.npz", "bad.npz"]
    assert "u0, u5" in run("plda-score", *sides, "trials", "-", ok=False).stderr
    result = run("plda-score", "--skip-bad", *sides, "trials", "-")
    whole = run("plda-score", "plda.h5", "x.ark", "x.ark", "trials", "-").stdout.splitlines()
    assert result.stdout.splitlines() == [line for line in whole if "u0" not in line and "u5" not in line]
    assert "44 of 144 trials name a skipped vector" in result.stderr
    # The first speaker has no vector left, and the second has one.
    found = values(run("plda-score", "--skip-bad", "--enroll-map=spk2utt", *sides, "speaker-trials", "-").stdout)
    expected = literal("joint", [[1], *VARIED[2:]], [group for group in SINGLE if group[0] not in (0, 5)])
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-4)
    write_rows("list", [("u1", "u2"), ("u1", "eve")])
    assert "unknown ids" in run("plda-score", "--skip-bad", *sides, "list", "-", ok=False).stderr


def test_an_id_of_the_other_side_is_unknown(run, files):
    result = run("cosine-score", "--enroll-map=spk2utt", "x.ark", "x.ark", "trials", "-", ok=False)
    assert "12 enrolment ids (u0," in result.stderr


def test_vectors_of_another_kind_get_a_warning_or_an_error(run, files):
    write_vectors("scaled.ark", IDS, 20 * X)
    assert "warning: scaled.ark" in run("plda-score", "plda.h5", "x.ark", "scaled.ark", "trials", "-").stderr
    write_vectors("short.ark", IDS, X[:, :4])
    assert "4 dimensions" in run("plda-score", "plda.h5", "x.ark", "short.ark", "trials", "-", ok=False).stderr
    assert "6 dimensions" in run("cosine-score", "x.ark", "short.ark", "trials", "-", ok=False).stderr


@pytest.mark.parametrize("top", [5, 1000])
def test_as_norm_equals_its_definition(run, files, top):
    """With `top` above the cohort's size, the whole cohort is used."""
    options = ["--cohort=cohort.ark", f"--cohort-top={top}", "--enroll-map=spk2utt"]
    found = values(run("plda-score", *options, "plda.h5", "x.ark", "x.ark", "speaker-trials", "-").stdout)
    raw = plda_scorer(MODEL, X, X, VARIED).matrix()
    e, t = (np.sort(plda_scorer(MODEL, X, COHORT, groups).matrix())[:, -top:] for groups in (VARIED, None))
    expected = (raw - e.mean(axis=1)[:, None]) / e.std(axis=1)[:, None] + (raw - t.mean(axis=1)) / t.std(axis=1)
    np.testing.assert_allclose(found, expected.ravel() / 2, rtol=1e-4, atol=1e-4)
    scorer = plda_scorer(MODEL, X, X, VARIED, cohort=COHORT, cohort_top=top)
    np.testing.assert_allclose(scorer.matrix(), expected / 2, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("top", [5, 1000])
def test_as_norm_leaves_a_vector_out_of_its_own_cohort(top):
    statistics = partial(cohort_statistics, cosine_scorer, X, [[0, 1]], top=top)
    clean, tainted = statistics(COHORT), statistics(np.vstack([X[:2], COHORT]))
    np.testing.assert_allclose([tainted.mean, tainted.deviation], [clean.mean, clean.deviation], rtol=1e-6)


def test_as_norm_refuses_constant_cohort_scores():
    with pytest.raises(InputError, match="all equal for 12 of 12"):
        cosine_scorer(X, X, cohort=np.ones((9, DIM)))


@pytest.mark.parametrize(
    "option", ["--normalize-length=true", "--normalize-length=false", "--simple-length-normalization=true"]
)
def test_kaldi_models_give_kaldis_scores(run, files, kaldi, option):
    rng = np.random.default_rng(2)
    dev = np.repeat(rng.standard_normal((50, DIM)), 4, axis=0) + rng.standard_normal((200, DIM)) + 0.5
    write_vectors("dev.ark", [f"d{i}" for i in range(200)], dev)
    write_rows("dev.spk2utt", [(f"s{s}", *(f"d{4 * s + i}" for i in range(4))) for s in range(50)])

    def call(program, *args):
        return subprocess.run([kaldi / program, *args], check=True, capture_output=True, text=True).stdout

    call("ivector-compute-plda", "ark:dev.spk2utt", "ark:dev.ark", "plda")
    call("ivector-mean", "ark:spk2utt", "ark:x.ark", "ark:means.ark", "ark,t:counts")
    single = [option, "plda", "ark:x.ark", "ark:x.ark", "trials", "-"]
    counted = [option, "--num-utts=ark:counts", "plda", "ark:means.ark", "ark:x.ark", "speaker-trials", "-"]
    mapped = [option, "--enroll-map=spk2utt", "plda", "x.ark", "x.ark", "speaker-trials", "-"]
    for ours, theirs in ((single, single), (counted, counted), (mapped, counted)):
        expected = values(call("ivector-plda-scoring", *theirs))
        np.testing.assert_allclose(values(run("plda-score", *ours).stdout), expected, atol=1e-4)


def test_a_published_kaldi_model_gives_kaldis_scores(run, files, kaldi, shared):
    write_vectors("wide.ark", IDS, np.random.default_rng(3).standard_normal((len(IDS), 128), np.float32) / 11)
    args = [shared / "data/kaldi-models/vbx-resnet101-16k.plda", "ark:wide.ark", "ark:wide.ark", "trials", "-"]
    theirs = subprocess.run([kaldi / "ivector-plda-scoring", *args], check=True, capture_output=True, text=True)
    np.testing.assert_allclose(values(run("plda-score", *args).stdout), values(theirs.stdout), atol=1e-3)


def test_options_that_would_do_nothing_are_refused(run, files):
    rest = ["plda.h5", "x.ark", "x.ark", "trials", "-"]
    assert "for Kaldi models" in run("plda-score", "--normalize-length=false", *rest, ok=False).stderr
    write_rows("counts", [("u0", 2)])
    assert "no count for 11" in run("plda-score", "--num-utts=ark:counts", *rest, ok=False).stderr


def test_trials_all_pairs(run):
    key = run("trials-all-pairs", "-", "-", input="c 1\na 2\nb 1\n").stdout
    assert key == "c a nontarget\nc b target\na b nontarget\n"


@pytest.mark.parametrize("groups", [None, [[0], [1, 2], [3]]], ids=["factors", "joint"])
def test_pairs_of_unequal_lengths_never_reach_a_kernel(groups):
    x = np.eye(4)
    scorer = plda_scorer(Plda(Transform(np.zeros(4), None), np.zeros(4), np.eye(4), np.ones(4)), x, x, groups)
    for rows, columns in (([0, 1, 2], [0]), ([0], [0, 1, 2])):
        with pytest.raises(InputError, match="for each pair"):
            scorer.pairs(np.array(rows), np.array(columns))


def test_nist_enrolment_lists_and_sides(run, files):
    write_vectors("calls.ark", ["r1-a", "r2-b", "call-a", "call-b"], np.array([[1.0, 0], [0, 1], [1, 1], [1, -1]]))
    (files / "enrol.tsv").write_text("modelid\tsegmentid\tside\nann\tr1\ta\nann\tr2\tb\n")
    (files / "list.tsv").write_text("modelid\tsegmentid\tside\nann\tcall\ta\nann\tcall\tb\n")
    result = run("cosine-score", "--enroll-map=enrol.tsv", "calls.ark", "calls.ark", "list.tsv", "-")
    np.testing.assert_allclose(values(result.stdout), [1, 0], atol=1e-6)


def test_trials_all_pairs_leaves_out_pairs_from_one_recording(run, files):
    write_rows("utt2reco", [("c", "r"), ("b", "r")])
    key = run("trials-all-pairs", "--utt2reco=utt2reco", "-", "-", input="c 1\na 2\nb 1\nd 1\n").stdout
    assert key == "c a nontarget\nc d target\na b nontarget\na d nontarget\nb d target\n"


@pytest.mark.parametrize("dim", [2, 3, 200])
def test_a_vector_s_cosine_with_itself_prints_as_one(dim):
    x, rows = np.random.default_rng(0).normal(size=(300, dim)), np.arange(300)
    scorer = cosine_scorer(x, x)
    assert set(np.float32(scorer.pairs(rows, rows))) == set(np.float32(scorer.matrix().diagonal())) == {1}
