"""Failures that depend on the process, and so need real workers."""

from dataclasses import replace

import pytest

from difftest import Case
from difftest.case.axes import AXES
from difftest.case.grammar import read_conditions
from difftest.export.trigger_check import TriggerTester
from difftest.findings.facts import facts, timing_rows
from difftest.findings.finding import Finding
from difftest.findings.known import KnownBugs
from difftest.findings.register import Register
from difftest.findings.signature import Signature
from difftest.judging.symptoms import Symptom
from difftest.judging.verdict import Verdict
from difftest.runtime.generator import Generator
from difftest.runtime.target import Limits
from difftest.triage.failures import Triage
from difftest.worker.outcome import Fault
from tests.support import own_backend, started


def findings(name, cases, timeout=None):
    with started(own_backend(name), limits=Limits(timeout)) as runner:
        triage = Triage(runner)
        for case in cases:
            if (verdict := runner.verdict(case)).failed:
                triage.absorb(case, verdict)
    return list(triage.register.open.values())


def test_a_failure_that_needs_an_earlier_case_is_reported_with_it():
    poison = Case(bias=False, steps=3, layers=2)
    (finding,) = findings("poisoned", [Case(batch=2), poison, Case(steps=4), poison, Case(batch=3)])
    assert (finding.reproduces, finding.sequence, finding.case) == ("sequence", (Case(bias=False),), Case())
    assert finding.failures >= 2
    assert dict(facts(finding))["reproduces"] == "only after the process has run bias=false"


def test_damaged_memory_is_one_bug_by_whichever_signal_it_ends_the_process():
    (finding,) = findings("damages_memory", [Case(layers=2, steps=steps) for steps in range(1, 9)])
    assert (finding.case, finding.reproduces, finding.failures) == (Case(layers=2), "always", 8)


def test_a_known_crash_whose_own_case_gets_by_is_still_known():
    (entry,) = findings("damages_memory", [Case(layers=2)])
    lucky = replace(entry, case=Case(layers=2, seed=1), known=True)
    with started(own_backend("damages_memory")) as runner:
        triage = Triage(runner, Register([lucky], {runner.name: runner.declaration}))
        triage.unseen_entries = {entry.id: lucky}
        triage.absorb(Case(layers=3), runner.verdict(Case(layers=3)))
    assert [(one.id, one.known) for one in triage.register.open.values()] == [(entry.id, True)]


def test_a_case_that_survives_a_known_crash_does_not_narrow_its_trigger():
    (entry,) = findings("damages_memory", [Case(layers=2)])
    with started(own_backend("damages_memory")) as runner:
        triage = Triage(runner)
        triage.remember(replace(entry, known=True))
        triage.absorb(Case(layers=2, bias=False), Verdict("passed"))
    assert not triage.on_trust() and triage.register.open[entry.id].triggers == entry.triggers


def test_what_a_known_crash_leaves_behind_is_not_blamed_on_the_next_case():
    with started(own_backend("dies_later")) as runner:
        triage = Triage(runner)
        triage.absorb(Case(layers=2), runner.verdict(Case(layers=2)))
        survived, innocent = Case(layers=2, seed=10), Case()
        assert runner.verdict(survived).passed and runner.verdict(innocent).failed
        runner.damages_memory = triage.known.may_damage_memory
        assert runner.verdict(survived).passed and runner.verdict(innocent).passed


def test_damage_that_looks_like_a_mistake_of_the_adapter_gets_a_fresh_process():
    with started(own_backend("returns_nothing_later")) as runner:
        assert runner.verdict(Case(layers=2)).passed and runner.verdict(Case()).passed


def test_no_case_follows_one_that_an_entry_excuses():
    with started(own_backend("poisoned")) as runner:
        triage, poison = Triage(runner), Case(bias=False)
        excuses = (tuple(read_conditions("not bias", AXES)),)
        triage.register.enter(replace(crash("layers >= 2"), excuses=excuses))
        runner.damages_memory = triage.known.may_damage_memory
        assert runner.verdict(poison).passed and runner.verdict(Case()).passed


