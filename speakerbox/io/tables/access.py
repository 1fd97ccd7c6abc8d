"""Tables of vectors and feature matrices, in any of the formats that a specifier can name."""

import importlib
import itertools
import logging
import math
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from speakerbox.io.specifiers import Specifier, parse_rspecifier, parse_wspecifier
from speakerbox.io.streams import Name
from speakerbox.io.tables import archives
from speakerbox.io.tables.table import Put, Run, Table, as_float, check_ids, remember
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.progress import progress

log = logging.getLogger(__name__)

# Each has `open_table`, and all but CSV `writer`.
# They are imported on use, since h5py alone takes longer than a small job.
_FORMATS = {"ark": "archives", "scp": "scripts", "h5": "hdf5_tables", "npy": "numpy_tables", "npz": "numpy_tables"}
_FORMATS["csv"] = "csv_tables"


class Vectors(NamedTuple):
    ids: list[str]
    data: np.ndarray  # (N, D), float32 unless the table holds float64


def _format(spec: Specifier) -> ModuleType:
    return importlib.import_module(f"speakerbox.io.tables.{_FORMATS[spec.kind]}")


@contextmanager
def _open_table(spec: Specifier) -> Iterator[Table]:
    with _format(spec).open_table(spec) as table:
        check_ids(table.ids, spec)
        yield table


def read_vectors(rspecifier: Name, *, finite: bool = True) -> Vectors:
    """Load a table of vectors of one dimension, in its own order. With `finite`, NaN and infinity are refused."""
    spec = parse_rspecifier(rspecifier)
    vectors = _stack(_runs(spec), spec)
    if finite:
        _check_finite(*vectors, spec)
    if not vectors.ids:
        raise InputError(f"{spec}: holds no vectors")
    return vectors


def _runs(spec: Specifier, job: Job | None = None, in_bulk: bool = True) -> Iterator[Run]:
    """The entries, or a job's share, with ids that are checked. Without `in_bulk`, each is a run of its own."""
    if spec.kind == "ark" and not job:
        seen: set[str] = set()
        for run in archives.read_runs(spec, in_bulk):
            remember(run.ids, seen, spec)
            yield run
        return
    with _open_table(spec) as table:
        if in_bulk and not job:
            yield from table.runs()
        else:
            for key, array in table.entries((job or Job()).slice(len(table.ids))):
                yield Run([key], array[None])


