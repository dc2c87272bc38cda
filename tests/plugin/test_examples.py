"""The example repository and the two docs pages, followed as written."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, copy_source

pytest_plugins = ["pytester"]

EXAMPLE = ROOT / "examples/tinyrnn"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE
    )


def cure(converter):
    bug, fix = "(lambda rows: rows[::-1])", "(lambda rows: reverse_rows(rows, lengths))"
    converter.write_text(converter.read_text().replace(bug, fix))


@pytest.mark.slow
def test_the_docs_lead_to_a_finding_and_through_the_baseline(project, monkeypatch):
    monkeypatch.setenv("DIFFTEST", str(ROOT))
    _, copy, nightly = blocks("pytest.md", "sh")
    suite, _, own_property = blocks("pytest.md", "python")
    add, prune = blocks("baseline.md", "sh")
    assert project.shell(copy).returncode == 0
    project.write("test_tinyrnn.py", suite)
    run = project.pytest(apart=True)
    assert run.status == 1
    assert set(blocks("pytest.md", "text")[0].splitlines()) <= set(run.text.splitlines())

    assert project.shell(add).returncode == 0
    baseline = project.path / "difftest-baseline.toml"
    assert baseline.read_text().endswith(blocks("baseline.md", "toml")[0])

    project.write("test_tinyrnn.py", suite + own_property)
    process = project.shell(f"{nightly.strip()} -k 'known or stacks'")
    assert process.returncode == 0 and "test_tinyrnn.py x" in process.stdout, process.stdout

    cure(project.path / "tinyrnn.py")
    assert project.shell(prune).returncode == 0
    assert "[[bug]]" not in baseline.read_text()


@pytest.mark.slow
def test_the_docs_pytorch_adapter_passes(project):
    project.write("test_exported.py", blocks("pytest.md", "python")[1])
    run = project.pytest('--difftest-case={"cell": "gru", "initial_state": "random", "steps": 2}', apart=True)
    assert run.outcomes == {"test_exported[case]": "passed"}


@pytest.mark.slow
def test_a_property_is_shrunk_by_hypothesis_and_shows_none_of_our_frames(project):
    project.toy("reverse")
    project.write(
        "test_property.py",
        "import difftest\nfrom difftest.strategies import cases\nfrom hypothesis import given, settings\n"
        "from test_toy import toy\n"
        "@settings(deadline=None, derandomize=True, phases=['generate', 'shrink'])\n@given(cases(toy))\n"
        "def test_it(case): difftest.assert_matches(toy, case)",
    )
    run = project.pytest("test_property.py", apart=True)
    assert "case: direction=bidirectional\n" in run.messages["test_it"]
    assert "assertion.py" not in run.text


@pytest.mark.slow
def test_the_example_passes_with_the_built_wheel(project, monkeypatch, tmp_path):
    source, site = copy_source(tmp_path / "source"), tmp_path / "site"
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    # Given a folder, pip builds the wheel and installs that.
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True)
    shutil.rmtree(source)

    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.delenv("PYTEST_PLUGINS")
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    project.write("conftest.py", f"import difftest\nassert difftest.__file__.startswith({str(site)!r})")
    run = project.pytest("--difftest-max-cases=15", apart=True)
    assert run.status == 0
    assert run.outcomes["test_tinyrnn[known-7ee1cdea]"] == "xfailed"
    assert {"test_tinyrnn[regression-no-bias]", "test_forward_stacks"} <= run.having("passed")
