import subprocess
import sys
import venv
from pathlib import Path

import pytest

from difftest.backends.catalogue import BUILT_IN
from difftest.errors import DifftestError
from difftest.runtime.environments.choose import availability, choose_environment
from difftest.runtime.environments.environment import Environment
from difftest.runtime.environments.recipes import LEGACY, RELAY
from tests.environments.toy import pretend_created, write_package
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("index")


def choose(spec, name=None, requests=(), interpreters=None):
    return choose_environment(spec, name, requests, interpreters or {}, print)


def test_an_ordinary_backend_runs_here():
    assert choose("torch") == choose("mine.py:convert") == Environment()


@pytest.mark.parametrize(
    ("spec", "name", "needed"),
    [("pytorch-to-returnn", None, "legacy"), ("tvm-relay", None, "relay"), ("tvm-relay", "legacy", "relay")],
)
def test_a_missing_environment_is_not_installed_unasked(tmp_path, spec, name, needed):
    with pytest.raises(DifftestError, match=f"Run `difftest env create {needed}`"):
        choose(spec, name)
    assert availability(BUILT_IN[spec], {}) == (False, f"difftest env create {needed}")
    assert not (tmp_path / "cache").exists()


def test_the_fork_is_named_unless_it_is_replaced(tmp_path):
    pretend_created(LEGACY)
    pretend_created(RELAY)
    assert availability(BUILT_IN["tvm-relay"], {}) == (True, "the relay environment")
    assert "third party's fork" in choose("tvm-relay").note
    assert choose("tvm-relay", "legacy") == choose("tvm-relay")
    assert choose("pytorch-to-returnn").note == ""
    write_package(tmp_path / "python", name="tvm")
    write_package(tmp_path / "python", name="toyconv")
    assert choose("tvm-relay", requests=[f"apache-tvm@{tmp_path}"]).note == ""
    (tmp_path / "python/tvm/__init__.py").unlink()
    assert "fork" in choose("tvm-relay", requests=[f"toyconv@{tmp_path}"]).note


def test_a_build_with_relay_here_is_used_without_importing_it(tmp_path):
    write_package(tmp_path, "raise SystemExit('imported')", name="tvm")
    write_package(tmp_path / "tvm", name="relay")
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "from difftest.runtime.environments.choose import *\n"
        "print(availability(listing_of('tvm-relay'), {}), "
        "choose_environment('tvm-relay', None, [], {}, print).name)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output == "(True, 'this environment') None\n"


def test_own_interpreters_by_path_folder_or_name():
    assert choose("torch", sys.executable).python == sys.executable
    assert Path(choose("torch", sys.prefix).python).parent == Path(sys.executable).parent
    own = choose("tvm-relay", interpreters={"relay": sys.executable})
    assert own == Environment(sys.executable, "relay")


def test_unusable_interpreters(tmp_path):
    with pytest.raises(DifftestError, match="Did you mean 'legacy'"):
        choose("torch", "legcy")
    with pytest.raises(DifftestError, match=r"\(the environment mine\) is no Python that runs"):
        choose("torch", "mine", interpreters={"mine": str(tmp_path / "gone")})
    venv.create(tmp_path / "empty", symlinks=True)
    with pytest.raises(DifftestError, match="pip install numpy"):
        choose("torch", str(tmp_path / "empty"))


@pytest.mark.parametrize(("version", "available"), [("2.15.1+cpu", True), ("2.16.0.dev1", False)])
def test_a_route_that_a_newer_release_has_removed_is_not_available(monkeypatch, version, available):
    monkeypatch.setattr("importlib.metadata.version", lambda name: version)
    expected = (True, "this environment") if available else (False, 'pip install "torch<2.16"')
    assert availability(BUILT_IN["torchscript"], {}) == expected and availability(BUILT_IN["torch"], {})[0]


def test_a_backend_whose_program_is_missing_is_not_available(tmp_path, monkeypatch):
    listing = BUILT_IN["torch-compile"]._replace(modules=("numpy",), program="g++")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert availability(listing, {}) == (False, "install g++")
    (tmp_path / "g++").touch(0o755)
    assert availability(listing, {})[0]
