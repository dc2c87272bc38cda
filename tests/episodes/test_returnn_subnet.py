"""Constructing a recurrent subnetwork with circular `prev:` dependencies took practically for ever."""

import pytest

from tests.episodes.support import bisect, found_at, fuzz

pytestmark = pytest.mark.converter

BROKEN, FIXED = "1.20220921.130306", "1.20220923.1938"
LEGACY = ("--env", "legacy", "--timeout", "10")
IGNORED_DIRECTION = {"direction": "reverse", "steps": 2}
CASES = 60


def timeouts(result):
    return [finding for finding in result["findings"] if finding["kind"] == "timeout"]


@pytest.fixture(scope="module")
def blow_ups(tmp_path_factory):
    folder = tmp_path_factory.mktemp("broken")
    return timeouts(fuzz(folder, "returnn-subnet", CASES, *LEGACY, "--with", f"returnn=={BROKEN}"))


def test_the_blow_up_is_reduced_and_timed_against_layers(blow_ups):
    (finding,) = blow_ups
    assert finding["stage"] == "convert"
    assert finding["case"] in ({"form": "decoder", "layers": 5}, {"form": "decoder", "layers": 6})
    assert {axis for axis, _, _ in finding["timings"]} == {"layers"}


def test_the_next_release_has_no_blow_up(tmp_path):
    assert timeouts(fuzz(tmp_path, "returnn-subnet", CASES, *LEGACY, "--with", f"returnn=={FIXED}")) == []


def test_bisect_names_the_fix(blow_ups, tmp_path):
    # One more layer takes five times as long, which keeps every release well clear of the limit.
    finding = {**blow_ups[0], "case": {**blow_ups[0]["case"], "layers": blow_ups[0]["case"]["layers"] + 1}}
    ends = ("--bad", "1.20220919.133806", "--good", "1.20220929.162831")
    result = bisect(tmp_path, finding, *LEGACY, "--package", "returnn", *ends)
    assert (result["failing"], result["passing"]) == (BROKEN, FIXED)


def test_the_current_release_ignores_direction(tmp_path):
    result = fuzz(tmp_path, "returnn-subnet", 20)
    assert found_at(result, **IGNORED_DIRECTION)["kind"] == "value"
    assert len(result["findings"]) == 1
