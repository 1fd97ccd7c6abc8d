"""`speakerbox`, with scipy.fft in place of features/spectrum.py. The `scipy` case of features.py runs this."""

import threading

import numpy as np
import scipy.fft

from speakerbox.cli import main
from speakerbox.features import mfcc
from speakerbox.features.spectrum import BLOCK_FRAMES
from speakerbox.runtime.threads import spans


class FilterBank:
    """Weighted sums of the power spectrum. `filters` is (filters, N / 2 + 1) for a transform of even size N."""

    def __init__(self, window: np.ndarray, shift: int, filters: np.ndarray, preemphasis: float, remove_dc: bool):
        self.length, self.shift, self.preemphasis, self.remove_dc = len(window), shift, preemphasis, remove_dc
        self._size = 2 * (filters.shape[1] - 1)
        self._window = np.pad(window, (0, self._size - self.length)).astype(np.float32)
        self._filters = filters.T.repeat(2, axis=0).astype(np.float32)  # a row for each real and imaginary part
        self._scratch = threading.local()  # fresh memory for each block would cost more than its transform

    def span(self, frames: int) -> int:
        """The number of samples in so many frames."""
        return (frames - 1) * self.shift + self.length

    def energies(self, signal: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """(filters, frames) outputs for a float32 signal, and each frame's energy before pre-emphasis and windowing."""
        filtered, energy = np.empty((frames, self._filters.shape[1]), np.float32), np.empty(frames, np.float32)
        if not hasattr(self._scratch, "padded"):
            self._scratch.padded = np.zeros((BLOCK_FRAMES, self._size), np.float32)
        emphasised = signal.copy()
        emphasised[1:] -= self.preemphasis * signal[:-1]
        plain, emphasised = (
            np.ndarray((frames, self.length), np.float32, x, strides=(4 * self.shift, 4)) for x in (signal, emphasised)
        )
        means = np.einsum("tn->t", plain)[:, None] * (self.remove_dc / self.length)
        for rows in spans(frames, BLOCK_FRAMES):
            padded = self._scratch.padded[: rows.stop - rows.start]
            x = np.subtract(plain[rows], means[rows], out=padded[:, : self.length])
            np.vecdot(x, x, out=energy[rows])
            first = x[:, 0] * (1 - self.preemphasis)  # a frame's first sample stands in for the one before it
            np.subtract(emphasised[rows], means[rows] * (1 - self.preemphasis), out=x)
            x[:, 0] = first
            padded *= self._window
            parts = scipy.fft.rfft(padded).view(np.float32)
            np.matmul(np.square(parts, out=parts), self._filters, out=filtered[rows])
        return filtered.T, energy


if __name__ == "__main__":
    mfcc.FilterBank = FilterBank
    main()
