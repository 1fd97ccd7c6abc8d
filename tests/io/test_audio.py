"""Audio formats, data folders, and what happens to recordings that cannot be used."""

import gzip
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import data_folder, table, voice

from speakerbox.features.mfcc import Mfcc, MfccOptions
from speakerbox.io.audio.datadir import read_utterances
from speakerbox.io.audio.recordings import read_audio, resample
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.threads import one_blas_thread

pytestmark = pytest.mark.usefixtures("in_tmp")

STEREO = np.column_stack([voice(), voice(seed=1)])
MFCC = one_blas_thread()(Mfcc(MfccOptions()))  # rounds as the commands do


@pytest.mark.parametrize(
    ("kind", "subtype", "endian", "error"),
    [
        ("WAV", "PCM_16", "FILE", 0),
        ("WAV", "PCM_24", "FILE", 0),
        ("WAVEX", "FLOAT", "FILE", 0),
        ("RF64", "PCM_16", "FILE", 0),
        ("FLAC", "PCM_16", "FILE", 0),
        ("NIST", "PCM_16", "BIG", 0),
        ("NIST", "PCM_16", "LITTLE", 0),
        ("NIST", "ULAW", "FILE", 0.03),
        ("NIST", "ALAW", "FILE", 0.03),
        ("OGG", "OPUS", "FILE", 0.3),
        ("MP3", "MPEG_LAYER_III", "FILE", 0.3),
        ("AIFF", "PCM_16", "FILE", 0),
        ("AU", "PCM_16", "FILE", 0),
        ("W64", "PCM_16", "FILE", 0),
    ],
)
def test_formats_come_on_the_scale_of_16_bits_and_must_be_whole(kind, subtype, endian, error):
    samples = np.tile(STEREO, (2, 1))
    soundfile.write(
        "a b", samples / 32768 if subtype == "FLOAT" or error > 0.1 else samples, 16000, subtype, endian, kind
    )
    for source in ("a b", "cat 'a b' |"):
        audio = read_audio(source)
        assert audio.rate == 16000
        assert np.linalg.norm(audio.samples - samples.astype(float)) <= error * np.linalg.norm(samples)
    whole = Path("a b").read_bytes()
    Path("cut").write_bytes(whole[: len(whole) * 2 // 3])
    for source in ("cut", "cat cut |"):
        with pytest.raises(InputError, match=r"^(cut|cat cut \|): (truncated|cannot decode)"):
            read_audio(source)


def test_truncation_is_found_behind_a_long_header():
    soundfile.write("a.wav", STEREO, 16000)
    plain = Path("a.wav").read_bytes()
    body = plain[8:36] + b"FLLR" + (4044).to_bytes(4, "little") + bytes(4044) + plain[36:]
    whole = b"RIFF" + len(body).to_bytes(4, "little") + body
    Path("a.wav").write_bytes(whole)
    np.testing.assert_array_equal(read_audio("a.wav").samples, STEREO)
    Path("a.wav").write_bytes(whole[:-1000])
    with pytest.raises(InputError, match="truncated"):
        read_audio("a.wav")


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_wav_written_to_a_pipe_is_read_to_its_end(size):
    soundfile.write("a.wav", STEREO, 16000)
    data = bytearray(Path("a.wav").read_bytes())
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    Path("a.wav").write_bytes(data)
    Path("a.wav.gz").write_bytes(gzip.compress(data))
    for source in ("a.wav", "cat a.wav |", "a.wav.gz"):
        np.testing.assert_array_equal(read_audio(source).samples, STEREO)


def with_claim(frames):
    """Save STEREO under a header that claims so many frames."""
    soundfile.write("claim.wav", np.resize(STEREO, (frames, 2)), 16000)
    Path("a.wav").write_bytes(Path("claim.wav").read_bytes()[:44] + STEREO.tobytes())


@pytest.mark.parametrize("error", [-20000, -1, 1, 1152])
def test_a_pipes_header_is_an_estimate(error):
    with_claim(len(STEREO) + error)
    np.testing.assert_array_equal(read_audio("cat a.wav |").samples, STEREO)


def test_an_estimate_may_be_far_out_only_for_variable_rate_input(caplog):
    with_claim(5 * len(STEREO))
    Path("a.mp3").touch()
    np.testing.assert_array_equal(read_audio("cat a.wav a.mp3 |").samples, STEREO)
    assert "taken for an estimate" in caplog.text
    with pytest.raises(InputError, match="truncated: 24000 samples of the 120000"):
        read_audio("cat a.wav |")


def test_a_folder_named_mp3_excuses_no_truncation():
    with_claim(5 * len(STEREO))
    Path("mp3").mkdir()
    shutil.copy("a.wav", "mp3/a.mp3.wav")
    with pytest.raises(InputError, match="truncated"):
        read_audio("cat mp3/a.mp3.wav |")


def test_an_unknown_length_stays_unknown_when_sox_has_converted_it():
    soundfile.write("a.wav", STEREO, 16000)
    data = Path("a.wav").read_bytes()
    Path("a.wav").write_bytes(data[:40] + (2**32 // 12 * 4).to_bytes(4, "little") + data[44:])  # from 48 kHz
    np.testing.assert_array_equal(read_audio("cat a.wav |").samples, STEREO)
    with pytest.raises(InputError, match="truncated"):
        read_audio("a.wav")


def test_streamed_rf64_is_read_to_its_end():
    soundfile.write("a.wav", STEREO, 16000, format="RF64")
    data = Path("a.wav").read_bytes()
    Path("a.wav").write_bytes(data[:20] + bytes(24) + data[44:])
    np.testing.assert_array_equal(read_audio("cat a.wav |").samples, STEREO)


@pytest.mark.parametrize("between", [b"", b"TAG".ljust(128)])
def test_joined_files_are_not_cut_to_the_first(between):
    for name in ("a.mp3", "a.ogg"):
        soundfile.write(name, voice(), 16000)
        Path(name).write_bytes(between.join([Path(name).read_bytes()] * 2))
    assert len(read_audio("a.mp3").samples) >= 2 * len(voice())
    with pytest.raises(InputError, match="several Ogg streams"):
        read_audio("a.ogg")


@pytest.mark.parametrize("counted", [False, True])
def test_tags_after_a_piped_wav_are_not_samples(counted):
    soundfile.write("a.wav", STEREO, 16000)
    body, tag = Path("a.wav").read_bytes()[8:], b"note\4\0\0\0text" if counted else b"TAG".ljust(128)
    Path("a.wav").write_bytes(b"RIFF" + (len(body) + counted * len(tag)).to_bytes(4, "little") + body + tag)
    np.testing.assert_array_equal(read_audio("cat a.wav |").samples, STEREO)


@pytest.mark.parametrize(("claim", "source"), [(0, "a.flac"), (0, "cat a.flac |"), (9000, "cat a.flac |")])
def test_streamed_flac_is_read_to_its_end(claim, source):
    samples = np.tile(STEREO, (12, 1))
    soundfile.write("a.flac", samples, 16000)
    data = Path("a.flac").read_bytes()
    Path("a.flac").write_bytes(data[:22] + claim.to_bytes(4) + data[26:])
    np.testing.assert_array_equal(read_audio(source).samples, samples)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
@pytest.mark.parametrize("start", [0, 5000])
def test_an_mp3_that_states_no_length_is_read_to_its_end(rate, start):
    """Its first frame's bit rate, high or low, is no guide to the rest."""
    samples = np.r_[np.random.default_rng(0).normal(0, start, rate), np.zeros(3 * rate), voice(1, rate)] / 32768
    soundfile.write("a.mp3", samples, rate)
    tagged, data = read_audio("a.mp3").samples, Path("a.mp3").read_bytes()
    second_frame = data.index(data[:2], data.index(b"LAME") + 36)
    Path("a.mp3").write_bytes(b"ID3\3\0\0\0\0\1\0" + bytes(128) + data[second_frame:])
    delay = 1105  # of the encoder and decoder, which only the tag tells of
    np.testing.assert_allclose(read_audio("a.mp3").samples[delay:][: len(samples)], tagged, atol=0.1)


def test_sox_converts_mp3_in_a_pipe(run):
    if not shutil.which("sox") or b" mp3 " not in subprocess.run(["sox", "-h"], capture_output=True).stdout:
        pytest.skip("no sox with MP3")
    soundfile.write("a.wav", voice(2, 48000), 48000)
    subprocess.run(["sox", "a.wav", "a.mp3"], check=True)
    Path("wav.scp").write_text("a sox a.mp3 -t wav -r 16k -b 16 -e signed - |\n")
    assert "warning" not in run("compute-mfcc-feats", ".", "out.ark").stderr
    assert 198 <= len(table("out.ark")["a"]) < 208


@pytest.mark.parametrize(
    ("subtype", "fields"),
    [
        ("PCM_16", "note -s20 xxxxxxxxxxxxxxxxxxxx\n" * 50 + "sample_byte_format -s2 01"),
        ("PCM_16", "original_sample_rate -i 20000\noriginal_sample_count -i 60000\ndatabase_id -s9 shortened"),
        ("ULAW", "sample_n_bytes -s1 1\nsample_byte_format -s6 mu-law"),
        ("ULAW", "sample_n_bytes -i 1\nsample_byte_format -s2 01\nsample_coding -s4 ULAW"),
    ],
    ids=["long", "similar names", "coding as byte format", "needless byte format"],
)
def test_odd_sphere_headers(subtype, fields):
    soundfile.write("plain.sph", STEREO, 8000, subtype, "LITTLE", "NIST")
    header = f"NIST_1A\n   2048\n{fields}\nchannel_count -i 2\nsample_rate -r 8000.0\nsample_count -i 24000\nend_head\n"
    Path("a.sph").write_bytes(header.encode().ljust(2048) + Path("plain.sph").read_bytes()[1024:])
    audio = read_audio("a.sph")
    assert audio.rate == 8000
    np.testing.assert_array_equal(audio.samples, soundfile.read("plain.sph", dtype="int16")[0])


def test_a_sphere_count_may_cover_both_channels():
    soundfile.write("a.sph", STEREO, 8000, format="NIST")
    data = Path("a.sph").read_bytes().replace(b"sample_count -i 24000", b"sample_count -i 48000")
    Path("a.sph").write_bytes(data)
    np.testing.assert_array_equal(read_audio("a.sph").samples, STEREO)
    Path("a.sph").write_bytes(data[:-400])
    with pytest.raises(InputError, match="truncated"):
        read_audio("a.sph")


@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE"])
@pytest.mark.parametrize(
    ("stored", "scale"), [(STEREO / 1, 1), (STEREO / 3, 1), (STEREO // 2000 / 1, 1), (STEREO / 4000, 32768)]
)
def test_floats_that_hold_16_bit_values_are_not_scaled_again(subtype, stored, scale):
    soundfile.write("a.wav", stored, 16000, subtype)
    np.testing.assert_allclose(read_audio("a.wav").samples, stored * scale, rtol=1e-6)


@pytest.mark.parametrize(
    ("stored", "subtype", "message"),
    [
        (STEREO / 300, "FLOAT", "too loud for a full scale of 1"),
        (np.r_[voice() / 32768, 500], "FLOAT", "a few reach 500"),
        (STEREO * 65536.0, "FLOAT", "far beyond the range of 16 bits"),
        (STEREO.astype(np.int32), "PCM_32", "saved as 32-bit"),
    ],
)
def test_samples_on_no_clear_scale_are_refused(stored, subtype, message):
    soundfile.write("a.wav", stored, 16000, subtype)
    with pytest.raises(InputError, match=message):
        read_audio("a.wav")


def test_resampling_keeps_a_tone_and_removes_what_would_alias():
    def tone(hertz, rate):
        return 10000 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate)

    ours = resample(tone(1000, 44100) + tone(6000, 44100), 44100, 8000)
    np.testing.assert_allclose(ours[200:-200], tone(1000, 8000)[200:-200], atol=2)


def test_audio_is_brought_to_the_configured_rate(run, tmp_path):
    data_folder(tmp_path, {"a": voice(1, 8000)}, 8000)
    assert "upsampling from 8000 Hz" in run("compute-mfcc-feats", ".", "out.ark").stderr
    assert table("out.ark")["a"].shape == (98, 13)
    assert "sampled at 8000 Hz" in run("compute-mfcc-feats", "--allow-upsample=false", ".", "out.ark", ok=False).stderr


def test_segments_choose_times_and_channels_and_a_recording_is_read_once(run, tmp_path):
    data_folder(tmp_path, {"call": STEREO, "other": voice(seed=2)})
    Path("wav.scp").write_text("call echo >>reads; cat call.wav |\nother other.wav\n")
    Path("segments").write_text("a call 0.25 1 0\nb other 1 1.9\nc call 0 -1 1\n")
    run("compute-mfcc-feats", ".", "out.ark")
    ours, expected = table("out.ark"), {"a": STEREO[4000:16000, 0], "c": STEREO[:, 1], "b": voice(seed=2)[16000:]}
    assert list(ours) == list(expected)
    for key, samples in expected.items():
        np.testing.assert_array_equal(ours[key], MFCC(samples))
    assert Path("reads").read_text() == "\n"


def test_two_channels_need_a_choice(run, tmp_path):
    data_folder(tmp_path, {"call": STEREO})
    assert "2 channels; choose with --channel" in run("compute-mfcc-feats", ".", "out.ark", ok=False).stderr
    assert "no channel 2" in run("compute-mfcc-feats", "--channel=2", ".", "out.ark", ok=False).stderr
    run("compute-mfcc-feats", "--channel=1", ".", "out.ark")
    np.testing.assert_array_equal(table("out.ark")["call"], MFCC(STEREO[:, 1]))


def test_downmixing_averages_channels_and_leaves_mono_alone(run, tmp_path):
    data_folder(tmp_path, {"call": STEREO, "mono": voice()})
    run("compute-mfcc-feats", "--downmix", "--dither=0", ".", "out.ark")
    for key, samples in (("call", STEREO.mean(axis=1)), ("mono", voice())):
        np.testing.assert_allclose(table("out.ark")[key], Mfcc(MfccOptions(dither=0))(samples), atol=1e-3)


def test_lists_as_a_spreadsheet_saves_them():
    Path("wav.scp").write_bytes("\ufeffrecording\tpath\r\n007\tmy files/é.wav \r\n\r\n".encode())
    Path("segments").write_bytes(b"utt,rec,start,end\r\n1e3,007,0.5,1.25\r\n")
    assert read_utterances(".") == [("1e3", "007", "my files/é.wav", 0.5, 1.25, None)]
    Path("segments").write_text("channel,duration,utt,start,recording\n1,0.75,u,0.5,007\n")
    assert read_utterances(".") == [("u", "007", "my files/é.wav", 0.5, 1.25, 1)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("u nobody 0 1", "line 2: recording 'nobody' is not in"),
        ("u a 1 1", "line 2: expected 0 <= start < end"),
        ("u a 0,5 1", "line 2: .* decimals with a point"),
        ("u a 0 1 B", "line 2: .* a channel counted from 0"),
        ("good a 0 1", "line 2: duplicate id 'good'"),
        ("u a 0", "line 2: expected"),
    ],
)
def test_bad_segments_are_located(line, message):
    Path("wav.scp").write_text("a a.wav\n")
    Path("segments").write_text(f"good a 0 1\n{line}\n")
    with pytest.raises(InputError, match=message):
        read_utterances(".")


@pytest.mark.parametrize(
    ("source", "end", "message"),
    [
        ("missing.wav", -1, "cannot read missing.wav"),
        ("nothing", -1, "nothing: empty"),
        ("header.wav", -1, "header.wav: empty"),
        ("wav.scp", -1, "cannot decode it as audio"),
        ("shorten.sph", -1, "sph2pipe"),
        ("nan.wav", -1, "include NaN"),
        ("zeros.wav", -1, "silent: every sample is the same"),
        ("hiss.wav", -1, "silent: none of its 98 frames is speech"),
        ("cat good.wav; exit 3 |", -1, "failed with status 3"),
        ("good.wav", 0.02, "too short for one frame"),
        ("good.wav", 2.1, "past the recording's end at 1.50 s"),
    ],
)
def test_a_bad_recording_is_named_and_fails_unless_skipping_is_allowed(run, tmp_path, source, end, message):
    zeros = np.zeros(16000, np.int16)
    data_folder(tmp_path, {"good": voice(), "zeros": zeros, "header": zeros[:0], "hiss": voice(3)[:16000] // 3})
    soundfile.write("nan.wav", np.full(16000, np.nan), 16000, "FLOAT")
    Path("nothing").touch()
    header = b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    Path("shorten.sph").write_bytes(header.ljust(2000))
    Path("wav.scp").write_text(f"first good.wav\nsecond {source}\n")
    Path("segments").write_text(f"fine first 0 -1\nodd second 0 {end}\n")

    error = run("compute-feats", "--norm=none", ".", "out.ark", ok=False).stderr
    assert error.startswith("compute-feats: error: odd: ") and message in error and error.count("\n") == 1
    assert not Path("out.ark").exists()

    warning, closing = run("compute-feats", "--norm=none", "--skip-bad", ".", "out.ark").stderr.splitlines()
    assert "skipped odd" in warning and message in warning and closing.endswith("1 utterances done, 1 skipped")
    assert list(table("out.ark")) == ["fine"]


def test_short_utterances_can_be_left_out_but_not_all_of_them(run, tmp_path):
    data_folder(tmp_path, {"short": voice(0.5), "long": voice(2)})
    assert "1 skipped" in run("compute-mfcc-feats", "--min-duration=1", ".", "out.ark").stderr
    error = run("compute-mfcc-feats", "--min-duration=3", ".", "out.ark", ok=False).stderr
    assert "all 2 utterances were skipped" in error
    assert list(table("out.ark")) == ["long"]


def test_a_second_list_does_not_drop_the_first(run):
    assert "given twice" in run("compute-mfcc-feats", "--segments=a", "--segments", "b", ".", "x.ark", ok=False).stderr


def test_truncating_to_more_columns_than_there_are_is_refused(run):
    Path("a.ark").write_text("u [\n 1 2\n 3 4 ]\n")
    assert "fewer than --truncate=3" in run("add-deltas", "--truncate=3", "a.ark", "b.ark", ok=False).stderr
