import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.corpora.simulate import Population, factors, simulate
from speakerbox.ehu.within import within_from_labels
from speakerbox.evaluation.metrics import roc
from speakerbox.io.lists.text import read_durations, read_map
from speakerbox.io.tables.access import read_vectors
from speakerbox.plda.model import Plda
from speakerbox.scoring.cosine import cosine_scorer
from speakerbox.scoring.plda import plda_scorer
from speakerbox.vectors.transform import estimate_whitening


@given(st.integers(1, 40), st.integers(0, 200), st.floats(0, 10), st.integers(1, 5), st.integers(0, 99))
def test_sizes_are_exact(speakers, spare, skew, dim, seed):
    corpus = simulate(Population(dim=dim, seed=seed), speakers + spare, speakers, skew=skew)
    assert corpus.data.shape == (speakers + spare, dim) and np.isfinite(corpus.data).all()
    assert len(set(corpus.speakers)) == speakers and len(set(corpus.ids)) == speakers + spare


def test_skew_runs_from_equal_sizes_to_singletons_beside_hundreds():
    def sizes(skew):
        return np.bincount(simulate(Population(dim=2), 10_000, 2000, skew=skew).labels)

    assert set(sizes(0)) == {5}
    assert np.median(sizes(2.5)) == 1 and sizes(2.5).max() > 200


def test_the_seed_alone_decides(monkeypatch):
    draws = []
    for threads, seed in (("1", 0), ("2", 0), ("1", 1)):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        draws.append(simulate(Population(dim=8, seed=seed), 9000, 50).data)
    assert np.array_equal(draws[0], draws[1]) and not np.allclose(draws[0], draws[2])


def test_row_order_says_nothing_of_speakers():
    labels = simulate(Population(dim=2), 20_000, 20, skew=0).labels
    assert np.mean(labels[1:] == labels[:-1]) == pytest.approx(1 / 20, abs=0.006)
    assert abs(np.corrcoef(labels, np.arange(len(labels)))[0, 1]) < 0.03


def test_the_data_has_the_stated_covariances():
    population = Population(dim=8, speaker_rank=3, channel_strength=0.5)
    corpus, f = simulate(population, 60_000, 12_000, skew=0), factors(population)
    within = np.eye(8) + f.session.T @ f.session + np.cov(f.channel.T, ddof=0)
    np.testing.assert_allclose(within_from_labels(corpus.data, corpus.labels).covariance, within, atol=0.08)
    between = f.speaker.T @ f.speaker
    np.testing.assert_allclose(np.cov(corpus.data.T) - within, between, atol=0.05 * between.max())


@given(st.integers(1, 30), st.integers(0, 100), st.floats(1, 20), st.integers(0, 3))
def test_copies_lie_within_recordings_within_speakers(speakers, spare, recordings, copies):
    n = speakers + spare
    corpus = simulate(Population(dim=2), n, speakers, recordings=recordings, copies=copies)
    assert len(set(corpus.ids)) == len(corpus.data) == n * (1 + copies)
    facts = list(zip(corpus.recordings, corpus.speakers, corpus.channels, strict=True))
    assert len(set(facts)) == len(set(corpus.recordings)) and facts == facts[:n] * (1 + copies)


def test_recordings_and_copies_have_the_stated_number_and_variance():
    population = Population(dim=8, channel_strength=0, recording_strength=0.7, copy_strength=0.1)
    corpus, f = simulate(population, 60_000, 3000, skew=0, recordings=4, copies=1), factors(population)
    (x, copy), labels = np.split(corpus.data, 2), corpus.labels[:60_000]
    _, first, numbers = np.unique(corpus.recordings[:60_000], return_index=True, return_inverse=True)
    assert len(first) / 3000 == pytest.approx(4, abs=0.1) and abs(np.corrcoef(labels, numbers)[0, 1]) < 0.05
    within = np.eye(8) + f.session.T @ f.session
    np.testing.assert_allclose(within_from_labels(x, numbers).covariance, within, atol=0.08)
    between = within_from_labels(x[first], labels[first]).covariance - within
    np.testing.assert_allclose(between, f.recording.T @ f.recording, atol=0.2)
    assert np.trace(between) / 8 == pytest.approx(0.7, abs=0.06) and np.var(copy - x) == pytest.approx(0.1, rel=0.02)


