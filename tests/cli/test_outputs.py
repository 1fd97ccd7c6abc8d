"""No command destroys an input. The first tests find the commands and their files by the parameters' types."""

import os
import re
import subprocess
from itertools import product
from pathlib import Path

import click
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from speakerbox import read_vectors, write_vectors
from speakerbox.cli import speakerbox
from speakerbox.cli.parameters import DataFolder, Input, InputFolder, InputTable, Output, OutputFile, OutputTable

pytestmark = pytest.mark.usefixtures("in_tmp")

COMMANDS = {name: command for section in speakerbox.sections().values() for name, command in section.items()}
PRECIOUS = "precious.png"  # a name that plots may have too


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_parameter_that_names_a_file_says_so(name):
    def looks_like_one(param):
        return re.match(r"--write-|--report$", param.opts[0]) or re.fullmatch("FILE|TABLE|VECTORS", param.metavar or "")

    params = [p for p in COMMANDS[name].params if p.name != "config" and not isinstance(p.type, Input | Output)]
    plain = [p for p in params if p.type is click.STRING and (looks_like_one(p) or isinstance(p, click.Argument))]
    if any(isinstance(p.type, Output) for p in COMMANDS[name].params):
        assert not plain


def ways_to_read(kind):
    """Names that lead to the precious file, the most direct first."""
    if isinstance(kind, DataFolder):
        return [PRECIOUS, "data", "piped", "scp:data/wav.scp"]
    if isinstance(kind, InputTable):
        return [f"ark:{PRECIOUS}", "h5:link", "some.scp", "ark:cat ./prec* |", "scp:sort some.scp |", "npy:x.npy,link"]
    return [PRECIOUS, "link", os.path.abspath(PRECIOUS), f"sort <'{PRECIOUS}' |"]


def ways_to_write(kind):
    if isinstance(kind, OutputTable):
        return [f"ark:{PRECIOUS}", f"ark,scp:new.ark,{PRECIOUS}", "h5:link", f"ark:| gzip >{PRECIOUS}"]
    return [PRECIOUS, f"data/../{PRECIOUS}"]


def command_line(command, given):
    """With something harmless for each argument and required option that is not given."""
    words = []
    for param in command.params:
        if param in given:
            value = given[param]
        elif isinstance(param.type, click.Choice):
            value = str(param.type.choices[0])
        elif isinstance(param.type, Input | Output):
            value = f"ark:{param.name}" if isinstance(param.type, InputTable | OutputTable) else f"{param.name}.png"
        else:
            value = "2"
        if isinstance(param, click.Argument):
            words += [value] * max(param.nargs, 1)
        elif param in given or param.required:
            words.append(f"{param.opts[0]}={value}")
    return words


def of_type(command, cls):
    return [p for p in command.params if isinstance(p.type, cls) and not isinstance(p.type, InputFolder)]


@pytest.mark.parametrize("name", [name for name, c in COMMANDS.items() if of_type(c, OutputFile | OutputTable)])
def test_no_output_replaces_an_input_in_any_position(run, name):
    Path(PRECIOUS).write_bytes(b"\0 irreplaceable")
    Path("link").symlink_to(PRECIOUS)
    Path("some.scp").write_text(f"a other.ark:2\nb {PRECIOUS}:9[0:1]\n")
    for folder, line in ("data", PRECIOUS), ("piped", f"sox {PRECIOUS} -t wav - |"):
        Path(folder).mkdir()
        Path(folder, "wav.scp").write_text(f"a {line}\n")
    command, before, rng = COMMANDS[name], contents(), np.random.default_rng(0)
    for source, target in product(of_type(command, Input), of_type(command, OutputFile | OutputTable)):
        ways = list(product(ways_to_read(source.type), ways_to_write(target.type)))
        for read, written in [ways[0], *rng.permutation(ways[1:])[:4].tolist()]:
            stderr = run(name, *command_line(command, {source: read, target: written}), ok=False).stderr
            assert "also an input" in stderr or target.type.rewrites == source.name, (read, written)
            assert contents() == before
    for target in of_type(command, OutputFile | OutputTable):
        os.chmod(PRECIOUS, 0o444)
        words = command_line(command, {target: ways_to_write(target.type)[0]})
        assert "it is read-only" in run(name, *words, ok=False).stderr


@pytest.fixture
def tables(run):
    rng = np.random.default_rng(0)
    ids, x = list("abcdefgh"), rng.standard_normal((8, 3), np.float32)
    for spec in ("ark,scp:x.ark,x.scp", "y.ark", "y.h5", "y.npy", "y.npz"):
        write_vectors(spec, ids, x)
    os.mkdir("d")
    Path("d/some.scp").write_text("".join(Path("x.scp").read_text().splitlines(True)[:3]))
    Path("utt2spk").write_text("".join(f"{key} s\n" for key in ids))
    Path("a.conf").write_text("--quiet\n")
    np.savez("more.npz", ids=ids, data=x, speakers=ids)
    np.save("d/a.npy", x[0])
    np.save("d/b.npy", x[1])
    soundfile.write("a.wav", rng.uniform(-0.5, 0.5, 4000), 16000)
    Path("d/wav.scp").write_text("a a.wav\n")
    run("compute-mfcc-feats", "d", "ark,scp:m.ark,m.scp")
    return ids, x


