"""Files that hold one classifier for each target speaker."""

from dataclasses import dataclass

import numpy as np

from speakerbox.ehu.logistic import LinearModels
from speakerbox.ehu.network import Networks
from speakerbox.io import hdf5
from speakerbox.runtime.errors import InputError
from speakerbox.scoring.scorers import Scorer
from speakerbox.vectors.transform import Transform


@dataclass(frozen=True)
class SpeakerModels:
    """The speakers' ids, what is done to raw vectors first, and their classifiers, of one kind or the other."""

    ids: np.ndarray  # (M,) UTF-8
    transform: Transform
    linear: LinearModels | None
    networks: Networks | None

    def __post_init__(self) -> None:
        models = self.linear or self.networks
        if models is None or len(models.offsets) != len(self.ids):
            raise InputError("expected a classifier for each speaker id")

    def scorer(self, raw: np.ndarray) -> Scorer:
        """Every speaker against every row of `raw`."""
        models = self.linear or self.networks
        assert models is not None
        return models.scorer(self.transform.apply(raw))


def read_speaker_models(name: str) -> SpeakerModels:
    return hdf5.load(name, "speaker-models", SpeakerModels)


def write_speaker_models(name: str, models: SpeakerModels) -> None:
    hdf5.save(name, "speaker-models", models)
