import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from speakerbox import (
    InputError,
    PldaOptions,
    Transform,
    cosine_scorer,
    estimate_centring,
    plda_scorer,
    read_plda,
    roc,
    train_plda,
    write_vectors,
)
from speakerbox.io.lists.text import write_rows
from speakerbox.plda.denoising import denoise
from speakerbox.plda.em import plda_em
from speakerbox.plda.model import Covariances, pair_factors
from speakerbox.plda.shrinkage import COSINE, Estimate, Shrinkage
from speakerbox.plda.statistics import speaker_stats

PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])


def draw(sizes, dim, rank, seed=0):
    """Vectors from a known model, their speakers, and the model's two covariances."""
    rng = np.random.default_rng(seed)
    phi, root = rng.normal(size=(dim, rank)), np.eye(dim) + 0.2 * rng.normal(size=(dim, dim))
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = 2 + rng.normal(size=(len(sizes), rank))[labels] @ phi.T + rng.normal(size=(len(labels), dim)) @ root.T
    return x, labels, phi @ phi.T, root @ root.T


def test_the_objective_is_the_likelihood_of_the_stacked_vectors():
    x, labels, *_ = draw([1, 2, 5, 1, 3, 4, 2, 6], 3, 2)
    (between, within), objective = plda_em(speaker_stats(x, labels), 2, 3)
    total = 0
    for speaker in range(8):
        rows = x[labels == speaker] - x.mean(axis=0)
        stacked = np.kron(np.ones((len(rows), len(rows))), between) + np.kron(np.eye(len(rows)), within)
        total += multivariate_normal(cov=stacked).logpdf(rows.ravel())
    assert objective[-1] == pytest.approx(total / len(x), abs=1e-4)


@given(st.lists(st.integers(1, 7), min_size=2, max_size=25), st.integers(1, 12), st.integers(1, 12), st.booleans())
def test_the_objective_never_falls(sizes, dim, rank, singular):
    x, labels, *_ = draw([3, *sizes], dim, 3)
    if singular:
        x = np.column_stack([x, x[:, 0], np.ones(len(x))])
    _, objective = plda_em(speaker_stats(x, labels), min(rank, dim), 8)
    assert np.diff(objective).min() > -1e-6


def test_a_planted_model_is_recovered_with_many_singletons():
    x, labels, between, within = draw([1, 1, 2, 6] * 2500, 8, 3)
    model = train_plda(x, labels, PldaOptions("paper", rank=3), Transform(np.zeros(8), None, length_norm=False))
    assert model.rank == 3
    for found, planted in zip(model.covariances(), (between, within), strict=True):
        assert np.linalg.norm(found - planted) < 0.05 * np.linalg.norm(planted)


@pytest.mark.parametrize(("speakers", "dim", "rank"), [(200, 160, 150), (200, 20, 20), (10, 20, 9)])
def test_the_papers_rank(speakers, dim, rank):
    x, labels, *_ = draw([5] * speakers, dim, 4 * dim)
    assert train_plda(x, labels, PldaOptions("paper")).rank == rank


def test_the_loops_factors_are_the_scorers_scores():
    x, labels, *_ = draw([4] * 30, 6, 3)
    model = train_plda(x, labels)
    u, q = pair_factors(model.project(x), model.speaker_psi)
    np.testing.assert_allclose(u @ u.T + q + q[:, None], plda_scorer(model, x, x).matrix(), atol=1e-3)


def test_full_shrinkage_is_centred_cosine():
    x, labels, *_ = draw([4] * 30, 6, 3)
    scores = plda_scorer(train_plda(x, labels, PldaOptions(shrinkage=COSINE)), x, x).matrix()
    unit = (x - x.mean(axis=0)) / np.linalg.norm(x - x.mean(axis=0), axis=1, keepdims=True)
    assert np.corrcoef(scores.ravel(), (unit @ unit.T).ravel())[0, 1] == pytest.approx(1, abs=1e-8)


@PRESETS
@pytest.mark.parametrize("case", ["constant and repeated columns", "few vectors", "subspace"])
def test_singular_data_gives_a_model_that_separates_its_speakers(preset, case):
    if case == "few vectors":
        x, labels, *_ = draw([3] * 10, 64, 10)
    elif case == "subspace":
        x, labels, *_ = draw([5] * 200, 20, 10)
        x = x @ np.random.default_rng(1).normal(size=(20, 50))
    else:
        x, labels, *_ = draw([5] * 20, 8, 6)
        x = np.column_stack([x, x[:, 0], np.ones(100)])
    x = x.astype(np.float32)
    scores, same = plda_scorer(train_plda(x, labels, PldaOptions(preset)), x, x).matrix(), labels[:, None] == labels
    assert np.isfinite(scores).all()
    assert np.median(scores[same]) > np.quantile(scores[~same], 0.9)


