"""Features for UBM and i-vector work, checked, and paired with posteriors where those are given."""

import itertools
import logging
from collections.abc import Iterator

import numpy as np

from speakerbox.io.tables.access import TableReader, read_matrices
from speakerbox.ivectors.gmm import Frames, Gmm
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.progress import progress

log = logging.getLogger(__name__)

LARGEST_FEATURE = 1e9  # sums of squares must stay within float32


class UtteranceFrames:
    """One pass of (id, Frames), with a tally. Dimensions must be the UBM's, or without one the first utterance's."""

    def __init__(
        self, features: str, posteriors: str | None, skip_bad: bool, ubm: Gmm | None = None, job: Job | None = None
    ) -> None:
        if ubm and ubm.given_posteriors and not posteriors:
            raise InputError("the model was trained on given posteriors; give --posteriors from the same recogniser")
        if ubm and posteriors and not ubm.given_posteriors:
            raise InputError("--posteriors needs a model that was trained with --posteriors")
        self.features, self.posteriors, self.skip_bad, self.job = features, posteriors, skip_bad, job
        self.dim, self.num_classes = (ubm.dim, ubm.size) if ubm else (0, 0)
        self.standard = "the UBM" if ubm else "the first utterance"
        self.lengths: dict[str, int] = {}
        self.num_skipped = 0
        self._entries = self._read()

    def __iter__(self) -> Iterator[tuple[str, Frames]]:
        return self._entries

    def peek(self) -> tuple[int, int]:
        """The numbers of posterior classes (0 if none are given) and of feature dimensions."""
        self._entries = itertools.chain([next(self._entries)], self._entries)
        return self.num_classes, self.dim

    def _read(self) -> Iterator[tuple[str, Frames]]:
        table = TableReader(self.posteriors) if self.posteriors else None
        for key, x in progress(read_matrices(self.features, self.job), "utterances"):
            where = f"{self.features}, key '{key}'"
            if not x.size:
                if not self.skip_bad:
                    raise InputError(f"{where}: has no frames; --skip-bad leaves such utterances out")
                log.warning("%s: skipped, as it has no frames", where)
                self.num_skipped += 1
                continue
            self.dim = self.dim or x.shape[1]
            if x.shape[1] != self.dim:
                raise InputError(f"{where}: has {x.shape[1]} dimensions, but {self.standard} has {self.dim}")
            if np.vdot(x, x) > LARGEST_FEATURE**2 and abs(x).max() > LARGEST_FEATURE:  # the first test is quicker
                raise InputError(f"{where}: holds values beyond {LARGEST_FEATURE:g}")
            self.lengths[key] = len(x)
            posteriors = None if table is None else self._checked(table[key], key, len(x))
            yield key, Frames(x.astype(np.float32, copy=False), posteriors)
        if not self.lengths and (self.job is None or self.job.count == 1):
            raise InputError(f"{self.features}: holds no features")

    def _checked(self, posteriors: np.ndarray, key: str, num_frames: int) -> np.ndarray:
        where = f"{self.posteriors}, key '{key}'"
        if posteriors.ndim != 2 or len(posteriors) != num_frames:
            raise InputError(
                f"{where}: expected a row for each of the {num_frames} frames, found shape {posteriors.shape}; "
                "drop non-speech from the posteriors as from the features"
            )
        self.num_classes = self.num_classes or posteriors.shape[1]
        if posteriors.shape[1] != self.num_classes:
            raise InputError(f"{where}: has {posteriors.shape[1]} classes, but {self.standard} has {self.num_classes}")
        # Compressed matrices decode a zero to slightly less, and pruned rows sum to less than one.
        kept = np.where(posteriors > 1e-10, posteriors, 0).astype(np.float32, copy=False)
        totals = kept.sum(axis=1)
        if posteriors.min() < -0.01 or totals.min() <= 0 or totals.max() > 1.5:
            raise InputError(f"{where}: expected probabilities, with each row's sum above 0 and at most 1; not logs")
        return kept

    def log_tally(self) -> None:
        log.info(
            "%d utterances, %d frames; %d skipped", len(self.lengths), sum(self.lengths.values()), self.num_skipped
        )
