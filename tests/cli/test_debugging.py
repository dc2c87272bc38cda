import subprocess

import numpy as np
import pytest

from tests.support import difftest, difftest_command

ADAPTER = """
import os

import difftest
from difftest.network.reference import Reference


@difftest.stage("my exporter")
def export(model):
    print("from Python")
    os.write(2, b"from a library")
    return f"a graph of {model.case.layers} layers"


@difftest.backend(name="toy", forkable=True)
def toy(model):
    graph = export(model)
    if not model.case.bias:
        raise KeyError("no bias")

    def run(**inputs):
        y, h, c = Reference(model.case, model.weights, "float32")(inputs).values()
        return -y if model.case.layers >= 2 else y, h, c

    return run
"""
CHECK = ("check", "case.json", "-b", "toy.py:toy")


def write(folder, case):
    (folder / "toy.py").write_text(ADAPTER)
    (folder / "case.json").write_text(case)


def test_verbose_shows_what_the_converter_prints(tmp_path):
    write(tmp_path, "{}")
    assert "from " not in difftest(*CHECK, cwd=tmp_path).stdout
    process = difftest(*CHECK, "--verbose", cwd=tmp_path)
    assert process.returncode == 0 and "from Python" in process.stdout and "from a library" in process.stdout


def test_keep_leaves_the_inputs_the_outputs_and_what_each_stage_made(tmp_path):
    write(tmp_path, '{"layers": 2, "steps": 3}')
    kept = tmp_path / "a new" / "folder"
    assert difftest(*CHECK, "--keep", kept, cwd=tmp_path).returncode == 1
    assert (kept / "1-my-exporter.txt").read_text() == "a graph of 2 layers"
    assert "from a library" in (kept / "log.txt").read_text()
    assert np.load(kept / "inputs.npz")["x"].shape == (3, 1, 1)
    np.testing.assert_allclose(np.load(kept / "actual.npz")["y"], -np.load(kept / "expected.npz")["y"], 1e-5)
    assert difftest("check", kept / "case.json", *CHECK[2:], cwd=tmp_path).returncode == 1

    write(tmp_path, '{"bias": false}')
    difftest(*CHECK, "--keep", kept, cwd=tmp_path)
    assert (kept / "1-my-exporter.txt").read_text() == "a graph of 1 layers"
    assert not (kept / "actual.npz").exists()

    refused = difftest(*CHECK, "--keep", "toy.py/inside", cwd=tmp_path)
    assert refused.returncode == 2 and "toy.py/inside" in refused.stderr


@pytest.mark.parametrize(
    ("case", "question", "answer", "status"),
    [
        ('{"bias": false}', "p graph.upper()", "A GRAPH OF 1 LAYERS", 1),
        ('{"layers": 2}', "p 'sum %.3f' % abs(actual['y'] + expected['y']).max()", "sum 0.000", 1),
        ("{}", "", "from Python", 0),
    ],
)
def test_pdb_stops_where_the_case_fails(tmp_path, case, question, answer, status):
    write(tmp_path, case)
    process = subprocess.run(
        difftest_command(*CHECK, "--pdb"),
        cwd=tmp_path,
        input=f"{question}\nc\n",
        capture_output=True,
        text=True,
    )
    assert process.returncode == status and answer in process.stdout, process.stdout + process.stderr
    assert ("(Pdb)" in process.stdout) == bool(status)
