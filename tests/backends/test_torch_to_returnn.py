"""The real pytorch-to-returnn. Run `difftest env create legacy` first."""

import pytest

from difftest import Case
from tests.backends.expectations import built_in_verdicts

pytestmark = pytest.mark.converter

SIZES = {"layers": 2, "input_size": 2, "hidden_size": 3, "steps": 4, "batch": 2}


@pytest.mark.slow
def test_its_last_release_matches_except_where_it_is_known_to_be_wrong():
    wrong_outputs = {
        Case(): (),
        Case(direction="bidirectional", **SIZES): (),
        Case(layout="batch_first", initial_state="random", **SIZES): (),
        Case(direction="bidirectional", initial_state="random"): ("y", "h_n", "c_n"),
        Case(steps=2, batch=2, lengths=[2, 1]): ("h_n",),
    }
    results = built_in_verdicts("pytorch-to-returnn", wrong_outputs)
    assert [(verdict.status, verdict.outputs) for verdict in results] == [
        ("failed" if outputs else "passed", outputs) for outputs in wrong_outputs.values()
    ]
    assert results[0].versions["returnn"] == "1.20220407.140523"
