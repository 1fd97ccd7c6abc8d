"""The loop under both presets, its hints and its arguments."""

import numpy as np
import pytest
from sklearn.cluster import affinity_propagation
from sklearn.metrics import adjusted_rand_score
from training_sets import corpus, eer

import speakerbox as sb
from speakerbox.clustering.graph import distinct_points
from speakerbox.corpora.simulate import Population, simulate
from speakerbox.io.lists.speakers import read_speakers
from speakerbox.io.lists.text import write_rows
from speakerbox.io.tables.access import Vectors
from speakerbox.plda.shrinkage import Shrinkage

PAPER = sb.PldaOptions("paper")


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
    assert counts[0] == counts[1] and 395 < counts[0] <= 401  # the default joins near-copies too


@pytest.mark.parametrize("shape", [(2, 5), (3, 1), (10, 3), (30, 64), (200, 1), (200, 2)])
def test_any_small_set_gives_finite_scores(shape):
    x = np.random.default_rng(0).normal(size=shape) * np.linspace(3, 1, shape[1])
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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sb.self_train(x, "paper"), "expected a PldaOptions as options, got str"),
        (lambda x: sb.self_train(x, np.arange(len(x))), "expected a PldaOptions as options"),
        (lambda x: sb.self_train(x, hints={"known": 1}), "expected a Hints"),
        (lambda x: sb.self_train("dev.ark"), "expected a matrix of real numbers"),
        (lambda x: sb.self_train(Vectors(["a"] * len(x), x)), "pass its .data"),
        (lambda x: sb.train_plda(x, 3), "expected a label for each"),
        (lambda x: sb.affinity_propagation(x @ x.T), "expected a similarity"),
        (lambda x: sb.dendrogram(None), "expected a similarity"),
        (lambda x: sb.cosine_similarity(Vectors(["a"] * len(x), x)), "pass its .data"),
        (lambda x: sb.estimate_whitening(x, 5), "first and last eigenvector"),
        (lambda x: sb.average_linkage(sb.cosine_similarity(x), num_speakers="3"), "cannot find '3' speakers"),
        (lambda x: sb.simulate(None, 3, 2), "expected a Population"),
        (lambda x: sb.PldaOptions(rank=-1), "from 1 up"),
        (lambda x: list(sb.self_training_rounds(x, cluster="ahc")), "expected a function"),
        (lambda x: sb.self_train(x).project(x[0]), r"give one vector as x\[None\]"),
    ],
)
def test_wrong_arguments_raise_input_errors(call, message):
    with pytest.raises(sb.InputError, match=message):
        call(corpus(100, 10)[0].data)


def test_known_speakers_may_be_names():
    dev, _ = corpus(300, 30)
    numbers = np.where(np.arange(300) < 100, dev.labels, -1)
    names = [None if number < 0 else f"speaker {number:03d}" for number in numbers]
    by_name, by_number = (sb.self_train(dev.data, hints=sb.Hints(known)) for known in (names, numbers))
    np.testing.assert_array_equal(by_name.psi, by_number.psi)


@pytest.mark.parametrize(("name", "most"), [("ivector-clean", 4.9), ("ivector-phone", 14.5)])
def test_the_papers_loop_on_real_vectors(shared, name, most):
    folder = shared / "data/vectors" / name
    model = sb.self_train(sb.read_vectors(str(folder / "dev.ark")).data, PAPER)
    ids, x = sb.read_vectors(str(folder / "eval.ark"))
    assert eer(sb.plda_scorer(model, x, x), read_speakers(str(folder / "eval.utt2spk"), ids)) <= most


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_clusterers_noise_is_no_speaker(preset):
    dev, _ = corpus(400, 40, skew=0)
    labels = np.where(dev.labels < 30, dev.labels, -1).tolist()
    (found,) = sb.self_training_rounds(dev.data, sb.PldaOptions(preset), rounds=1, cluster=lambda s: labels)
    assert found.labels.max() + 1 == 130


def test_only_none_nan_and_minus_one_are_unknown():
    assert sb.Hints(["b", float("nan"), None, "a", ""]).known.tolist() == [1, -1, -1, 0, -1]
    assert sb.Hints(recordings=[-5, -5, 7, -1]).recordings.tolist() == [0, 0, 1, -1]


def test_known_vectors_are_never_junk():
    x = corpus(400, 40)[0].data
    blob = x[0] + 0.01 * np.random.default_rng(0).normal(size=(60, 40))
    assert sb.SelfTrainedPlda().fit(np.vstack([x, blob]), [-1] * 400 + [0] * 60).labels_[400:].min() >= 0


def test_very_clean_speakers_are_not_copies():
    rng = np.random.default_rng(2)
    x = np.repeat(rng.normal(size=(40, 128)), 8, axis=0) + 0.35 * rng.normal(size=(320, 128))
    assert sb.SelfTrainedPlda().fit(x).n_speakers_ == 40