@PRESETS
@pytest.mark.parametrize(("labels", "message"), [(range(5), "lower the preference"), ([0] * 5, "raise the preference")])
def test_useless_labels_point_at_the_preference(preset, labels, message):
    with pytest.raises(InputError, match=message):
        train_plda(np.random.default_rng(0).normal(size=(5, 896)), np.array(labels), PldaOptions(preset))


def test_speakers_that_are_only_copies_are_refused():
    with pytest.raises(InputError, match="no within-speaker variation"):
        train_plda(np.repeat(np.eye(4), 2, axis=0), np.repeat(range(4), 2))


def test_the_command_needs_no_sorted_labels_and_names_missing_ones(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, labels, *_ = draw([4] * 30, 6, 3)
    ids = [f"u{i}" for i in range(len(x))]
    write_vectors("x.ark", ids, x)
    rows = [(name, f"s{label}") for name, label in zip(ids, labels, strict=True)][::-1]
    write_rows("utt2spk", rows)
    run("plda-train", "--rank=2", "x.ark", "utt2spk", "plda.h5")
    np.testing.assert_allclose(read_plda("plda.h5").psi, train_plda(x, labels, PldaOptions(rank=2)).psi)
    assert read_plda("plda.h5").rank == 2

    write_rows("utt2spk", rows[2:])
    assert (
        "no speaker for 2 of the 120 vectors: u118, u119" in run("plda-train", "x.ark", "utt2spk", "b", ok=False).stderr
    )
    assert "from 0 to 1" in run("plda-train", "--shrinkage=2,0", "x.ark", "utt2spk", "b", ok=False).stderr


@pytest.mark.parametrize("steady", [0, 2])
def test_denoising_takes_the_noise_and_leaves_steady_directions(steady):
    rng = np.random.default_rng(0)
    labels, variances = np.arange(600) // 2, np.where(np.arange(100) < steady, 0.03, 1)
    x = np.sqrt(1.5 - variances) * rng.normal(size=(300, 100))[labels]
    stats = speaker_stats(x + np.sqrt(variances) * rng.normal(size=(600, 100)), labels)
    spectrum = np.linalg.eigvalsh(denoise(stats.moments(), stats.size, stats.freedom, stats.pairs).within)
    if steady:
        assert spectrum[:steady].max() < 0.05
    else:  # the plain estimate's would run from 0.2 to 2.5
        np.testing.assert_allclose(spectrum, 1, atol=0.15)


@given(st.floats(0, 0.99), st.floats(0, 1))
def test_shrinkage_equals_its_covariances_written_out(a, b):
    *_, between, within = draw([1], 5, 5)
    model = Estimate(Covariances(between, within), 1000).shrunk(Shrinkage(a, b))
    share = np.trace(between) / np.trace(between + within)
    within = (1 - a) * within + a * np.trace(within) / 5 * np.eye(5)
    between = (1 - b) * between + b * share * ((1 - a) * between + within / (1 - a * share))
    np.testing.assert_allclose(model.projection.T @ within @ model.projection, np.eye(5), atol=1e-8)
    np.testing.assert_allclose(model.projection.T @ between @ model.projection, np.diag(model.psi), atol=1e-7)


@pytest.mark.parametrize("shrinkage", [Shrinkage(0.5, 0.3), COSINE])
def test_fewer_vectors_than_dimensions_leave_no_direction_out(shrinkage):
    x, labels, *_ = draw([4] * 10, 90, 20)
    model = train_plda(x, labels, PldaOptions(shrinkage=shrinkage))
    between, within = model.covariances()
    outside = np.linalg.svd(x - x.mean(axis=0))[2][40:].T
    assert model.rank == 90
    for covariance in between, within:  # the same small variance in every direction that training did not see
        block = outside.T @ covariance @ outside
        np.testing.assert_allclose(block, block[0, 0] * np.eye(50), atol=1e-9)
        assert block[0, 0] > 0


def test_few_speakers_never_end_far_behind_cosine():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        labels = np.arange(2000) // 10
        x = rng.normal(size=(200, 60))[labels] + 1.5 * rng.normal(size=(2000, 60))
        model, test, same = train_plda(x[:120], labels[:120]), x[1000:], labels[1000:, None] == labels[1000:]
        pairs = np.triu_indices(1000, 1)
        scorers = plda_scorer(model, test, test), cosine_scorer(test, test, transform=estimate_centring(x[:120]))
        ours, cosine = (roc(scorer.matrix()[pairs], same[pairs]).eer().value for scorer in scorers)
        assert ours < 1.1 * cosine
