"""Which frames are speech: by energy, or by the labels of a phone recogniser."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speakerbox.runtime.errors import InputError

# The labels of silence and noise in phnrec, pocketsphinx, HTK and Kaldi.
NON_SPEECH = ("pau", "int", "spk", "sil", "SIL", "sp", "spn", "SPN", "nsn", "NSN", "+SPN+", "+NSN+", "<sil>", "<eps>")


@dataclass(frozen=True)
class VadOptions:
    vad_energy_threshold: float = 5.0
    vad_energy_mean_scale: float = 0.5
    vad_frames_context: int = 0
    vad_proportion_threshold: float = 0.6


class Phone(NamedTuple):
    """A labelled stretch of an utterance, in seconds."""

    start: float
    end: float
    label: str


def energy_vad(log_energy: np.ndarray, options: VadOptions) -> np.ndarray:
    """Kaldi's rule: enough of the frames around must pass a threshold that rises with the utterance's mean."""
    frames, context = len(log_energy), options.vad_frames_context
    mean = log_energy.sum(dtype=float) / max(frames, 1)
    loud = log_energy > options.vad_energy_threshold + options.vad_energy_mean_scale * mean
    if not context:
        return loud
    t, counts = np.arange(frames), np.concatenate([[0], np.cumsum(loud)])
    start, stop = np.maximum(t - context, 0), np.minimum(t + context + 1, frames)
    # In single precision, as in Kaldi: it decides whether 3 frames of 5 reach 0.6.
    return counts[stop] - counts[start] >= (stop - start).astype(np.float32) * options.vad_proportion_threshold


def span_vad(spans: np.ndarray, frames: int, shift: float) -> np.ndarray:
    """Frames, `shift` seconds apart, that lie in any of the (start, end) rows of `spans`."""
    start, stop = np.clip(np.rint(spans / shift), 0, frames).astype(int).T
    return np.cumsum(np.bincount(start, minlength=frames + 1) - np.bincount(stop, minlength=frames + 1))[:-1] > 0


def require_speech(speech: np.ndarray) -> np.ndarray:
    if not speech.any():
        raise InputError(f"silent: none of its {len(speech)} frames is speech")
    return speech
