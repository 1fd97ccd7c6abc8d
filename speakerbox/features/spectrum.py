"""Filter-bank energies of overlapping frames, with the Fourier transform done as two rounds of small matrix products.

Frames lie along the columns of every array, so each step is one BLAS call or one contiguous pass over a block that
stays in cache. With scipy.fft in its place, features of short utterances fall behind Kaldi's (benchmarks/features.py).

With N = N1 N2, n = N2 n1 + n2 and k = k1 + N1 k2 (Cooley and Tukey):

    Y(k1, n2) = sum_n1 w(n) x(n) exp(-2 pi i n1 k1 / N1)
    X(k)      = sum_n2 Y(k1, n2) exp(-2 pi i n2 k / N)

The signal is real, so k1 <= N1 / 2 is enough: |X(k)| = |X(N - k)| gives the other bins.
"""

import math
import threading

import numpy as np

from speakerbox.runtime.threads import spans

BLOCK_FRAMES = 512


class FilterBank:
    """Weighted sums of the power spectrum. `filters` is (filters, N / 2 + 1) for a transform of even size N."""

    def __init__(self, window: np.ndarray, shift: int, filters: np.ndarray, preemphasis: float, remove_dc: bool):
        self.length, self.shift, self.preemphasis, self.remove_dc = len(window), shift, preemphasis, remove_dc
        size = 2 * (filters.shape[1] - 1)
        self._n2 = n2 = max(d for d in range(1, math.isqrt(size) + 1) if size % d == 0)
        n1 = size // n2
        self._rows = rows = -(-self.length // n2)  # the zero padding beyond them is never touched
        k1 = np.arange(n1 // 2 + 1)
        padded = np.pad(window, (0, rows * n2 - self.length))

        first = np.exp(-2j * np.pi * np.outer(k1, np.arange(rows)) / n1) * padded.reshape(rows, n2).T[:, None, :]
        self._first = np.ascontiguousarray(np.concatenate([first.real, first.imag], axis=1), np.float32)

        k = k1[:, None] + n1 * np.arange(n2)
        second = np.exp(-2j * np.pi * k[:, :, None] * np.arange(n2) / size)
        second = np.stack([second, 1j * second], axis=3).reshape(len(k1), n2, 2 * n2)  # acts on (n2, real or imaginary)
        self._second = np.ascontiguousarray(np.stack([second.real, second.imag], axis=1), np.float32)
        self._second = self._second.reshape(len(k1), 2 * n2, 2 * n2)

        bins = np.minimum(k, size - k).ravel()
        self._filters = np.ascontiguousarray(filters[:, bins] / np.bincount(bins)[bins], np.float32)
        self._scratch = threading.local()

    def span(self, frames: int) -> int:
        """The number of samples that `energies` needs for so many frames: whole shifts."""
        return (frames + (self.length - 1) // self.shift) * self.shift

    def energies(self, signal: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """(filters, frames) filter outputs, and each frame's energy before pre-emphasis and windowing."""
        filtered, energy = np.empty((len(self._filters), frames), np.float32), np.empty(frames, np.float32)
        for block in spans(frames, BLOCK_FRAMES):
            samples = signal[block.start * self.shift :][: self.span(block.stop - block.start)]
            self._block(samples, filtered[:, block], energy[block])
        return filtered, energy

    def _block(self, signal: np.ndarray, filtered: np.ndarray, energy: np.ndarray) -> None:
        length, shift, n2, k1, t = self.length, self.shift, self._n2, len(self._second), len(energy)
        if not hasattr(self._scratch, "pair"):
            self._scratch.pair = np.empty((2, max(2 * k1 * n2 * BLOCK_FRAMES, self.span(BLOCK_FRAMES))), np.float32)
        a, b = self._scratch.pair  # each step reads one and writes the other

        hops = a[: len(signal)].reshape(shift, -1)
        hops[:] = signal.reshape(-1, shift).T
        x = b[: length * t].reshape(length, t)
        for hop, row in enumerate(range(0, length, shift)):
            x[row : row + shift] = hops[: length - row, hop : hop + t]
        if self.remove_dc:
            x -= np.ones(length, np.float32) @ x / length
        np.einsum("nt,nt->t", x, x, out=energy)

        emphasised = a[: self._rows * n2 * t].reshape(-1, t)
        np.multiply(x[0], 1 - self.preemphasis, out=emphasised[0])
        np.multiply(x[:-1], -self.preemphasis, out=emphasised[1:length])
        emphasised[1:length] += x[1:]
        emphasised[length:] = 0

        y = b[: 2 * k1 * n2 * t].reshape(n2, 2 * k1, t)
        np.matmul(self._first, emphasised.reshape(-1, n2, t).swapaxes(0, 1), out=y)
        z = a[: y.size].reshape(k1, 2 * n2, t)
        np.matmul(self._second, y.reshape(2 * n2, k1, t).swapaxes(0, 1), out=z)
        np.square(z, out=z)
        power = np.add(z[:, :n2], z[:, n2:], out=b[: y.size // 2].reshape(k1, n2, t))
        np.matmul(self._filters, power.reshape(-1, t), out=filtered)
