import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

from speakerbox.clustering.kmeans import kmeans, train_shared_gmm
from speakerbox.ehu import within
from speakerbox.io import hdf5
from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.plda import read_transform, write_transform
from speakerbox.io.tables.access import write_vectors
from speakerbox.vectors.transform import Transform, length_normalise

SPEAKERS, SIZE, DIM = 60, 8, 40


@pytest.fixture(scope="module")
def planted():
    """Well-separated speakers, and the covariance of the noise that was added to them."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(SPEAKERS), SIZE))
    mixing = np.eye(DIM) + rng.standard_normal((DIM, 2)) @ rng.standard_normal((2, DIM)) / 4
    x = 300 * rng.standard_normal((SPEAKERS, DIM))[labels] + rng.standard_normal((len(labels), DIM)) @ mixing + 50
    return x.astype(np.float32), labels, mixing.T @ mixing


@pytest.fixture
def files(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, labels, _ = planted
    ids = [f"u{i}" for i in range(len(x))]
    write_vectors("x.ark", ids, x)
    write_rows("utt2spk", reversed(list(zip(ids, labels, strict=True))))
    write_transform("half.h5", Transform(x.mean(axis=0), np.eye(DIM)[:, : DIM // 2]))


@pytest.mark.parametrize(
    "estimator",
    [
        "kmeans-cluster --classes=60 --metric=euclidean",
        "kmeans-cluster --classes=60 --metric=inner-product",
        "within-from-gmm --classes=60",
        "within-from-neighbours --neighbours=7 --search=cosine",
        "within-from-neighbours --neighbours=7 --search=logistic",
    ],
)
@pytest.mark.parametrize("space", [(), ("--transform=half.h5",)])
def test_each_estimator_recovers_the_planted_covariance(run, planted, files, estimator, space):
    x, labels, truth = planted
    run(*estimator.split(), *space, "x.ark", "out")
    if estimator.startswith("kmeans"):
        estimate = within.within_from_labels(x, np.loadtxt("out", str)[:, 1])
    else:
        estimate = hdf5.load("out", "within-covariance", within.Within)
    # With every group right, each formula is the pooled covariance, which misses the truth by sampling error alone.
    pooled = np.mean([np.cov(x[labels == k].T) for k in range(SPEAKERS)], axis=0)
    assert np.linalg.norm(estimate.covariance - pooled) < 0.01 * np.linalg.norm(pooled)
    assert np.linalg.norm(estimate.covariance - truth) < 0.2 * np.linalg.norm(truth)


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from(["euclidean", "inner-product"]), st.integers(0, 99))
def test_kmeans_labels_any_input_and_keeps_copies_together(count, classes, metric, seed):
    x = np.random.default_rng(seed).integers(-1, 2, (count, 2)).astype(float)
    labels = kmeans(x, min(classes, count), metric, seed=seed)
    assert set(labels) == set(range(labels.max() + 1)) and labels.max() < classes
    assert (labels[:, None] == labels)[(x[:, None] == x).all(axis=2)].all()


def test_kmeans_ends_at_a_fixed_point_of_its_metric():
    x = np.random.default_rng(0).standard_normal((300, 3)) + 1
    labels = kmeans(x, 7, max_iter=100)
    means = np.array([x[labels == k].mean(axis=0) for k in range(7)])
    assert np.array_equal(np.linalg.norm(x[:, None] - means, axis=2).argmin(axis=1), labels)
    labels = kmeans(x, 7, "inner-product", max_iter=100)
    centres = length_normalise(np.array([x[labels == k].sum(axis=0) for k in range(7)]))
    assert np.array_equal((x @ centres.T).argmax(axis=1), labels)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_gmm_is_scikit_learn_s_tied_model():
    x = np.random.default_rng(0).standard_normal((400, 3)) @ [[1, 1, 0], [0, 2, 0], [0, 1, 1]]
    x -= x.mean(axis=0)
    labels = kmeans(x, 4)
    start, ours = train_shared_gmm(x, labels, 0), train_shared_gmm(x, labels, 3)
    first = {
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": np.linalg.inv(start.covariance),
    }
    peer = GaussianMixture(4, covariance_type="tied", max_iter=3, tol=0, reg_covar=0, **first).fit(x)
    np.testing.assert_allclose(ours.covariance, peer.covariances_, atol=1e-4)
    joint = np.array(
        [w * multivariate_normal(m, ours.covariance).pdf(x) for w, m in zip(ours.weights, ours.means, strict=True)]
    )
    np.testing.assert_allclose(next(ours.posteriors(x))[1], (joint / joint.sum(axis=0)).T, atol=1e-5)


def test_lda_with_labels_is_scikit_learn_s(run, planted, files):
    x, labels, _ = planted
    run("lda-train", "--dim=5", "--utt2spk=utt2spk", "x.ark", "lda.h5")
    ours = read_transform("lda.h5").apply(x)
    peer = length_normalise(LinearDiscriminantAnalysis(n_components=5).fit_transform(x.astype(float), labels))
    np.testing.assert_allclose(ours @ ours.T, peer @ peer.T, atol=1e-3)


def test_wccn_is_the_inverse_root_of_the_covariance(run, planted, files):
    run("within-from-neighbours", "--neighbours=7", "x.ark", "within.h5")
    run("wccn-train", "--within=within.h5", "x.ark", "wccn.h5")
    root = read_transform("wccn.h5").matrix
    covariance = hdf5.load("within.h5", "within-covariance", within.Within).covariance
    np.testing.assert_allclose(root, root.T, atol=1e-9)
    np.testing.assert_allclose(root @ covariance @ root, np.eye(DIM), atol=1e-6)


@pytest.mark.parametrize(("count", "rank"), [(30, 64), (1000, 20)])
def test_lda_survives_singular_covariances(count, rank, caplog):
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal((count, rank)) @ rng.standard_normal((rank, 64)), np.arange(count) // 3
    projected = within.estimate_lda(x, within.within_from_labels(x, labels)).apply(x)
    assert projected.shape == (count, min(count - 1, rank)) and np.isfinite(projected).all()
    assert ("30 vectors of 64 dimensions and rank 29" in caplog.text and "smoothing" in caplog.text) == (count == 30)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lda-train", "either --utt2spk or --within"),
        ("lda-train --utt2spk=utt2spk --dim=41", "40 dimensions"),
        ("lda-train --within=half.h5", "expected a within-covariance file"),
        ("wccn-train --utt2spk=singletons", "alone in its class"),
        ("wccn-train --utt2spk=short", "u0"),
        ("kmeans-cluster --classes=481", "from 1 to 480"),
        ("within-from-gmm --classes=481", "from 1 to 480"),
        ("within-from-neighbours --neighbours=480", "found 480"),
        ("within-from-neighbours --search=logistic", "by cosine"),
    ],
)
def test_bad_requests_name_their_cause(run, files, tmp_path, monkeypatch, command, message):
    monkeypatch.setattr(within, "MOST_LOGISTIC_VECTORS", 100)
    write_rows("singletons", ((f"u{i}", i) for i in range(480)))
    write_rows("short", ((f"u{i}", i % 9) for i in range(1, 480)))
    assert message in run(*command.split(), "x.ark", "out", ok=False).stderr
    assert not (tmp_path / "out").exists()
