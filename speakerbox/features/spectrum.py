"""Filter-bank energies of overlapping frames."""

import numpy as np
import scipy.fft

from speakerbox.runtime.threads import spans

BLOCK_FRAMES = 512


class FilterBank:
    """Weighted sums of the power spectrum. `filters` is (filters, N / 2 + 1) for a transform of even size N."""

    def __init__(self, window: np.ndarray, shift: int, filters: np.ndarray, preemphasis: float, remove_dc: bool):
        self.length, self.shift, self.preemphasis, self.remove_dc = len(window), shift, preemphasis, remove_dc
        self._size, self._window = 2 * (filters.shape[1] - 1), window.astype(np.float32)
        self._filters = filters.T.repeat(2, axis=0).astype(np.float32)  # a row for each real and imaginary part

    def span(self, frames: int) -> int:
        """The number of samples in so many frames."""
        return (frames - 1) * self.shift + self.length

    def energies(self, signal: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """(frames, filters) outputs for a float32 signal, and each frame's energy before pre-emphasis and windowing."""
        filtered, energy = np.empty((frames, self._filters.shape[1]), np.float32), np.empty(frames, np.float32)
        framed = np.ndarray((frames, self.length), np.float32, signal, strides=(4 * self.shift, 4))
        for rows in spans(frames, BLOCK_FRAMES):
            x = framed[rows].copy()
            if self.remove_dc:
                x -= (x @ np.ones(self.length, np.float32) / self.length)[:, None]
            np.vecdot(x, x, out=energy[rows])
            if self.preemphasis:  # the first sample of each frame stands in for the one before it
                first = x[:, 0] * (1 - self.preemphasis)
                x.ravel()[1:] -= self.preemphasis * x.ravel()[:-1]
                x[:, 0] = first
            x *= self._window
            parts = scipy.fft.rfft(x, self._size).view(np.float32)
            np.matmul(np.square(parts, out=parts), self._filters, out=filtered[rows])
        return filtered, energy
