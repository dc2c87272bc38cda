"""difftest as a stranger gets it: in an empty environment, away from the checkout."""

import json
import os
import re
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from difftest.backends.catalogue import BUILT_IN
from difftest.files import read_toml
from tests.support import ROOT, copy_source
from tests.test_docs import example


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
    return path.as_uri()


def git_url(source):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "All", cwd=source
    )
    return f"git+file://localhost{source}"  # an old pip wants a host


def packages_of(*extras):
    declared = read_toml(ROOT / "pyproject.toml")["project"]
    named = [Requirement(line) for extra in extras for line in declared["optional-dependencies"][extra]]
    inner = (packages_of(*one.extras) for one in named if one.name == declared["name"])
    return {Requirement(line).name for line in declared["dependencies"]}.union(
        (one.name for one in named), *inner
    )


def test_pytorch_comes_with_the_routes_that_need_it_and_not_with_those_from_onnx():
    assert "torch" in packages_of("all")
    for name, listing in BUILT_IN.items():
        extras = () if listing.environment else re.search(r"\[(.*)\]", listing.install)[1].split(",")
        if extras and "torch" in listing.modules:
            assert "torch" in packages_of(*extras), name
        if name.startswith("onnx-to-"):
            assert "torch" not in packages_of(*extras), name


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel, git_url])
def test_a_light_install_finds_and_exports_a_bug_and_says_how_to_get_the_rest(tmp_path, package):
    address, scripts = package(copy_source(tmp_path / "source")), tmp_path / "venv/bin"
    work = tmp_path / "my café"
    work.mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", scripts.parent, cwd=work)
    pip = (sys.executable, "-m", "pip", "--python", scripts.parent)
    install = (*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt")

    def difftest(*arguments, status=0):
        return run(scripts / "difftest", *arguments, cwd=work, status=status)

    run(*install, address, cwd=work)
    assert '"lstm-difftest[onnx]"' in difftest("run", status=2)
    assert '"lstm-difftest[onnx]"' in difftest(
        "run", "--command", "true {model} {inputs} {outputs}", status=2
    )
    run(*install, f"lstm-difftest[onnx] @ {address}", "pytest", cwd=work)
    assert "torch" not in run(*pip, "list", cwd=work)

    output = difftest(
        "run", "--max-cases", "4", "--seed", "0", "--where", "clip > 0", "--json", "result.json", status=1
    )
    assert list(json.loads((work / "result.json").read_text())["backends"]) == [
        "onnx-to-onnxruntime",
        "onnx-to-reference",
        "onnx-to-onnxruntime-int8",
    ]
    assert "Not installed: torch" in output and "`difftest backends` says how" in output
    assert "fails as reported" in difftest("export", "--max-time", "1")
    difftest("report", "--html", "report.html")  # needs the packaged templates
    assert "onnx-to-reference" in (work / "report.html").read_text()
    (work / "test_converter.py").write_text(example("docs/guides/converter.md", "python"))
    assert "lengths or mask are ignored" in run(
        scripts / "pytest", "--difftest-max-cases=20", cwd=work, status=1
    )

    assert 'pip install ".[tvm]"' in difftest("backends") and 'pip install ".[tvm]"' in difftest(
        "run", "-b", "tvm", status=2
    )
    assert '"lstm-difftest[onnx,torch]"' in difftest("run", "-b", "onnxruntime", status=2)
    (work / "module.py").write_text("import torch\ndef made(): ...")
    (work / "lazy.py").write_text("def mine(model):\n    return model.module")
    for arguments in (
        ("run", "-b", "module.py:made"),
        ("run", "-b", "lazy.py:mine", "--max-cases", "1"),
        ("compare", "module.py:made", "-b", "onnx-to-reference"),
    ):
        assert '"lstm-difftest[torch]"' in difftest(*arguments, status=2)
