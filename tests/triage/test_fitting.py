"""The fitter alone, on tables that are written out."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import difftest
from benchmarks.local import LocalSubject
from benchmarks.port import Port
from difftest import Case
from difftest.case.conditions import phrase
from difftest.case.space import Space
from difftest.triage.failures import Triage
from difftest.triage.trigger import fit_triggers
from tests.support import quick
from tests.triage.test_failures import absorb, wrong_when

SPACE = Space.supporting({})
VALUES = {
    "layers": (1, 2, 3),
    "batch": (1, 2, 4),
    "bias": (True, False),
    "layout": ("time_major", "batch_first"),
}
GRID = [Case(**dict(zip(VALUES, values, strict=True))) for values in itertools.product(*VALUES.values())]


def fitted(has_bug, **keywords):
    table = {case: has_bug(case) for case in GRID}
    return list(map(phrase, fit_triggers(next(filter(has_bug, GRID)), table, SPACE, **keywords)))


@pytest.mark.parametrize(
    ("has_bug", "triggers"),
    [
        (lambda case: True, [""]),
        (lambda case: case.layers == 2 and case.bias, ["layers = 2 and bias = true"]),
        (lambda case: case.layers == case.batch, ["layers = batch"]),
        (lambda case: case.layers > 2 or not case.bias, ["bias = false", "layers >= 3"]),
    ],
)
def test_the_simplest_triggers_are_found(has_bug, triggers):
    assert fitted(has_bug, most=4) == triggers


def test_a_trigger_that_is_fitted_again_does_not_widen():
    within = tuple(SPACE.read_where(["layers >= 2"]))
    table = {case: case.bias for case in GRID}
    assert phrase(fit_triggers(Case(layers=2), table, SPACE, within)[0]) == "layers >= 2 and bias = true"


@quick(40)
@given(st.dictionaries(st.sampled_from(GRID), st.booleans(), min_size=1))
def test_whatever_was_seen_the_triggers_agree_with_it(table):
    minimal = next(iter(table))
    table[minimal] = True
    triggers = fit_triggers(minimal, table, SPACE, most=len(table))
    assert SPACE.meets(minimal, triggers[0])
    assert {case: any(SPACE.meets(case, trigger) for trigger in triggers) for case in table} == table


def test_a_row_that_is_too_short_for_the_bug_does_not_rule_out_padding():
    backend = wrong_when(h_n=lambda case: max(case.lengths or [case.steps]) > 1)
    subject = LocalSubject(backend)
    triage = Triage(subject)
    for case in (Case(steps=3), Case(steps=3, lengths=[1]), Case(steps=3, lengths=[2])):
        triage.absorb(case, subject.verdict(case))
    assert [list(map(phrase, way.triggers)) for way in triage.register.open.values()] == [["steps >= 2"]]


def test_a_size_at_which_an_error_only_just_passes_the_tolerance_is_no_firm_condition():
    @difftest.backend
    def drifting(model):
        drift = 2e-6 * model.case.steps
        return lambda **inputs: [array + drift for array in Port(model)(**inputs)]

    (finding,) = absorb(drifting, Case(steps=40))
    assert finding.case.steps > 1 and finding.has_rough_trigger and not finding.sure_conditions
