"""The import rules of ARCHITECTURE.md."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

ROWS = re.findall(r"^\| \w+ \| (`.*`) \|", (ROOT / "ARCHITECTURE.md").read_text(), re.MULTILINE)
LAYERS = {name: depth for depth, row in enumerate(ROWS) for name in re.findall(r"`(\w+)`", row)}
SOURCES = [
    *(path for path in (ROOT / "difftest").rglob("*.py") if "strategies" not in path.parts),
    *(ROOT / "strategies").glob("*.py"),
]


def part_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return parts[1] if parts[0] == "difftest" else parts[0]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_module_has_a_layer():
    assert {part_of(path) for path in SOURCES} - {"__init__", "__main__"} == set(LAYERS)


def test_no_layer_imports_one_below_it():
    wrong = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in SOURCES
        for name in imports(path)
        if name.startswith("difftest.") and LAYERS.get(name.split(".")[1], 0) > LAYERS.get(part_of(path), 99)
    ]
    assert not wrong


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
