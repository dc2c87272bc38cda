import dataclasses
import re

import pytest

from difftest import Case
from difftest.campaign.earlier_findings import EarlierFindings
from difftest.campaign.events import Done, Judged
from difftest.campaign.plan import Plan
from difftest.campaign.run import Campaign
from difftest.findings.entry import Entry
from difftest.runtime.generator import Generator
from difftest.runtime.target import Target
from difftest.triage.failures import Triage
from tests.support import own_backend, planted_backend

TWO_BUGS = planted_backend("BidirectionalStateDropped", "CellStateNotMasked")


def run(*specs, seed=1, **plan):
    events = list(Campaign(Plan(tuple(map(Target, specs)), seed, **plan)).events())
    return events, events[-1].result


def judged(events):
    return [(event.case, event.verdict.status) for event in events if isinstance(event, Judged)]


def test_a_seed_fixes_cases_and_findings_whatever_the_workers_and_in_ci(monkeypatch):
    monkeypatch.setattr("difftest.campaign.run.Generator", Generator)  # one each, as outside the tests
    monkeypatch.delenv("CI", raising=False)
    events, result = run(TWO_BUGS, max_cases=50, workers=1)
    monkeypatch.setenv("CI", "true")
    other_events, other = run(TWO_BUGS, max_cases=50, workers=3)
    assert len(judged(events)) == 50 and len(result.findings) == 2
    assert judged(events) == judged(other_events)
    assert [finding.to_dict() for finding in result.findings] == [
        finding.to_dict() for finding in other.findings
    ]
    assert judged(run(TWO_BUGS, seed=0, max_cases=20)[0]) != judged(events)[:20]


@pytest.mark.slow
def test_most_cases_go_outside_known_triggers():
    _, result = run(planted_backend("SecondBiasDropped", "BatchTileRepeats"), max_cases=100)
    (counts,) = [backend.counts for backend in result.backends.values()]
    assert {finding.case.batch for finding in result.findings} == {1, 9}
    assert 0 < counts["failed"] < 25  # unsteered, over half would fail


def test_each_finding_says_which_other_backends_pass_it():
    specs = (
        planted_backend("OnlyTopState"),
        own_backend("correct"),
        own_backend("narrow"),
        own_backend("raises"),
    )
    _, result = run(*specs, max_cases=15, workers=2)
    assert [backend.cases for backend in result.backends.values()] == [15] * 4
    assert result.findings[0].other_backends == {
        "correct": "passed",
        "narrow": "unsupported",
        "raises": "failed",
    }


def test_a_finding_inside_anothers_trigger_says_so():
    cases = (Case(layers=2), Case(layers=7))
    outer, inner = run(planted_backend("OnlyTopState", "LayerTableTooShort"), given_cases=cases)[1].findings
    assert (outer.within, inner.within) == ((), (outer.id,))


def test_wrong_values_are_not_related_to_an_error_that_their_case_does_not_raise():
    cases = (Case(bias=False, layers=2), Case(bias=False, layout="batch_first"))
    wrong, error = run(own_backend("declines_the_neighbour"), given_cases=cases)[1].findings
    assert (error.trigger, wrong.case, wrong.within) == ((("bias", "==", False),), cases[0], ())


def test_a_slow_backend_does_not_hold_up_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("difftest.runtime.pool._PATIENCE_SECONDS", 0.1)
    targets, done = (Target(own_backend("waits")), Target(own_backend("correct"))), []
    for event in Campaign(Plan(targets, 1, max_cases=6, workers=1)).events():
        if isinstance(event, Done):
            done.append(event.target)
            (tmp_path / "go").touch()
    assert done == [targets[1], targets[0]] and event.result.exit_status() == 0


def test_where_narrows_the_search_but_not_the_reduction():
    events, result = run(own_backend("switchable"), max_cases=20, where=("layers>=3 and options.opset=17",))
    assert all(case.layers >= 3 and case.options["opset"] == 17 for case, _ in judged(events))
    (finding,) = result.findings
    assert (finding.case, finding.trigger) == (Case(options={"fast": True}), (("options.fast", "==", True),))


