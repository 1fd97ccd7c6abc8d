"""Speaker labels, genders and durations for a set of vectors or utterances."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speakerbox.io.lists.text import read_durations, read_map
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)

GENDERS = {"f": "f", "female": "f", "m": "m", "male": "m"}


def read_speakers(utt2spk: str, ids: Sequence[str], column: str = "speaker") -> np.ndarray:
    """The speaker of each id, or its "recording", as numbers from 0. The file may list other utterances too."""
    speakers = _look_up(read_map(utt2spk, ("utterance", column)), ids, f"{utt2spk}: no {column}")
    return np.unique(speakers, return_inverse=True)[1]


def read_known_speakers(utt2spk: str, ids: Sequence[str], column: str = "speaker") -> np.ndarray:
    """As `read_speakers` for a file that covers only some of the ids. The others get -1."""
    speakers = read_map(utt2spk, ("utterance", column))
    rows = [row for row, name in enumerate(ids) if name in speakers]
    if not rows:
        raise InputError(f"{utt2spk}: names none of the vectors, whose ids are like {some(ids, 2)}")
    level = logging.WARNING if len(rows) < len(speakers) else logging.INFO
    log.log(level, "%s: %d of its %d utterances are among the %d vectors", utt2spk, len(rows), len(speakers), len(ids))
    known = np.full(len(ids), -1)
    known[rows] = np.unique([speakers[ids[row]] for row in rows], return_inverse=True)[1]
    return known


def read_seconds(utt2dur: str, ids: Sequence[str]) -> np.ndarray:
    """The duration of each id."""
    return np.array(_look_up(read_durations(utt2dur), ids, f"{utt2dur}: no duration"))


def read_genders(folder: str, ids: Sequence[str]) -> list[str]:
    """The gender, f or m, of each utterance of a Kaldi data folder."""
    utt2spk, spk2gender = read_map(f"{folder}/utt2spk"), read_map(f"{folder}/spk2gender", ("speaker", "gender"))
    genders = [GENDERS.get(spk2gender.get(utt2spk.get(key, ""), "").lower(), "") for key in ids]
    if unknown := [key for key, gender in zip(ids, genders, strict=True) if not gender]:
        raise InputError(
            f"{folder}: utt2spk and spk2gender give no gender, m or f, to {len(unknown)} utterances: {some(unknown)}"
        )
    return genders


def _look_up(table: Mapping[str, Any], ids: Sequence[str], complaint: str) -> list[Any]:
    if missing := [name for name in ids if name not in table]:
        raise InputError(f"{complaint} for {len(missing)} of the {len(ids)} vectors: {some(missing)}")
    return [table[name] for name in ids]