@pytest.mark.parametrize(
    "line",
    [
        "copy-vector scp:d/some.scp ark:x.ark",
        "copy-vector scp:d/some.scp ark,scp:x.ark,d/some.scp",
        "copy-vector x.scp x.ark",
        "copy-vector x.ark ark,t:x.ark",
        "copy-vector --job=1/4 y.ark y.ark",
        "copy-vector --skip-bad y.ark y.ark",
        "whiten --skip-bad --train=x.ark y.ark y.ark",
        "copy-vector ark,p:y.ark y.ark",
        "copy-vector npy:y.npy,utt2spk npy:y.npy,utt2spk",
        "copy-vector more.npz more.npz",
        "copy-vector --job=1/2 d d/b.npy",
        "copy-vector y.npy ark:y.ids",
        "copy-vector --config=a.conf y.ark ark:a.conf",
        "compute-vad scp:m.scp ark:m.ark",
        "compute-mfcc-feats d ark,scp:new.ark,d/wav.scp",
        "compute-mfcc-feats d ark:a.wav",
    ],
)
def test_slips_that_would_lose_data(run, tables, line):
    before = contents()
    assert "also an input" in run(*line.split(), ok=False).stderr
    assert contents() == before


def test_a_model_does_not_replace_an_archive_that_was_meant_as_a_second_input(run, tables):
    before = contents()
    assert "it is an archive" in run("plda-self-train", "x.ark", "y.ark", ok=False).stderr
    assert contents() == before


@pytest.mark.parametrize("line", ["--job=1/99 x.scp x.ark", "x.ark ark,t:x.ark", "d/far.ark ark,t:d/far.ark"])
def test_an_archive_is_known_under_the_name_of_a_link(run, tables, line):
    Path("alias").symlink_to("x.ark")
    Path("d/far.ark").symlink_to("../x.ark")
    Path("d/some.scp").unlink()
    Path("x.scp").write_text(Path("x.scp").read_text().replace("x.ark", "alias"))
    before = contents()
    assert "also an input" in run("copy-vector", *line.split(), ok=False).stderr
    assert contents() == before


def test_an_scp_on_standard_input_is_followed_too(run, tables):
    before = contents()
    assert "also an input" in run("copy-vector", "scp:-", "x.ark", input=before[Path("d/some.scp")], ok=False).stderr
    result = subprocess.run("speakerbox copy-vector --job=1/2 - y.ark <y.ark", shell=True, capture_output=True)
    assert b"also an input" in result.stderr and contents() == before


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("y.ark", "ark,t:y.ark"),
        ("x.ark", "ark,t,scp:x.ark,x.scp"),
        ("x.scp", "ark,t,scp:x.ark,x.scp"),
        ("x.scp", "x.scp"),
        *((name, name) for name in ("y.h5", "y.npy", "y.npz")),
    ],
)
def test_a_whole_table_may_be_updated_in_place(run, tables, source, target):
    for _ in range(2):
        run("copy-vector", source, target)
    ids, x = read_vectors(source)
    assert ids == tables[0]
    assert_array_equal(x.round(4), tables[1].round(4))


def test_a_data_folder_may_get_new_features(run, tables):
    for _ in range(2):
        run("compute-mfcc-feats", "d", "ark,scp:d/feats.ark,d/feats.scp")
    assert Path("d/feats.ark").read_bytes() == Path("m.ark").read_bytes()


def test_the_last_of_several_inputs_is_not_taken_for_a_forgotten_output(run, tables):
    run("ubm-init", "--num-gauss=2", "m.ark", "0.h5")
    for name in ("acc.1.h5", "acc.2.h5"):
        run("ubm-acc-stats", "0.h5", "m.ark", name)
    before = contents()
    assert "name the output last" in run("ubm-update", "0.h5", "acc.1.h5", "acc.2.h5", ok=False).stderr
    assert contents() == before
    run("ubm-update", "0.h5", "acc.1.h5", "0.h5")


def test_skipped_merge_keeps_the_last_job_s_list(run, tables):
    Path("d/wav.scp").write_text("a a.wav\nb a.wav\nc a.wav\n")
    Path("bad.9").write_text("a silent\n")
    Path("bad.10").write_text("b empty\n")
    assert "name the output last" in run("skipped-merge", "d", "bad.9", "bad.10", ok=False).stderr
    for _ in range(2):
        run("skipped-merge", "d", "bad.9", "bad.10", "bad")
    assert Path("bad").read_text() == "a silent\nb empty\n"


def test_paste_feats_keeps_a_last_input_but_replaces_its_own_output(run, tables):
    for name in ("n.ark", "third.ark"):
        run("copy-feats", "m.ark", name)
    before = contents()
    assert "name the output last" in run("paste-feats", "m.ark", "n.ark", "third.ark", ok=False).stderr
    assert "name the output last" in run("paste-feats", "n.ark", "third.ark", "m.scp", ok=False).stderr
    assert contents() == before
    run("paste-feats", "m.ark", "n.ark", "out.ark")
    run("paste-feats", "m.ark", "n.ark", "third.ark", "out.ark")
    run("paste-feats", "n.ark", "third.ark", "n.ark")
