"""Bugs of current releases that no PyTorch model reaches."""

import pytest

from difftest.findings.facts import facts
from difftest.findings.finding import Finding
from tests.episodes.support import found_at, fuzz

pytestmark = pytest.mark.converter


@pytest.mark.parametrize(
    ("backend", "case", "trigger"),
    [
        ("onnx-to-openvino", {"peepholes": True}, "peepholes = true"),
        ("onnx-to-reference", {"clip": 0.5}, "clip > 0"),
        ("onnx-to-tract", {"direction": "reverse", "steps": 2}, "direction = reverse and steps >= 2"),
        (
            "onnx-to-opencv",
            {"steps": 2, "lengths": [1]},
            "cell = lstm and masking = lengths and padded = true",
        ),
        (
            "onnx-to-mnn",
            {"cell": "gru", "hidden_size": 2, "steps": 2, "gru_reset": "before"},
            "cell = gru and hidden_size >= 2 and steps >= 2 and gru_reset = before",
        ),
        (
            "keras",
            {"steps": 2, "lengths": [1], "initial_state": "zeros", "mask_from": "masking_layer"},
            "initial_state in [zeros, random] and mask_from in [masking_layer, embedding] "
            "and masking in [lengths, mask] and padded = true",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_run_finds_it_minimal_and_with_its_trigger(tmp_path, backend, case, trigger):
    finding = Finding.from_dict(found_at(fuzz(tmp_path, backend, 150), **case))
    assert dict(facts(finding))["trigger"] == trigger and finding.diagnosis
