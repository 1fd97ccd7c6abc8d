"""Tables in HDF5: `ids`, and `data` with a row for each vector, or cut up by `offsets`."""

from collections.abc import Iterator
from contextlib import contextmanager

import h5py
import numpy as np

from speakerbox.io import hdf5
from speakerbox.io.specifiers import Specifier
from speakerbox.io.tables.table import Put, Run, Table, as_float, one_by_one
from speakerbox.runtime.errors import InputError

KIND = "table"
_BLOCK = 1 << 22  # bytes read or written at a time
_CHUNK = 1 << 16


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


@contextmanager
def open_table(spec: Specifier) -> Iterator[Table]:
    with hdf5.reading(spec.name, KIND) as file:
        yield _Hdf5Table(file, spec)


def write_vectors(spec: Specifier, ids: list[str], data: np.ndarray) -> None:
    with hdf5.writing(spec.name, KIND) as file:
        hdf5.put_ids(file, ids)
        file["data"] = data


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
            self.pending.append(array.astype(like.dtype))
            self.pending_bytes += array.nbytes
        if self.pending_bytes >= _BLOCK:
            self._flush()

    def _stop_stacking(self) -> None:
        """Vectors turn out to differ in length, so those written as rows go end to end instead."""
        self.is_cut = True
        if "data" in self.file:
            self.pending.insert(0, self.file["data"][()].ravel())
            del self.file["data"]

    def _flush(self) -> None:
        block = np.concatenate(self.pending) if self.is_cut else np.stack(self.pending)
        self.pending, self.pending_bytes = [], 0
        if "data" not in self.file:
            row = block.shape[1:]
            chunk = (min(len(block), max(1, _CHUNK // block[:1].nbytes)), *row)
            self.file.create_dataset("data", (0, *row), block.dtype, maxshape=(None, *row), chunks=chunk)
        data = self.file["data"]
        data.resize(len(data) + len(block), axis=0)
        data[-len(block) :] = block

    def finish(self) -> None:
        if self.pending:
            self._flush()
        if "data" not in self.file:
            self.file["data"] = np.empty((0, 0), np.float32)
        hdf5.put_ids(self.file, self.ids)
        if self.is_cut:
            self.file["offsets"] = np.array(self.offsets, np.int64)


@contextmanager
def writer(spec: Specifier, compress: bool) -> Iterator[Put]:
    with hdf5.writing(spec.name, KIND) as file:
        appender = _Appender(file, spec)
        yield one_by_one(appender.put)
        appender.finish()
