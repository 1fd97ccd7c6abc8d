"""Speech for the miniature of SRE 2010: synthetic vowels, or the recordings of Kaldi data folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakerbox.io.audio.datadir import Utterance, clips, read_utterances
from speakerbox.io.audio.recordings import resample
from speakerbox.io.lists.speakers import read_genders
from speakerbox.io.lists.text import read_map
from speakerbox.runtime.progress import progress

RATE = 8000
FEWEST_CALLS = 3
_VOWEL = RATE // 8
_FORMANTS = np.array([[300, 2200, 3000], [500, 1800, 2500], [750, 1200, 2600], [450, 850, 2500], [320, 750, 2300]])


class Voice(NamedTuple):
    pin: int
    gender: str
    calls: list[np.ndarray]


def synthetic_voices(speakers: int, calls: int, seed: int = 0, vowels: int = 24) -> list[Voice]:
    """Each voice has its own pitch and formants, and each call is a random string of its vowels, with pauses."""
    rng = np.random.default_rng(seed)
    hertz = np.fft.rfftfreq(_VOWEL, 1 / RATE)
    voices = []
    for number in range(speakers):
        gender = "fm"[number % 2]
        pitch = {"f": 210, "m": 120}[gender] * rng.lognormal(0, 0.1)
        formants = _FORMANTS * rng.lognormal(0, 0.1, _FORMANTS.shape)
        said = formants[rng.integers(len(formants), size=(calls, vowels))] * rng.lognormal(0, 0.03, (calls, vowels, 3))
        filters = (1 / (1 + ((hertz - said[..., None]) / 70) ** 2)).sum(axis=2)
        period = np.round(RATE / pitch * rng.lognormal(0, 0.05, (calls, vowels, 1)))
        source = (np.arange(_VOWEL) % period == 0) + rng.normal(0, 0.03, (calls, vowels, _VOWEL))
        speech = np.fft.irfft(np.fft.rfft(source) * filters) * 30_000
        speech[:, ::6] = 0
        voices.append(Voice(1001 + number, gender, list(speech.reshape(calls, -1).astype(np.float32))))
    return voices


def recorded_voices(folders: Sequence[str], calls: int) -> list[Voice]:
    """Each speaker's utterances, dealt into at most this many calls. Speakers with too few are left out."""
    speakers: dict[tuple[str, str], list[Utterance]] = {}
    for folder in folders:
        utt2spk, utterances = read_map(Path(folder, "utt2spk")), read_utterances(folder)
        genders = read_genders(folder, [utterance.key for utterance in utterances])
        for utterance, gender in zip(utterances, genders, strict=True):
            speakers.setdefault((utt2spk[utterance.key], gender), []).append(utterance)
    voices: list[Voice] = []
    for (_, gender), utterances in progress(speakers.items(), "speakers", len(speakers)):
        if len(utterances) >= FEWEST_CALLS:
            audio = [resample(*clip.read(), RATE) for clip in clips(utterances)]
            dealt = [np.concatenate(audio[first::calls]) for first in range(min(calls, len(audio)))]
            voices.append(Voice(1001 + len(voices), gender, dealt))
    return voices
