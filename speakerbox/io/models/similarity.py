"""Files of the clustering steps: similarities, labels and reports."""

import json
import math
from collections.abc import Sequence
from tokenize import TokenError
from typing import Any

import numpy as np

from speakerbox.io.lists.text import write_rows
from speakerbox.io.streams import open_output
from speakerbox.runtime.errors import InputError, some
from speakerbox.vectors.similarity import DenseSimilarity, Similarity

KIND = "similarity"


def write_similarity(path: str, ids: Sequence[str], s: Similarity) -> None:
    from speakerbox.io import hdf5

    with hdf5.writing(path, KIND) as file:
        hdf5.put_ids(file, ids)
        hdf5.put(file, s)


def read_similarity(path: str) -> tuple[list[str], Similarity]:
    from speakerbox.io import hdf5

    with hdf5.reading(path, KIND) as file:
        try:
            ids, s = hdf5.get_ids(file), Similarity(hdf5.dataset(file, "u")[()], hdf5.dataset(file, "q")[()])
        except (TypeError, ValueError, OSError) as error:
            raise InputError(f"{path}: a damaged similarity file ({error})") from None
    if len(set(ids)) != len(s) or len(ids) != len(s) or not np.isfinite(s.u.sum(1) + s.q).all():
        raise InputError(f"{path}: expected one row of finite factors for each id")
    return ids, s


def read_similarity_of(path: str, ids: list[str]) -> Similarity:
    """The similarity among these vectors, in their order."""
    stored, s = read_similarity(path)
    if stored == ids:
        return s
    row = {key: number for number, key in enumerate(stored)}
    if missing := [key for key in ids if key not in row]:
        raise InputError(f"{path}: lacks {len(missing)} of the {len(ids)} vectors: {some(missing)}")
    return s.take(np.array([row[key] for key in ids]))


def read_dense_similarity(path: str, size: int) -> DenseSimilarity:
    """A .npy matrix with a row and a column for each of `size` vectors."""
    try:
        matrix = np.lib.format.open_memmap(path, "r")  # refuses pickles, and sizes that the file does not hold
    except (ValueError, EOFError, SyntaxError, TypeError, TokenError) as error:
        raise InputError(f"{path}: not a whole .npy file of numbers ({error})") from None
    if matrix.shape != (size, size) or matrix.dtype.kind not in "biuf":
        raise InputError(f"{path}: expected {size} x {size} real numbers, found {matrix.shape} of {matrix.dtype}")
    with np.errstate(over="ignore"):
        s = DenseSimilarity(matrix)
    if len(bad := np.flatnonzero(~np.isfinite(s.matrix.sum(1, dtype=np.float64)))):
        raise InputError(f"{path}: row {bad[0]} holds NaN or infinity; give impossible pairs a low finite similarity")
    return s


def write_clusters(name: str, ids: Sequence[str], labels: np.ndarray) -> None:
    """Write cluster numbers as an utt2spk file. -1 is junk."""
    names = ["junk", *(f"cluster{number:07d}" for number in range(1, labels.max() + 2))]
    write_rows(name, zip(ids, map(names.__getitem__, (labels + 1).tolist()), strict=True))


def write_report(name: str, report: dict[str, Any]) -> None:
    """Write one JSON object. Arrays become lists, and their NaNs null."""

    def as_list(array: np.ndarray) -> list[float | None]:
        return [None if math.isnan(value) else value for value in array.tolist()]

    with open_output(name) as stream:
        stream.write(json.dumps(report, default=as_list, allow_nan=False).encode() + b"\n")
