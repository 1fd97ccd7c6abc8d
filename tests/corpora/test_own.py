"""Finding the utterances of a user's folder."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from speakerbox.io.audio.datadir import clips, read_utterances
from speakerbox.io.lists.text import read_map
from speakerbox.io.tables.access import read_vectors, write_vectors
from speakerbox.workflows.recipes.front_end import choose_sizes, sample_audio

pytestmark = pytest.mark.usefixtures("in_tmp")


def sound(name, samples=800, rate=8000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, np.full(samples, 0.25), rate)


def lengths(data):
    return {clip.utterance.key: len(clip.read()[0]) for clip in clips(read_utterances(data))}


def test_ids_are_paths_and_odd_names_stay_text(run):
    names = {
        "ann/call 1.flac": "ann/call_1",
        "ann/v1.2.WAV": "ann/v1.2",
        "twice.wav": "twice.wav",
        "twice.flac": "twice.flac",
        '-rf, it\'s $(touch x) "é" #1;.flac': '-rf,_it\'s_$(touch_x)_"é"_#1;',
        "a,b  c.wav": "a,b__c",
        "[0:9]*.wav": "[0:9]*",
    }
    for number, name in enumerate(names):
        sound(f"in/{name}", 100 + number)
    Path("in/ann/._call 1.flac").write_text("an attribute file")
    Path("in/ann/loop").symlink_to("..")
    Path("in/song.m4a").touch()
    assert "1 files are in formats that need converting" in run("own-prepare", "in", "data").stderr
    assert lengths("data") == {key: 100 + number for number, key in enumerate(names.values())}
    assert not Path("x").exists()

    sound("in/ann/call_1.flac")
    assert "would both have the id" in run("own-prepare", "in", "other", ok=False).stderr
    assert not Path("other").exists()


@pytest.mark.parametrize("start", ["corpus/wav", "wav", "../wav"])
def test_a_data_folder_s_relative_paths_are_found(run, start):
    sound("corpus/wav/r.wav")
    Path("corpus/train").mkdir()
    Path("corpus/train/wav.scp").write_text(f"r {start}/r.wav\n")
    Path("corpus/train/segments").write_text("a r 0 0.05\nb r 0.05 0.075\n")
    run("own-prepare", "corpus/train", "data")
    assert lengths("data") == {"a": 400, "b": 200}
    Path("v.scp").write_text("b v.ark:2\n")
    run("vector-lists", "data", "v.scp", "v")
    assert read_map("v.utt2reco") == {"b": "r"} and not Path("v.utt2spk").exists()


@pytest.mark.parametrize(
    ("files", "role", "chosen"),
    [
        (["x.h5"], "train", "x.h5"),
        (["x.npy"], "train", "x.npy"),
        (["dev.ark", "eval.ark"], "train", "dev.ark"),
        (["dev.ark", "eval.ark"], "test", "eval.ark"),
        (["part.1.ark", "xvector.scp"], "train", "xvector.scp"),
    ],
)
def test_the_table_in_a_folder(run, files, role, chosen):
    Path("in").mkdir()
    for name in files:
        write_vectors(f"in/{name}", [name], np.ones((1, 3)))
    Path("in", chosen).with_suffix(".utt2reco").write_text(f"{chosen} r\n")
    run("own-prepare", f"--role={role}", "in", "data")
    assert read_vectors(Path("data/table").read_text().strip()).ids == [chosen]
    assert read_map("data/utt2reco") == {chosen: "r"}


def test_a_tree_of_arrays_replaces_earlier_audio(run):
    sound("audio/a.wav")
    run("own-prepare", "audio", "data")
    Path("in/ann").mkdir(parents=True)
    np.save("in/ann/a 1.npy", [1.0, 2])
    np.save("in/b.npy", [3.0, 4])
    run("own-prepare", "in", "data")
    ids, x = read_vectors(Path("data/table").read_text().strip())
    assert (ids, x.tolist()) == (["ann/a_1", "b"], [[1, 2], [3, 4]]) and not Path("data/wav.scp").exists()


def test_a_matrix_beside_its_ids(run):
    Path("in").mkdir()
    np.save("in/xvectors.npy", [[1.0, 2], [3, 4]])
    np.save("in/utt_ids.npy", ["a", "b"])
    run("own-prepare", "in", "data")
    ids, x = read_vectors(Path("data/table").read_text().strip())
    assert (ids, x.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


def test_what_is_no_corpus(run):
    Path("in").mkdir()
    assert "found no audio" in run("own-prepare", "in", "data", ok=False).stderr
    assert "no such file or folder" in run("own-prepare", "absent", "data", ok=False).stderr
    for name in ("a.ark", "b.ark"):
        write_vectors(f"in/{name}", ["u"], np.ones((1, 3)))
    assert "name the one to use: a.ark, b.ark" in run("own-prepare", "in", "data", ok=False).stderr


def test_sizes_follow_the_audio(run):
    for number, rate in enumerate([8000, 16000, 44100]):
        sound(f"in/{number}.wav", rate // 2, rate)
    Path("in/broken.wav").write_text("no audio")
    run("own-prepare", "in", "data")
    count, seconds, rates = sample_audio("data")
    assert (count, seconds, sorted(rates)) == (4, [0.5] * 3, [8000, 16000, 44100])
    assert choose_sizes(count, seconds, rates)["band"] == "8k"

    def chosen(count, seconds):
        sizes = choose_sizes(count, [seconds], [48000])
        return [sizes[name] for name in ("band", "norm", "num-gauss", "ivector-dim")]

    assert chosen(2500, 3.6) == ["16k", "none", 64, 100]
    assert chosen(200, 4) == ["16k", "none", 16, 40]
    assert chosen(30000, 300) == ["16k", "cmn", 1024, 400]
