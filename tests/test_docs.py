import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import speakerbox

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


def test_the_tutorial(tmp_path):
    text = output("bash", "-eo", "pipefail", "-c", "".join(blocks("docs/tutorial.md", "sh")), cwd=tmp_path)

    def row(system):
        return [float(cell) for cell in re.search(rf"^\| {system} +\|(.*)\|$", text, re.M)[1].split("|")]

    assert row("PLDA")[0] < 0.6 * row("cosine")[0]
    assert row("calibrated")[0] == row("raw")[0]
    assert row("calibrated")[-2] < row("raw")[-2]  # Cllr
    bayes, unlabelled = (list(map(float, rates)) for rates in re.findall(r"alarms (.*)%, misses (.*)%", text))
    assert 0.95 * bayes[0] + 0.05 * bayes[1] < 2  # rejecting everything would cost 5
    assert 0.5 < unlabelled[0] < 2


def test_training_in_jobs_equals_one_command(run, work):
    (work / "corpus/dev.ark").rename(work / "dev.ark")
    (chain,) = blocks("docs/jobs.md", "bash")
    output("bash", "-ec", chain, cwd=work)
    run("plda-self-train", f"--write-labels={work}/whole", work / "dev.ark", work / "whole.h5")
    assert (work / "utt2spk").read_text() == (work / "whole").read_text()


def test_the_api_examples(work):
    speakers, eer = output(sys.executable, "-c", "".join(blocks("docs/api.md", "python")), cwd=work).split()
    assert 40 < int(speakers) < 90
    assert 0 < float(eer) < 0.1


def test_the_api_page_has_every_public_name():
    named = re.findall(r"`(\w+)[`(]", (ROOT / "docs/api.md").read_text(encoding="utf-8"))
    assert set(speakerbox.__all__) - set(named) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_pages_import_public_names_only(page):
    used = set()
    for node in (node for block in blocks(page, "python") for node in ast.walk(ast.parse(block))):
        if isinstance(node, ast.Import):
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("sb", "speakerbox"):
            used.add(f"speakerbox.{node.attr}")
    public = {f"speakerbox.{name}" for name in dir(speakerbox)}
    assert {name for name in used if name.startswith("speakerbox.")} - public == set()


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
