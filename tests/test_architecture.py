"""The import rules that import-linter has no contract for."""

import ast
import graphlib
import subprocess
import sys

import grimp
import pytest

from difftest.files import read_toml
from tests.support import ROOT

SOURCES = [
    *(path for path in (ROOT / "difftest").rglob("*.py") if "strategies" not in path.parts),
    *(ROOT / "strategies").glob("*.py"),
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("difftest", cache_dir=None)
    assert "difftest.strategies.building" in graph.modules
    # The package itself only hands out the public names, on first use.
    edges = {
        module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"difftest"}
    }
    graphlib.TopologicalSorter(edges).prepare()  # raises, and names the circle


def test_only_public_apis_of_hypothesis_and_pytest_are_used():
    names = {name for path in SOURCES for name in imports(path)}
    assert not [name for name in names if name.startswith(("hypothesis.internal", "_pytest"))]


@pytest.mark.parametrize(
    ("module", "allowed"),
    [("difftest", set()), ("difftest.cli", {"click", "packaging"}), ("difftest.worker.serve", {"numpy"})],
)
def test_what_an_import_loads(module, allowed):
    script = f"import sys; before = set(sys.modules); import {module}; print(*set(sys.modules) - before)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_")}
    assert packages - set(sys.stdlib_module_names) - {"difftest", "cython_runtime"} == allowed


def test_every_folder_goes_into_the_wheel():
    listed = read_toml(ROOT / "pyproject.toml")["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("difftest/**/*.py")}
    assert folders <= set(listed)
