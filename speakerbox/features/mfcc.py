"""Mel-frequency cepstra, as Kaldi's compute-mfcc-feats defines them."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from speakerbox.features.spectrum import BLOCK_FRAMES, FilterBank
from speakerbox.runtime.errors import InputError

EPSILON = float(np.finfo(np.float32).eps)
CHUNK_FRAMES = 4 * BLOCK_FRAMES
MAX_FRAME_SAMPLES = 16384
NOISE_SAMPLES = 1 << 17


@dataclass(frozen=True)
class MfccOptions:
    """Kaldi's names and defaults. Frame lengths are in milliseconds, amplitudes on the scale of 16-bit samples."""

    sample_frequency: float = 16000
    frame_length: float = 25
    frame_shift: float = 10
    snip_edges: bool = True
    dither: float = 1
    remove_dc_offset: bool = True
    preemphasis_coefficient: float = 0.97
    window_type: str = "povey"
    blackman_coeff: float = 0.42
    round_to_power_of_two: bool = True
    num_mel_bins: int = 23
    low_freq: float = 20
    high_freq: float = 0
    num_ceps: int = 13
    cepstral_lifter: float = 22
    use_energy: bool = True
    raw_energy: bool = True
    energy_floor: float = 0
    htk_compat: bool = False
    subtract_mean: bool = False


def mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


