"""A finding that needs later calls, real data or a graph gives a script that shows it."""

import dataclasses
from functools import partial

import pytest

from difftest import Case
from difftest.case.calls import call_names
from difftest.export.scripts.candidates import inlined, script_by
from difftest.export.scripts.copied import copied
from difftest.runtime.target import Limits
from tests.deployment.test_graphs import GRAPHS
from tests.export.test_scripts import exit_status, slow, with_wrong_values
from tests.support import difftest, difftest_json, started

ADAPTER = """
import numpy as np
import torch

import difftest


def eager(model, inputs):
    return [one.numpy() for one in model.module(*map(torch.tensor, inputs.values()))]


@difftest.backend(standalone=True, forkable=True)
def scratching(model):
    def run(**inputs):
        outputs = eager(model, inputs)
        inputs["x"] *= 2
        return outputs

    return run


@difftest.backend(standalone=True, forkable=True)
def first_lengths(model):
    kept = {}
    return lambda **inputs: eager(
        model, {key: kept.setdefault(key, one) if key == "lengths" else one for key, one in inputs.items()}
    )


@difftest.backend(standalone=True, forkable=True)
def known_state(model):
    last = [None] * 3

    def run(**inputs):
        if np.array_equal(inputs.get("h0", 0), last[1]):
            inputs["c0"] = inputs["c0"] * 0
        last[:] = eager(model, inputs)
        return list(last)

    return run
"""


@pytest.mark.converter
@pytest.mark.parametrize(
    ("function", "case", "heading"),
    [
        ("first_lengths", Case(steps=2, lengths=[1], later_calls="varied"), "the calls differ in lengths"),
        ("scratching", Case(), "overwrites the input of an LSTM"),
        slow("known_state", Case(initial_state="zeros", later_calls="streamed"), "take the states that"),
    ],
)
def test_the_report_says_it_and_its_script_fails_without_difftest(tmp_path, function, case, heading):
    (tmp_path / "adapter.py").write_text(ADAPTER)
    (tmp_path / "case.json").write_text(case.to_json())
    _, result = difftest_json("shrink", "case.json", "-b", f"adapter.py:{function}", cwd=tmp_path)
    (finding,) = result["findings"]
    assert difftest("export", finding["id"], cwd=tmp_path).returncode == 0
    (folder,) = (tmp_path / "reports").iterdir()
    text = (folder / "report.md").read_text()
    assert heading in text.splitlines()[0]
    assert "**This script" not in text and "import difftest" not in (folder / "repro.py").read_text()


@pytest.mark.converter
@pytest.mark.parametrize(
    ("name", "writer", "case"),
    [
        ("onnx-to-onnxruntime", None, GRAPHS[1]),
        ("onnx-to-onnxruntime", None, GRAPHS[5]),
        slow("onnx-to-onnxruntime", partial(copied, "onnx-to-onnxruntime"), GRAPHS[1]),
        slow("torchscript", None, GRAPHS[1]),
        slow("onnxruntime", None, GRAPHS[1]),
        slow("onnxruntime", None, GRAPHS[5]),
        slow("keras-xla", None, GRAPHS[1]),
        slow("keras", None, GRAPHS[3]),
        slow("onnx-to-opencv", None, Case(steps=2, initial_state="random", later_calls="streamed")),
        slow("onnx-to-mnn", None, Case(steps=2, initial_state="random", later_calls="streamed")),
    ],
)
def test_a_script_of_all_calls_exits_0_where_its_backend_passes(tmp_path, name, writer, case):
    finding = with_wrong_values(name, case)
    finding = dataclasses.replace(
        finding, verdict=dataclasses.replace(finding.verdict, calls=call_names(case))
    )
    with started(name) as runner:
        assert runner.verdict(case).passed
    for exact in (False, True):
        script = script_by(writer or partial(inlined, name), exact, finding, runner.declaration, Limits())
        status, output = exit_status(tmp_path, script, finding, runner)
        assert status == 0 and "assert_allclose" in script.block, output
