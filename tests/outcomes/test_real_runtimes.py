"""Records and differences on real converters."""

import pytest

from tests.support import ROOT, difftest, difftest_json

pytestmark = [pytest.mark.converter, pytest.mark.slow]

# Its fault gives the record wrong numbers to hold, computed by PyTorch's own kernels.
WRONG_ON_TORCH = """
import torch
import difftest

@difftest.backend(supports={"cell": ["lstm", "gru", "rnn_tanh"]}, forkable=True)
def wrong(model):
    for name, weight in model.module.named_parameters():
        if "hh" in name and model.case.bias:
            weight.mul_(1.5)
    return lambda **inputs: model.module(*map(torch.tensor, inputs.values()))
"""
FEWER_INSTRUCTIONS = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41"}


def unchanged(result):
    (backend,) = result["backends"].values()
    counts = backend["recorded"]
    return counts["unchanged"] + counts["unsteady"] == counts["cases"] > 10 * counts["unsteady"]


def test_a_record_of_pytorch_holds_with_fewer_vector_instructions(tmp_path):
    (tmp_path / "adapter.py").write_text(WRONG_ON_TORCH)
    backend = ("-b", "adapter.py:wrong")
    assert difftest("baseline", "record", *backend, cwd=tmp_path).returncode == 0
    _, result = difftest_json("run", *backend, "--max-cases", 1, cwd=tmp_path, variables=FEWER_INSTRUCTIONS)
    assert unchanged(result)


@pytest.mark.parametrize("runtime", ["openvino", "mnn", "opencv", "tract", "reference", "onnxruntime"])
def test_the_projects_own_record_holds(tmp_path, runtime):
    flags = ("--baseline", ROOT / "difftest-baseline.toml", "--max-cases", 5, "--seed", 0)
    process, result = difftest_json(
        "run", "-b", f"onnx-to-{runtime}", *flags, cwd=tmp_path, variables=FEWER_INSTRUCTIONS
    )
    assert unchanged(result) and process.returncode == 0, process.stdout
