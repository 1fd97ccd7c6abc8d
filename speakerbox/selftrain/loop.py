"""The loop: cluster, train PLDA, update the similarity, repeat.

A preset is a module with the functions check, first_similarity, start, step, finish and train_on_clusters.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from speakerbox.plda.model import Plda
from speakerbox.plda.training import PldaOptions
from speakerbox.selftrain.settings import Clusterer, Hints, Result, Settings
from speakerbox.vectors.transform import Transform, check_vectors


@dataclass(frozen=True)
class Round:
    number: int  # from 1
    clusters: np.ndarray  # (N,) as the clusterer gave them
    labels: np.ndarray  # (N,) as the model took them
    model: Plda


def preset_module(options: PldaOptions) -> ModuleType:
    return import_module(f"speakerbox.selftrain.{options.preset}")


def checked(raw: np.ndarray, settings: Settings) -> tuple[np.ndarray, ModuleType]:
    """The vectors and the preset, once all that could be refused has been: now, and not after minutes of clustering."""
    raw, preset = check_vectors(raw), preset_module(settings.options)
    settings.hints.check(raw)
    preset.check(settings)
    return raw, preset


def _states(raw: np.ndarray, preset: ModuleType, settings: Settings) -> Iterator[Any]:
    state = preset.start(raw, settings)
    while not state.finished:
        state = preset.step(raw, state, settings)
        if state.number:
            yield state


def learn(raw: np.ndarray, settings: Settings) -> Result:
    """The model, labels and report of the last round."""
    raw, preset = checked(raw, settings)
    last = next(state for state in _states(raw, preset, settings) if state.finished)
    return preset.finish(raw, last, settings)


def self_training_rounds(
    raw: np.ndarray,
    options: PldaOptions | None = None,
    *,
    rounds: int | None = None,
    beta: float | None = None,
    cluster: Clusterer | None = None,
    transform: Transform | None = None,
    hints: Hints | None = None,
) -> Iterator[Round]:
    """Run the loop on unlabelled vectors (N, D), yielding each round as it ends. None means as the preset says."""
    settings = _settings(options=options, hints=hints, transform=transform, rounds=rounds, beta=beta, cluster=cluster)
    raw, preset = checked(raw, settings)
    for state in _states(raw, preset, settings):
        result = preset.finish(raw, state, settings)
        yield Round(state.number, state.clusters, result.labels, result.model)


def self_train(raw: np.ndarray, options: PldaOptions | None = None, hints: Hints | None = None) -> Plda:
    """A model from unlabelled vectors (N, D)."""
    return learn(raw, _settings(options=options, hints=hints)).model


def _settings(**given: Any) -> Settings:
    return Settings(**{name: value for name, value in given.items() if value is not None})
