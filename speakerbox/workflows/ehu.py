"""Between files and the Basque Country systems: per-speaker classifiers and within-speaker covariances."""

import logging
from collections.abc import Callable

import numpy as np

from speakerbox.ehu.logistic import LinearModels
from speakerbox.ehu.network import Networks
from speakerbox.ehu.within import Within, within_from_labels
from speakerbox.io import hdf5
from speakerbox.io.lists.speakers import read_speakers
from speakerbox.io.models.plda import read_transform
from speakerbox.io.models.speaker_models import SpeakerModels, read_speaker_models, write_speaker_models
from speakerbox.runtime.errors import InputError
from speakerbox.scoring.scorers import Scorer
from speakerbox.vectors.transform import estimate_whitening
from speakerbox.workflows.scoring import Inputs, Side, read_sides
from speakerbox.workflows.vectors import load_vectors

log = logging.getLogger(__name__)

WITHIN_KIND = "within-covariance"


def train_classifiers(
    train: Callable[[list[np.ndarray], np.ndarray], LinearModels | Networks],
    impostors: str,
    enroll: str,
    output: str,
    *,
    transform: str | None = None,
    enroll_map: str | None = None,
    skip_bad: bool = False,
) -> None:
    """Read and preprocess the vectors, call `train(targets, impostors)`, and write the models."""
    speakers, others = read_sides((enroll, enroll_map), (impostors, None), skip_bad=skip_bad)
    preprocessing = read_transform(transform) if transform else estimate_whitening(others.data)
    own = preprocessing.apply(speakers.data)
    targets = list(own[:, None]) if speakers.groups is None else [own[list(rows)] for rows in speakers.groups]
    models = train(targets, preprocessing.apply(others.data))
    kinds = (models, None) if isinstance(models, LinearModels) else (None, models)
    write_speaker_models(output, SpeakerModels(np.strings.encode(np.array(speakers.ids)), preprocessing, *kinds))
    log.info("trained %d models against %d impostors", len(targets), len(others.ids))


def load_classifier_scorer(models: str, test: str, skip_bad: bool = False) -> tuple[Scorer, Inputs]:
    """Every speaker of `train_classifiers` against every test vector, and the ids of both."""
    speakers, (tests,) = read_speaker_models(models), read_sides((test, None), skip_bad=skip_bad)
    enrolled = Side(models, [name.decode() for name in speakers.ids], tests.data[:0])
    return speakers.scorer(tests.data), Inputs(enrolled, tests)


def write_within(name: str, within: Within) -> None:
    hdf5.save(name, WITHIN_KIND, within)


def read_with_within(
    vectors: str, utt2spk: str | None, within: str | None, skip_bad: bool = False
) -> tuple[np.ndarray, Within]:
    """The vectors, and their within-speaker covariance from labels or from `write_within`."""
    if (utt2spk is None) == (within is None):
        raise InputError("give either --utt2spk or --within")
    ids, x = load_vectors(vectors, skip_bad)
    if utt2spk is not None:
        return x, within_from_labels(x, read_speakers(utt2spk, ids))
    return x, hdf5.load(str(within), WITHIN_KIND, Within)
