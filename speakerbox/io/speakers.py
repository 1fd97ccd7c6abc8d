"""Speaker labels and durations for a set of vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speakerbox.errors import InputError, some
from speakerbox.io.text import read_durations, read_map


def read_speakers(utt2spk: str, ids: Sequence[str]) -> np.ndarray:
    """The speaker of each id, as numbers from 0. The file may list other utterances too."""
    return np.unique(_look_up(read_map(utt2spk), ids, f"{utt2spk}: no speaker"), return_inverse=True)[1]


def read_known_speakers(utt2spk: str, ids: Sequence[str]) -> np.ndarray:
    """As `read_speakers` for a file that covers only some of the ids. The others get -1."""
    speakers = read_map(utt2spk)
    rows = [row for row, name in enumerate(ids) if name in speakers]
    if not rows:
        raise InputError(f"{utt2spk}: names none of the vectors, whose ids are like {some(ids, 2)}")
    known = np.full(len(ids), -1)
    known[rows] = np.unique([speakers[ids[row]] for row in rows], return_inverse=True)[1]
    return known


def read_seconds(utt2dur: str, ids: Sequence[str]) -> np.ndarray:
    """The duration of each id."""
    return np.array(_look_up(read_durations(utt2dur), ids, f"{utt2dur}: no duration"))


def _look_up(table: Mapping[str, Any], ids: Sequence[str], complaint: str) -> list[Any]:
    if missing := [name for name in ids if name not in table]:
        raise InputError(f"{complaint} for {len(missing)} of the {len(ids)} vectors: {some(missing)}")
    return [table[name] for name in ids]
