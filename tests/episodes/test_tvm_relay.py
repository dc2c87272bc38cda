"""Relay's importer learned TorchScript's loops and lists, with only a few fixed tests."""

import pytest

from difftest import Case
from difftest.campaign.events import Found
from difftest.campaign.run import Campaign
from difftest.campaign.setup import plan_of, target_of
from difftest.settings import Settings
from tests.backends.expectations import built_in_verdicts

pytestmark = pytest.mark.converter


def test_fuzzing_finds_the_extra_axis_of_a_bidirectional_gru():
    # About one case in 45 has this bug and Relay takes seconds for each, so the run ends once it is found.
    settings = Settings(seed=1, max_cases=300)
    campaign = Campaign(plan_of(settings, [target_of("tvm-relay", settings, print)], baseline=()))
    listed = Case(cell="gru", direction="bidirectional")
    for event in campaign.events():
        if isinstance(event, Found) and event.finding.case == listed:
            campaign.stop()
    (finding,) = [finding for finding in event.result.findings if finding.case == listed]
    assert (finding.verdict.kind, finding.verdict.outputs) == ("shape", ("h_n",))
    assert "third party's fork" in finding.note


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
    results = built_in_verdicts("tvm-relay", cases)
    assert [(case, verdict) for case, verdict in zip(cases, results, strict=True) if not verdict.passed] == []
