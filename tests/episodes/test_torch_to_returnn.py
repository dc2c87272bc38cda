"""A bidirectional LSTM's final state was wrong, and the cause lay in one RETURNN release."""

import pytest

from tests.episodes.support import bisect, found_at, fuzz

pytestmark = pytest.mark.converter

CONVERTER = ("--with", "pytorch-to-returnn==1.20211027.93811")
BROKEN, FIXED = "1.20211024.182640", "1.20211026.185242"
WRONG_END = {"direction": "bidirectional", "steps": 2}
DROPPED_STATE = {"direction": "bidirectional", "initial_state": "random"}
SHORT_ROW = {"steps": 2, "batch": 2, "lengths": [2, 1]}
NO_BIAS = {"bias": False}
CASES = 60


def run_with(folder, release):
    return fuzz(folder, "pytorch-to-returnn", CASES, *CONVERTER, "--with", f"returnn=={release}")


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    return run_with(tmp_path_factory.mktemp("broken"), BROKEN)


def test_one_run_tells_the_bugs_apart(broken):
    assert found_at(broken, **WRONG_END)["outputs"] == ["h_n"]
    assert found_at(broken, **DROPPED_STATE)["outputs"] == ["y", "h_n", "c_n"]
    assert found_at(broken, **SHORT_ROW)["outputs"] == ["h_n"]
    assert found_at(broken, **NO_BIAS)["kind"] == "exception"
    assert len(broken["findings"]) == 4
    assert broken["backends"]["pytorch-to-returnn"]["versions"]["returnn"] == BROKEN


def test_the_next_release_fixes_only_the_wrong_end(tmp_path):
    fixed = run_with(tmp_path, FIXED)
    for case in (DROPPED_STATE, SHORT_ROW, NO_BIAS):
        found_at(fixed, **case)
    assert len(fixed["findings"]) == 3


def test_bisect_names_the_fix(broken, tmp_path):
    ends = ("--bad", "1.20211021.124007", "--good", "1.20211027.132338")
    result = bisect(tmp_path, found_at(broken, **WRONG_END), *CONVERTER, "--package", "returnn", *ends)
    assert (result["failing"], result["passing"]) == (BROKEN, FIXED)
