"""What the commands that train one classifier for each speaker share."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from speakerbox.cli.command import options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.scoring._scoring import enroll_map_option, read_sides

if TYPE_CHECKING:
    import numpy as np

    from speakerbox.ehu.logistic import LinearModels
    from speakerbox.ehu.network import Networks

log = logging.getLogger(__name__)

training_parameters = options(
    click.option(
        "--transform", type=InputFile("transform"), help="Preprocess with this.  [default: whiten on the impostors]"
    ),
    enroll_map_option,
    click.argument("impostors", type=InputTable("vectors"), metavar="IMPOSTOR-VECTORS"),
    click.argument("enroll", type=InputTable("vectors"), metavar="ENROLL-VECTORS"),
    click.argument("output", type=OutputFile("speaker-models"), metavar="MODELS-OUT"),
)


def train_classifiers(
    train: Callable[[list[np.ndarray], np.ndarray], LinearModels | Networks],
    transform: str | None,
    enroll_map: str | None,
    impostors: str,
    enroll: str,
    output: str,
) -> None:
    """Read and preprocess the vectors, call `train(targets, impostors)`, and write the models."""
    import numpy as np

    from speakerbox.ehu.logistic import LinearModels
    from speakerbox.io.models.plda import read_transform
    from speakerbox.io.models.speaker_models import SpeakerModels, write_speaker_models
    from speakerbox.vectors.transform import estimate_whitening

    speakers, others = read_sides(enroll, impostors, enroll_map)
    preprocessing = read_transform(transform) if transform else estimate_whitening(others.data)
    own = preprocessing.apply(speakers.data)
    targets = list(own[:, None]) if speakers.groups is None else [own[list(rows)] for rows in speakers.groups]
    models = train(targets, preprocessing.apply(others.data))
    kinds = (models, None) if isinstance(models, LinearModels) else (None, models)
    write_speaker_models(output, SpeakerModels(np.strings.encode(np.array(speakers.ids)), preprocessing, *kinds))
    log.info("trained %d models against %d impostors", len(targets), len(others.ids))
