"""Imports point down the list of packages in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

import speakerbox

PACKAGE = Path(speakerbox.__file__).parent
MANUAL = (PACKAGE.parent / "docs/architecture.md").read_text(encoding="utf-8")
ORDER = re.findall(r"^  (\w+)/ ", MANUAL, re.MULTILINE)
NUMERICAL = ORDER[ORDER.index("selftrain") : ORDER.index("runtime")]
LIBRARY_HOMES = {"click": "cli", "h5py": "io", "kaldiio": "io", "polars": "io"}
SHARED_BY_COMMANDS = {path.stem for path in PACKAGE.glob("cli/**/_*.py")}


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
    private = [step for step in inner if step.startswith("_") and step not in SHARED_BY_COMMANDS]
    return inner[0] in ORDER[ORDER.index(part) :] and not private


def test_the_manual_lists_every_package():
    assert sorted(ORDER) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_one_way_and_name_nothing_private(part):
    paths = PACKAGE.glob(f"{part}/**/*.py")
    assert [(path.name, name) for path in paths for name in imports(path) if not allowed(part, name)] == []


@pytest.mark.parametrize("part", NUMERICAL)
def test_numerical_code_names_no_option(part):
    texts = {path.name: path.read_text(encoding="utf-8") for path in PACKAGE.glob(f"{part}/**/*.py")}
    assert [(name, option) for name, text in texts.items() for option in re.findall(r"--[a-z][\w-]+", text)] == []


def test_no_folder_holds_too_many_modules():
    sizes = {path.parent: len(list(path.parent.glob("*.py"))) - 1 for path in PACKAGE.rglob("__init__.py")}
    assert {folder: size for folder, size in sizes.items() if size > 16} == {}


def test_type_checkers_and_dir_see_the_public_names():
    typed = {name.rpartition(".")[2] for name in imports(PACKAGE / "__init__.py") if name.startswith("speakerbox.")}
    assert typed == set(speakerbox.__all__) == set(dir(speakerbox)) - {"__version__"}
    assert all(getattr(speakerbox, name).__name__ == name for name in typed)
