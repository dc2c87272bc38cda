import json

import pytest

import difftest
from benchmarks.port import Port
from difftest import Case
from difftest.backends.adapter import Declaration
from difftest.errors import InvalidInput
from difftest.judging.assertion import judge_here
from tests.support import own_backend
from tests.test_campaign import judged, run

DECLINES = {"cell = gru and not bias": "its GRU needs a bias", "layers >= 3": None}


@difftest.backend(supports={"cell": ["lstm", "gru"]}, declines=DECLINES)
def choosy(model):
    return Port(model)


def test_only_a_refusal_with_a_reason_spares_the_adapter_its_word():
    refused = judge_here(choosy, Case(cell="gru", bias=False))
    assert (refused.status, refused.reason) == ("unsupported", "its GRU needs a bias")
    assert judge_here(choosy, Case(cell="gru")).passed and judge_here(choosy, Case(layers=3)).passed


def test_a_declaration_keeps_its_refusals_and_an_older_one_has_none():
    document = json.loads(json.dumps(choosy.declaration.to_dict()))
    assert Declaration.from_dict(document).refusals == choosy.declaration.refusals
    del document["refusals"]
    assert Declaration.from_dict(document).refusals == ()


@pytest.mark.parametrize(
    ("declines", "remedy"),
    [
        (["layers >= 2"], "must map conditions to a reason"),
        ({"layers >= 2": ""}, "must map conditions to a reason"),
        ({"layer >= 2": "why"}, "layers"),
        ({"cell = gur": "why"}, "gru"),
        ({"": "why"}, "condition"),
    ],
)
def test_a_bad_refusal_names_the_remedy(declines, remedy):
    with pytest.raises(InvalidInput, match=remedy):
        difftest.backend(declines=declines)


def test_a_run_probes_a_refusal_and_otherwise_keeps_away():
    events, result = run(own_backend("declares_stacks"), max_cases=60)
    assert not [case for case, _ in judged(events) if case.layers >= 2]
    (backend,) = result.backends.values()
    (refusal,) = backend.refusals
    assert (result.exit_status(), refusal.reason, refusal.probes, refusal.right) == (
        0,
        "it has one layer",
        4,
        0,
    )
    assert not [pair for pair in backend.coverage["pairs"]["unseen"] if "layers=2" in pair]


def test_a_refusal_that_no_longer_holds_is_pointed_out():
    (backend,) = run(own_backend("learnt_stacks"), max_cases=6)[1].backends.values()
    assert "passed every probe (3)" in backend.refusals[0].lines[1]


def test_what_the_adapter_no_longer_declines_is_searched_again():
    _, result = run(own_backend("stopped_refusing"), max_cases=60)
    assert [finding.case for finding in result.findings] == [Case(layers=3)]


def test_require_takes_a_declared_refusal_as_a_failure():
    _, result = run(own_backend("declares_stacks"), max_cases=3, require=("layers >= 2",))
    assert [finding.case for finding in result.findings] == [Case(layers=2)]
