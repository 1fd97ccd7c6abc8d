"""Transform and PLDA model files."""

import io
import os

from speakerbox.io import hdf5
from speakerbox.io.models import kaldi_plda
from speakerbox.io.streams import Name, as_name, open_input
from speakerbox.plda.model import Plda
from speakerbox.runtime.errors import InputError
from speakerbox.vectors.transform import Transform


def read_transform(name: str) -> Transform:
    return hdf5.load(name, "transform", Transform)


def write_transform(name: str, transform: Transform) -> None:
    hdf5.save(name, "transform", transform)


def read_plda(name: Name, mean_vec: str | None = None, transform_mat: str | None = None) -> Plda:
    """Read one of our models, a Kaldi `plda` file, or a folder with that file, `mean.vec` and `transform.mat`.

    A Kaldi model that is given with either of the last two takes raw vectors, and otherwise prepared ones.
    """
    if os.path.isdir(name := as_name(name)):
        return kaldi_plda.read_folder(name, mean_vec, transform_mat)
    with open_input(name) as stream:
        content = stream.read()
    if content.startswith(hdf5.SIGNATURE):
        if mean_vec or transform_mat:
            raise InputError(f"{name} carries its own preprocessing, so it takes no mean.vec or transform.mat")
        return hdf5.load(name, "plda", Plda, io.BytesIO(content))
    model = kaldi_plda.parse_kaldi_plda(content, name)
    return kaldi_plda.with_preprocessing(model, mean_vec, transform_mat) if mean_vec or transform_mat else model


def write_plda(name: Name, model: Plda) -> None:
    if not isinstance(model, Plda):
        raise InputError(f"expected a Plda to write, got {type(model).__name__}")
    hdf5.save(name, "plda", model)
