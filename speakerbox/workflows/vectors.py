"""Loading vectors to compute with."""

import logging

import numpy as np

from speakerbox.io.streams import Name
from speakerbox.io.tables.access import Vectors, read_vectors
from speakerbox.runtime.errors import InputError, some
from speakerbox.runtime.threads import spans
from speakerbox.vectors.transform import check_scale

log = logging.getLogger(__name__)

_LONGEST = 1e12  # some commands sum the squares of raw vectors in single precision
_BLOCK_ROWS = 4096


class UsableVectors(Vectors):
    """Unpacks as `ids, data`."""

    skipped: tuple[str, ...] = ()
    """The ids that were left out."""


def load_vectors(rspecifier: Name, skip_bad: bool = False) -> UsableVectors:
    """Read a table of vectors that all hold evidence.

    A failed extraction leaves zeros, NaN or infinity, and two such vectors would match better than any two true ones.
    They are refused by name, or with `skip_bad` left out with a warning.
    """
    ids, x = read_vectors(rspecifier, finite=False)
    with np.errstate(all="ignore"):
        squares = np.einsum("id,id->i", x, x)
    suspects = np.flatnonzero(~((squares > 0) & (squares < np.inf))).tolist()  # or a square is out of range
    faults = {row: fault for row in suspects if (fault := _fault(x[row]))}
    skipped = tuple(ids[row] for row in faults)
    if faults:
        message = f"{rspecifier}: {len(faults)} of the {len(ids)} vectors "
        message += f"{'holds' if len(faults) == 1 else 'hold'} {' or '.join(sorted(set(faults.values())))}"
        message += f": {some(skipped)}"
        if len(faults) == len(ids):
            raise InputError(message)
        if not skip_bad:
            raise InputError(f"{message}; --skip-bad leaves such vectors out")
        log.warning("%s; skipped %d", message, len(faults))
        kept = np.delete(np.arange(len(ids)), list(faults))
        ids, x = [ids[row] for row in kept.tolist()], _keep_in_place(x, kept)
    try:
        check_scale(x, _LONGEST)
    except InputError as error:
        raise InputError(f"{rspecifier}: {error}") from None
    vectors = UsableVectors(ids, x)
    vectors.skipped = skipped
    return vectors


def _fault(vector: np.ndarray) -> str | None:
    if not np.isfinite(vector).all():
        return "NaN or infinity"
    return None if vector.any() else "only zeros"


def _keep_in_place(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """x[rows] for ascending rows, without a second copy of the set."""
    for part in spans(len(rows), _BLOCK_ROWS):
        x[part] = x[rows[part]]
    return x[: len(rows)]