def test_a_first_time_and_a_second_time_that_differ_are_both_reported():
    cases = [Case(layers=3, batch=2), Case(layers=2, steps=2), Case(layers=4), Case(layers=5)]
    second, first = findings("first_only", cases)
    assert (first.verdict.kind, first.reproduces, first.case) == ("value", "always", Case(layers=2))
    assert (second.verdict.kind, second.reproduces, second.sequence) == (
        "exception",
        "sequence",
        (Case(layers=2),),
    )


def test_a_bug_that_is_not_of_the_history_is_reduced_past_the_error_that_its_first_run_brings_about():
    found = findings("poisoned_and_wrong", [Case(layers=3, steps=3, batch=2, bias=False)])
    assert [(one.verdict.kind, one.reproduces, one.case) for one in found] == [
        ("exception", "sequence", Case(layers=2)),
        ("value", "always", Case(layers=2, bias=False)),
    ]


def test_the_first_time_is_reported_even_if_no_generated_case_was_a_first():
    with started(own_backend("first_only")) as runner:
        runner.verdict(Case(layers=3))
        triage = Triage(runner)
        triage.absorb(Case(layers=2), runner.verdict(Case(layers=2)))
    found = [(finding.verdict.kind, finding.reproduces) for finding in triage.register.open.values()]
    assert found == [("exception", "sequence"), ("value", "always")]


def test_a_failure_that_comes_and_goes_is_reported_with_its_rate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (finding,) = findings("flaky", [Case(layers=3, steps=3, seed=seed) for seed in range(30)])
    assert finding.reproduces == "flaky" and finding.case.layers >= 2
    assert 0 < finding.rate[0] < finding.rate[1]


def test_a_blow_up_is_reduced_and_timed_along_the_axis_that_drives_it(test_clock):
    (finding,) = findings("blows_up", [Case(), Case(layers=7, steps=3, batch=2, bias=False)], timeout=0.6)
    assert (finding.verdict.kind, finding.case, finding.trigger) == (
        "timeout",
        Case(layers=4),
        (("layers", ">=", 4),),
    )
    assert [size for size, _ in timing_rows(finding)] == [f"layers = {count}" for count in (1, 2, 3, 4)]
    assert [seconds for *_, seconds in finding.timings] == [0.02, 0.04, 0.06, None]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["segfaults", "exits"])
def test_a_crash_is_reduced_like_any_failure(name):
    (finding,) = findings(name, [Case(layers=3, steps=4, bias=False)])
    assert (finding.verdict.kind, finding.case, finding.reproduces) == ("crash", Case(layers=2), "always")


@pytest.mark.slow
def test_the_trigger_of_a_crash_does_not_take_in_that_of_another():
    reverse, both = (
        replace(crash(f"direction = {name}", ["SIGABRT"]), id=name, case=Case(direction=name))
        for name in ("reverse", "bidirectional")
    )
    with started(own_backend("crashes_in_two_ways")) as runner, Generator() as generator:
        others = KnownBugs({both.id: both}, runner.declaration)
        trial = TriggerTester([reverse], others, runner, generator, 0).corrected()
    assert trial.triggers == reverse.triggers


def crash(trigger, signals=("SIGSEGV",)):
    verdict = Verdict("failed", "crash", "run", fault=Fault("crash", "run", "", signals[0]))
    signature = Signature(frozenset(Symptom("crash", f"run {name}") for name in signals))
    triggers = (tuple(read_conditions(trigger, AXES)),)
    return Finding("0", "toy", Case(), verdict, signature, triggers, reproduces="always")


def test_a_loss_of_precision_elsewhere_is_not_taken_into_the_trigger_of_a_gross_bug():
    with started(own_backend("wrong_and_imprecise")) as runner, Generator() as generator:
        triage = Triage(runner)
        triage.absorb(Case(layers=2), runner.verdict(Case(layers=2)))
        assert runner.verdict(Case(dtype="float64")).failed
        finding = next(iter(triage.register.open.values()))
        check = TriggerTester([finding], KnownBugs({}, runner.declaration), runner, generator, 0).corrected()
    assert check.triggers == ((("layers", ">=", 2),),) and check.misses == 0
