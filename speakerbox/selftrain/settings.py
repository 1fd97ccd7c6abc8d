"""What the loop is given and what it gives back, under either preset."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from speakerbox.plda.model import Plda
from speakerbox.plda.training import PldaOptions
from speakerbox.runtime.errors import InputError, expect
from speakerbox.vectors.similarity import Similarity
from speakerbox.vectors.transform import Transform

Clusterer = Callable[[Similarity], np.ndarray]


@dataclass(frozen=True)
class Hints:
    """What may be known beside the vectors. Names are numbers or strings; -1, "" and None stand for unknown."""

    known: Any = None  # (N,) speakers
    seconds: Any = None  # (N,) durations
    adapt: Plda | None = None  # an out-of-domain model
    recordings: Any = None  # (N,) the recording that each vector comes from

    def __post_init__(self) -> None:
        expect(self.adapt, Plda, "adapt")
        for name in ("known", "recordings"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _numbered(getattr(self, name), name))
        if self.seconds is not None:
            seconds = np.asarray(self.seconds)
            if seconds.dtype.kind not in "iuf" or not np.all(np.isfinite(seconds) & (seconds > 0)):
                raise InputError("expected positive durations")
            object.__setattr__(self, "seconds", seconds)

    def check(self, raw: np.ndarray) -> None:
        for name in ("known", "seconds", "recordings"):
            if (values := getattr(self, name)) is not None and values.shape != (len(raw),):
                raise InputError(f"expected {name} for each of the {len(raw)} vectors, got shape {values.shape}")
        if self.adapt is not None and (takes := len(self.adapt.transform.mean)) != raw.shape[1]:
            raise InputError(f"the vectors have {raw.shape[1]} dimensions, but the model to adapt takes {takes}")


def _numbered(names: Any, what: str) -> np.ndarray:
    """Numbers from 0, and -1 for the unknown."""
    given, names = names, np.asarray(names)
    if names.dtype.kind == "U":  # numpy would make the text "nan" of a NaN among names
        names = np.asarray(given, object)
    if names.ndim != 1:
        raise InputError(f"expected {what} as a list with a name for each vector, got shape {names.shape}")
    if names.dtype.kind in "iuf":
        named = (names != -1) & (names == names)
    else:
        named = np.array([name == name and name not in (None, "", -1, "-1") for name in names.tolist()], bool)
        names = names.astype(str)
    numbers = np.full(len(names), -1)
    numbers[named] = np.unique(names[named], return_inverse=True)[1]
    return numbers


@dataclass(frozen=True)
class Settings:
    """None leaves a setting to the preset."""

    options: PldaOptions = field(default_factory=PldaOptions)
    hints: Hints = field(default_factory=Hints)
    transform: Transform | None = None
    rounds: int | None = None
    beta: float | None = None  # the weight of the previous round
    cluster: Clusterer | None = None

    def __post_init__(self) -> None:
        for name, kind in ("options", PldaOptions), ("hints", Hints), ("transform", Transform):
            expect(getattr(self, name), kind, name)
        rounds_fit = self.rounds is None or (isinstance(self.rounds, int | np.integer) and self.rounds > 0)
        beta_fits = self.beta is None or (isinstance(self.beta, int | float | np.number) and 0 <= self.beta <= 1)
        if not (rounds_fit and beta_fits):
            raise InputError(f"expected at least 1 round and a beta from 0 to 1, got {self.rounds} and {self.beta}")
        if not (self.cluster is None or callable(self.cluster)):
            raise InputError(f"expected a function from a similarity to labels, got {type(self.cluster).__name__}")


@dataclass(frozen=True)
class Result:
    model: Plda
    labels: np.ndarray  # (N,) speaker numbers from 0, and -1 for junk
    report: dict[str, Any]
    confidence: np.ndarray | None = None  # (N,) from 0 to 1. The paper's method has none.


def describe_speakers(labels: np.ndarray) -> dict[str, Any]:
    """The part of a report that the labels alone give."""
    sizes = np.sort(np.bincount(labels[labels >= 0]))[::-1]
    counts = {"vectors": len(labels), "speakers": len(sizes), "singletons": int(np.sum(sizes == 1))}
    return {**counts, "junk": int(np.sum(labels < 0)), "cluster_sizes": sizes.tolist()}


def run_clusterer(cluster: Clusterer, similarity: Similarity) -> np.ndarray:
    """Cluster numbers from 0. A row with the label -1, which is noise to scikit-learn's clusterers, stands alone."""
    labels = _numbered(cluster(similarity), "the clusterer's labels")
    if len(labels) != len(similarity):
        raise InputError(f"expected a label for each of the similarity's {len(similarity)} rows, got {len(labels)}")
    return np.where(labels < 0, labels.max() + np.cumsum(labels < 0), labels)


def respect(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give known vectors their speaker, and the others the commonest known speaker of their cluster, if it has one."""
    pairs, counts = np.unique(np.column_stack([labels, known])[known >= 0], axis=0, return_counts=True)
    speaker = known.max() + 1 + np.arange(labels.max() + 1)
    for cluster, name in pairs[np.argsort(counts, kind="stable")]:
        speaker[cluster] = name
    return np.where(known >= 0, known, speaker[labels])
