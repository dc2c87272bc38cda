"""difftest as a stranger gets it: no extras, in an empty environment, away from the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, copy_source


def run(*command, cwd, status=0):
    # With a cache of its own, it knows none of this machine's side environments.
    variables = {**os.environ, "DIFFTEST_CACHE_DIR": str(cwd / "cache"), "COLUMNS": "200"}
    variables.pop("PYTHONPATH", None)
    process = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=source)
    (path,) = source.glob("dist/*.whl")
    return path


def git_url(source):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "All", cwd=source
    )
    return f"git+{source.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel, git_url])
def test_a_bare_install_tests_pytorch_and_says_how_to_get_the_rest(tmp_path, package):
    requirement = package(copy_source(tmp_path / "source"))
    work = tmp_path / "my café"
    work.mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv", cwd=work)
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv")
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement, cwd=work)

    command = tmp_path / "venv/bin/difftest"
    output = run(command, "run", "--max-cases", "4", "--seed", "0", "--json", "result.json", cwd=work)
    backends = json.loads((work / "result.json").read_text())["backends"]
    assert list(backends) == ["torch", "torchscript", "torch-export", "torch-compile"]
    assert all(backend["passed"] for backend in backends.values())
    assert "Not installed: onnxruntime" in output and "`difftest backends` says how" in output
    listing = run(command, "backends", cwd=work)
    assert 'pip install ".[tvm]"' in listing and "difftest env create legacy" in listing
    assert 'pip install ".[tvm]"' in run(command, "run", "-b", "tvm", cwd=work, status=2)
    run(command, "report", "--html", "report.html", cwd=work)  # needs the packaged templates
    assert "torch-export" in (work / "report.html").read_text()
