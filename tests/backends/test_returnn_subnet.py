import pytest

from difftest import Case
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
    results = verdicts("returnn-subnet", cases)
    assert [(case, verdict) for case, verdict in zip(cases, results, strict=True) if not verdict.passed] == []
