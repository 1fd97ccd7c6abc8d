"""The readers of LDC's layouts, against the generated miniature and against small tables written out here."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.corpora.sre10.discs import Disc, corpus_of, read_table
from speakerbox.corpora.sre10.miniature import write_miniature
from speakerbox.corpora.sre10.sphere import read_sphere
from speakerbox.corpora.sre10.training import read_speaker_list, training_sides
from speakerbox.corpora.sre10.voices import Voice
from speakerbox.io.audio.datadir import clips, read_utterances
from speakerbox.io.lists.text import read_map
from speakerbox.io.tables.access import read_matrices
from speakerbox.runtime.errors import InputError

KEY = "LDC2017S06/data/eval/keys/core-core.trialkey.csv"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Each voice is a tone whose frequency tells who it is. Even numbers are women."""
    tone = [3000 * np.sin(2 * np.pi * (10 + n) * np.arange(200) / 200) for n in range(40)]
    root = tmp_path_factory.mktemp("discs")
    write_miniature(root, [Voice(1000 + n, "fm"[n % 2], [tone[n]] * 4) for n in range(40)], "tones")
    return root


@pytest.fixture
def corpus(original, tmp_path):
    return shutil.copytree(original, tmp_path / "my discs")


def heard(folder):
    """Who speaks in each utterance, by its audio. Silent ones are left out."""
    audio = {clip.utterance.key: clip.read()[0] for clip in clips(read_utterances(str(folder)))}
    return {key: np.abs(np.fft.rfft(samples)).argmax() - 10 for key, samples in audio.items() if samples.any()}


def prepared(run, corpus, *options):
    data = corpus.parent / "data"
    run("sre10-prepare", "--corpus", corpus, *options, data)
    return {str(path.relative_to(data)): path.read_text() for path in data.rglob("*") if path.is_file()}


