import pytest

from difftest import Case
from difftest.judging.wording import evidence
from tests.backends.expectations import built_in_verdicts
from tests.support import verdicts

pytestmark = pytest.mark.converter

SIZES = {"layers": 2, "input_size": 2, "hidden_size": 3, "steps": 4, "batch": 2}


def test_every_form_matches_with_layers_in_and_out_of_the_loop():
    cases = [
        Case(form=form, options={"optimize_move_layers_out": optimize}, **SIZES, **more)
        for form in ("fused", "loop", "decoder")
        for optimize in (True, False)
        for more in ({"lengths": [2, 4], "initial_state": "random"}, {"layout": "batch_first", "bias": False})
    ]
    # In one step both directions agree, which checks the wiring apart from what `direction` does.
    cases.append(Case(direction="bidirectional", initial_state="random", **{**SIZES, "steps": 1}))
    cases.append(Case(**SIZES, traced_at={"steps": 2, "batch": 5}, later_calls="varied"))
    results = built_in_verdicts("returnn-subnet", cases)
    assert [(case, verdict) for case, verdict in zip(cases, results, strict=True) if not verdict.passed] == []


FAULTY_SUBNETWORK = """
from difftest.backends.returnn_session import run_net_dict

def convert(model):
    unit = {
        "first": {"class": "linear", "from": ["data:source", "prev:output"], "n_out": 1},
        "second": {"class": "linear", "from": "first", "n_out": 1, "activation": "no_such_activation"},
        "output": {"class": "linear", "from": ["second", "prev:first"], "n_out": 1},
    }
    return run_net_dict(model, {"output": {"class": "rec", "from": "data:x", "unit": unit}}, {}, [])
"""


@pytest.mark.slow
def test_an_error_in_a_circular_subnetwork_comes_out_short_and_names_its_cause(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_SUBNETWORK)
    (verdict,) = verdicts(f"{tmp_path}/faulty.py:convert", [Case()])
    lines = evidence(verdict)
    assert "no_such_activation" in lines[0] and verdict.fault.location.startswith("returnn/")
    assert len(lines) <= 7 < len(verdict.log.splitlines())
