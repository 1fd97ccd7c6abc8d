import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from speakerbox.cli import speakerbox

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Recipes and pipes find the commands of the environment under test.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["SPEAKERBOX_NO_VENV"] = "1"


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run `speakerbox ARGS` in this process and return click's result (.stdout, .stderr, .exit_code).

    The command must succeed, or with `ok=False` must fail without a traceback.
    """

    def invoke(*args, ok=True, input=None):
        result = CliRunner().invoke(speakerbox, [str(arg) for arg in args], input=input, catch_exceptions=False)
        logging.getLogger("speakerbox").handlers.clear()
        assert (result.exit_code == 0) == ok, result.stderr
        return result

    return invoke


@pytest.fixture(scope="session")
def small_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in [
            "simulate --dim=12 --dev-vectors=200 --dev-speakers=40 --eval-vectors=20 --eval-speakers=5 .",
            "trials-all-pairs eval.utt2spk key",
            "whiten --train=dev.ark --write-transform=white.h5",
            "plda-train dev.ark dev.utt2spk plda.h5",
            "similarity-init --preset=paper dev.ark similarity.h5",
            "cosine-score eval.ark eval.ark key scores",
        ]:
            assert CliRunner().invoke(speakerbox, line.split()).exit_code == 0
    return folder


@pytest.fixture
def in_small_corpus(small_corpus, tmp_path, monkeypatch):
    """Work in a copy of a small simulated corpus, with a key, a transform, a model, a similarity and scores."""
    monkeypatch.chdir(shutil.copytree(small_corpus, tmp_path / "copy"))


@pytest.fixture(scope="session")
def shared():
    """Real data that is not ours to ship: SPEAKERBOX_SHARED, or `shared` beside the checkout."""
    path = Path(os.environ.get("SPEAKERBOX_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (path / "data").is_dir():
        pytest.skip("no real data: set SPEAKERBOX_SHARED")
    return path


@pytest.fixture(scope="session")
def kaldi():
    """The folder of Kaldi's programs."""
    path = Path(os.environ.get("KALDI_BIN", ""))
    if not (path / "ivector-plda-scoring").is_file():
        pytest.skip("no Kaldi: set KALDI_BIN to the folder of its programs")
    return path