def test_short_recordings_are_noisier():
    corpus = simulate(Population(dim=20, separation=0, session_strength=0), 4000, 10)
    noise = np.square(corpus.data - corpus.data.mean(axis=0)).mean(axis=1)
    assert noise[corpus.durations < 15].mean() > 2 * noise[corpus.durations > 60].mean()


@pytest.mark.parametrize("dim", [40, 200])
def test_defaults_behave_like_ivectors(dim):
    dev, test = simulate(Population(dim=dim), 6000, 700), simulate(Population(dim=dim), 1000, 200, skew=0, name="eval")
    whitening = estimate_whitening(dev.data)
    x = whitening.apply(dev.data)
    within = within_from_labels(x, dev.labels).covariance
    psi, axes = scipy.linalg.eigh(np.cov(x.T) - within, within)
    model = Plda(whitening, x.mean(axis=0), axes[:, ::-1], np.maximum(psi[::-1], 0))
    pairs = np.triu_indices(1000, 1)
    cosine, plda = (
        roc(scorer.matrix()[pairs], (test.labels[:, None] == test.labels)[pairs]).eer().value
        for scorer in (
            cosine_scorer(test.data, test.data, transform=whitening),
            plda_scorer(model, test.data, test.data),
        )
    )
    assert 0.05 < cosine < 0.10 and 1.5 < cosine / plda < 4


def test_another_domain_keeps_only_the_speaker_subspace():
    home, away = factors(Population(dim=30)), factors(Population(dim=30, mismatch=0.5))
    assert np.array_equal(home.speaker, away.speaker)
    assert np.linalg.norm(home.mean - away.mean) > 1 and not np.allclose(home.channel, away.channel)


def test_command_writes_the_library_s_corpus(run, tmp_path):
    run("simulate", "--dim=5", "--dev-vectors=30", "--dev-speakers=7", "--seed=3", tmp_path / "a b")
    corpus = simulate(Population(dim=5, seed=3), 30, 7)
    ids, data = read_vectors(tmp_path / "a b/dev.ark")
    assert ids == corpus.ids and np.array_equal(data, corpus.data)
    assert list(read_durations(tmp_path / "a b/dev.utt2dur").values()) == corpus.durations.tolist()
    dev, evaluation = (read_map(tmp_path / f"a b/{name}.utt2spk") for name in ("dev", "eval"))
    assert list(dev.values()) == corpus.speakers and not set(dev.values()) & set(evaluation.values())


def test_utt2reco_is_there_only_while_there_are_recordings(run, tmp_path):
    run("simulate", "--dim=5", "--recordings=2.5", "--copies=2", tmp_path)
    corpus = simulate(Population(dim=5), 4000, 400, recordings=2.5, copies=2)
    assert read_map(tmp_path / "dev.utt2reco") == dict(zip(corpus.ids, corpus.recordings, strict=True))
    assert len(read_map(tmp_path / "eval.utt2reco")) == 1500
    run("simulate", "--dim=5", tmp_path)
    assert not list(tmp_path.glob("*.utt2reco"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--eval-speakers=9999", "at least one"),
        ("--speaker-rank=101", "rank"),
        ("--copy-strength=1", "needs --copies"),
        ("--layout=challenge --recordings=2", "does nothing"),
    ],
)
def test_impossible_options_leave_nothing(run, tmp_path, options, message):
    assert message in run("simulate", *options.split(), tmp_path / "out", ok=False).stderr
    assert not (tmp_path / "out").exists()
