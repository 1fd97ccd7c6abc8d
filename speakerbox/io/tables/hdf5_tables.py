"""Tables in HDF5: `ids`, and `data` with a row for each vector, or cut up by `offsets`.

Other programs' files are read too: ids and a matrix under other names, or a dataset for each id.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from posixpath import dirname

import h5py
import numpy as np

from speakerbox.io import atomic, hdf5
from speakerbox.io.specifiers import Specifier
from speakerbox.io.tables import named_arrays
from speakerbox.io.tables.table import Put, Run, Stacked, Table, as_float, one_by_one
from speakerbox.runtime.errors import InputError

KIND = "table"
_BLOCK = 1 << 22  # bytes read or written at a time


class _Hdf5Table(Table):
    def __init__(self, file: h5py.File, spec: Specifier) -> None:
        self.spec = spec
        self.ids, self.data = hdf5.get_ids(file), hdf5.dataset(file, "data")
        self.is_cut = "offsets" in file
        self.offsets = hdf5.dataset(file, "offsets")[()] if self.is_cut else np.arange(len(self.ids) + 1)
        if not (
            self.data.ndim in (2 - self.is_cut, 2)
            and self.offsets.shape == (len(self.ids) + 1,)
            and self.offsets.dtype.kind == "i"
            and (self.offsets[0], self.offsets[-1]) == (0, len(self.data))
            and (np.diff(self.offsets) >= 0).all()
        ):
            raise InputError(f"{spec}: 'data' of shape {self.data.shape} does not match the {len(self.ids)} ids")

    def _rows(self, start: int, stop: int) -> np.ndarray:
        return as_float(self.data[self.offsets[start] : self.offsets[stop]], self.spec)

    def read(self, index: int) -> np.ndarray:
        rows = self._rows(index, index + 1)
        return rows if self.is_cut else rows[0]

    def entries(self, part: slice) -> Iterator[tuple[str, np.ndarray]]:
        start, end, _ = part.indices(len(self.ids))
        rows_a_block = _BLOCK * len(self.data) // max(self.data.nbytes, 1)
        while start < end:  # each call into HDF5 costs as much as a short utterance, so read many at once
            stop = min(end, max(start + 1, int(self.offsets.searchsorted(self.offsets[start] + rows_a_block))))
            rows = self._rows(start, stop)
            bounds = (self.offsets[start : stop + 1] - self.offsets[start]).tolist()
            for key, first, last in zip(self.ids[start:stop], bounds, bounds[1:], strict=False):
                yield key, (rows[first:last] if self.is_cut else rows[first]).copy()
            start = stop

    def runs(self) -> Iterator[Run]:
        if self.is_cut:
            yield from super().runs()
        elif self.ids:
            yield Run(self.ids, self._rows(0, len(self.ids)))


class _Datasets(Table):
    """A dataset for each id. h5py makes groups of the slashes in an id."""

    def __init__(self, file: h5py.File, paths: list[str], spec: Specifier) -> None:
        # A group for each id may hold its speaker or its duration too.
        vectors = [path for path in paths if named_arrays.plain_name(path) in named_arrays.DATA_NAMES]
        if {dirname(path) for path in paths} == {dirname(path) for path in vectors} - {""}:
            paths = vectors
        self.file, self.paths, self.spec = file, paths, spec
        parts = [path.split("/") for path in paths]
        for end, rest in (0, slice(1, None)), (-1, slice(-1)):  # embeddings/ID and ID/embedding
            names = {named_arrays.plain_name(steps[end]) if len(steps) > 1 else "" for steps in parts}
            if len(names) == 1 and names <= set(named_arrays.DATA_NAMES):
                parts = [steps[rest] for steps in parts]
        self.ids = ["/".join(steps) for steps in parts]

    def read(self, index: int) -> np.ndarray:
        values = np.asarray(hdf5.dataset(self.file, self.paths[index])[()])
        return as_float(values, f"{self.spec}, dataset '{self.paths[index]}'")


def _dataset_paths(group: h5py.Group, parents: tuple[h5py.Group, ...] = ()) -> Iterator[str]:
    for name in group:
        item = group[name]
        if isinstance(item, h5py.Dataset):
            yield name
        elif isinstance(item, h5py.Group) and item not in (group, *parents):  # links may form a ring
            yield from (f"{name}/{path}" for path in _dataset_paths(item, (group, *parents)))


def _foreign_table(file: h5py.File, spec: Specifier) -> Table:
    paths = list(_dataset_paths(file))
    if sorted(paths) == ["data", "ids", "offsets"]:
        return _Hdf5Table(file, spec)
    arrays = {path: hdf5.dataset(file, path) for path in paths} if len(paths) <= named_arrays.MOST_ARRAYS else {}
    if not (pair := named_arrays.find_pair(arrays, spec)):
        return _Datasets(file, paths, spec)
    ids, data = named_arrays.as_ids(arrays[pair[0]][()], spec), as_float(arrays[pair[1]][()], spec)
    return Stacked(ids, named_arrays.stacked(data, len(ids), spec))


@contextmanager
def open_table(spec: Specifier) -> Iterator[Table]:
    with hdf5.reading(spec.name, KIND, foreign=True) as file:
        ours = hdf5.attribute(file, "kind") == KIND
        if not ours or set(file) - {"ids", "data", "offsets"}:
            atomic.protect(spec.name)  # it may hold more than the table
        yield _Hdf5Table(file, spec) if ours else _foreign_table(file, spec)


def write_vectors(spec: Specifier, ids: list[str], data: np.ndarray) -> None:
    with hdf5.writing(spec.name, KIND) as file:
        hdf5.put_ids(file, ids)
        hdf5.put_array(file, "data", data)


class _Appender:
    """Collects entries and appends them to `data` a block at a time."""

    def __init__(self, file: h5py.File, spec: Specifier) -> None:
        self.file, self.spec = file, spec
        self.ids: list[str] = []
        self.offsets = [0]
        self.like: np.ndarray | None = None  # the first entry with any values
        self.is_cut = False
        self.pending: list[np.ndarray] = []
        self.pending_bytes = 0

    def put(self, key: str, array: np.ndarray) -> None:
        if self.like is None and array.size:
            self.like = array.copy()
        like = array if self.like is None else self.like
        if array.size and array.shape[1:] != like.shape[1:]:
            raise InputError(
                f"{self.spec}: '{key}' has shape {array.shape}, after an entry of shape {like.shape}; "
                "an HDF5 table holds vectors, or matrices of one width"
            )
        if not self.is_cut and (array.ndim == 2 or not array.size or array.shape != like.shape):
            self._stop_stacking()
        self.ids.append(key)
        self.offsets.append(self.offsets[-1] + (len(array) if array.size else 0))
        if array.size:
            self.pending.append(array.copy())
            self.pending_bytes += array.nbytes
        if self.pending_bytes >= _BLOCK:
            self._flush()

    def _stop_stacking(self) -> None:
        """Vectors turn out to differ in length, so those written as rows go end to end instead."""
        self.is_cut = True
        if "data" in self.file:
            self._rewrite(np.ravel)

    def _rewrite(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        self.file.move("data", "earlier")
        earlier = self.file["earlier"]
        step = max(1, _BLOCK * len(earlier) // earlier.nbytes)
        for start in range(0, len(earlier), step):
            self._append(change(earlier[start : start + step]))
        del self.file["earlier"]

    def _append(self, block: np.ndarray) -> None:
        data = self.file["data"] if "data" in self.file else hdf5.growing_dataset(self.file, "data", block)
        hdf5.append(data, block)

    def _flush(self) -> None:
        block = np.concatenate(self.pending) if self.is_cut else np.stack(self.pending)
        self.pending, self.pending_bytes = [], 0
        if "data" in self.file and block.itemsize > self.file["data"].dtype.itemsize:
            self._rewrite(lambda rows: rows.astype(block.dtype))  # one double entry makes the table double
        self._append(block)

    def finish(self) -> None:
        if self.pending:
            self._flush()
        if "data" not in self.file:
            self.file["data"] = np.empty((0, 0), np.float32)
        hdf5.put_ids(self.file, self.ids)
        if self.is_cut:
            hdf5.put_array(self.file, "offsets", np.array(self.offsets, np.int64))


@contextmanager
def writer(spec: Specifier, compress: bool) -> Iterator[Put]:
    with hdf5.writing(spec.name, KIND) as file:
        appender = _Appender(file, spec)
        yield one_by_one(appender.put)
        appender.finish()
