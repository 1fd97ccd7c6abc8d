"""Speaker labels for a set of vectors."""

from collections.abc import Sequence

import numpy as np

from speakerbox.errors import InputError, some
from speakerbox.io.text import read_map


def read_speakers(utt2spk: str, ids: Sequence[str]) -> np.ndarray:
    """The speaker of each id, as numbers from 0. The file may list other utterances too."""
    speakers = read_map(utt2spk)
    if missing := [name for name in ids if name not in speakers]:
        raise InputError(f"{utt2spk}: no speaker for {len(missing)} of the {len(ids)} vectors: {some(missing)}")
    return np.unique([speakers[name] for name in ids], return_inverse=True)[1]
