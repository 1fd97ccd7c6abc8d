"""Made-up recordings for the tests of the front end."""

import struct

import numpy as np
import soundfile

from speakerbox.io.tables.access import read_table


def voice(seconds=1.5, rate=16000, seed=0):
    """int16 samples: a loud buzz in the middle third, over faint noise."""
    rng, t = np.random.default_rng(seed), np.arange(int(seconds * rate)) / rate
    pitch = rng.uniform(100, 200)
    buzz = sum(rng.uniform(200, 900) * np.sin(2 * np.pi * pitch * k * t) for k in range(1, 15))
    loud = (t > seconds / 3) & (t < 2 * seconds / 3)
    return (loud * (buzz + rng.normal(0, 300, len(t))) + rng.normal(0, 5, len(t))).astype(np.int16)


def data_folder(path, recordings, rate=16000):
    """A Kaldi data folder with a WAV file for each id in `recordings`."""
    path.mkdir(exist_ok=True)
    for key, samples in recordings.items():
        soundfile.write(path / f"{key}.wav", samples, rate)
    (path / "wav.scp").write_text("".join(f"{key} {path / key}.wav\n" for key in recordings))
    return path


def write_htk(path, matrix):
    path.write_bytes(struct.pack(">iihh", len(matrix), 100000, 4 * matrix.shape[1], 6) + matrix.astype(">f4").tobytes())


def table(spec):
    return dict(read_table(spec))


def assert_same_tables(first, second, atol=0):
    first, second = table(first), table(second)
    assert list(first) == list(second)
    for key in first:
        assert first[key].shape == second[key].shape
        np.testing.assert_allclose(first[key], second[key], atol=atol, rtol=0)
