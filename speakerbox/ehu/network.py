"""A one-hidden-layer network for each speaker, one versus all (Penagarikano et al., section 3.4).

    s = v . tanh(W x + c) + b

The loss is logistic regression's, with its flat prior. Adam minimises it on all of a speaker's vectors and a fresh
sample of impostors at each step. Every speaker has the same start and the same samples, so the hidden layers of
many speakers are one matrix product, and no model depends on which others are trained.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speakerbox.ehu.logistic import similar_size_batches, stack_targets
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import spans, thread_map
from speakerbox.scoring.scorers import ALL

SPEAKERS = 48  # trained together, on one thread
IMPOSTORS = 256  # in each step


@dataclass(frozen=True)
class NetworkOptions:
    hidden: int = 4
    steps: int = 100
    learning_rate: float = 0.3  # about the length of a hidden unit's first steps
    weight_decay: float = 1e-3
    seed: int = 0


@dataclass(frozen=True)
class Networks:
    hidden_weights: np.ndarray  # W (M, H, D)
    hidden_offsets: np.ndarray  # c (M, H)
    weights: np.ndarray  # v (M, H)
    offsets: np.ndarray  # b (M,)

    def scorer(self, x: np.ndarray) -> NetworkScorer:
        """Every model against every row of x."""
        return NetworkScorer(self, x)


@dataclass(frozen=True)
class NetworkScorer:
    """A `Scorer`. It sums in double precision, so that a score is the same by either route."""

    networks: Networks
    x: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.networks.offsets), len(self.x)

    def matrix(self, rows: slice = ALL, columns: slice = ALL, dtype: type = np.float64) -> np.ndarray:
        n, w, x = self.networks, self.networks.hidden_weights[rows], self.x[columns]
        hidden = (w.reshape(-1, w.shape[2]) @ x.astype(dtype).T).reshape(*w.shape[:2], len(x))
        hidden += n.hidden_offsets[rows, :, None]
        return (n.weights[rows, None] @ np.tanh(hidden, out=hidden))[:, 0] + n.offsets[rows, None]

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        n, scores = self.networks, np.empty(len(rows))
        for part in spans(len(rows), 64):
            m, x = rows[part], self.x[columns[part], None].astype(np.float64)
            hidden = np.tanh(np.vecdot(n.hidden_weights[m], x) + n.hidden_offsets[m])
            scores[part] = np.vecdot(n.weights[m], hidden) + n.offsets[m]
        return scores


def train_networks(targets: Sequence[np.ndarray], impostors: np.ndarray, options: NetworkOptions) -> Networks:
    """Train a network for each array of target vectors."""
    if len(impostors) == 0:
        raise InputError("the networks need at least one impostor vector")
    # Inputs get a mean of 0 and an average squared length of 1, so that one learning rate suits any vectors.
    mean = impostors.mean(axis=0, dtype=np.float64)
    scale = 1 / (np.sqrt(impostors.var(axis=0).sum()) or 1)

    def standardise(x: np.ndarray) -> np.ndarray:
        result = np.ones((*x.shape[:-1], x.shape[-1] + 1), np.float32)
        np.subtract(x, mean, out=result[..., :-1], casting="same_kind")
        result[..., :-1] *= scale
        return result

    background, batches = standardise(impostors), similar_size_batches(targets, SPEAKERS)
    first = np.empty((len(targets), options.hidden, background.shape[1]), np.float32)
    second = np.empty((len(targets), options.hidden + 1), np.float32)

    def train(batch: np.ndarray) -> list[np.ndarray]:
        own, shares = stack_targets(targets, batch)
        return _train(standardise(own), shares, background, options)

    for batch, layers in zip(batches, progress(thread_map(train, batches), "Networks", len(batches)), strict=True):
        first[batch], second[batch] = layers
    weights = first[:, :, :-1] * np.float32(scale)
    return Networks(weights, first[:, :, -1] - weights @ mean.astype(np.float32), second[:, :-1], second[:, -1])


def _train(own: np.ndarray, shares: np.ndarray, impostors: np.ndarray, options: NetworkOptions) -> list[np.ndarray]:
    rng = np.random.default_rng(options.seed)
    count, _, width = own.shape
    first = rng.standard_normal((options.hidden, width), dtype=np.float32) / np.float32(np.sqrt(width))
    second = np.append(rng.uniform(0.5, 1.5, options.hidden), 0).astype(np.float32)
    layers = [np.tile(first, (count, 1, 1)), np.tile(second, (count, 1))]
    means = [np.zeros_like(layer) for layer in layers]
    # One step size for each unit, not for each weight, so that training does not depend on the choice of axes.
    squares = [np.zeros_like(layer[..., :1]) for layer in layers]
    for step in range(1, options.steps + 1):
        sample = impostors[rng.integers(len(impostors), size=IMPOSTORS)]
        rate = options.learning_rate * (1 - (step - 1) / options.steps)
        for layer, g, mean, square in zip(layers, gradients(layers, own, shares, sample), means, squares, strict=True):
            g[..., :-1] += options.weight_decay * layer[..., :-1]
            mean += 0.1 * (g - mean)
            square += 0.1 * (np.vecdot(g, g)[..., None] - square)
            layer -= mean * (rate / (1 - 0.9**step) ** 0.5 / (np.sqrt(square) + 1e-12))
    return layers


def gradients(layers: list[np.ndarray], own: np.ndarray, shares: np.ndarray, impostors: np.ndarray) -> list[np.ndarray]:
    """Back-propagation. `layers` are (M, H, D + 1) and (M, H + 1), offsets last; inputs end in a column of ones.

    `shares` (M, n) are the weights of the speakers' own vectors in the loss.
    """
    first, second = layers
    count, units, width = first.shape
    n = own.shape[1]
    shared = (first.reshape(-1, width) @ impostors.T).reshape(count, units, -1)
    hidden = np.tanh(np.concatenate([first @ own.transpose(0, 2, 1), shared], axis=2))
    errors = 0.5 + 0.5 * np.tanh(0.5 * (second[:, None, :-1] @ hidden + second[:, None, -1:]))  # (M, 1, vectors)
    errors[..., :n] = (errors[..., :n] - 1) * shares[:, None]
    errors[..., n:] /= 2 * len(impostors)
    back = (1 - hidden * hidden) * errors * second[:, :-1, None]
    first_gradient = (back[..., n:].reshape(count * units, -1) @ impostors).reshape(first.shape) + back[..., :n] @ own
    return [first_gradient, np.hstack([np.vecdot(hidden, errors), errors.sum(axis=2)])]