def test_require_makes_a_refusal_a_failure():
    assert run(own_backend("refuses_stacks"), max_cases=10)[1].exit_status() == 0
    (finding,) = run(own_backend("refuses_stacks"), max_cases=10, require=("layers>=2",))[1].findings
    assert (finding.case, finding.verdict.fault.message) == (Case(layers=2), "one layer only")


def test_require_overrides_supports():
    events, result = run(own_backend("narrow"), max_cases=10, require=("layers>=2",))
    assert {(case.layers >= 2, case.cell) for case, _ in judged(events)} == {(True, "gru")}
    assert {status for _, status in judged(events)} - {"inconclusive"} == {"passed"}
    assert result.exit_status() == 0


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("narrow", "use --require"), ("refuses_stacks", "declined every case.*one layer only")],
)
def test_a_run_that_judges_nothing_is_an_error(name, remedy):
    _, result = run(own_backend(name), max_cases=5, where=("layers>=2",))
    (backend,) = result.backends.values()
    assert result.exit_status() == 2 and re.search(remedy, backend.error)


def test_coverage_tells_passed_failed_declined_and_unseen_apart():
    _, result = run(
        own_backend("refuses_stacks"), planted_backend("BiasAssumed"), max_cases=40, where=("batch<4",)
    )
    refusing, failing = (backend.coverage for backend in result.backends.values())
    assert (
        refusing["values"]["layers"]["2-3"]["unsupported"]
        > 0
        == refusing["values"]["layers"]["2-3"]["passed"]
    )
    assert refusing["values"]["cell"]["gru"]["supported"] is False
    assert "layers=1 & bias=true" in refusing["pairs"]["passed"]
    assert "form=fused & bias=false" in failing["pairs"]["failed"]
    assert "cell=gru & batch=4-7" in failing["pairs"]["unseen"]
    assert "masking=none & short_rows=true" not in failing["pairs"]["unseen"]  # no case has both


def test_a_stored_finding_gives_way_to_a_baseline_entry_with_another_id():
    (finding,) = run(planted_backend("OnlyTopState"), given_cases=(Case(layers=2),))[1].findings
    entry = Entry.of(dataclasses.replace(finding, id="0123abcd"))
    _, result = run(planted_backend("OnlyTopState"), max_cases=10, earlier=(finding,), baseline=(entry,))
    assert [(found.id, found.known) for found in result.findings] == [("0123abcd", True)]


def test_a_new_case_is_judged_before_a_known_trigger_is_looked_into():
    (finding,) = run(planted_backend("OnlyTopState"), given_cases=(Case(layers=2),))[1].findings
    entry, order = Entry.of(finding), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EarlierFindings, "check_triggers", lambda recall: order.append("triggers"))
        patch.setattr(Triage, "absorb", lambda *arguments: order.append("case") or [])
        run(planted_backend("OnlyTopState"), given_cases=(Case(), Case(steps=2)), baseline=(entry,))
    assert order == ["case", "triggers", "case"]


def test_a_default_time_limit_still_lets_a_slow_backend_judge_a_case():
    assert run(own_backend("correct"), max_time=1e-9, max_cases=1)[1].exit_status() == 2
    assert run(own_backend("correct"), max_time=1e-9, max_cases=1, lenient_time=True)[1].exit_status() == 0


def test_replaying_the_baseline_alone_does_not_make_a_run_green():
    (finding,) = run(planted_backend("OnlyTopState"), given_cases=(Case(layers=2),))[1].findings
    plan = {"given_cases": (Case(cell="rnn_relu"),), "baseline": (Entry.of(finding),)}
    _, result = run(planted_backend("OnlyTopState"), **plan)
    assert result.findings[0].known and result.exit_status() == 2
