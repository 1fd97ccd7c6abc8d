"""Finding the ids and the vectors among the named arrays of a .npz or HDF5 file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from speakerbox.runtime.errors import InputError, some

# Names in the order of preference, as `plain_name` spells them. SIDEKIT has segset and stat1.
ID_NAMES = (
    *("id", "uttid", "utteranceid", "utt", "utterance", "uttname", "key", "name", "segset", "segment", "segmentid"),
    *("filename", "file", "path", "filepath", "wav", "wavpath", "audio", "audiopath"),
)
DATA_NAMES = ("data", "embedding", "emb", "vector", "xvector", "ivector", "stat1", "x")
MOST_ARRAYS = 16  # a file with more has one for each id


def plain_name(name: str) -> str:
    """`Utt_IDs` is `uttid`."""
    return "".join(filter(str.isalnum, name.rpartition("/")[2].lower())).removesuffix("s")


def find_pair(arrays: Mapping[str, Any], source: object) -> tuple[str, str] | None:
    """The names of a list of ids and of their matrix, or None if each array is an entry. Reads no values."""
    lists = [name for name, array in arrays.items() if array.shape and math.prod(array.shape) == max(array.shape)]
    texts = [name for name in lists if arrays[name].dtype.kind in "SUO"]
    ids = _preferred([name for name in lists if arrays[name].dtype.kind in "SUOiu"], ID_NAMES) or texts
    if not ids:
        others = [name for name in arrays if name not in lists]  # beside it, a list of numbers is its labels
        if len(others) == 1 and len(arrays[others[0]].shape or ()) > 1 and _preferred(others, (*DATA_NAMES, "arr0")):
            raise InputError(f"{source}: holds the matrix '{others[0]}' but no ids; save those beside it as 'ids'")
        return None
    matrices = [
        name for name, a in arrays.items() if len(a.shape or ()) > 1 and a.dtype.kind in "fiu" and name not in ids
    ]
    matrices = _preferred(matrices, DATA_NAMES) or matrices
    if len(ids) > 1 or len(matrices) != 1:
        raise InputError(
            f"{source}: expected a list called 'ids' and a matrix called 'data', found {some(list(arrays))}"
        )
    return ids[0], matrices[0]


def _preferred(names: list[str], known: tuple[str, ...]) -> list[str]:
    return next(filter(None, ([name for name in names if plain_name(name) == word] for word in known)), [])


def as_ids(array: np.ndarray, source: object) -> list[str]:
    """An array of strings or integers as ids."""
    if array.dtype.kind not in "SUOiu" or array.size != max(array.shape, default=1):
        raise InputError(
            f"{source}: expected a list of strings or integers as ids, found {array.shape} of {array.dtype}"
        )
    try:
        return [key.decode() if isinstance(key, bytes) else str(key) for key in array.ravel().tolist()]
    except UnicodeDecodeError:
        raise InputError(f"{source}: the ids are not UTF-8") from None


def stacked(data: np.ndarray, count: int, source: object) -> np.ndarray:
    """An array with a row for each of `count` ids, without spare axes of length 1 before the rows."""
    while data.ndim > 2 and len(data) == 1 != count:
        data = data[0]
    if data.ndim == 1 == count:
        data = data[None]
    if data.ndim < 2 or len(data) != count:
        raise InputError(f"{source}: expected a row for each of the {count} ids, found shape {data.shape}")
    return data
