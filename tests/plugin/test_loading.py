import json

import pytest

from tests.plugin.planted import ADAPTER, plant

pytest_plugins = ["pytester"]

CONFTEST = """
import pytest
import difftest
import engine

@difftest.backend(name="from-conftest")
def adapter(model):
    return engine.toy(model)

@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
"""
TESTS = """
import difftest
import engine

def make():
    return difftest.backend(name="made")(lambda model: engine.toy(model))

made = make()
test_made = difftest.suite(made)

class TestGroup:
    test_conftest = difftest.suite("conftest.py:adapter")
"""


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_adapters_of_test_modules_and_conftest_load_in_a_worker(project, mode):
    project.write("pytest.ini", "[pytest]\npythonpath = src")
    project.write("src/engine.py", ADAPTER)
    project.write("tests/conftest.py", CONFTEST)
    project.write("tests/unit/test_it.py", TESTS)
    plant(project.path / "src", "raise")
    run = project.pytest(f"--import-mode={mode}", '--difftest-case={"layout": "batch_first"}')
    assert run.outcomes == {"test_made[case]": "failed", "test_conftest[case]": "failed"}
    assert all("KeyError" in message for message in run.messages.values())


@pytest.mark.slow
def test_printed_commands_work_for_a_relative_import_and_from_another_folder(project):
    project.write("repo/pytest.ini", "[pytest]\npythonpath = src")
    project.write("repo/src/engine.py", ADAPTER)
    project.write("repo/checks/helpers.py", "from engine import toy")
    project.write(
        "repo/checks/test_it.py",
        "import difftest\nfrom . import helpers\n"
        "adapter = difftest.backend(name='near')(lambda model: helpers.toy(model))\n"
        "test_toy = difftest.suite(adapter, max_cases=1)",
    )
    plant(project.path / "repo/src", "raise")
    run = project.pytest("repo", "--import-mode=importlib", "-k", "batch_first", apart=True)
    assert "still fails" in project.shell(run.command("replay")).stdout
    assert "KeyError" in project.shell(run.command("on any machine")).stdout
    assert project.shell(run.command("accept")).returncode == 0
    assert (project.path / "repo/difftest-baseline.toml").exists()


def test_a_suite_that_cannot_be_set_up_fails_alone_and_says_why(project):
    project.write(
        "test_it.py",
        "import difftest\n"
        "def adapter(model): pass\n"
        "test_nameless = difftest.suite(lambda model: None)\n"
        "test_misspelt = difftest.suite('onnxruntim')\n"
        "test_budget = difftest.suite(adapter, max_cases=0)\n"
        "test_focus = difftest.suite(adapter, where='cell=gru')\n"
        "test_folder = difftest.suite(adapter, regressions='nowhere')\n"
        "forgotten = difftest.suite(adapter)\n"
        "def test_other(): pass\n",
    )
    run = project.pytest()
    assert run.having("passed") == {"test_other"}
    for name, remedy in {
        "nameless": "top level of a module",
        "misspelt": "Did you mean 'onnxruntime'",
        "budget": "max-cases must be a whole number",
        "focus": "use --difftest-require",
        "folder": "correct regressions=",
    }.items():
        assert remedy in run.messages[f"test_{name}[setup]"]
    assert "Call it test_forgotten" in run.text


def test_a_worker_that_cannot_start_fails_the_suite_once(project):
    project.toy()
    guard = "import sys\nassert 'pytest' in sys.modules, 'only under pytest'\n"
    project.write("test_toy.py", guard + (project.path / "test_toy.py").read_text())
    run = project.pytest()
    assert (run.having("failed"), run.having("passed")) == ({"general"}, set())
    assert "only under pytest" in run.messages["general"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--difftest-max-time=soon", "--difftest-max-time must be a time"),
        ("--difftest-where=layer>1", "Did you mean 'layers'"),
        ("--difftest-case={", "--difftest-case: Not valid JSON"),
    ],
)
def test_a_bad_flag_is_a_usage_error(project, flag, message):
    run = project.pytest(flag)
    assert run.status == pytest.ExitCode.USAGE_ERROR and message in run.text


def test_without_the_plugin_a_suite_says_what_is_missing(project, monkeypatch):
    monkeypatch.delenv("PYTEST_PLUGINS")
    project.toy()
    assert "-p difftest.pytest_plugin" in project.pytest().messages["test_toy"]


def test_a_repository_that_does_not_use_it_is_left_alone(project):
    project.write("data/case.json", "{}")
    project.write("difftest.toml", "not even TOML")
    project.write(
        "conftest.py",
        "import json, sys\n"
        "def pytest_unconfigure(): open('modules.json', 'w').write(json.dumps([*sys.modules]))",
    )
    project.write("test_it.py", "def test_it(): pass")
    before = {path.name for path in project.path.iterdir()}
    run = project.pytest(apart=True)
    assert run.outcomes == {"test_it": "passed"} and "= difftest =" not in run.text
    modules = json.loads((project.path / "modules.json").read_text())
    ours = {name for name in modules if name.startswith(("difftest", "hypothesis", "numpy", "torch"))}
    assert ours == {"difftest", "difftest.pytest_plugin", "difftest.pytest_plugin.names"}
    by_the_test = {"modules.json", "junit.xml", "stdout", "stderr", "runpytest-0", "runpytest-current"}
    made = {path.name for path in project.path.iterdir()} - before - by_the_test
    assert made <= {".pytest_cache", "__pycache__"}
