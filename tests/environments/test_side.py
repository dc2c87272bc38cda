import dataclasses
import subprocess
import sys

import pytest

from difftest.errors import DifftestError
from difftest.runtime.environments import side
from difftest.runtime.environments.pythons import find_python
from difftest.runtime.environments.recipes import Recipe
from difftest.runtime.target import worker_variables
from tests.environments.toy import write_wheel

THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
BASE = Recipe("base", "", "1 kB", THIS_PYTHON, ("toyconv==1.0",), ("lone==1.0",))
TOP = Recipe("top", "", "1 kB", THIS_PYTHON, bare_packages=("fork==1.0",), base=BASE, note="A fork.")


def importable(environment, *modules):
    script = (
        f"import sys, importlib.util as util; sys.path[:0] = {environment.overlays!r}; "
        f"print(*filter(util.find_spec, {modules!r}))"
    )
    return subprocess.check_output([environment.python, "-I", "-c", script], text=True).split()


@pytest.mark.slow
def test_a_recipe_over_another_is_created_once_and_removed(index):
    write_wheel(index, "1.0", requires=["helper"])
    write_wheel(index, "1.0", name="helper")
    write_wheel(index, "1.0", name="lone", requires=["unpublished"])
    write_wheel(index, "1.0", name="fork")
    assert side.existing(TOP) is None

    side.create(TOP, print)

    base, top = side.existing(BASE), side.existing(TOP)
    modules = ("toyconv", "helper", "lone", "fork", "numpy")
    assert importable(base, *modules) == ["toyconv", "helper", "lone"]
    assert importable(top, *modules) == ["toyconv", "helper", "lone", "fork"]
    assert (top.python, top.note) == (base.python, "A fork.")
    side.create(TOP, lambda message: pytest.fail(message))
    assert side.existing(dataclasses.replace(BASE, packages=("toyconv==2.0",))) is None

    assert side.remove(BASE, print)
    assert side.existing(TOP) is None
    assert not side.remove(BASE, print)


@pytest.mark.slow
def test_a_converter_can_run_the_commands_of_its_environment(index):
    write_wheel(index, "1.0", "def main():\n    print('it ran')\n", command="toyconv:main")
    side.create(recipe := dataclasses.replace(BASE, bare_packages=()), print)
    assert subprocess.check_output(["toyconv"], env=worker_variables(side.existing(recipe))) == b"it ran\n"


@pytest.mark.slow
def test_a_failed_installation_says_why_and_leaves_no_environment(index):
    with pytest.raises(DifftestError, match=r"(?s)Cannot install toyconv==1\.0.*index settings"):
        side.create(BASE, print)
    assert side.existing(BASE) is None
    assert not [path for path in side.location(BASE).parent.iterdir() if path.is_dir()]


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for variable in ("PYENV_ROOT", "CONDA_PREFIX", "MAMBA_ROOT_PREFIX"):
        monkeypatch.delenv(variable, raising=False)


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("place", ["bin/python3.99", ".pyenv/versions/3.99.1/bin/python", "old/bin/python"])
def test_a_python_is_found_on_path_in_pyenv_or_in_conda(tmp_path, bare_machine, place):
    write_script(tmp_path / "bin/python3.99", "exit 127")  # as an inactive pyenv shim does
    answer = '{"version": "3.99", "build": "", "has_pip": true, "has_numpy": true, "path": []}'
    write_script(tmp_path / place, f"echo '{answer}'")
    (tmp_path / ".conda").mkdir()
    (tmp_path / ".conda/environments.txt").write_text(f"{tmp_path / 'old'}\n")
    assert find_python("3.99") == str(tmp_path / place)


def test_without_that_python_or_uv_the_error_says_what_to_install(index, bare_machine):
    with pytest.raises(DifftestError, match=r"needs Python 3\.99.*pip install uv"):
        side.create(dataclasses.replace(BASE, python="3.99"), print)
