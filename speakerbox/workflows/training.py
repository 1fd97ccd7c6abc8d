"""From files to the label-free loop and back, and the files that its steps hand to each other."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from speakerbox.io import hdf5
from speakerbox.io.lists.speakers import read_known_speakers, read_seconds
from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.plda import read_plda, write_plda
from speakerbox.io.models.similarity import write_clusters, write_report
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.jobs import Job
from speakerbox.selftrain.settings import Hints, Result
from speakerbox.vectors.similarity import Similarity, extremes

if TYPE_CHECKING:  # these load numba, which the paper's steps can do without
    from speakerbox.selftrain.state import State
    from speakerbox.vectors.neighbours import Neighbours


def read_hints(
    ids: Sequence[str],
    known: str | None = None,
    utt2dur: str | None = None,
    adapt: str | None = None,
    utt2reco: str | None = None,
) -> Hints:
    """A vector that `utt2reco` lacks is a recording of its own."""
    return Hints(
        read_known_speakers(known, ids) if known else None,
        read_seconds(utt2dur, ids) if utt2dur else None,
        read_plda(adapt) if adapt else None,
        read_known_speakers(utt2reco, ids, "recording") if utt2reco else None,
    )


def write_result(
    result: Result,
    ids: Sequence[str],
    model: str,
    labels: str | None = None,
    confidence: str | None = None,
    report: str | None = None,
) -> None:
    if labels:
        write_clusters(labels, ids, result.labels)
    if confidence:
        assert result.confidence is not None
        write_rows(confidence, zip(ids, map("{:.3f}".format, result.confidence.tolist()), strict=True))
    if report:
        write_report(report, result.report)
    write_plda(model, result.model)


def _digest(ids: Sequence[str], raw: np.ndarray) -> str:
    digest = hashlib.sha256("\n".join(ids).encode())
    digest.update(np.ascontiguousarray(raw[:, :: raw.shape[1] // 4 + 1]).data)
    return digest.hexdigest()[:32]


def write_state(path: str, state: State, ids: Sequence[str], raw: np.ndarray) -> None:
    with hdf5.writing(path, "clusters") as file:
        hdf5.put(file, state)
        hdf5.put_attributes(file, vectors=_digest(ids, raw))


def read_state(path: str, ids: Sequence[str] | None = None, raw: np.ndarray | None = None) -> State:
    """The default's state, which must belong to these vectors if any are given."""
    from speakerbox.selftrain.state import State

    with hdf5.reading(path, "clusters") as file:
        if ids is not None and raw is not None and hdf5.attribute(file, "vectors") != _digest(ids, raw):
            raise InputError(f"{path}: these are the clusters of other vectors, or of the same in another order")
        return hdf5.get(file, State)


@dataclass(frozen=True)
class Share:
    """What job `job` of `jobs` found. `of` is a number that tells its input from others."""

    job: int
    jobs: int
    of: float
    value: np.ndarray
    index: np.ndarray | None = None


def _read_shares(paths: Sequence[str], of: float, what: str) -> list[Share]:
    shares = [hdf5.load(path, "share", Share) for path in paths]
    if strays := [path for path, share in zip(paths, shares, strict=True) if abs(share.of - of) > 1e-5 * abs(of)]:
        raise InputError(f"{some(strays)}: made from {what}")
    shares.sort(key=lambda share: share.job)
    if [(share.job, share.jobs) for share in shares] != [(job + 1, len(shares)) for job in range(len(shares))]:
        raise InputError(f"expected every job's file once, found {some([f'{s.job}/{s.jobs}' for s in shares], 20)}")
    return shares


def _mark(u: np.ndarray) -> float:
    """Not a checksum, which would refuse the share of a processor that rounds differently."""
    return float(np.abs(u[:: len(u) // 16 + 1, :8]).sum(dtype=np.float64))


def write_search_share(path: str, state: State, job: Job) -> None:
    lists = state.search(job)
    hdf5.save(path, "share", Share(job.index, job.count, _mark(state.factors.u), lists.value, lists.index))


def read_search_shares(paths: Sequence[str], state: State) -> Neighbours:
    from speakerbox.vectors.neighbours import Neighbours

    shares = _read_shares(paths, _mark(state.factors.u), "other clusters")
    return Neighbours(*(np.concatenate([getattr(share, name) for share in shares]) for name in ("index", "value")))


def write_extremes_share(path: str, scores: Similarity, job: Job) -> None:
    hdf5.save(path, "share", Share(job.index, job.count, _mark(scores.u), np.array(extremes(scores, job))))


def read_extremes_shares(paths: Sequence[str], scores: Similarity) -> tuple[float, float]:
    values = np.array([share.value for share in _read_shares(paths, _mark(scores.u), "another model or other vectors")])
    return float(values.min()), float(values.max())
