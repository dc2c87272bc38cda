"""Relay's importer learned TorchScript's loops and lists, with only a few fixed tests."""

import pytest

from difftest import Case
from tests.episodes.support import found_at, fuzz
from tests.support import verdicts

pytestmark = pytest.mark.converter


def test_fuzzing_finds_the_extra_axis_of_a_bidirectional_gru(tmp_path):
    result = fuzz(tmp_path, "tvm-relay", 12)  # few, since each finding takes Relay minutes to explain
    finding = found_at(result, cell="gru", direction="bidirectional")
    assert (finding["kind"], finding["outputs"]) == ("shape", ["h_n"])
    assert "third party's fork" in finding["note"]


def test_scripted_layer_norm_stacked_and_bidirectional_lstms_match():
    sizes = {"input_size": 3, "hidden_size": 4, "steps": 5, "batch": 2}
    cases = [
        Case(
            cell="lstm_layernorm",
            form="loop",
            layers=layers,
            direction=direction,
            initial_state="random",
            options={"scripted": True, "state_list": state_list},
            **sizes,
        )
        for layers in (1, 3)
        for direction in ("forward", "bidirectional")
        for state_list in (False, True)
    ]
    results = verdicts("tvm-relay", cases)
    assert [(case, verdict) for case, verdict in zip(cases, results, strict=True) if not verdict.passed] == []
