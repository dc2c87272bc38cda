"""Refusals are results, and a summary claims only what was judged."""

import numpy as np

from benchmarks.faults import LengthsIgnored
from tests.outcomes.faults import is_two_way, port, refusing
from tests.trust.inline import negated_where, right


def test_a_refusal_gets_its_conditions_and_the_run_steers_around_it(converter):
    converter.adapter = refusing(lambda case: max(case.layers, case.steps, case.batch) > 1, reason="too much")
    result = converter.run(cases=60)
    backend = result["backends"]["toy"]
    (refusal,) = backend["refusals"]
    assert sorted(refusal["triggers"]) == [[[name, ">=", 2]] for name in ("batch", "layers", "steps")]
    assert (result["exit"], refusal["cases"]) == (0, backend["unsupported"]) and backend["unsupported"] < 20
    assert "steps >= 2" in result["said"] and "too much" in result["said"]
    last = result["said"].splitlines()[-1]
    assert f"{backend['passed']} judged cases" in last and f"{backend['unsupported']} refused" in last
    pairs = backend["coverage"]["pair_counts"]
    assert f" {100 * pairs['passed'] // sum(pairs.values())}%" in result["said"] and pairs["unsupported"]


def test_reasons_that_differ_only_in_their_numbers_are_one(converter):
    def adapter(model):
        wide = refusing(lambda case: case.hidden_size > 2, reason=f"{model.case.hidden_size} units")
        return refusing(is_two_way, wide, "one direction")(model)

    converter.adapter = adapter
    refusals = converter.run()["backends"]["toy"]["refusals"]
    assert sorted(one["triggers"] for one in refusals) == [
        [[["direction", "==", "bidirectional"]]],
        [[["hidden_size", ">=", 3]]],
    ]


def test_wrong_values_behind_a_refusal_that_holds_only_in_part_are_found(converter):
    converter.keywords["declines"] = {"direction = bidirectional": None}
    converter.adapter = refusing(
        lambda case: is_two_way(case) and case.layers == 1, negated_where(is_two_way)
    )
    result = converter.run(cases=12)
    assert [one["case"] for one in result["findings"]] == [{"direction": "bidirectional", "layers": 2}]


def test_a_declared_refusal_that_the_converter_takes_and_gets_wrong_is_told(converter):
    converter.keywords["declines"] = {"masking = lengths": "lengths are ignored"}
    converter.adapter = port(LengthsIgnored)
    result = converter.run(cases=12)
    assert result["exit"] == 0 and "accepts such cases and gets them wrong" in result["said"]
    assert "Narrow" not in result["said"]
    converter.adapter = right
    assert "Narrow that entry of `declines`" in converter.run(cases=12)["said"]


def test_the_last_line_counts_the_cases_that_known_bugs_hide(converter):
    converter.adapter = lambda model: right(model, y=np.negative)
    converter.run(cases=5)
    converter.command("baseline", "add")
    assert "0 passed, 0 failed, 5 hidden by known bugs" in converter.run(cases=5)["said"].splitlines()[-1]
