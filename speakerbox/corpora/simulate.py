"""Seeded corpora of labelled vectors that behave like i-vectors.

A vector of speaker s, recorded over channel c for t seconds, is

    x = m + V y_s + U z + h_c + sigma(t) e        y_s, z, e standard normal

V spans the speaker subspace and U the session subspace. They are drawn independently, so they
overlap, and both have decaying spectra. The offsets h_c are shared by all speakers.

The vectors of one recording r share their channel and a further offset W w_r, in a third subspace.
An augmented copy is its original plus white noise.
"""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import spans, thread_map

_BLOCK = 4096  # rows with a random stream of their own, so that threads do not change the result
_MEAN_SECONDS = 40.0
_SPEAKER_DECAY = 2.5  # log of the ratio of the strongest direction's variance to the weakest's
_SESSION_DECAY = 5.0
_MAX_SPEAKER_SHARE = 0.9  # of the variance in the speaker subspace; binds in very few dimensions


@dataclass(frozen=True)
class Population:
    """The distribution that corpora are drawn from.

    Strengths are variances averaged over the dimensions, in units of the residual noise's.
    """

    dim: int = 100
    speaker_rank: int | None = None  # see `rank`
    separation: float = 3.0  # about the d' of whitened cosine scores, channels aside
    session_strength: float = 0.6
    channels: int = 20
    channel_strength: float = 0.02
    duration_spread: float = 0.7  # standard deviation of the log duration
    mismatch: float = 0.0  # above 0: another domain, with the same speaker subspace
    seed: int = 0
    recording_strength: float = 0.3  # of W w, in a corpus with recordings
    copy_strength: float = 0.2  # of the noise in a copy

    def __post_init__(self) -> None:
        if not 1 <= self.rank <= self.dim:
            raise InputError(f"the speaker rank must be from 1 to {self.dim}, not {self.rank}")

    @property
    def rank(self) -> int:
        """The speaker rank. The default keeps PLDA's lead over cosine alike in any dimension."""
        if self.speaker_rank is None:
            return min(self.dim, round(1.7 * self.dim**0.83))
        return self.speaker_rank


@dataclass(frozen=True)
class Corpus:
    """Vectors in random order, with what is known about each."""

    ids: list[str]
    data: np.ndarray  # (N, D) float32
    labels: np.ndarray  # (N,) speaker numbers from 0
    durations: np.ndarray  # (N,) seconds
    channels: np.ndarray  # (N,) channel numbers from 0
    name: str
    recordings: list[str] | None = None  # each vector's recording id, if vectors share recordings

    @property
    def speakers(self) -> list[str]:
        """Each vector's speaker id, which no corpus of another name shares."""
        return [f"{self.name}-spk{label:06d}" for label in self.labels.tolist()]


@dataclass(frozen=True)
class Factors:
    """The true parameters of a population; loadings are stored a factor to a row."""

    mean: np.ndarray  # m (D,)
    speaker: np.ndarray  # V' (rank, D)
    session: np.ndarray  # U' (session rank, D)
    channel: np.ndarray  # h (channels, D)
    recording: np.ndarray  # W' (recording rank, D)


