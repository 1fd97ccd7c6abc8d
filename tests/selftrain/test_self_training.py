import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.cluster import affinity_propagation
from sklearn.metrics import adjusted_rand_score

import speakerbox as sb
from speakerbox.clustering.graph import distinct_points
from speakerbox.corpora.simulate import Population, simulate
from speakerbox.io.lists.speakers import read_speakers
from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.plda import read_transform
from speakerbox.plda.shrinkage import Shrinkage
from speakerbox.plda.statistics import speaker_stats
from speakerbox.selftrain.memberships import STEP, Memberships

STEP_SCRIPT = Path(__file__).parents[2] / "recipes/steps/self_train.sh"
PAPER = sb.PldaOptions("paper")


def eer(scorer, labels):
    upper = np.triu_indices(len(labels), 1)
    return 100 * sb.roc(scorer.matrix()[upper], (labels[:, None] == labels)[upper]).eer().value


def corpus(vectors=1200, speakers=120, skew=0.8, **population):
    """A training set, and a function that gives the EER on other speakers of a model, or of a transform's cosines."""
    population = Population(**{"dim": 40, **population})
    dev, test = simulate(population, vectors, speakers, skew=skew), simulate(population, 800, 160, skew=0, name="eval")

    def error(model):
        if isinstance(model, sb.Transform):
            return eer(sb.cosine_scorer(test.data, test.data, transform=model), test.labels)
        return eer(sb.plda_scorer(model, test.data, test.data), test.labels)

    return dev, error


def test_the_papers_loop_equals_a_dense_transcription():
    x = corpus(300, 30, dim=12)[0].data.astype(float)
    white, pairs = sb.estimate_whitening(x).apply(x), ~np.eye(300, dtype=bool)
    similarity = white @ white.T  # Eq. 1
    for ours in sb.self_training_rounds(x, PAPER, rounds=3):
        _, labels = affinity_propagation(
            similarity, preference=np.median(similarity[pairs]), damping=0.9, convergence_iter=50, random_state=0
        )
        assert adjusted_rand_score(labels, ours.labels) == 1
        score = sb.plda_scorer(sb.train_plda(x, labels, PAPER), x, x).matrix()
        score = (score - score[pairs].min()) / np.ptp(score[pairs])  # Eq. 2
        similarity = 0.8 * similarity + 0.2 * score  # Eq. 3


@pytest.mark.parametrize(
    ("preset", "jobs", "options"),
    [
        ("paper", 1, []),
        ("default", 2, []),
        ("paper", 1, ["--rounds=1", "--damping=0.7", "--preference-quantile=0.9"]),
        ("paper", 1, ["--rounds=1", "--clusterer=ahc", "--threshold=0.4"]),
    ],
)
def test_the_shell_chain_gives_the_same_model(run, tmp_path, preset, jobs, options):
    dev, _ = corpus(500, 50, dim=20)
    sb.write_vectors(str(tmp_path / "x.ark"), dev.ids, dev.data)
    options = [f"--preset={preset}", *options]
    subprocess.run([STEP_SCRIPT, *options, "--nj", str(jobs), tmp_path / "x.ark", tmp_path], check=True)
    run("plda-self-train", *options, tmp_path / "x.ark", tmp_path / "one.h5")
    chain, one = (sb.read_plda(str(tmp_path / name)) for name in ("final.h5", "one.h5"))
    np.testing.assert_allclose(chain.covariances(), one.covariances(), atol=1e-7)
    assert 1 < one.rank <= 20


def test_memberships_move_toward_a_direct_leave_one_out_posterior():
    rng = np.random.default_rng(0)
    labels, psi = np.repeat(range(4), 3), np.array([0.5, 0.2, 0.1])
    z, free = rng.normal(size=(12, 3)).astype(np.float32), np.zeros(12, bool)
    before = Memberships.from_labels(labels, np.ones(12)).with_candidates(z, psi, free)
    after = before.updated(z, psi, free, singletons=0)
    for i in range(12):  # so little evidence is not tempered
        odds = []
        for cluster in before.index[i]:
            others = z[(labels == cluster) & (np.arange(12) != i)]
            variance = 1 / (1 / psi + len(others))
            ratio = norm.logpdf(z[i], variance * others.sum(axis=0), np.sqrt(1 + variance))
            odds.append(np.log(len(others)) + (ratio - norm.logpdf(z[i], 0, np.sqrt(1 + psi))).sum())
        expected = (1 - STEP) * before.weight[i] + STEP * softmax([*odds, 0])[:-1]
        np.testing.assert_allclose(after.weight[i], expected, atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"skew": 2, "speakers": 300},
        {"dim": 100, "vectors": 2500, "speakers": 250, "channels": 10, "channel_strength": 0.5},
    ],
    ids=["plain", "skewed", "strong channels"],
)
def test_the_default_closes_most_of_the_gap_to_true_labels(settings):
    dev, error = corpus(**settings)
    cosine, supervised = error(sb.estimate_whitening(dev.data)), error(sb.train_plda(dev.data, dev.labels))
    assert error(sb.self_train(dev.data)) < supervised + 0.4 * (cosine - supervised)


