"""Transform and PLDA model files."""

import io

from speakerbox.io import hdf5
from speakerbox.io.streams import open_input
from speakerbox.plda.model import Plda
from speakerbox.vectors.transform import Transform


def read_transform(name: str) -> Transform:
    return hdf5.load(name, "transform", Transform)


def write_transform(name: str, transform: Transform) -> None:
    hdf5.save(name, "transform", transform)


def read_plda(name: str) -> Plda:
    """Read one of our models, or a Kaldi `plda` file."""
    with open_input(name) as stream:
        content = stream.read()
    if content.startswith(hdf5.SIGNATURE):
        return hdf5.load(name, "plda", Plda, io.BytesIO(content))
    from speakerbox.io.models.kaldi_plda import parse_kaldi_plda

    return parse_kaldi_plda(content, name)


def write_plda(name: str, model: Plda) -> None:
    hdf5.save(name, "plda", model)