def factors(population: Population) -> Factors:
    """Draw the parameters that every corpus of this population shares."""
    p, dim = population, population.dim
    rng = np.random.default_rng([p.seed, 0])
    mean = 0.3 * rng.standard_normal(dim)
    session = _loading(rng, (dim + 1) // 2, dim, _SESSION_DECAY) * np.sqrt(p.session_strength)
    speaker = _loading(rng, p.rank, dim, _SPEAKER_DECAY)
    speaker *= _speaker_gain(speaker, np.eye(dim) + session.T @ session, p.separation)
    if p.mismatch > 0:
        rng = np.random.default_rng([p.seed, 1])
        mean = mean + np.sqrt(p.mismatch) * 0.5 * rng.standard_normal(dim)
        extra = _loading(rng, (dim + 3) // 4, dim, _SESSION_DECAY) * np.sqrt(p.mismatch)
        session = np.vstack([session, extra])
    channel = np.sqrt(p.channel_strength) * rng.standard_normal((p.channels, dim))
    recording = _loading(np.random.default_rng([p.seed, 5]), (dim + 1) // 2, dim, _SESSION_DECAY)
    recording *= np.sqrt(p.recording_strength)
    return Factors(*(a.astype(np.float32) for a in (mean, speaker, session, channel, recording)))


def simulate(
    population: Population,
    vectors: int,
    speakers: int,
    *,
    skew: float = 0.8,
    name: str = "dev",
    recordings: float | None = None,
    copies: int = 0,
) -> Corpus:
    """Draw exactly `vectors` vectors of exactly `speakers` speakers, and then `copies` copies of each.

    `skew` is the standard deviation of the log speaker size: 0 gives equal sizes, and 2 mostly
    singletons beside speakers with hundreds. Corpora of different names have different speakers.
    A speaker has `recordings` recordings on average, but no more than vectors. None gives no recordings.
    """
    if not isinstance(population, Population):
        raise InputError(f"expected a Population, got {type(population).__name__}")
    if copies < 0 or not (recordings is None or recordings >= 1):
        raise InputError(f"expected 1 or more recordings and 0 or more copies, not {recordings} and {copies}")
    stream = [population.seed, 2, zlib.crc32(name.encode()), int(population.mismatch > 0)]
    rng = np.random.default_rng(stream)
    labels = rng.permutation(np.repeat(np.arange(speakers), speaker_sizes(rng, vectors, speakers, skew)))
    voices = rng.standard_normal((speakers, population.rank), dtype=np.float32)
    corpus = record(population, voices, labels, name, _deal(rng, labels, recordings) if recordings else None)
    return _augment(rng, corpus, copies, population.copy_strength) if copies else corpus


def record(
    population: Population, voices: np.ndarray, labels: np.ndarray, name: str, recordings: np.ndarray | None = None
) -> Corpus:
    """Draw a vector for each label, given the speakers' factors y (speakers, rank) and each vector's recording."""
    f, n = factors(population), len(labels)
    stream = [population.seed, 3, zlib.crc32(name.encode()), int(population.mismatch > 0)]
    rng = np.random.default_rng(stream)
    spread = population.duration_spread
    durations = _MEAN_SECONDS * rng.lognormal(-(spread**2) / 2, spread, n)
    durations = np.maximum(durations.round(2), 0.01)
    channels = rng.integers(population.channels, size=n)
    if recordings is not None:
        channels = channels[recordings]
        w = rng.standard_normal((recordings.max() + 1, len(f.recording)), dtype=np.float32)
    # Half the residual is estimation noise, which falls as 1/t. On average sigma^2 is 1.
    sigma = np.sqrt(0.5 + 0.5 * _MEAN_SECONDS * np.exp(-(spread**2)) / durations)
    loading, offsets = np.vstack([f.speaker, f.session]), f.mean + f.channel
    data = np.empty((n, population.dim), np.float32)

    def fill(rows: slice) -> None:
        x, draw = data[rows], np.random.default_rng([*stream, 1 + rows.start]).standard_normal
        draw(dtype=np.float32, out=x)
        x *= sigma[rows, None].astype(np.float32)
        z = draw((len(x), len(f.session)), dtype=np.float32)
        x += np.hstack([voices[labels[rows]], z]) @ loading
        x += offsets[channels[rows]]
        if recordings is not None:
            x += w[recordings[rows]] @ f.recording

    list(thread_map(fill, spans(n, _BLOCK)))
    names = None if recordings is None else [f"{name}-rec{number:07d}" for number in recordings.tolist()]
    return Corpus([f"{name}-{i:07d}" for i in range(n)], data, labels, durations, channels, name, names)


def _deal(rng: np.random.Generator, labels: np.ndarray, mean: float) -> np.ndarray:
    """Share each speaker's vectors evenly among 1 + Poisson(mean - 1) recordings, numbered at random."""
    sizes = np.bincount(labels)
    counts = np.minimum(1 + rng.poisson(mean - 1, len(sizes)), sizes)
    place = np.argsort(np.argsort(labels, kind="stable"))  # consecutive within a speaker
    return rng.permutation(counts.sum())[(counts.cumsum() - counts)[labels] + place % counts[labels]]


def _augment(rng: np.random.Generator, corpus: Corpus, copies: int, strength: float) -> Corpus:
    """The corpus, followed by `copies` noisy copies of it."""
    n, times = len(corpus.ids), 1 + copies
    data = np.tile(corpus.data, (times, 1))
    for start in range(n, len(data), _BLOCK):
        x = data[start : start + _BLOCK]
        x += strength**0.5 * rng.standard_normal(x.shape, dtype=np.float32)
    return replace(
        corpus,
        ids=corpus.ids + [f"{key}-copy{copy}" for copy in range(1, times) for key in corpus.ids],
        data=data,
        labels=np.tile(corpus.labels, times),
        durations=np.tile(corpus.durations, times),
        channels=np.tile(corpus.channels, times),
        recordings=corpus.recordings and corpus.recordings * times,
    )


def write_corpus(directory: Path, corpus: Corpus) -> None:
    """Write NAME.ark, NAME.utt2spk, NAME.utt2dur and, if there are recordings, NAME.utt2reco."""
    from speakerbox.io.atomic import output_folder, remove
    from speakerbox.io.lists.text import write_rows
    from speakerbox.io.tables.access import write_vectors

    stem = directory.absolute() / corpus.name
    with output_folder(directory):
        write_vectors(f"ark:{stem}.ark", corpus.ids, corpus.data)
        write_rows(f"{stem}.utt2spk", zip(corpus.ids, corpus.speakers, strict=True))
        write_rows(f"{stem}.utt2dur", zip(corpus.ids, map("{:.2f}".format, corpus.durations.tolist()), strict=True))
        if corpus.recordings:
            write_rows(f"{stem}.utt2reco", zip(corpus.ids, corpus.recordings, strict=True))
        else:
            remove(f"{stem}.utt2reco")  # an earlier corpus's would fit these ids, and mislead


def speaker_sizes(rng: np.random.Generator, vectors: int, speakers: int, skew: float) -> np.ndarray:
    """One vector for each speaker, and the rest shared out in log-normal proportions."""
    if not 1 <= speakers <= vectors:
        raise InputError(f"cannot share {vectors} vectors among {speakers} speakers: each needs at least one")
    edges = np.cumsum(rng.lognormal(0.0, skew, speakers))
    edges = np.rint(edges / edges[-1] * (vectors - speakers)).astype(np.int64)
    return 1 + np.diff(edges, prepend=0)


def _loading(rng: np.random.Generator, rank: int, dim: int, decay: float) -> np.ndarray:
    """Random orthogonal rows with decaying lengths, adding a variance of 1 a dimension."""
    basis = np.linalg.qr(rng.standard_normal((dim, rank)))[0].T
    variances = np.exp(-decay * np.arange(rank) / rank)
    return np.sqrt(variances * dim / variances.sum())[:, None] * basis


def _speaker_gain(speaker: np.ndarray, within: np.ndarray, separation: float) -> float:
    """The scale of V that makes the task equally hard in any dimension.

    After whitening, a target trial's inner product has mean sum(psi / (1 + psi)), psi being the
    ratios of between- to within-speaker variance, and a non-target's has deviation sqrt(D).
    """
    rank, dim = speaker.shape
    psi = np.linalg.eigvalsh(speaker @ np.linalg.solve(within, speaker.T))
    gains = np.geomspace(1e-4, 1e3, 2000)
    means = (1 - 1 / (1 + np.outer(gains, psi))).sum(axis=1)
    wanted = min(separation * np.sqrt(dim), _MAX_SPEAKER_SHARE * rank)
    return float(np.sqrt(np.interp(wanted, means, gains)))