def triangles(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Filter m at each point: it rises from edges[m] to 1 at edges[m + 1], and falls to edges[m + 2]."""
    return np.array([np.interp(points, edges[m : m + 3], [0, 1, 0]) for m in range(len(edges) - 2)])


def cepstral_matrix(num_ceps: int, num_filters: int, lifter: float) -> np.ndarray:
    """(num_ceps, num_filters): the orthonormal cosine transform, liftered."""
    k = np.arange(num_ceps)[:, None]
    dct = np.sqrt(np.where(k, 2, 1) / num_filters) * np.cos(np.pi * k * (np.arange(num_filters) + 0.5) / num_filters)
    return (dct * (1 + lifter / 2 * np.sin(np.pi * k / lifter)) if lifter else dct).astype(np.float32)


def _window(options: MfccOptions, length: int) -> np.ndarray:
    angle, blackman = np.linspace(0, 2 * np.pi, length), options.blackman_coeff
    hann = 0.5 - 0.5 * np.cos(angle)
    return {
        "hamming": 0.54 - 0.46 * np.cos(angle),
        "hanning": hann,
        "povey": hann**0.85,
        "rectangular": np.ones(length),
        "sine": np.sin(angle / 2),
        "blackman": blackman - 0.5 * np.cos(angle) + (0.5 - blackman) * np.cos(2 * angle),
    }[options.window_type]


def _mel_filters(options: MfccOptions, size: int) -> np.ndarray:
    nyquist = options.sample_frequency / 2
    low, high = options.low_freq, options.high_freq + (nyquist if options.high_freq <= 0 else 0)
    if not 0 <= low < high <= nyquist:
        raise InputError(f"expected 0 <= low frequency < high frequency <= {nyquist:g} Hz, got {low:g} and {high:g}")
    edges = np.linspace(mel(low), mel(high), options.num_mel_bins + 2)
    filters = triangles(mel(np.linspace(0, nyquist, size // 2 + 1)), edges)
    if not filters.any(axis=1).all():
        raise InputError(f"{options.num_mel_bins} mel bins leave a filter empty; use fewer, or longer frames")
    return filters


@cache
def _noise() -> np.ndarray:
    """Gaussian noise of variance 1/2. The legacy generator's stream is the one that numpy promises not to change."""
    return np.random.RandomState(0).normal(scale=0.5**0.5, size=NOISE_SAMPLES).astype(np.float32)


def _dither(signal: np.ndarray, scale: float) -> None:
    """Add Gaussian noise in place, seeded by the samples themselves: names, order and jobs play no part.

    The sum of two stretches of one table is as good as fresh noise here, at a twentieth of the cost.
    """
    noise, step, seed = _noise(), NOISE_SAMPLES // 2, len(signal)
    for start in range(0, len(signal), step):
        part = signal[start : start + step]
        seed = zlib.crc32(part[::61].tobytes(), seed)
        first, second = divmod(seed, step)
        part += scale * (noise[first:][: len(part)] + noise[second + (first == second) :][: len(part)])


class Mfcc:
    """Call it on a recording's samples to get (frames, num_ceps) float32 cepstra. Threads may share one."""

    def __init__(self, options: MfccOptions) -> None:
        self.options = options
        self.length = int(options.sample_frequency * 0.001 * options.frame_length)
        self.shift = int(options.sample_frequency * 0.001 * options.frame_shift)
        if not (2 <= self.length <= MAX_FRAME_SAMPLES and 1 <= self.shift <= MAX_FRAME_SAMPLES):
            raise InputError(
                f"frame length and shift are milliseconds, and must come to between 2 and "
                f"{MAX_FRAME_SAMPLES} samples; got {self.length} and {self.shift}"
            )
        if options.num_ceps > options.num_mel_bins:
            raise InputError(f"{options.num_ceps} cepstra need as many mel bins, but there are {options.num_mel_bins}")
        size = 1 << (self.length - 1).bit_length() if options.round_to_power_of_two else self.length
        if size % 2:
            raise InputError(f"a frame that is not padded to a power of two needs an even length, got {size} samples")
        # One more filter sums the whole spectrum, which is the windowed frame's energy (Parseval).
        filters = np.vstack([_mel_filters(options, size), np.r_[1, np.full(size // 2 - 1, 2), 1] / size])
        window = _window(options, self.length)
        self._bank = FilterBank(window, self.shift, filters, options.preemphasis_coefficient, options.remove_dc_offset)
        self._cepstra = cepstral_matrix(options.num_ceps, options.num_mel_bins, options.cepstral_lifter)

    def num_frames(self, samples: int) -> int:
        if self.options.snip_edges:
            return max(0, 1 + (samples - self.length) // self.shift)
        return (samples + self.shift // 2) // self.shift

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        options = self.options
        result = np.empty((self.num_frames(len(samples)), options.num_ceps), np.float32)
        if not len(result):
            raise InputError(f"too short for one frame: {len(samples)} samples")
        for out, signal in self._chunks(samples, result):
            filtered, energy = self._bank.energies(signal, len(out))
            np.log(np.maximum(filtered, EPSILON, out=filtered), out=filtered)
            np.matmul(filtered[:-1].T, self._cepstra.T, out=out)
            if options.use_energy:
                log_energy = np.log(np.maximum(energy, EPSILON)) if options.raw_energy else filtered[-1]
                out[:, 0] = np.maximum(log_energy, np.log(max(options.energy_floor, EPSILON / 2)))
        if options.htk_compat:
            result[:, 0] *= 1 if options.use_energy else 2**0.5
            result = np.roll(result, -1, axis=1)
        if options.subtract_mean:
            result -= result.mean(axis=0, dtype=np.float64)
        return result

    def _chunks(self, samples: np.ndarray, result: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows of the result with their dithered float32 samples, so that a long recording is never copied whole."""
        origin = 0 if self.options.snip_edges else self.shift // 2 - self.length // 2
        for frame in range(0, len(result), CHUNK_FRAMES):
            out = result[frame : frame + CHUNK_FRAMES]
            start = origin + frame * self.shift
            signal = reflected(samples, start, start + self._bank.span(len(out)))
            if self.options.dither:
                _dither(signal, self.options.dither)
            yield out, signal


def reflected(samples: np.ndarray, start: int, stop: int) -> np.ndarray:
    """samples[start:stop] as float32, mirrored at both ends as often as needed."""
    count = len(samples)
    outside = np.concatenate([np.arange(start, min(0, stop)), np.arange(max(count, start), stop)]) % (2 * count)
    mirrored, before = samples[np.minimum(outside, 2 * count - 1 - outside)], max(0, -start)
    inside = samples[max(0, start) : max(0, stop)]
    return np.concatenate([mirrored[:before], inside, mirrored[before:]], dtype=np.float32)
