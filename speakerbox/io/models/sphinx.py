"""The monophones of the US English model that pocketsphinx installs.

pocketsphinx has no call for posteriors, and its decoder scores thousands of context-dependent states that we would
throw away. So we take the model and evaluate it ourselves.
"""

from pathlib import Path

import numpy as np

from speakerbox.features.phones.recogniser import PhoneModel
from speakerbox.runtime.errors import InputError

LOG_BASE = 1.0001
VARIANCE_FLOOR = 1e-4
BIGRAM_FLOOR = 1e-4  # the phone bigram has never seen the noise labels
STREAMS, PHONES, GAUSSIANS, DIM, STATES = 3, 42, 128, 13, 3
_FRONT_END = "-lowerf 130 -upperf 6800 -nfilt 25 -transform dct -lifter 22 -feat 1s_c_d_dd"


def read_phone_model() -> PhoneModel:
    try:
        import pocketsphinx
    except ImportError:
        raise InputError("the built-in recogniser needs pocketsphinx: pip install '.[phones]'") from None
    folder = Path(pocketsphinx.get_model_path("en-us/en-us"))
    if _FRONT_END not in " ".join((folder / "feat.params").read_text().split()):
        raise _another_model(folder)
    names, senones = _read_definition(folder / "mdef")
    means, variances = (
        _read_floats(folder / name, [PHONES, STREAMS, GAUSSIANS, DIM, DIM, DIM])
        .reshape(PHONES, STREAMS, GAUSSIANS, DIM)
        .swapaxes(0, 1)
        for name in ("means", "variances")
    )
    # The file ends with a byte for each weight: minus its logarithm, over 1,024. The monophones' states come first.
    codes = np.frombuffer((folder / "sendump").read_bytes()[-STREAMS * GAUSSIANS * senones :], np.uint8)
    codes = codes.reshape(STREAMS, GAUSSIANS, senones)[:, :, : PHONES * STATES]
    weights = LOG_BASE ** (-1024.0 * codes.reshape(STREAMS, GAUSSIANS, PHONES, STATES).swapaxes(1, 2))
    counts = _read_floats(folder / "transition_matrices", [PHONES, STATES, STATES + 1]).reshape(PHONES, STATES, -1)

    language = pocketsphinx.NGramModel.readfile(pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin"))
    bigram = LOG_BASE ** np.array([[language.prob([later, first]) for later in names] for first in names], float)
    bigram = np.maximum(bigram, BIGRAM_FLOOR)
    return PhoneModel(
        names,
        means,
        np.maximum(variances, VARIANCE_FLOOR),
        weights / weights.sum(axis=2, keepdims=True),
        counts.diagonal(axis1=1, axis2=2) / counts.sum(axis=2),
        bigram / bigram.sum(axis=1, keepdims=True),
    )


def _another_model(path: Path) -> InputError:
    return InputError(f"{path}: expected the US English model that pocketsphinx 5 installs")


def _read_definition(path: Path) -> tuple[list[str], int]:
    """The monophones' names, and the number of all states."""
    data = path.read_bytes()
    start = 12 + int.from_bytes(data[8:12], "little")  # past the magic, the version and a description
    sizes = np.frombuffer(data[start : start + 40], "<i4").tolist()
    if not data.startswith(b"BMDF") or sizes[:1] + sizes[2:4] != [PHONES, STATES, PHONES * STATES]:
        raise _another_model(path)
    return [name.decode() for name in data[start + 40 :].split(b"\0", PHONES)[:PHONES]], sizes[4]


def _read_floats(path: Path, sizes: list[int]) -> np.ndarray:
    """After a text header come a byte-order mark, the sizes, the number of values, and the values."""
    body = path.read_bytes().partition(b"endhdr\n")[2]
    if not body.startswith(np.array([0x11223344, *sizes], "<i4").tobytes()):
        raise _another_model(path)
    start = 4 * (len(sizes) + 2)
    return np.frombuffer(body, "<f4", int.from_bytes(body[start - 4 : start], "little"), start).astype(float)
