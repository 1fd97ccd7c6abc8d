import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("recipes/*/README.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def output(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def work(run, tmp_path):
    run("simulate", "--dim=30", "--dev-vectors=600", "--dev-speakers=60", "--eval-vectors=600", tmp_path / "corpus")
    return tmp_path


def test_the_readmes_example(run, work):
    (example,) = [block for block in blocks("README.md", "sh") if "plda-self-train" in block]
    (work / "corpus/dev.ark").rename(work / "unlabelled.ark")
    (work / "corpus/eval.ark").rename(work / "test.ark")
    run("trials-all-pairs", work / "corpus/eval.utt2spk", work / "trials")
    assert 0 < float(output("bash", "-ec", example, cwd=work)) < 10


def test_the_api_example(work):
    eer, cost = map(float, output(sys.executable, "-c", *blocks("docs/api.md", "python"), cwd=work).split())
    assert 0 < eer < 0.1
    assert 0 < cost < 1


def test_the_command_reference_is_current():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert output(sys.executable, "docs/make_commands.py", cwd=ROOT) == page, "see the page's first lines"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text("utf-8"))):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
