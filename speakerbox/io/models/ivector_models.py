"""The files of i-vector training: UBMs, extractors, accumulators, Baum-Welch statistics and checkpoints."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence

import h5py
import numpy as np

from speakerbox.io import hdf5
from speakerbox.ivectors.baum_welch import BATCH_UTTERANCES, Statistics
from speakerbox.ivectors.extractor import Extractor, ExtractorAccumulator
from speakerbox.ivectors.gmm import Gmm, GmmAccumulator
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.threads import spans

KINDS: dict[type, str] = {
    Gmm: "ubm",
    Extractor: "ivector-extractor",
    GmmAccumulator: "ubm-accumulator",
    ExtractorAccumulator: "extractor-accumulator",
}


def fingerprint(model: Gmm | Extractor) -> int:
    """Ties accumulators and statistics to the model that made them."""
    if isinstance(model, Extractor):
        return zlib.crc32(model.matrix[:, 0].tobytes(), fingerprint(model.ubm))
    return zlib.crc32(model.weights.tobytes() + model.means.tobytes())


def write_model(path: str, model: Gmm | Extractor) -> None:
    hdf5.save(path, KINDS[type(model)], model)


def read_ubm(path: str) -> Gmm:
    ubm = hdf5.load(path, KINDS[Gmm], Gmm)
    _check_ubm(path, ubm)
    return ubm


def read_extractor(path: str) -> Extractor:
    extractor = hdf5.load(path, KINDS[Extractor], Extractor)
    _check_ubm(path, extractor.ubm)
    if extractor.matrix.shape[:-1] != extractor.ubm.means.shape:
        raise InputError(f"{path}: matrix is {extractor.matrix.shape}, but the UBM is {extractor.ubm.means.shape}")
    return extractor


def _check_ubm(path: str, ubm: Gmm) -> None:
    shape = ubm.means.shape
    if len(shape) != 2 or ubm.weights.shape != shape[:1] or ubm.covariances.shape not in (shape, shape + shape[1:]):
        raise InputError(f"{path}: the shapes of weights, means and covariances do not agree")
    variances = ubm.covariances.diagonal(axis1=1, axis2=2) if ubm.full else ubm.covariances
    if (ubm.weights <= 0).any() or (variances <= 0).any():
        raise InputError(f"{path}: expected positive weights and variances")


def write_accumulator(path: str, accumulator: GmmAccumulator | ExtractorAccumulator, model: Gmm | Extractor) -> None:
    with hdf5.writing(path, KINDS[type(accumulator)]) as file:
        file.attrs["model_fingerprint"] = fingerprint(model)
        hdf5.put(file, accumulator)


def sum_accumulators[Accumulator: (GmmAccumulator, ExtractorAccumulator)](
    paths: Sequence[str], cls: type[Accumulator], model: Gmm | Extractor
) -> Accumulator:
    """Add the files up, with no more than two in memory."""
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("an accumulator is named twice")

    def read(path: str) -> Accumulator:
        with hdf5.reading(path, KINDS[cls]) as file:
            _check_origin(path, file, model, "model")
        return hdf5.load(path, KINDS[cls], cls)

    total = read(paths[0])
    for path in paths[1:]:
        total += read(path)
    return total


def _check_origin(path: str, file: h5py.File, model: Gmm | Extractor, name: str) -> None:
    if file.attrs.get("model_fingerprint") != fingerprint(model):
        raise InputError(f"{path}: made with another {name} than the one given; make it again with this one")


def write_statistics(path: str, ubm: Gmm, batches: Iterable[Statistics]) -> int:
    """Stream the statistics into one file, and return the number of utterances."""
    ids: list[str] = []
    with hdf5.writing(path, "baum-welch-statistics") as file:
        file.attrs["model_fingerprint"] = fingerprint(ubm)
        counts, first = (
            hdf5.growing_dataset(file, name, np.empty((1, *shape), np.float32))
            for name, shape in (("counts", (ubm.size,)), ("first", ubm.means.shape))
        )
        for batch in batches:
            hdf5.append(counts, batch.counts)
            hdf5.append(first, batch.first)
            ids += batch.ids
        hdf5.put_ids(file, ids)
    return len(ids)


def read_statistics(path: str, ubm: Gmm, job: Job) -> Iterator[Statistics]:
    with hdf5.reading(path, "baum-welch-statistics") as file:
        _check_origin(path, file, ubm, "UBM")
        ids, counts, first = hdf5.get_ids(file), hdf5.dataset(file, "counts"), hdf5.dataset(file, "first")
        if (counts.shape, first.shape) != ((len(ids), ubm.size), (len(ids), *ubm.means.shape)):
            raise InputError(f"{path}: expected counts and first-order sums for each of its {len(ids)} ids")
        share = job.slice(len(ids))
        for part in spans(share.stop - share.start, BATCH_UTTERANCES):
            rows = slice(share.start + part.start, share.start + part.stop)
            yield Statistics(counts[rows], first[rows], ids[rows])


def write_checkpoint(path: str, model: Gmm | Extractor, setup: str, iteration: int) -> None:
    with hdf5.writing(path, f"{KINDS[type(model)]}-checkpoint") as file:
        hdf5.put_attributes(file, setup=setup, iteration=iteration)
        hdf5.put(file, model)


def read_checkpoint[Model: (Gmm, Extractor)](path: str, cls: type[Model]) -> tuple[Model, str, int]:
    with hdf5.reading(path, f"{KINDS[cls]}-checkpoint") as file:
        return hdf5.get(file, cls), hdf5.attribute(file, "setup"), int(file.attrs["iteration"])
