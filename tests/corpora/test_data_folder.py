"""Data folders and wav.scp entries for Kaldi."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.corpora.data_folder import write_data_folder
from speakerbox.io.audio.conversion import parse_wav_entry, wav_entry


def test_tables_are_complete_and_in_byte_order(tmp_path):
    (tmp_path / "segments").touch()
    (tmp_path / "spk2gender").touch()
    write_data_folder(tmp_path, {"é": "3", "b-2": "2", "Z": "0", "b-1": "1"}, {"b-1": "b", "b-2": "b", "c": "c"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "wav.scp": "Z 0\nb-1 1\nb-2 2\né 3\n",
        "utt2spk": "Z Z\nb-1 b\nb-2 b\né é\n",
        "spk2utt": "Z Z\nb b-1 b-2\né é\n",
    }


@given(st.text("a é'\"$*|;-\\", min_size=1), st.none() | st.integers(0, 20))
def test_any_path_comes_back_from_its_entry(name, channel):
    assert parse_wav_entry(wav_entry(f"/{name}.sph", channel)) == (f"/{name}.sph", channel)


@pytest.mark.parametrize("words", ["$HOME/a.sph", "a*.sph", "a.sph | sox - -t wav - vol 2", "--quiet a.sph"])
def test_other_commands_are_left_to_the_shell(words):
    assert parse_wav_entry(f"speakerbox audio-to-wav {words} |") is None


def test_audio_to_wav_keeps_the_samples_of_one_channel(run, in_tmp):
    samples = np.random.default_rng(0).integers(-32768, 32768, (100, 2), np.int16)
    soundfile.write("a.flac", samples, 8000, "PCM_24")
    run("audio-to-wav", "--channel=1", "a.flac", "b.wav")
    assert soundfile.info("b.wav").subtype == "PCM_16"
    np.testing.assert_array_equal(soundfile.read("b.wav", dtype="int16")[0], samples[:, 1])
    assert "no channel 2" in run("audio-to-wav", "--channel=2", "a.flac", ok=False).stderr