def test_channels_are_removed_and_few_strong_speakers_are_not(run, tmp_path):
    dev, _ = corpus(3000, 300, dim=100, channels=10, channel_strength=1)
    sb.write_vectors(str(tmp_path / "x.ark"), dev.ids, dev.data)
    run("whiten", f"--train={tmp_path}/x.ark", "--drop-channels", f"--write-transform={tmp_path}/t.h5")
    transform = read_transform(str(tmp_path / "t.h5"))
    offsets = np.array([dev.data[dev.channels == c].mean(axis=0) for c in range(10)]) - transform.mean
    assert transform.output_dim >= 91  # ten channels span nine directions
    assert np.square(offsets @ transform.matrix).sum() < np.square(offsets).sum() / 2

    few, _ = corpus(3000, 10, dim=100)
    assert sb.PldaOptions().transform(few.data).matrix is None


def test_speakers_that_appear_once_leave_cosine_scoring(caplog):
    dev, error = corpus(1000, 1000)
    assert error(sb.self_train(dev.data)) == pytest.approx(error(sb.estimate_centring(dev.data)), abs=0.01)
    assert "which is cosine scoring" in caplog.text


def isotropic_speakers(rng, vectors, speakers, dim):
    labels = np.arange(vectors) % speakers
    return 0.7 * rng.normal(size=(speakers, dim))[labels] + rng.normal(size=(vectors, dim)), labels


@pytest.mark.parametrize(("vectors", "speakers", "dim"), [(2000, 1000, 100), (900, 300, 100), (800, 40, 120)])
def test_nothing_is_lost_where_cosine_is_the_best_possible(vectors, speakers, dim, caplog):
    caplog.set_level("INFO", "speakerbox")
    rng = np.random.default_rng(0)
    (x, labels), (test, truth) = (
        isotropic_speakers(rng, vectors, speakers, dim),
        isotropic_speakers(rng, 1500, 150, dim),
    )
    cosine = eer(sb.cosine_scorer(test, test, transform=sb.estimate_centring(x)), truth)
    for model in sb.self_train(x), sb.train_plda(x, labels):
        assert eer(sb.plda_scorer(model, test, test), truth) < 1.03 * cosine
    assert "dropped as sampling noise" in caplog.text


@pytest.mark.parametrize("steady", [0, 2])
def test_denoising_takes_the_noise_and_leaves_steady_directions(steady):
    rng = np.random.default_rng(0)
    labels, variances = np.arange(600) // 2, np.where(np.arange(100) < steady, 0.03, 1)
    x = np.sqrt(1.5 - variances) * rng.normal(size=(300, 100))[labels] + np.sqrt(variances) * rng.normal(
        size=(600, 100)
    )
    spectrum = np.linalg.eigvalsh(speaker_stats(x, labels).moments().within)
    if steady:
        assert spectrum[:steady].max() < 0.05
    else:  # the plain estimate's would run from 0.2 to 2.5
        np.testing.assert_allclose(spectrum, 1, atol=0.15)


@pytest.mark.parametrize(
    "units", [[1e5], [10, 10, 10], np.random.default_rng(0).lognormal(0, 2, 40)], ids=["one", "three", "all"]
)
def test_columns_in_other_units_cost_little(units):
    (dev, error), test = corpus(), simulate(Population(dim=40), 800, 160, skew=0, name="eval")
    scale = np.r_[units, np.ones(40 - len(units))].astype(np.float32)
    for train in sb.self_train, lambda x: sb.train_plda(x, dev.labels):
        scorer = sb.plda_scorer(train(dev.data * scale), test.data * scale, test.data * scale)
        assert eer(scorer, test.labels) < 1.25 * error(train(dev.data))


def test_row_order_and_copies_do_not_matter():
    dev, error = corpus()
    shuffled = np.random.default_rng(0).permutation(np.vstack([dev.data, dev.data]))
    assert error(sb.self_train(shuffled)) == pytest.approx(error(sb.self_train(dev.data)), rel=0.02)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_copies_stay_one_point_through_every_matrix_product(preset):
    x, counts = corpus(401, 40)[0].data, []

    def cluster(similarity):
        counts.append(len(distinct_points(similarity).first))
        return sb.affinity_propagation(similarity).labels

    copies = np.random.default_rng(0).permutation(np.vstack([x, x, x]))
    list(sb.self_training_rounds(copies, sb.PldaOptions(preset), rounds=2, cluster=cluster))
    assert counts == [401, 401]


