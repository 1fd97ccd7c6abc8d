import logging
import os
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
