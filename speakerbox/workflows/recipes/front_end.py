"""Choosing an i-vector front end from the amount and length of the audio."""

import math
import statistics
from random import Random

from speakerbox.io.audio.datadir import clips, read_utterances
from speakerbox.runtime.errors import InputError

MOST_SAMPLED = 100
LEAST_SAMPLED = 10
MOST_SECONDS_DECODED = 3600
WIDE_BAND_RATE = 16000
NARROW_SHARE = 0.05  # above this, the bandwidth itself would tell utterances apart
LONG_SECONDS = 20  # a shorter utterance's mean says too much about its speaker to subtract


def sample_audio(data: str) -> tuple[int, list[float], list[int]]:
    """The number of utterances, and the seconds and sample rates of a random few."""
    utterances = read_utterances(data)
    lengths, rates, decoded, fault = [], [], 0.0, None
    for clip in clips(Random(0).sample(utterances, min(MOST_SAMPLED, len(utterances)))):
        try:
            samples, rate = clip.read(downmix=True)
        except InputError as error:  # the features' stage lists the bad ones
            fault = error
            continue
        lengths.append(len(samples) / rate)
        rates.append(rate)
        decoded += len(clip.recording.audio().samples) / rate
        if decoded > MOST_SECONDS_DECODED and len(lengths) >= LEAST_SAMPLED:
            break
    if not any(lengths):
        raise InputError(f"{data}: none of the recordings that were tried holds audio. {fault or ''}")
    return len(utterances), lengths, rates


def choose_sizes(count: int, lengths: list[float], rates: list[int]) -> dict[str, object]:
    """Each size is held down by what the corpus can train, and by what one utterance can fill."""
    total, typical = count * statistics.fmean(lengths), statistics.median(lengths)
    gaussians = 2 ** round(math.log2(max(4, min(0.6 * math.sqrt(total), 16 * typical, 1024))))
    dimension = min(3 * math.sqrt(count), 55 * math.sqrt(typical), count / 3, 400)
    return {
        "minutes": math.ceil(total / 60),
        "seconds": round(typical, 1),
        "band": "8k" if statistics.fmean(rate < WIDE_BAND_RATE for rate in rates) > NARROW_SHARE else "16k",
        "norm": "cmn" if typical > LONG_SECONDS else "none",
        "num-gauss": gaussians,
        "subsample": max(1, int(total / (200 * gaussians))),  # 200 s of frames are plenty for a Gaussian
        "ivector-dim": max(2, int(round(dimension, -1 if dimension > 20 else 0))),
    }
