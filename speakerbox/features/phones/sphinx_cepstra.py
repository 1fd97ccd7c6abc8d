"""The features that pocketsphinx's US English model was trained on: noise-suppressed cepstra in three streams."""

import numpy as np

from speakerbox.features.mfcc import CHUNK_FRAMES, cepstral_matrix, mel, reflected, triangles
from speakerbox.features.spectrum import FilterBank
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jit import kernel

RATE, LENGTH, SHIFT, FFT_SIZE = 16000, 410, 160, 512
LOW_HZ, HIGH_HZ, FILTERS, CEPSTRA, LIFTER = 130, 6800, 25, 13, 22
MAX_GAIN = 20.0


class SphinxCepstra:
    def __init__(self) -> None:
        hertz = 700 * np.expm1(np.linspace(mel(LOW_HZ), mel(HIGH_HZ), FILTERS + 2) / 1127)
        spacing = RATE / FFT_SIZE
        edges = np.rint(hertz / spacing) * spacing
        filters = triangles(np.arange(FFT_SIZE // 2 + 1) * spacing, edges) * (2 / (edges[2:] - edges[:-2]))[:, None]
        self._bank = FilterBank(np.hamming(LENGTH), SHIFT, filters, preemphasis=0, remove_dc=False)
        near = abs(np.arange(FILTERS) - np.arange(FILTERS)[:, None]) <= 4
        self._smoothing = near / near.sum(axis=0)
        self._cepstra = cepstral_matrix(CEPSTRA, FILTERS, LIFTER)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(frames, 13), from 16 kHz samples."""
        frames = 1 + (len(samples) - LENGTH) // SHIFT
        if frames < 1:
            raise InputError(f"too short for one frame: {len(samples)} samples")
        energies = np.empty((frames, FILTERS))
        for first in range(0, frames, CHUNK_FRAMES):
            out = energies[first : first + CHUNK_FRAMES]
            # Pre-emphasis runs across frames here, where Kaldi's starts afresh in each.
            signal = reflected(samples, first * SHIFT - 1, first * SHIFT + self._bank.span(len(out)))
            if not first:
                signal[0] = 0
            out[:] = self._bank.energies(signal[1:] - 0.97 * signal[:-1], len(out))[0].T
        return np.log(energies * (_noise_gains(energies) @ self._smoothing) + 1e-4) @ self._cepstra.T


def streams(cepstra: np.ndarray) -> np.ndarray:
    """(3, frames, 13): the cepstra less their mean over frames with any energy, and their two differences."""
    live = cepstra[:, 0] >= 0
    c = np.pad(cepstra - cepstra[live if live.any() else ~live].mean(axis=0), ((3, 3), (0, 0)), "edge")
    delta = c[4:] - c[:-4]
    return np.array([c[3:-3], delta[1:-1], delta[2:] - delta[:-2]], np.float32)


@kernel
def _noise_gains(energies: np.ndarray) -> np.ndarray:
    """Asymmetric noise suppression with temporal masking (Kim and Stern's PNCC), at pocketsphinx's constants."""
    gains = np.empty_like(energies)
    for m in range(energies.shape[1]):
        power = energies[0, m]
        noise = floor = power / MAX_GAIN
        peak = 0.0
        for t in range(len(energies)):
            power += 0.3 * (energies[t, m] - power)
            noise += (0.005 if power >= noise else 0.5) * (power - noise)  # a lower envelope: slow up, fast down
            speech = max(power - noise, 1.0)
            floor += (0.005 if speech >= floor else 0.5) * (speech - floor)
            peak *= 0.85
            masked = max(speech if speech >= 0.85 * peak else 0.2 * peak, floor)
            peak = max(peak, speech)
            gains[t, m] = max(masked / power, 1 / MAX_GAIN) if masked < MAX_GAIN * power else MAX_GAIN
    return gains