def disc(root, files):
    """Text files, and for each number a SPHERE file with that many channels."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            soundfile.write(root / name, np.zeros((80, content)), 8000, "ULAW", format="NIST")
        else:
            (root / name).write_text(content)
    return Disc([root])


@pytest.mark.parametrize(
    ("options", "parities"),
    [([], {0}), (["--gender=male", "--extended"], {1}), (["--gender=pooled", "--condition=6"], {0, 1})],
)
def test_labels_and_trials_agree_with_the_audio(run, corpus, options, parities):
    files = prepared(run, corpus, *options)
    data = corpus.parent / "data"
    dev, enroll, test = (heard(data / name) for name in ("dev", "enroll", "test"))
    speakers = read_map(data / "dev/utt2spk")
    assert {utt: int(speakers[utt][-4:]) - 1000 for utt in dev} == dev
    assert len(speakers) - len(dev) == len(parities)  # the silent sides
    assert {voice % 2 for voice in dev.values()} == {voice % 2 for voice in test.values()} == parities
    models = {model: enroll[utt] for utt, model in read_map(data / "enroll/utt2spk").items()}
    trials = [line.split() for line in files["trials"].splitlines()]
    assert {label for *_, label in trials} == {"target", "nontarget"}
    assert all((models[model] == test[segment]) == (label == "target") for model, segment, label in trials)


def test_only_scored_trials_of_the_condition_and_only_telephone_sides_count(run, corpus):
    files = prepared(run, corpus, "--gender=pooled")
    rows = [line.split(",") for line in (corpus / KEY).read_text().splitlines()[1:]]
    wanted = [f"{r[0]} {r[1]}_{r[2].upper()} {r[3]}" for r in rows if r[4] == r[9] == "Y"]
    assert files["trials"].splitlines() == wanted
    assert len(wanted) < len(rows)
    assert len(files["dev/wav.scp"].splitlines()) == 24 * 4 + 2  # two are silent; a microphone copy would add more


def test_without_the_speaker_list_the_discs_own_lists_give_the_sides(run, corpus):
    def sources(files):
        return {line.split(None, 1)[1] for line in files["dev/wav.scp"].splitlines()}

    before = prepared(run, corpus, "--gender=pooled")
    (corpus / "speaker_list").unlink()
    after = prepared(run, corpus, "--gender=pooled")
    assert sources(after) < sources(before)
    assert "| sre05 | 12 | 0 |" in after["corpora.md"]
    assert "| swb2-phase2 | 16 | 16 |" in after["corpora.md"]


def test_broken_training_files_are_counted_and_listed_up_to_a_share(run, corpus):
    data = corpus.parent / "data"
    stderr = run("sre10-prepare", "--corpus", corpus, "--max-bad-share=0.03", data, ok=False).stderr
    assert "2 of 51 training sides are in empty or broken files, more than" in stderr
    assert not data.exists()
    assert "2 of 51 training sides" in run("sre10-prepare", "--corpus", corpus, data).stderr
    skipped = read_map(data / "skipped.txt", rest=True)
    assert [cause.split(": ")[1] for cause in skipped.values()] == ["empty", "truncated"]
    assert not skipped.keys() & read_map(data / "dev/utt2spk").keys()


@pytest.mark.parametrize(("size", "message"), [(0, "empty"), (5, "no NIST SPHERE header"), (1100, "truncated")])
def test_broken_trial_audio_is_an_error(run, corpus, size, message):
    for path in corpus.glob("LDC2017S06/**/*.sph"):
        os.truncate(path, size)
    result = run("sre10-prepare", "--corpus", corpus, "--max-bad-share=1", corpus.parent / "data", ok=False)
    assert f".sph: {message}" in result.stderr


def test_a_failed_write_leaves_the_earlier_folders_as_they_were(run, corpus):
    prepared(run, corpus)
    data = corpus.parent / "data"
    (data / "trials").unlink()
    (data / "trials").mkdir()
    before = {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
    run("sre10-prepare", "--corpus", corpus, "--gender=male", data, ok=False)
    assert {path: path.read_bytes() for path in data.rglob("*") if path.is_file()} == before


@pytest.mark.skipif("KALDI_ROOT" not in os.environ, reason="no Kaldi scripts: set KALDI_ROOT")
@pytest.mark.parametrize("labelled", [True, False])
def test_kaldis_validator_accepts_the_folders(run, corpus, labelled):
    if not labelled:
        (corpus / "speaker_list").unlink()
    prepared(run, corpus, "--gender=pooled", "--extended")
    for name in ("dev", "enroll", "test"):
        (corpus.parent / name).symlink_to(corpus.parent / "data" / name)
        command = ["bash", "utils/validate_data_dir.sh", "--no-feats", "--no-text", corpus.parent / name]
        output = subprocess.check_output(command, cwd=Path(os.environ["KALDI_ROOT"], "egs/wsj/s5"), text=True)
        assert "Successfully validated" in output


def test_kaldi_computes_our_features_from_the_folders(run, corpus, kaldi, in_tmp):
    lines = prepared(run, corpus)["test/wav.scp"].splitlines(keepends=True)
    Path("wav.scp").write_text("".join(next(line for line in lines if f"_{side} " in line) for side in "AB"))
    options = ["--sample-frequency=8000", "--dither=0", "scp:wav.scp"]
    subprocess.run([kaldi / "compute-mfcc-feats", *options, "ark:theirs.ark"], check=True)
    run("compute-mfcc-feats", *options, "ark:ours.ark")
    ours, theirs = (np.stack([x for _, x in read_matrices(f"ark:{name}.ark")]) for name in ("ours", "theirs"))
    assert len(theirs) == 2
    np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_tables_as_windows_saves_them_and_other_locations(run, corpus):
    before = prepared(run, corpus)
    for path in corpus.rglob("*"):
        if path.suffix in (".tbl", ".trn", ".ndx", ".csv", ".key") or path.name == "speaker_list":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    (corpus / KEY).write_bytes((corpus / KEY).read_bytes().replace(b",", b";"))
    (corpus / "LDC98S75/loop").symlink_to(corpus / "LDC98S75")
    assert prepared(run, corpus, f"--location=sre10={corpus}/LDC2017S06/data/eval") == before


def test_a_missing_training_corpus_is_reported_and_left_out(run, corpus):
    shutil.rmtree(corpus / "LDC99S79")
    assert "swb2-phase2 (LDC99S79)" in run("sre10-prepare", "--corpus", corpus, corpus.parent / "data").stderr
    assert "| swb2-phase2 | missing, left out |" in (corpus.parent / "data/corpora.md").read_text()


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        (KEY, "30001,tzzzz,c,target,Y,N,N,N,N,Y,N,N,N,N", "expected a or b in column 3"),
        (KEY, "30001,tzzzz,a,target,Y,N,N", "in column 10"),
        (KEY, "30001,tzzzz,a,target,Y,N,N,N,N,Y,N,N,N,N", "segment tzzzz_A is not in"),
        ("LDC2017S06/data/eval/train/core.trn", "30001 f phonecall/tel/tzzzz.sph:A", "listed twice"),
        ("LDC2002S06/DISC1/docs/callstat.tbl", "1,2,3,4,M,F,5", "in column 7"),
        ("LDC99S79/DISC1/doc/callinfo.tbl", "sw_1,970101,9999,A", "9999 is not in callstat.tbl"),
        ("speaker_list", "1 f sre1999 abcd A", "in column 3"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(run, corpus, name, line, message):
    text = (corpus / name).read_text() + line + "\n"
    (corpus / name).write_text(text)
    stderr = run("sre10-prepare", "--corpus", corpus, corpus.parent / "data", ok=False).stderr
    assert f"{name}, line {len(text.splitlines())}: " in stderr
    assert message in stderr
    assert not (corpus.parent / "data").exists()


def test_missing_trial_audio_is_an_error(run, corpus):
    shutil.rmtree(corpus / "LDC2017S06/data/eval/data/phonecall")
    assert "there is no data/phonecall" in run("sre10-prepare", "--corpus", corpus, corpus / "data", ok=False).stderr


def test_the_openslr_keys_and_summed_and_microphone_files(tmp_path):
    key = "# segment ...\nxaaa E c1 B 1s 5001 F 300\nxaab E c2 X1 1c 5001 F 300\nxaab E c2 X2 1c 5002 M 300\n"
    sre04 = disc(tmp_path / "04", {"sre04_key-v2.txt": key, "test/XAAA.SPH": 1, "test/xaab.sph": 1})
    assert [side[:3] for side in training_sides("sre04", sre04)] == [("sre-5001-sre04-xaaa_A", "sre-5001", "f")]

    key = "".join(f"M1 {name} x x b x x x m\n" for name in ("jaaa", "jaab", "jaac", "jaad", "gone", "xxxx"))
    key += "M1 jaae x x x1 x x x m\nM1 jaae x x - x x x m\nM1 jaae x x a x x x ?\n"
    files = {"sre05-key-v7b.txt": key, "speech/jaaa.sph": 2, "speech/jaab.sph": 1, "1convmic/jaac.sph": 2}
    files |= {"trials/1conv4w-1convmic.ndx": "M1 m jaad b\n", "speech/jaad.sph": 2, "speech/jaae.sph": 2}
    sre05 = disc(tmp_path / "05", files)
    assert [side[:3] for side in training_sides("sre05", sre05)] == [("sre05-jaaa_B", "sre05-jaaa_B", "m")]
    (tmp_path / "list").write_text("7 m sre2005 jaaa B\n8 f sre2006 jaaa A\n")
    assert [side.speaker for side in training_sides("sre05", sre05, read_speaker_list(tmp_path / "list")["sre05"])] == [
        "sre-7"
    ]


@pytest.mark.parametrize(
    ("field", "microphone"),
    [
        ("channel_type -s3 mic", True),
        ("source -s20 Auxiliary Microphone", True),
        ("channels -s8 tel,mic3", True),
        ("telephone_line -s2 no", True),
        ("microphone -s3 yes", True),
        ("channel_type -s9 telephone", False),
        ("microphone_type -s7 Headset", False),
        ("microphone -s2 no", False),
        ("segment -s4 jmic", False),
        ("site -s8 Michigan", False),
    ],
)
def test_the_header_tells_microphone_from_telephone(tmp_path, field, microphone):
    (tmp_path / "a.sph").write_text(f"NIST_1A\n   1024\nchannel_count -i 2\n{field}\nend_head\n".ljust(2000))
    assert read_sphere(tmp_path / "a.sph").microphone == microphone


def test_shorten_goes_through_sph2pipe(tmp_path, monkeypatch):
    header = "NIST_1A\n   1024\nchannel_count -i 2\nsample_coding -s26 ulaw,embedded-shorten-v2.00\nend_head\n"
    swb = disc(tmp_path / "a b", {"docs/callstat.tbl": "1,0,0,11,12,M,F\n", "sw_1.sph": header.ljust(2000)})
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="put LDC's sph2pipe on PATH"):
        training_sides("swb2-phase3", swb)
    (tmp_path / "sph2pipe").touch(0o755)
    assert training_sides("swb2-phase3", swb)[1].source == f"sph2pipe -f wav -p -c 2 '{tmp_path}/a b/sw_1.sph' |"


def test_folder_names():
    names = ["2008_nist_sre_te_LDC2011S08", "SRE2010", "swbd2_phase3", "sre04", "LDC2001S13", "sre16"]
    assert list(map(corpus_of, names)) == ["sre08", "sre10", "swb2-phase3", "sre04", None, None]


@given(st.lists(st.lists(st.text("aZ.:é").map("7{}".format), min_size=1), min_size=1), st.booleans())
def test_tables_round_trip(tmp_path_factory, rows, header):
    path = tmp_path_factory.mktemp("table") / "table"
    path.write_text("".join(",".join(row) + "\n" for row in [["model", "side"]] * header + rows), encoding="utf-8")
    assert [row.fields for row in read_table(path, ",")] == rows
