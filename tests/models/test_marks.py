"""No word or number of a user's model gets out, however it fails. `tox run -e graphs` tries 500 models."""

import tempfile

import numpy as np
import pytest

from tests.models.generated import seeds
from tests.models.marked import MAKERS, marks_in
from tests.models.planted_tattlers import NEEDS, SYMPTOMS
from tests.models.support import content_of, planted
from tests.support import difftest, difftest_json

pytestmark = pytest.mark.converter


def cases():
    yield from (("onnx", seed) for seed in seeds("onnx", 3))
    for source in ("pytorch", "keras"):
        yield from (pytest.param(source, seed, marks=pytest.mark.slow) for seed in seeds(source, 3))


@pytest.mark.parametrize(("source", "seed"), list(cases()))
def test_no_mark_is_in_any_output(tmp_path, monkeypatch, source, seed):
    own, project, scratch = (tmp_path / name for name in ("own", "project", "scratch"))
    for folder in (own, project, scratch):
        folder.mkdir()
    model, inputs = MAKERS[source](seed, own)
    if inputs:
        np.savez(own / "inputs.npz", **inputs)
    assert marks_in(content_of(own))
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("XDG_CACHE_HOME", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)

    need, symptom = NEEDS[seed % 3], SYMPTOMS[(seed + seed // 3) % 3]
    backend = planted(f"backends.{source}_{need}_{symptom}", file="planted_tattlers")
    arguments = own / model, *["--inputs", own / "inputs.npz"] * bool(inputs), *backend
    shrinking, result = difftest_json("shrink", *arguments, cwd=project)
    assert shrinking.returncode == 1 and len(result["findings"]) == 1, shrinking.stdout + shrinking.stderr
    commands = [
        ["export"],
        ["replay", "--json", "replayed.json"],
        ["merge", ".difftest", "--state", "merged"],
        ["report", "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md", "--json", "r.json"],
    ]
    processes = [shrinking, *(difftest(*command, cwd=project) for command in commands)]

    assert list((project / "reports").glob("*/report.md")) and processes[2].returncode == 1
    printed = "".join(one.stdout + one.stderr for one in processes)
    paths = [*project.rglob("*"), *scratch.rglob("*")]
    assert marks_in(f"{printed} {paths}".encode()) == []
    assert {
        path.name: found for path in paths if path.is_file() and (found := marks_in(content_of(path)))
    } == {}
