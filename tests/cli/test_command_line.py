import subprocess
import sys

import click
import pytest

import speakerbox
from speakerbox.cli import speakerbox as group

COMMANDS = group.list_commands(click.Context(group))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_of_the_command(run, name):
    assert name in run(name, "--help").stdout.partition("Example:")[2]


def test_help_lists_each_command_once_with_its_whole_summary_and_the_main_job_first(run):
    text = run("--help").stdout
    assert text.split("The main job:")[1].split()[0] == "plda-self-train"
    assert text.index("Scoring and search:") < text.index("What recipes call:") < text.index("  launch ")
    listed = [(name, command) for commands in group.sections().values() for name, command in commands.items()]
    assert sorted(name for name, _ in listed) == COMMANDS
    for name, command in listed:
        assert "".join((name + command.help.partition("\n\n")[0]).split()) in "".join(text.split())


def test_verbose_logs_the_files_and_the_cost(run, in_small_corpus):
    line = "copy-vector", "dev.ark", "out.ark"
    assert run(*line, "--verbose=0").stderr == "copy-vector: copied 200 vectors\n"
    assert "copy-vector dev.ark out.ark --print-args" in run(*line, "--print-args").stderr
    log = run(*line, "--verbose=2").stderr
    assert all(words in log for words in ("reading dev.ark", "wrote out.ark", " GB on "))


def test_help_loads_no_numerical_library():
    program = "import sys, speakerbox.cli as c\ntry: c.main(['--help'])\nfinally: print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr.split()
    assert not {"numpy", "numba", "h5py", "scipy", "matplotlib"} & set(loaded)


@pytest.mark.parametrize(
    "name", ["extract-ivectors", "whiten", "ap-cluster", "plda-train", "plda-score", "compute-eer"]
)
def test_the_main_commands_are_executables(name):
    assert f"speakerbox {name}" in subprocess.run([name, "--help"], capture_output=True, text=True, check=True).stdout


def test_options_in_kaldis_style(run, tmp_path):
    config = tmp_path / "a.conf"
    config.write_bytes(
        "\ufeff# sizes\r\n--DIM=7  # small\r\n\r\n--dev_vectors = 30\r\n--dev-speakers=9\r\n--quiet\r\n".encode()
    )
    kaldis = "--print-args=false", "--verbose=2"
    run("simulate", "--dev-vectors", "20", f"--config={config}", "--eval-vectors=300", *kaldis, tmp_path)
    assert speakerbox.read_vectors(str(tmp_path / "dev.ark")).data.shape == (20, 7)

    config.write_text(f"--quiet\n--train={tmp_path}/dev.ark\n")
    whiten = ("whiten", "--config", config, tmp_path / "dev.ark", tmp_path / "white.ark")
    assert not run(*whiten).stderr
    assert "wrote 20 vectors" in run(*whiten, "--quiet=false").stderr


@pytest.mark.parametrize("line", ["--dimension=7", "dim=7", "--dim"])
def test_a_bad_options_file_is_named_by_line(run, tmp_path, line):
    (tmp_path / "a.conf").write_text(f"--seed=1\n{line}\n")
    assert (
        "a.conf:2: expected --name=value" in run("simulate", "--config", tmp_path / "a.conf", tmp_path, ok=False).stderr
    )


def test_every_public_name_exists():
    assert all(callable(getattr(speakerbox, name)) for name in speakerbox.__all__)
