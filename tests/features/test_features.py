"""The arithmetic of features, against direct formulas and against Kaldi."""

import subprocess
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sounds import assert_same_tables, data_folder, table, voice

from speakerbox.cli.features import compute_feats
from speakerbox.features import mfcc, normalise
from speakerbox.features.mfcc import Mfcc, MfccOptions
from speakerbox.features.normalise import CmnOptions, DeltaOptions, add_deltas, subtract_sliding_mean
from speakerbox.features.spectrum import FilterBank
from speakerbox.features.vad import VadOptions, energy_vad, span_vad
from speakerbox.features.warp import warp

CONF = Path(__file__).parents[2] / "conf"


def frames_of(count, dim=3):
    return np.random.default_rng(count).normal(5, 3, (count, dim)).astype(np.float32)


@given(st.integers(2, 300), st.integers(1, 320), st.integers(0, 60), st.integers(1, 700), st.booleans())
def test_filter_bank_equals_an_fft_of_each_frame(length, shift, padding, frames, remove_dc):
    rng, size = np.random.default_rng(length), length + length % 2 + 2 * padding
    window, filters = rng.random(length), rng.random((4, size // 2 + 1))
    bank = FilterBank(window, shift, filters, 0.9, remove_dc)
    signal = rng.normal(1, 1, bank.span(frames)).astype(np.float32)
    x = np.array([signal[t * shift :][:length] for t in range(frames)], float)
    x -= remove_dc * x.mean(axis=1, keepdims=True)
    power = abs(np.fft.rfft((x - 0.9 * np.hstack([x[:, :1], x[:, :-1]])) * window, size)) ** 2
    filtered, energy = bank.energies(signal, frames)
    np.testing.assert_allclose(filtered.T, power @ filters.T, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(energy, (x**2).sum(axis=1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("seconds", "snip"), [(0.01, False), (0.025, True), (1, True), (22, False)])
def test_mfccs_match_kaldi_native_fbank(seconds, snip):
    peer = pytest.importorskip("kaldi_native_fbank")
    samples, options = voice(seconds), peer.MfccOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, snip
    online = peer.OnlineMfcc(options)
    online.accept_waveform(16000, samples.tolist())
    online.input_finished()
    expected = [online.get_frame(t) for t in range(online.num_frames_ready)]
    np.testing.assert_allclose(Mfcc(MfccOptions(dither=0, snip_edges=snip))(samples), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (16000, ""),
        (16000, f"--config={CONF / 'mfcc-16k.conf'}"),
        (8000, f"--config={CONF / 'mfcc-8k.conf'} --snip-edges=false"),
        (16000, "--use-energy=false --htk-compat --num-mel-bins=40 --num-ceps=40 --low-freq=40 --high-freq=-200"),
        (16000, "--raw-energy=false --window-type=hanning --round-to-power-of-two=false --cepstral-lifter=0"),
        (16000, "--window-type=blackman --blackman-coeff=0.4 --remove-dc-offset=false --energy-floor=1e5 --htk-compat"),
        (16000, "--window-type=sine --preemphasis-coefficient=0 --frame-length=20 --frame-shift=30 --snip-edges=false"),
        (22050, "--sample-frequency=22050 --window-type=rectangular --subtract-mean"),
        (44100, "--sample-frequency=44100 --frame-length=30"),
    ],
)
def test_mfccs_match_kaldi(run, kaldi, tmp_path, rate, options):
    gap = np.r_[voice(0.5, rate) + 300, np.zeros(rate // 5, np.int16)]
    data = data_folder(tmp_path, {"plain": voice(1, rate), "offset-then-zeros": gap}, rate)
    args = [*options.split(), "--dither=0", f"scp:{data}/wav.scp"]
    run("compute-mfcc-feats", *args, f"ark:{tmp_path}/ours")
    subprocess.run([kaldi / "compute-mfcc-feats", *args, f"ark:{tmp_path}/kaldi"], check=True, capture_output=True)
    assert_same_tables(f"ark:{tmp_path}/ours", f"ark:{tmp_path}/kaldi", atol=5e-3)


@pytest.mark.parametrize(
    "command",
    [
        "add-deltas",
        "add-deltas --delta-order=3 --delta-window=3 --truncate=5",
        "apply-cmvn-sliding --cmn-window=60 --min-cmn-window=25",
        "apply-cmvn-sliding --center=true --cmn-window=51 --norm-vars=true",
        "compute-vad",
        "compute-vad --vad-frames-context=2 --vad-energy-threshold=5.5 --vad-proportion-threshold=0.6",
    ],
)
def test_commands_match_kaldi_on_its_compressed_features(run, kaldi, tmp_path, command):
    data = data_folder(tmp_path, {"long": voice(3), "short": voice(0.2)})
    name, *options = command.split()
    script = f"""./compute-mfcc-feats scp:{data}/wav.scp ark:- | ./copy-feats --compress ark:- ark:{data}/in
                 ./{command} ark:{data}/in ark:{data}/kaldi"""
    subprocess.run(script, shell=True, cwd=kaldi, check=True, capture_output=True)
    run(name, *options, f"ark:{data}/in", f"ark:{data}/ours")
    assert_same_tables(f"ark:{data}/ours", f"ark:{data}/kaldi", atol=1e-4)


def test_options_and_dataclasses_have_the_same_defaults():
    defaults = {option.name: option.default for option in compute_feats.main.params}
    for cls in (MfccOptions, VadOptions, DeltaOptions, CmnOptions):
        assert {field.name: defaults[field.name] for field in fields(cls)} == vars(cls())


def test_dither_is_white_gaussian_noise_that_repeats_only_with_the_audio():
    first, again, other = np.zeros((3, 300_000), np.float32)
    other[0] = 1
    for signal in (first, again, other):
        mfcc._dither(signal, 2)
    np.testing.assert_array_equal(first, again)
    assert scipy.stats.kstest(first[:20_000] / 2, "norm").pvalue > 0.001
    assert abs(np.corrcoef([first[1:], first[:-1], other[1:]]) - np.eye(3)).max() < 0.01
    silence = Mfcc(MfccOptions())(np.zeros(16000 * 30))
    assert len(np.unique(silence, axis=0)) == len(silence)
    assert silence[:, 0].mean() == pytest.approx(np.log(399), abs=0.02)


@given(st.integers(1, 30), st.integers(1, 4))
def test_first_derivative_is_the_slope_of_a_fitted_line(count, window):
    x, offsets = frames_of(count), np.arange(-window, window + 1)
    slopes = [np.polyfit(offsets, x[np.clip(t + offsets, 0, count - 1)], 1)[0] for t in range(count)]
    np.testing.assert_allclose(add_deltas(x, DeltaOptions(1, window)), np.hstack([x, slopes]), atol=1e-5)


def test_second_derivative_of_a_parabola():
    x = np.arange(20.0)[:, None] ** 2
    np.testing.assert_allclose(add_deltas(x, DeltaOptions(2, 2))[4:-4, 2], 2, atol=1e-4)


@pytest.mark.parametrize("center", [False, True])
@given(count=st.integers(1, 80), window=st.integers(1, 40), least=st.integers(1, 50), norm_vars=st.booleans())
def test_sliding_mean_equals_the_direct_formula(center, count, window, least, norm_vars):
    x, expected = frames_of(count), []
    for t in range(count):
        start = max(0, t - (window // 2 if center else window))
        stop = start + window if center else max(t + 1, least)
        frames = x[max(0, start - max(0, stop - count)) : stop].astype(float)
        expected.append((x[t] - frames.mean(axis=0)) / (np.maximum(frames.std(axis=0), 1e-5) if norm_vars else 1))
    keep = x[:, 0] > 4
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(normalise, "CHUNK_FRAMES", 23)
        ours = subtract_sliding_mean(x, CmnOptions(window, least, center, norm_vars), keep)
    np.testing.assert_allclose(ours, np.array(expected)[keep], atol=1e-3)


@given(st.integers(1, 60) | st.just(2200), st.integers(2, 70))
def test_warping_gives_the_normal_quantile_of_each_rank(count, window):
    x, width = frames_of(count).round(), min(window, count)  # rounding makes ties
    starts = np.clip(np.arange(count) - width // 2, 0, count - width)
    windows = x[starts[:, None] + np.arange(width)]
    ranks = scipy.stats.rankdata(windows, axis=1)[np.arange(count), np.arange(count) - starts]
    np.testing.assert_allclose(warp(x, window), scipy.stats.norm.ppf((ranks - 0.5) / width), atol=1e-6)


def test_energy_vad_by_hand():
    energy = np.array([0, 0, 20, 0, 20, 20, 20, 0.0])  # the threshold is 5 + 10 / 2
    assert energy_vad(energy, VadOptions()).tolist() == [0, 0, 1, 0, 1, 1, 1, 0]
    assert energy_vad(energy, VadOptions(vad_frames_context=2)).tolist() == [0, 0, 0, 1, 1, 1, 1, 1]


def test_spans_may_overlap_and_overshoot():
    spans = np.array([[-1, 0.01], [0.03, 0.05], [0.04, 0.05], [0.07, 9]])
    assert span_vad(spans, 8, 0.01).tolist() == [1, 0, 0, 1, 1, 0, 0, 1]


@pytest.mark.parametrize("norm", ["cmn", "warp", "none"])
def test_one_pass_equals_the_chain_of_commands(run, tmp_path, monkeypatch, norm):
    monkeypatch.chdir(data_folder(tmp_path, {"a": voice(), "b": voice(2, seed=1)}))
    run("compute-feats", f"--norm={norm}", ".", "fused.ark")
    run("compute-mfcc-feats", "wav.scp", "mfcc.ark")
    run("compute-vad", "mfcc.ark", "vad.ark")
    run("add-deltas", "mfcc.ark", "x.ark")
    if norm == "cmn":
        run("apply-cmvn-sliding", "x.ark", "x.ark")
    run("select-voiced-frames", "x.ark", "vad.ark", "x.ark")
    if norm == "warp":
        run("warp-feats", "x.ark", "x.ark")
    assert_same_tables("fused.ark", "x.ark")
    assert table("fused.ark")["a"].shape == (pytest.approx(52, abs=2), 39)  # the loud third


def test_features_depend_on_neither_jobs_nor_threads_nor_names(run, tmp_path, monkeypatch):
    monkeypatch.chdir(data_folder(tmp_path, {"1_2": voice(), "13_1": voice(seed=1), "1_4": voice()}))
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    run("compute-feats", "--norm=cmn", ".", "whole.ark")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for job in range(1, 9):
        run("compute-feats", "--norm=cmn", f"--job={job}/8", ".", f"{job}.ark")
    assert b"".join(Path(f"{job}.ark").read_bytes() for job in range(1, 9)) == Path("whole.ark").read_bytes()
    np.testing.assert_array_equal(table("whole.ark")["1_2"], table("whole.ark")["1_4"])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--num-ceps=30", "30 cepstra need as many mel bins"),
        ("--high-freq=9000", "<= 8000 Hz"),
        ("--num-mel-bins=400", "leave a filter empty"),
        ("--frame-length=0.025", "are milliseconds"),
        ("--dither=inf", "expected a number"),
        ("--vad=phones", "go together"),
        ("--tandem=pca.h5", "--posteriors goes with"),
        ("--subtract-mean", "removes the level"),
        ("--norm=cmn --warp-window=99", "--warp-window does nothing with --norm=cmn"),
        ("--cmn-window=300", "--cmn-window does nothing with --norm=warp"),
        ("--delta-order=0 --delta-window=3", "does nothing with --delta-order=0"),
        ("--vad=none --vad-energy-threshold=4", "does nothing with --vad=none"),
        ("--non-speech=sil", "does nothing with --vad=energy"),
        ("--blackman-coeff=0.4", "does nothing with --window-type=povey"),
        ("--use-energy=false --energy-floor=1", "does nothing with --use-energy=false"),
        ("--vad-proportion-threshold=0.2", "does nothing with --vad-frames-context=0"),
        ("--norm=cmn --center --min-cmn-window=9", "does nothing with --center=true"),
        ("--channel=0 --downmix", "does nothing with --channel"),
        ("--skip-bad=false --max-bad-share=0.1", "does nothing with --skip-bad=false"),
    ],
)
def test_bad_options_are_named(run, tmp_path, option, message):
    data_folder(tmp_path, {"a": voice()})
    assert message in run("compute-feats", *option.split(), tmp_path, tmp_path / "out.ark", ok=False).stderr
