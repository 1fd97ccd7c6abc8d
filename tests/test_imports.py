"""Imports point down the list of packages in docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import speakerbox

PACKAGE = Path(speakerbox.__file__).parent
ORDER = "cli workflows corpora launcher io selftrain ehu scoring plda clustering vectors features ivectors evaluation runtime".split()  # noqa: E501, SIM905
LIBRARY_HOMES = {"click": "cli", "h5py": "io", "kaldiio": "io", "polars": "io"}


def imports(path):
    """The dotted names that a module imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def allowed(part, name):
    top, *inner = name.split(".")
    if top != "speakerbox":
        return LIBRARY_HOMES.get(top, part) == part
    if name == "speakerbox.__version__":
        return True
    private = inner[-1:] if inner[0] == "cli" and inner[-1] not in SHARED_BY_COMMANDS else inner * (inner[0] != "cli")
    return inner[0] in ORDER[ORDER.index(part) :] and not any(step.startswith("_") for step in private)


SHARED_BY_COMMANDS = {path.stem for path in PACKAGE.glob("cli/**/_*.py")}
KNOWN = {"plda/training.py", "clustering/kmeans.py"}


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_one_way_and_name_nothing_private(part):
    paths = [path for path in PACKAGE.glob(f"{part}/**/*.py") if str(path.relative_to(PACKAGE)) not in KNOWN]
    assert [(path.name, name) for path in paths for name in imports(path) if not allowed(part, name)] == []
