"""Imports point one way, from the commands down to the numerical code."""

import ast
from pathlib import Path

import pytest

import speakerbox

PACKAGE = Path(speakerbox.__file__).parent
BASICS = {path.stem for path in PACKAGE.glob("[a-z]*.py")}  # any part may use these
NUMERICAL = {"frontend", "backend", "evaluation"}
MAY_USE = {
    "cli": {"corpora", "io", "launcher", *NUMERICAL},
    "corpora": {"io", *NUMERICAL},
    "io": NUMERICAL,
    "launcher": set(),
    **{part: set() for part in NUMERICAL | BASICS},
}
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
    private = inner[2:] if inner[0] == "cli" else inner  # the commands' shared modules start with an underscore
    return inner[0] in {part} | MAY_USE[part] | BASICS and not any(step.startswith("_") for step in private)


@pytest.mark.parametrize("part", sorted(BASICS | {path.parent.name for path in PACKAGE.glob("*/__init__.py")}))
def test_imports_point_one_way_and_name_nothing_private(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/*.py")]
    assert [(path.name, name) for path in paths for name in imports(path) if not allowed(part, name)] == []
