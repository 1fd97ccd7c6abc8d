import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from speakerbox.corpora.simulate import Population, simulate
from speakerbox.ehu.logistic import LEAST_REGULARISATION, train_logistic
from speakerbox.ehu.network import NetworkOptions, gradients, train_networks
from speakerbox.io.tables.access import read_vectors, write_vectors
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.transform import estimate_whitening

# The peer is run to the limit of double precision, and says so.
pytestmark = pytest.mark.filterwarnings("ignore:.*[lL]ine [sS]earch")


@pytest.fixture(scope="module")
def raw():
    """Impostors, speakers of 1 to 4 vectors, and tests."""
    population = Population(dim=24)
    test = simulate(population, 32, 4, skew=0, name="eval")
    targets = [test.data[test.labels == k][: k + 1] for k in range(4)]
    return simulate(population, 800, 100).data, targets, test.data


def reference(own, impostors, tests, regularisation):
    peer = LogisticRegression(
        alpha=regularisation, class_weight="balanced", solver="newton-cg", tol=1e-12, max_iter=500
    )
    peer.fit(np.vstack([own, impostors]).astype(float), [1] * len(own) + [0] * len(impostors))
    return peer.decision_function(tests.astype(float))


@pytest.mark.parametrize("regularisation", [0, 0.01, 0.1, 1, 1000])
@pytest.mark.parametrize("whiten", [True, False])
def test_logistic_scores_are_scikit_learn_s(raw, regularisation, whiten):
    impostors, targets, tests = raw
    if whiten:
        apply = estimate_whitening(impostors).apply
        impostors, targets, tests = apply(impostors), [apply(own) for own in targets], apply(tests)
    expected = np.array([reference(t, impostors, tests, regularisation or LEAST_REGULARISATION) for t in targets])
    for tolerance, error in ((1e-4, 0.01), (1e-9, 2e-4)):
        scores = train_logistic(targets, impostors, regularisation, tolerance).scorer(tests).matrix()
        np.testing.assert_allclose(scores, expected, atol=error * np.abs(expected).max())


@pytest.mark.parametrize("regularisation", [1e-4, -1, np.nan])
def test_a_regularisation_under_the_floor_is_refused(regularisation):
    with pytest.raises(InputError, match=r"0, for none, or at least 0\.001"):
        train_logistic([np.ones((1, 2))], np.eye(2), regularisation)


@given(
    st.integers(1, 6),
    st.integers(1, 40),
    st.integers(1, 9),
    st.sampled_from([0, 1, 100]),
    st.integers(-2, 2),
    st.integers(0, 99),
)
def test_logistic_reaches_the_minimum_on_any_small_problem(dim, impostors, count, regularisation, magnitude, seed):
    rng = np.random.default_rng(seed)
    x = (rng.standard_normal((impostors + count, dim)) * rng.choice([0, 0.1, 1], dim) + 3) * 10.0**magnitude
    own, others = x[:count], x[count:]
    strength = regularisation or LEAST_REGULARISATION

    def loss(w, b):
        flat = np.logaddexp(0, -own @ w - b).mean() + np.logaddexp(0, others @ w + b).mean()
        return flat / 2 + strength / (2 * len(x)) * w @ w

    ours = train_logistic([own], others, regularisation)
    peer = LogisticRegression(alpha=strength, class_weight="balanced", solver="newton-cg", tol=1e-10, max_iter=500)
    peer.fit(x, [1] * count + [0] * impostors)
    assert loss(ours.weights[0], ours.offsets[0]) < 1.005 * loss(peer.coef_[0], peer.intercept_[0])


def test_logistic_matches_on_real_embeddings(shared):
    impostors, tests = (read_vectors(shared / f"data/vectors/neural-books/{name}.ark").data for name in ("dev", "eval"))
    scores = train_logistic([tests[:5]], impostors, 0.1).scorer(tests).matrix()[0]
    np.testing.assert_allclose(scores, reference(tests[:5], impostors, tests, 0.1), atol=0.1)


@pytest.mark.parametrize("train", [train_logistic, lambda *data: train_networks(*data, NetworkOptions(steps=20))])
def test_a_model_does_not_depend_on_the_others_or_on_the_scoring_route(raw, train):
    impostors, _, tests = raw
    targets = np.array_split(tests, [5, 6, 8, 9, 13, 20])
    scorer = train(targets, impostors).scorer(tests)
    np.testing.assert_allclose(train(targets[2:3], impostors).scorer(tests).matrix()[0], scorer.matrix()[2], atol=0.02)
    rows, columns = np.indices(scorer.shape).reshape(2, -1)
    np.testing.assert_allclose(scorer.pairs(rows, columns), scorer.matrix().ravel(), atol=1e-9)


def test_network_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.standard_normal((2, 3, 5)), rng.standard_normal((2, 4))]
    own, impostors = rng.standard_normal((2, 2, 5)), rng.standard_normal((7, 5))

    def loss():
        total = 0
        for w, v, x in zip(*layers, own, strict=True):
            total += np.logaddexp(0, -(np.tanh(x @ w.T) @ v[:-1] + v[-1])).mean() / 2
            total += np.logaddexp(0, np.tanh(impostors @ w.T) @ v[:-1] + v[-1]).mean() / 2
        return total

    start = loss()
    for layer, gradient in zip(layers, gradients(layers, own, np.full((2, 2), 1 / 4), impostors), strict=True):
        for index in np.ndindex(layer.shape):
            layer[index] += 1e-7
            assert (loss() - start) / 1e-7 == pytest.approx(gradient[index], abs=1e-5)
            layer[index] -= 1e-7


def test_a_network_learns_what_no_hyperplane_can():
    rng = np.random.default_rng(0)
    own, impostors, tests = 0.05 * rng.standard_normal((20, 2)), rng.standard_normal((500, 2)), 2 * np.eye(2)
    networks = train_networks([own + 7], impostors + 7, NetworkOptions(hidden=8, steps=400))
    assert networks.scorer(own + 7).matrix().min() > 0 > networks.scorer(np.vstack([tests, -tests]) + 7).matrix().max()


@pytest.fixture
def files(raw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vectors("dev.ark", [f"d{i}" for i in range(800)], raw[0])
    write_vectors("enroll.ark", ["e0", "e1", "e2"], raw[1][2])
    write_vectors("test.ark", [f"t{i}" for i in range(32)], raw[2])
    (tmp_path / "spk2utt").write_text("zoë e0 e1 e2\n")
    (tmp_path / "trials").write_text("".join(f"zoë t{i}\n" for i in range(32)))


@pytest.mark.parametrize("trainer", [("logistic-train", "--regularisation=1"), ("network-train",)])
def test_commands_take_raw_vectors_on_both_sides(run, raw, files, trainer):
    run(*trainer, "--enroll-map=spk2utt", "dev.ark", "enroll.ark", "models.h5")
    lines = run("classifier-score", "models.h5", "test.ark", "trials", "-").stdout.splitlines()
    apply = estimate_whitening(raw[0]).apply
    impostors, own, tests = apply(raw[0]), apply(raw[1][2]), apply(raw[2])
    expected = reference(own, impostors, tests, 1)
    if trainer[0] == "network-train":
        expected = train_networks([own], impostors, NetworkOptions()).scorer(tests).matrix()[0]
    np.testing.assert_allclose([float(line.split()[2]) for line in lines], expected, atol=0.03)


def test_an_unknown_speaker_is_an_error(run, files):
    run("logistic-train", "dev.ark", "enroll.ark", "models.h5")
    assert "zoë" in run("classifier-score", "models.h5", "test.ark", "trials", "-", ok=False).stderr
