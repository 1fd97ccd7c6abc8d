"""A phone recogniser: a loop of three-state monophone HMMs whose states share each phone's Gaussians.

One forward-backward pass gives the state posteriors, and each frame's label is its most probable phone.
"""

from dataclasses import dataclass

import numpy as np

from speakerbox.features.phones.sphinx_cepstra import RATE, SHIFT, SphinxCepstra, streams
from speakerbox.features.vad import Phone
from speakerbox.runtime.jit import kernel
from speakerbox.runtime.threads import spans

ACOUSTIC_SCALE = 0.5  # overlapping frames are far from independent
LOG_FLOOR = -10.0  # no Gaussian counts as further below its stream's best, so one odd stream cannot decide a frame
BLOCK_FRAMES = 32


@dataclass(frozen=True)
class PhoneModel:
    """P phones of S states; F feature streams, in each of which a phone has G Gaussians of dimension D."""

    names: list[str]
    means: np.ndarray  # (F, P, G, D)
    variances: np.ndarray  # (F, P, G, D)
    weights: np.ndarray  # (F, P, G, S)
    stay: np.ndarray  # (P, S): the probability of a self-loop; otherwise the next state follows
    bigram: np.ndarray  # (P, P): from the row's phone to the column's


class Recogniser:
    def __init__(self, model: PhoneModel) -> None:
        self.model, self._cepstra = model, SphinxCepstra()
        mu, precision = model.means, 1 / model.variances
        constant = 0.5 * (np.log(precision) - mu**2 * precision).sum(axis=3, keepdims=True)
        # log N(x) = [x^2, x, 1] . terms, up to a constant
        terms = np.concatenate([-0.5 * precision, mu * precision, constant], axis=3)
        self._terms = np.ascontiguousarray(terms.reshape(len(mu), -1, terms.shape[3]).swapaxes(1, 2), np.float32)
        self._weights = np.ascontiguousarray(model.weights, np.float32)

    def posteriors(self, samples: np.ndarray) -> np.ndarray:
        """(frames, P S) state posteriors of 16 kHz samples, a phone's states side by side."""
        likelihoods = self.likelihoods(streams(self._cepstra(samples)))
        likelihoods **= ACOUSTIC_SCALE
        return state_posteriors(likelihoods, self.model.stay, self.model.bigram).reshape(len(likelihoods), -1)

    def likelihoods(self, x: np.ndarray) -> np.ndarray:
        """(frames, P, S) from (F, frames, D) features, up to a factor for each frame."""
        _, phones, gaussians, states = self._weights.shape
        result = np.ones((x.shape[1], phones, states), np.float32)
        scratch = np.empty((BLOCK_FRAMES, phones * gaussians), np.float32)
        for stream, terms, weights in zip(x, self._terms, self._weights, strict=True):
            powers = np.hstack([stream**2, stream, np.ones((len(stream), 1), np.float32)])
            for rows in spans(len(stream), BLOCK_FRAMES):
                density = np.matmul(powers[rows], terms, out=scratch[: rows.stop - rows.start])
                density -= density.max(axis=1, keepdims=True)
                np.exp(np.maximum(density, LOG_FLOOR, out=density), out=density)
                mixed = density.reshape(-1, phones, gaussians).swapaxes(0, 1) @ weights
                result[rows] *= mixed.swapaxes(0, 1)
        return result

    def phones(self, posteriors: np.ndarray) -> list[Phone]:
        """Runs of frames with the same most probable phone."""
        best = posteriors.reshape(len(posteriors), len(self.model.names), -1).sum(axis=2).argmax(axis=1)
        starts = np.flatnonzero(np.diff(best, prepend=-1)).tolist()
        return [
            Phone(start * SHIFT / RATE, stop * SHIFT / RATE, self.model.names[best[start]])
            for start, stop in zip(starts, [*starts[1:], len(best)], strict=True)
        ]


@kernel
def state_posteriors(b: np.ndarray, stay: np.ndarray, bigram: np.ndarray) -> np.ndarray:
    """Forward-backward over likelihoods b, (frames, P, S). An utterance may start and end in any state."""
    frames, phones, states = b.shape
    gamma = np.empty_like(b)  # holds alpha until the backward pass reaches the frame
    alpha, beta, across = np.ones((phones, states)), np.ones((phones, states)), np.empty(phones)
    for t in range(frames):
        if t:
            across[:] = 0
            for p in range(phones):
                leaving = alpha[p, -1] * (1 - stay[p, -1])
                for q in range(phones):
                    across[q] += leaving * bigram[p, q]
            for p in range(phones):
                arriving = across[p]
                for s in range(states):
                    arriving, alpha[p, s] = alpha[p, s] * (1 - stay[p, s]), arriving + alpha[p, s] * stay[p, s]
        _weigh(alpha, b[t], alpha)
        for p in range(phones):
            for s in range(states):
                gamma[t, p, s] = alpha[p, s]
    for t in range(frames - 1, -1, -1):
        _weigh(beta, gamma[t], gamma[t])
        _weigh(beta, b[t], beta)
        across[:] = 0
        for q in range(phones):
            for p in range(phones):
                across[p] += bigram[p, q] * beta[q, 0]
        for p in range(phones):
            for s in range(states):
                onward = beta[p, s + 1] if s + 1 < states else across[p]
                beta[p, s] = stay[p, s] * beta[p, s] + (1 - stay[p, s]) * onward
    return gamma


@kernel
def _weigh(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    """out = x y, scaled to sum to 1."""
    total = 0.0
    for p in range(x.shape[0]):
        for s in range(x.shape[1]):
            total += x[p, s] * y[p, s]
    for p in range(x.shape[0]):
        for s in range(x.shape[1]):
            out[p, s] = x[p, s] * y[p, s] / total