def _stack(runs: Iterable[Run], spec: Specifier) -> Vectors:
    ids: list[str] = []
    data = np.empty((0, 0), np.float32)
    for run in runs:
        rows = _as_vectors(run, spec)
        start, stop = len(ids), len(ids) + len(rows)
        if not ids and len(rows) > 1:  # a whole table, which needs no copy
            data = rows
        else:
            if not ids:
                data = np.empty((stop + run.to_come, rows.shape[1]), rows.dtype)  # untouched pages cost nothing
            elif rows.shape[1] != data.shape[1]:
                raise InputError(
                    f"{spec}: '{run.ids[0]}' has {rows.shape[1]} dimensions, but '{ids[0]}' has {data.shape[1]}"
                )
            if rows.itemsize > data.itemsize:
                data = data[:start].astype(rows.dtype)
            if stop > len(data):
                data.resize((stop + stop // 8, data.shape[1]), refcheck=False)  # realloc moves pages, not bytes
            data[start:stop] = rows
        ids += run.ids
    return Vectors(ids, data[: len(ids)])


def _as_vectors(run: Run, spec: Specifier) -> np.ndarray:
    shape = run.data.shape[1:]
    if not _is_vector(shape):
        raise InputError(f"{spec}, key '{run.ids[0]}': expected a vector, found {_shape_name(shape)}")
    return as_float(run.data.reshape(len(run.ids), -1), spec)


def _is_vector(shape: tuple[int, ...]) -> bool:
    """Networks leave axes of length 1 around an embedding."""
    return math.prod(shape) == max(shape, default=0) > 0


def _shape_name(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"a vector of {shape[0]} values"
    return f"a {shape[0]} x {shape[1]} matrix" if len(shape) == 2 else f"an array of shape {shape}"


def _check_finite(ids: Sequence[str], data: np.ndarray, spec: Specifier, advice: str = "") -> None:
    step = (1 << 18) * len(data) // max(data.size, 1) + 1
    for start in range(0, len(data), step):
        if not np.isfinite(data[start : start + step]).all():
            key = next(key for key, row in zip(ids[start:], data[start:], strict=True) if not np.isfinite(row).all())
            raise InputError(f"{spec}, key '{key}': holds NaN or infinity{advice}")


def _entry_shape(key: str, shape: tuple[int, ...], spec: Specifier, ndim: int | None) -> tuple[int, ...]:
    """The shape without its spare axes."""
    if ndim and 0 in shape and len(shape) != ndim:  # text has one spelling for both kinds of nothing
        return (0,) * ndim
    if ndim == 1 and _is_vector(shape):
        return (max(shape),)
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) not in ((ndim,) if ndim else (1, 2)):
        expected = {1: "a vector", 2: "a matrix", None: "a vector or a matrix"}[ndim]
        raise InputError(f"{spec}, key '{key}': expected {expected}, found {_shape_name(shape)}")
    return shape


def _checked(key: str, array: np.ndarray, spec: Specifier, ndim: int | None) -> np.ndarray:
    if not np.isfinite(array).all():
        _check_finite([key], array[None], spec)
    return array if array.ndim == ndim else array.reshape(_entry_shape(key, array.shape, spec, ndim))


def read_table(
    rspecifier: Name, job: Job | None = None, *, ndim: int | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Stream a table's entries, or one job's consecutive share. `ndim` insists on vectors (1) or matrices (2)."""
    spec = parse_rspecifier(rspecifier)
    for (key,), data, _ in _runs(spec, job if job and job.count > 1 else None, in_bulk=False):
        yield key, _checked(key, data[0], spec, ndim)


def read_matrices(rspecifier: Name, job: Job | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Stream feature matrices, (frames, dimensions) each."""
    return read_table(rspecifier, job, ndim=2)


def read_counts(rspecifier: Name) -> dict[str, int]:
    """A table of positive integers, such as Kaldi's num_utts.ark."""
    counts = {}
    for key, value in read_table(rspecifier):
        if value.shape != (1,) or value[0] < 1 or value[0] % 1:
            raise InputError(f"{parse_rspecifier(rspecifier)}, key '{key}': expected one positive integer")
        counts[key] = int(value[0])
    return counts


class TableReader(Mapping[str, np.ndarray]):
    """Entries by id, each read when asked for. Threads may share one. An unknown id is an InputError."""

    def __init__(self, rspecifier: Name, *, ndim: int | None = None) -> None:
        self._spec, self._ndim, self._lock = parse_rspecifier(rspecifier), ndim, threading.Lock()
        self._files = ExitStack()
        self._table = self._files.enter_context(_open_table(self._spec))
        self._index = {key: index for index, key in enumerate(self._table.ids)}
        self.close = weakref.finalize(self, self._files.close)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self._index:
            raise InputError(f"{self._spec}: no entry for '{key}'")
        with self._lock:
            array = self._table.read(self._index[key])
        return _checked(key, array, self._spec, self._ndim)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._index else default

    def __contains__(self, key: object) -> bool:
        return key in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class TableWriter:
    """Takes a table's entries one by one, and refuses any that could not be read back."""

    def __init__(self, spec: Specifier, put: Put) -> None:
        self._spec, self._put = spec, put
        self._seen, self._count = set[str](), 0

    def __len__(self) -> int:
        return self._count

    def write(self, key: str, array: np.ndarray) -> None:
        check_ids([key], self._spec, self._seen)
        self.write_checked([key], _checked(key, as_float(array, self._spec), self._spec, None)[None])

    def write_vectors(self, ids: list[str], data: np.ndarray) -> None:
        """Many vectors at once, as the rows of `data`."""
        data = _writable_vectors(ids, data, self._spec)
        remember(ids, self._seen, self._spec)
        self.write_checked(ids, data)

    def write_checked(self, ids: list[str], data: np.ndarray) -> None:
        """Stacked entries that a reader has checked already."""
        self._count += len(ids)
        if ids:
            self._put(ids, data)


@contextmanager
def table_writer(wspecifier: Name, *, compress: bool = False) -> Iterator[TableWriter]:
    """Write a table, which appears only if the block succeeds. `compress` is Kaldi's lossy form for matrices."""
    spec = parse_wspecifier(wspecifier)
    if compress and (spec.text or spec.kind not in ("ark", "scp")):
        raise InputError(f"'{wspecifier}': only binary Kaldi archives can be compressed")
    with _format(spec).writer(spec, compress) as put:
        yield TableWriter(spec, put)


def _writable_vectors(ids: list[str], data: np.ndarray, spec: Specifier) -> np.ndarray:
    if data.ndim != 2 or len(data) != len(ids):
        raise InputError(f"{spec}: expected a row for each of the {len(ids)} ids, got shape {data.shape}")
    data = as_float(data, spec)
    check_ids(ids, spec)
    _check_finite(ids, data, spec)
    return data


def write_vectors(wspecifier: Name, ids: Sequence[str], data: np.ndarray) -> None:
    """Write the rows of `data`, (N, D), under `ids`."""
    spec = parse_wspecifier(wspecifier)
    ids = list(ids) if isinstance(ids, Iterable) else [ids]
    if not all(isinstance(key, str) for key in ids):
        raise InputError(f"{spec}: expected a list of strings as ids")
    try:
        data = np.asarray(data)
    except ValueError:
        raise InputError(f"{spec}: expected vectors of one length") from None
    if spec.kind in ("h5", "npy"):  # these store the matrix as it is
        _format(spec).write_vectors(spec, ids, _writable_vectors(ids, data, spec))
    else:
        with table_writer(wspecifier) as writer:
            writer.write_vectors(ids, data)


def copy_table(
    rspecifier: Name,
    wspecifier: Name,
    job: Job | None = None,
    *,
    ndim: int | None = None,
    compress: bool = False,
    skip_bad: bool = False,
) -> int:
    """Copy a table, and return the number of entries. Only a job's share may be empty.

    `skip_bad` leaves out those that hold NaN, infinity or only zeros.
    """
    source, whole = parse_rspecifier(rspecifier), job is None or job.count == 1
    skipped: list[str] = []
    with table_writer(wspecifier, compress=compress) as writer:
        for ids, data, _ in progress(_runs(source, None if whole else job, in_bulk=ndim == 1), "copying"):
            data = data.reshape(len(ids), *_entry_shape(ids[0], data.shape[1:], source, ndim))
            if skip_bad:
                rows = data.reshape(len(ids), -1)
                good = np.isfinite(rows).all(1) & rows.any(1)
                skipped += itertools.compress(ids, ~good)
                ids, data = list(itertools.compress(ids, good)), data[good]
            _check_finite(ids, data, source, "; --skip-bad leaves it out" if ndim == 1 else "")
            writer.write_checked(ids, as_float(data, source))
        if whole and not len(writer):
            raise InputError(f"{source}: holds no {'usable ' * bool(skipped)}entries")
    if skipped:
        log.warning("%s: skipped %d of zeros, NaN or infinity: %s", source, len(skipped), some(skipped))
    return len(writer)
