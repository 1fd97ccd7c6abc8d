"""Frame posteriors, in a table of matrices or in HTK files, and the files of the tandem PCA."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from speakerbox.features.tandem import Tandem, TandemStats
from speakerbox.io.audio.htk import list_files, read_htk_matrix
from speakerbox.io.tables.access import TableReader, read_matrices
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job


class _HtkFiles(Mapping[str, np.ndarray]):
    def __init__(self, spec: str) -> None:
        self._spec, self._files = spec, list_files(spec.removeprefix("htk:"), (".htk", ".post", ".lop", ".fea"))

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self._files:
            raise InputError(f"{self._spec}: no entry for '{key}'")
        return read_htk_matrix(self._files[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def read_posteriors(spec: str, job: Job) -> Iterator[tuple[str, np.ndarray]]:
    """Stream a table, htk:LIST or htk:FOLDER, with the values as they are stored."""
    if not spec.startswith("htk:"):
        return read_matrices(spec, job)
    files = _HtkFiles(spec)
    return ((key, files[key]) for key in list(files)[job.slice(len(files))])


def open_posteriors(spec: str) -> AbstractContextManager[Mapping[str, np.ndarray]]:
    """The same, by id."""
    return nullcontext(_HtkFiles(spec)) if spec.startswith("htk:") else TableReader(spec, ndim=2)


# h5py is imported on use: compute-feats needs it only for tandem features.


def read_tandem(path: str) -> Tandem:
    from speakerbox.io.hdf5 import load

    return load(path, "tandem", Tandem)


def write_tandem(path: str, tandem: Tandem) -> None:
    from speakerbox.io.hdf5 import save

    save(path, "tandem", tandem)


def read_tandem_stats(path: str) -> TandemStats:
    from speakerbox.io.hdf5 import load

    return load(path, "tandem-stats", TandemStats)


def write_tandem_stats(path: str, stats: TandemStats) -> None:
    from speakerbox.io.hdf5 import save

    save(path, "tandem-stats", stats)