@pytest.mark.parametrize("shape", [(2, 5), (3, 1), (10, 3), (30, 64), (200, 1), (200, 2)])
def test_any_small_set_gives_finite_scores(shape):
    x = np.random.default_rng(0).normal(size=shape)
    assert np.isfinite(sb.plda_scorer(sb.self_train(x), x, x).matrix()).all()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_known_speakers_are_respected(run, tmp_path, monkeypatch, preset):
    monkeypatch.chdir(tmp_path)
    dev, _ = corpus(500, 50, dim=20)
    sb.write_vectors("x.ark", dev.ids, dev.data)
    names = np.arange(60) % 7  # against the voices, so that only obedience can give them
    write_rows("known", zip(dev.ids[:60], names, strict=True))
    write_rows("utt2dur", zip(dev.ids, dev.durations, strict=True))
    durations = ["--utt2dur=utt2dur"] * (preset == "default")
    run("plda-self-train", f"--preset={preset}", "--known=known", *durations, "--write-labels=out", "x.ark", "m.h5")
    assert adjusted_rand_score(names, read_speakers("out", dev.ids)[:60]) == 1

    write_rows("known", [("stranger", "a")])
    assert "names none of the vectors" in run("plda-self-train", "--known=known", "x.ark", "m.h5", ok=False).stderr


def test_adaptation_beats_both_the_old_model_and_starting_afresh():
    old, _ = corpus(4000, 400)
    new, error = corpus(150, 40, mismatch=0.5)
    model = sb.train_plda(old.data, old.labels)
    adapted = error(sb.self_train(new.data, hints=sb.Hints(adapt=model)))
    assert adapted < min(error(model), error(sb.self_train(new.data)))
    with pytest.raises(sb.InputError, match="model to adapt takes 40"):
        sb.self_train(new.data[:, :30], hints=sb.Hints(adapt=model))


def test_average_linkage_serves_the_same_loop(run, tmp_path):
    dev, error = corpus()
    sb.write_vectors(str(tmp_path / "x.ark"), dev.ids, dev.data)
    log = run("plda-self-train", "--clusterer=ahc", tmp_path / "x.ark", tmp_path / "m.h5").stderr
    assert log.count("train: 1200 vectors in 150 clusters") == 3
    assert "1200 vectors in 150 clusters" in run("ahc-cluster", tmp_path / "x.ark", tmp_path / "utt2spk").stderr
    assert error(sb.read_plda(str(tmp_path / "m.h5"))) < 0.8 * error(sb.estimate_centring(dev.data))
    assert log.count("chose shrinkage") == log.count("refined to 1200 vectors in") == 3


@pytest.mark.parametrize(
    ("name", "preset", "most"),
    [
        ("ivector-clean", "paper", 4.9),
        ("ivector-phone", "paper", 14.5),
        ("ivector-clean", "default", 4.70),
        ("ivector-phone", "default", 13.4),
        ("neural-learners", "default", 6.2),
        ("neural-books", "default", 5.10),
    ],
)
def test_real_vectors(shared, name, preset, most):
    folder = shared / "data/vectors" / name
    model = sb.self_train(sb.read_vectors(str(folder / "dev.ark")).data, sb.PldaOptions(preset))
    ids, x = sb.read_vectors(str(folder / "eval.ark"))
    assert eer(sb.plda_scorer(model, x, x), read_speakers(str(folder / "eval.utt2spk"), ids)) <= most


@pytest.mark.parametrize("scale", [1e-25, 1e20])
def test_the_vectors_scale_does_not_matter(scale):
    x = corpus(400, 40, dim=12)[0].data
    scaled = x * np.float32(scale)
    expected = sb.plda_scorer(sb.self_train(x), x, x).matrix()
    np.testing.assert_allclose(sb.plda_scorer(sb.self_train(scaled), scaled, scaled).matrix(), expected, atol=0.01)


def test_vectors_of_low_rank_need_no_shrinkage():
    dev, _ = corpus(600, 60, dim=30)
    x = dev.data @ np.random.default_rng(0).normal(size=(30, 200)).astype(np.float32)
    model = sb.self_train(x, sb.PldaOptions(shrinkage=Shrinkage(0, 0)))
    assert eer(sb.plda_scorer(model, x, x), dev.labels) < eer(sb.cosine_scorer(x, x), dev.labels)


def test_full_shrinkage_from_the_command_line_is_cosine_scoring(run, tmp_path):
    dev, error = corpus(400, 40, dim=12)
    sb.write_vectors(str(tmp_path / "x.ark"), dev.ids, dev.data)
    run("plda-self-train", "--shrinkage=1,1", "--rounds=1", tmp_path / "x.ark", tmp_path / "m.h5")
    assert error(sb.read_plda(str(tmp_path / "m.h5"))) == pytest.approx(error(sb.estimate_centring(dev.data)), abs=1e-3)


def test_em_iterations_are_refused_where_they_would_be_ignored():
    with pytest.raises(sb.InputError, match="without EM"):
        sb.self_train(corpus(100, 10)[0].data, sb.PldaOptions(iterations=5))


@pytest.mark.parametrize("hint", [{"known": np.zeros(99, int)}, {"seconds": np.ones(101)}, {"seconds": np.zeros(100)}])
def test_hints_that_do_not_fit_are_refused(hint):
    with pytest.raises(sb.InputError, match=r"each of the 100 vectors|positive durations"):
        sb.self_train(corpus(100, 10)[0].data, hints=sb.Hints(**hint))
