"""The plugin keeps to its budget, keeps one bug to one test, and says what to replay."""

import re

import pytest

from difftest.findings.baseline import add_to_baseline
from tests.environments.toy import ADAPTER as LIBRARY_ADAPTER
from tests.environments.toy import CORRECT, WRONG, write_package
from tests.plugin.planted import ADAPTER, plant
from tests.test_baseline import NAME, PLAIN

pytest_plugins = ["pytester"]


def test_one_known_bug_leaves_the_other_features_passed(project):
    add_to_baseline(project.path / NAME, [PLAIN])
    project.toy("deep", keywords="max_cases=40")
    run = project.pytest()
    assert run.having("xfailed") == {"layers-2+", "known-aaaa0001"}
    assert run.having("passed") == run.outcomes.keys() - run.having("xfailed")
    assert len(run.having("passed")) >= 8


def test_an_option_with_a_hyphen_is_a_feature(project):
    adapter = ADAPTER.replace("forkable=True", 'forkable=True, options={"fuse-gates": [False, True]}')
    adapter = adapter.replace("case.layers >= 2", 'model.options["fuse-gates"]')
    project.write("test_toy.py", f"{adapter}\ntest_toy = difftest.suite(toy, max_cases=3)\n")
    plant(project.path, "deep")
    run = project.pytest("-k", "fuse")
    assert list(run.outcomes.values()) == ["failed"]
    assert re.search(r"trigger: +options.fuse-gates = true", run.text)
    assert project.shell(run.command("on any machine")).returncode == 1


@pytest.mark.parametrize("selection", [(), ("-k", "layers or bias or bidirectional")])
def test_no_case_begins_once_the_time_is_up(test_clock, project, tmp_path, selection):
    """The time runs out at the first failure, and so before its reduction."""
    stall = f"Path({str(tmp_path / 'stalled')!r}).touch(); outputs['c_n'] ="
    adapter = ADAPTER.replace('outputs["c_n"] =', stall)
    project.write("test_toy.py", f"{adapter}\ntest_toy = difftest.suite(toy)\n")
    plant(project.path, "deep")
    run = project.pytest("--difftest-max-time=15m", "--difftest-workers=1", *selection)
    assert (run.status, len(run.having("failed"))) == (1, 1), run.text
    assert "the time ran out" in run.text
    assert [case.layers >= 2 for case in project.converted()].index(True) == len(project.converted()) - 1


def test_replay_tests_the_checkout_that_pytest_did(project, tmp_path, monkeypatch):
    write_package(tmp_path / "installed", CORRECT)
    write_package(project.path / "src", WRONG)
    # The adapter's last resort stands for site-packages.
    installed = f"import sys; sys.path.append({str(tmp_path / 'installed')!r})"
    project.write("pytest.ini", "[pytest]\npythonpath = src\n")
    project.write(
        "test_toy.py", f"{installed}{LIBRARY_ADAPTER}\ntest_toy = difftest.suite(convert, max_cases=1)"
    )
    monkeypatch.setenv("DIFFTEST_CACHE_DIR", str(tmp_path / "cache"))
    run = project.pytest("-k", "general")
    identifier = re.search(r"difftest replay (\w+)", run.command("replay"))[1]
    assert "still fails" in project.shell(f"difftest replay {identifier}").stdout

    monkeypatch.setenv("DIFFTEST_CACHE_DIR", str(tmp_path / "another machine"))
    assert "still fails" in project.shell(run.command("replay")).stdout
    unaware = project.shell(f"difftest replay {identifier} -b test_toy.py:convert")
    assert unaware.returncode == 2 and "Set PYTHONPATH=src" in unaware.stdout + unaware.stderr
