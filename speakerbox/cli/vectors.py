"""Vectors for the commands that compute with them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from speakerbox.runtime.errors import InputError

if TYPE_CHECKING:
    from speakerbox.io.tables.access import Vectors

_LONGEST = 1e12  # some commands sum the squares of raw vectors in single precision


def load_vectors(rspecifier: str) -> Vectors:
    """Vectors to compute with."""
    from speakerbox.io.tables.access import read_vectors
    from speakerbox.vectors.transform import check_scale

    vectors = read_vectors(rspecifier)
    try:
        check_scale(vectors.data, _LONGEST)
    except InputError as error:
        raise InputError(f"{rspecifier}: {error}") from None
    return vectors
