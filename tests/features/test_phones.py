"""Phone labels, posteriors, tandem features, the built-in recogniser, and the step that joins them."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sounds import assert_same_tables, data_folder, table, voice, write_htk

from speakerbox.features.phones.recogniser import Recogniser, state_posteriors
from speakerbox.features.phones.sphinx_cepstra import SphinxCepstra
from speakerbox.features.tandem import as_probabilities
from speakerbox.features.vad import Phone, require_speech
from speakerbox.io.audio.datadir import Utterance
from speakerbox.io.audio.htk import read_htk_matrix
from speakerbox.io.audio.labels import SpeechLabels, ctm_lines
from speakerbox.io.models.sphinx import read_phone_model
from speakerbox.io.tables.access import table_writer
from speakerbox.io.tables.posteriors import read_tandem
from speakerbox.runtime.errors import InputError

STEP = Path(__file__).parents[2] / "recipes/steps/make_features.sh"
REC = "000000 200000 pau -30.1\n200000 400000 a: -9.5\n400000 500000 a: -1\n500000 700000 spk -2\n700000 800000 S -3\n"
CTM = ";; by a recogniser\nu.1 1 0 0.02 pau\nu.1 1 0.02 0.03 a: 0.9\nu.1 1 0.07 0.01 S\n"
SPEECH = [0, 0, 1, 1, 1, 0, 0, 1, 0]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_table(spec, arrays):
    with table_writer(spec) as writer:
        for key, array in arrays.items():
            writer.write(key, array)


def posteriors_of(frames, states=8):
    return np.random.default_rng(frames).dirichlet(np.arange(1, states + 1), frames).astype(np.float32)


@pytest.mark.parametrize("ending", ["\n", " \r\n\r\n"])
@pytest.mark.parametrize(
    ("spec", "name", "text"),
    [
        ("p.ctm", "p.ctm", CTM),
        ("ctm:cat p |", "p", "utt channel start duration label\n" + CTM),
        ("p.ctm", "p.ctm", "phone,conf,dur,start,utt,channel\na:,1,0.03,0.02,u.1,1\nS,1,0.01,0.07,u.1,1\n"),
        ("p.mlf", "p.mlf", f'#!MLF!#\n"*/other.rec"\n.\n"*/u.1.rec"\n{REC}.\n'),
        ("htk:.", "u.1.rec", REC),
        ("htk:echo u.1 labels |", "labels", REC),
    ],
)
def test_every_kind_of_label_file_gives_the_same_frames(run, here, spec, name, text, ending):
    Path(name).write_text(text.replace("\n", ending), "utf-8-sig")
    write_table("feats.ark", {"u.1": np.ones((9, 2))})
    run("phones-to-vad", spec, "feats.ark", "vad.ark")
    assert table("vad.ark")["u.1"].tolist() == SPEECH


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.ctm", "u 1 0 1 a\nu 1 0.5 a\n", "p.ctm, line 2: expected '<recording>"),
        ("p.ctm", "u 1 0 -1 a\n", "line 1: expected times of 0 or more"),
        ("p.ctm", "utt channel start end label\nu 1 0 1 a\n", "has no duration column"),
        ("p.ctm", "v 1 0 1 a\n", "no labels in p.ctm"),
        ("p.ctm", "u 1 0 0.09 pau\n", "silent"),
        ("p.ctm", "u 1 0 2 a\n", "run to 2.00 s, but it lasts 0.09 s"),
        ("p.mlf", '#!MLF!#\n"u.rec"\n0.0 0.5 a\n.\n', "line 3: .* 100 ns"),
        ("p.mlf", '#!MLF!#\n"u.rec"\n0 500000 a\n', "truncated"),
        ("p.mlf", '"a/u.rec"\n.\n"b/u.rec"\n.\n', "two entries for 'u'"),
        ("p.txt", "", "with ctm:, mlf: or htk:"),
    ],
)
def test_bad_labels_are_located(here, name, text, message):

    Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        require_speech(SpeechLabels(name, {"pau"}).vad(Utterance("u", "u", ""), 9, 0.01))


def test_labels_of_a_whole_call_are_cut_to_each_segment_and_side(here):
    Path("p.ctm").write_text("call A 0 10.02 a\ncall B 10.01 0.02 a\ncall B 0 10.01 pau\n")
    labels = SpeechLabels("p.ctm", {"pau"})
    assert labels.vad(Utterance("u", "call", "", 10, 11, 0), 4, 0.01).tolist() == [1, 1, 0, 0]
    assert labels.vad(Utterance("u", "call", "", 10, 11, 1), 4, 0.01).tolist() == [0, 1, 1, 0]
    with pytest.raises(InputError, match="labels channel A, B"):
        labels.vad(Utterance("u", "call", "", 10, 11), 4, 0.01)


@given(st.lists(st.tuples(st.integers(1, 40), st.sampled_from(["SIL", "a:", "+SPN+", "é"])), min_size=1))
def test_ctm_round_trip(tmp_path_factory, runs):
    lengths, names = zip(*runs, strict=True)
    times, path = np.cumsum([350_000, *lengths]) / 100, tmp_path_factory.getbasetemp() / "round-trip.ctm"
    path.write_text(ctm_lines("u", list(map(Phone, times, times[1:], names, strict=False))), "utf-8")
    speech = SpeechLabels(str(path), {"SIL"}).vad(Utterance("u", "u", ""), 350_000 + sum(lengths), 0.01)
    np.testing.assert_array_equal(speech[350_000:], np.repeat(names, lengths) != "SIL")


def test_htk_matrices_must_be_whole(here):
    write_htk(here / "p", posteriors_of(5))
    np.testing.assert_array_equal(read_htk_matrix("p"), posteriors_of(5))
    whole = Path("p").read_bytes()
    for data in (b"", whole[:-4], whole[3::-1] + whole[4:], b"\x7f\xff\xff\xff" + whole[4:]):
        Path("p").write_bytes(data)
        with pytest.raises(InputError, match="p: not a whole"):
            read_htk_matrix("p")


def test_posteriors_in_each_of_phnrecs_forms():
    p = posteriors_of(20)
    for stored in (p, np.log(p), np.sqrt(-2 * np.log(p))):
        np.testing.assert_allclose(as_probabilities(stored), p, atol=1e-6)
    for other in (5 * np.log(p), np.full_like(p, np.nan)):
        with pytest.raises(InputError, match="do not sum to 1"):
            as_probabilities(other)


def test_tandem_features_from_summed_jobs_equal_a_direct_pca(run, here):
    posteriors = {f"u{n}": posteriors_of(n) for n in (50, 60, 70)}
    for key, p in posteriors.items():
        write_htk(here / f"{key}.htk", p)
    for job in range(1, 6):
        run("tandem-acc-stats", f"--job={job}/5", "htk:.", f"{job}.h5")
    stats = [f"{job}.h5" for job in range(1, 6)]
    run("tandem-train", "--dim=3", "--per-utterance=false", *stats, "pca.h5")
    run("tandem-apply", "pca.h5", "htk:.", "tandem.ark")
    x = np.log(np.vstack(list(posteriors.values())))
    expected = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[0][:, :3] * np.sqrt(len(x))
    ours = np.vstack(list(table("tandem.ark").values()))
    np.testing.assert_allclose(ours * np.sign(ours[0] * expected[0]), expected, atol=1e-3)

    run("tandem-train", "--dim=3", *stats, "pca.h5")
    run("tandem-apply", "pca.h5", "htk:.", "tandem.ark")
    for y in table("tandem.ark").values():
        np.testing.assert_allclose([y.mean(axis=0), y.std(axis=0)], [[0] * 3, [1] * 3], atol=1e-5)
    assert "vary in 8 directions, not 52" in run("tandem-train", *stats, "pca.h5", ok=False).stderr
    write_table("other.ark", {"u": posteriors_of(9, states=5)})
    assert "over 5 states, but" in run("tandem-apply", "pca.h5", "other.ark", "out.ark", ok=False).stderr


def test_paste_and_select_refuse_other_lengths(run, here):
    write_table("a.ark", {"u": np.zeros((5, 1))})
    write_table("b.ark", {"u": np.ones((4, 2))})
    write_table("vad.ark", {"u": np.ones(4)})
    assert "u: its tables hold [5, 4] frames" in run("paste-feats", "a.ark", "b.ark", "c.ark", ok=False).stderr
    assert "each of its 5 frames" in run("select-voiced-frames", "a.ark", "vad.ark", "c.ark", ok=False).stderr
    run("paste-feats", "--length-tolerance=1", "a.ark", "b.ark", "c.ark")
    assert table("c.ark")["u"].tolist() == [[0, 1, 1]] * 4


def test_forward_backward_equals_a_sum_over_all_paths():
    rng = np.random.default_rng(0)
    b, stay, bigram = rng.random((5, 2, 3), np.float32), rng.random((2, 3)), rng.dirichlet([1, 1], 2)
    a = np.diag(stay.ravel())
    for p, s in np.ndindex(2, 3):
        if s < 2:
            a[3 * p + s, 3 * p + s + 1] = 1 - stay[p, s]
        else:
            a[3 * p + s, ::3] = (1 - stay[p, s]) * bigram[p]
    expected = np.zeros((5, 6))
    for path in itertools.product(range(6), repeat=5):
        expected[range(5), path] += a[path[:-1], path[1:]].prod() * b.reshape(5, 6)[range(5), path].prod()
    np.testing.assert_allclose(state_posteriors(b, stay, bigram).reshape(5, 6), expected / expected[0].sum(), atol=1e-6)


def pocketsphinx_labels(samples, **settings):
    sphinx = pytest.importorskip("pocketsphinx")
    bigram = sphinx.get_model_path("en-us/en-us-phone.lm.bin")
    decoder = sphinx.Decoder(allphone=bigram, allphone_ci=True, lm=None, dict=None, lw=2.0, **settings)
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    return [part.word for part in decoder.seg() for _ in range(part.start_frame, part.end_frame + 1)]


def test_the_recognisers_cepstra_match_pocketsphinx(tmp_path):
    pocketsphinx_labels(voice(), mfclogdir=str(tmp_path))
    expected = np.fromfile(next(tmp_path.glob("*.mfc")), ">f4")[1:].reshape(-1, 13)
    np.testing.assert_allclose(SphinxCepstra()(voice()), expected[:-1], atol=2e-3)  # it pads one more frame


def test_the_recogniser_agrees_with_pocketsphinx_on_speech(shared):
    pytest.importorskip("pocketsphinx")
    recogniser, pairs = Recogniser(read_phone_model()), []
    for folder in sorted((shared / "data/speechocean762/WAVE").iterdir())[::50]:
        samples = soundfile.read(min(folder.iterdir()), dtype="int16")[0]
        phones = recogniser.phones(recogniser.posteriors(samples))
        ours = [label for start, end, label in phones for _ in range(round(100 * (end - start)))]
        pairs += zip(ours, pocketsphinx_labels(samples), strict=False)
    ours, theirs = np.array(pairs).T
    assert (ours == theirs).mean() > 0.7
    assert ((ours == "SIL") == (theirs == "SIL")).mean() > 0.9


def test_without_pocketsphinx_the_error_names_the_extra(run, here, monkeypatch):
    monkeypatch.setitem(sys.modules, "pocketsphinx", None)
    assert "[phones]" in run("phones-recognise", data_folder(here, {"a": voice()}), "p.ctm", ok=False).stderr


def make_features(*args):
    env = {**os.environ, "SPEAKERBOX_NO_VENV": "1"}
    return subprocess.run([STEP, *map(str, args)], env=env, capture_output=True, text=True)


def test_step_with_given_labels_and_posteriors(run, here):
    data = data_folder(here / "data", {"a": voice(), "b": voice(seed=1), "mute": np.zeros(9000, np.int16)})
    Path("p.ctm").write_text("a 1 0 0.5 pau\na 1 0.5 0.3 e\nb 1 1 0.5 o\n")
    posteriors = {"a": posteriors_of(148), "b": posteriors_of(150)}  # b's recogniser has an extra frame at each end
    write_table("p.ark", posteriors | {"mute": np.zeros((0, 8)), "of-another-set": posteriors_of(500)})
    options = ["--labels=p.ctm", "--posteriors=p.ark", "--tandem", "--tandem-dim=4", "--write-posteriors", "--norm=cmn"]
    failed = make_features(*options, data, "exp")
    assert failed.returncode and "mute: " in failed.stderr and not Path("exp/feats.scp").exists()

    result = make_features(*options, "--skip-bad", "--nj=2", data, "exp")
    assert "2 utterances done, 1 skipped" in result.stderr.splitlines()[-1]
    feats, kept = table("exp/feats.scp"), table("exp/posteriors.scp")
    assert {key: x.shape for key, x in feats.items()} == {"a": (30, 40), "b": (48, 40)}
    np.testing.assert_array_equal(kept["a"], posteriors["a"][50:80])
    np.testing.assert_array_equal(kept["b"], posteriors["b"][101:149])
    own = np.log(np.vstack(list(posteriors.values())))  # evaluation audio must not reach the PCA
    np.testing.assert_allclose(read_tandem("exp/tandem.h5").mean, own.mean(axis=0), atol=1e-4)
    run("tandem-apply", "exp/tandem.h5", "exp/posteriors.scp", "tandem.ark")
    np.testing.assert_array_equal(feats["b"][:, 36:], table("tandem.ark")["b"])


def test_step_makes_the_papers_88_dimensions_with_the_built_in_recogniser(here):
    pytest.importorskip("pocketsphinx")
    data = data_folder(here / "data", {f"u{n}": voice(2, seed=n) for n in range(4)})
    first = make_features("--vad=phones", "--non-speech=SIL", "--tandem", data, "dev")
    assert first.returncode == 0, first.stderr
    make_features("--vad=phones", "--non-speech=SIL", "--tandem-pca=dev/tandem.h5", data, "eval")
    assert_same_tables("dev/feats.scp", "eval/feats.scp")
    assert table("dev/feats.scp")["u0"].shape == (pytest.approx(70, abs=25), 88)
    np.testing.assert_allclose(table("dev/states.scp")["u0"].sum(axis=1), 1, atol=1e-5)
