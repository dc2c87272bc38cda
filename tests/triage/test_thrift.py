"""Conversions are counted, never timed."""

import itertools
from dataclasses import replace

import difftest
from benchmarks.faults import with_faults
from benchmarks.local import LocalSubject
from benchmarks.port import Port
from difftest import Case
from difftest.case import unrolled_cells
from difftest.case.conditions import phrase
from difftest.case.cost import nominal_seconds
from difftest.judging.coverage import Coverage
from difftest.runtime.generator import Generator
from difftest.search.detours import Detours
from difftest.search.steering import steer
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from difftest.triage.failures import Triage
from difftest.triage.reduce import reduce
from difftest.triage.screening import Screen
from tests.triage.test_failures import LARGE, absorb, wrong_when

SPACE = with_faults().declaration.space


def screened(case, has_bug):
    asked = set()

    def shows(other):
        asked.add(other)
        return other and has_bug(other)

    return Screen(case, shows, SPACE.admits, SPACE).run().cleared, asked


def test_one_call_clears_many_axes():
    cleared, asked = screened(Case(layers=2), lambda case: case.layers >= 2)
    assert {("bias", False), ("layout", "batch_first"), ("batch", 2), ("steps", 2)} <= cleared
    assert len(asked) < len(cleared) / 2


def test_an_axis_that_hides_the_bug_is_not_cleared():
    cleared, _ = screened(Case(layers=2), lambda case: case.layers >= 2 and case.bias)
    assert ("bias", False) not in cleared and cleared


def test_a_second_bug_in_a_group_does_not_widen_the_trigger():
    backend = wrong_when(y=lambda case: (case.layers >= 2 and case.bias) or case.batch >= 2)
    first, *_ = absorb(backend, Case(layers=2))
    assert phrase(first.trigger) == "layers >= 2 and bias = true"


def test_a_clear_cut_bug_is_finished_in_few_conversions():
    converted = []

    @difftest.backend
    def counted(model):
        converted.append(model.case)
        return with_faults("UpperLayersShareWeights")(model)

    (finding,) = absorb(counted, LARGE)
    assert finding.complete and phrase(finding.trigger) == "layers >= 3"
    assert len(converted) <= 30


def test_a_case_of_production_size_shrinks_for_less_than_its_own_cost():
    large = Case(layers=2, input_size=256, hidden_size=256, steps=2000, batch=16)
    tried = set()

    def fails(case):
        tried.add(case)
        return case.steps > 64 and case.batch > 8

    assert reduce(large, fails, SPACE) == Case(steps=65, batch=9)
    assert sum(map(nominal_seconds, tried)) < nominal_seconds(large)


def test_steering_meets_every_pair_that_drawing_alone_would_miss():
    backend = difftest.backend(supports={"cell": ["lstm", "gru"]})(Port)
    space = backend.declaration.space
    drawn = sample(cases(backend), 0, 400)
    steered, plain = Coverage(space), Coverage(space)
    triage = Triage(LocalSubject(backend))
    with Generator() as generator:
        chosen = steer(iter(drawn), space, triage, steered, draw=lambda part: generator.cases(part, 0))
        for case in itertools.islice(chosen, 300):
            steered.record(case, "passed")
    for case in drawn[:300]:
        plain.record(case, "passed")
    assert steered.to_dict()["pairs"]["unseen"] == []
    assert plain.to_dict()["pairs"]["unseen"]


def chosen_in(space, count):
    with Generator() as generator:
        triage = Triage(LocalSubject(with_faults()))
        return list(itertools.islice(steer(generator.cases(space, 0), space, triage, Coverage(space)), count))


def test_a_run_begins_with_short_cases_and_comes_to_long_ones():
    cells = list(map(unrolled_cells, chosen_in(SPACE, 300)))
    assert max(cells[:20]) <= 4 and sum(cells[:100]) < 500
    assert max(cells) > 100 and sum(cells[200:]) > 3 * sum(cells[:100])


def test_a_short_run_has_several_cases_with_three_layers_and_several_with_three_steps():
    chosen = chosen_in(SPACE, 30)
    assert sum(case.layers >= 3 for case in chosen) >= 2 and sum(case.steps >= 3 for case in chosen) >= 2


def test_a_run_that_asks_for_many_steps_still_gets_several_layers():
    chosen = chosen_in(SPACE.narrowed(SPACE.read_where(["steps >= 50"])), 30)
    assert min(case.steps for case in chosen) >= 50 and any(case.layers > 1 for case in chosen)


def test_a_known_bug_of_a_rare_feature_is_left_by_that_feature():
    backend = wrong_when(y=lambda case: case.batch > 1 and case.initial_state == "zeros")
    triage = Triage(subject := LocalSubject(backend))
    inside = Case(initial_state="zeros", batch=2, layers=2)
    triage.absorb(inside, subject.verdict(inside))
    detours = Detours(subject.space)
    for case in sample(cases(backend), 0, 64):
        detours.note(case)
    assert phrase(triage.trigger_met(inside)) == "batch >= 2 and initial_state = zeros"
    assert detours.around(inside, triage.trigger_met) == Case(batch=2, layers=2)
    with_a_state = detours.around(inside, triage.trigger_met, lambda case: case.initial_state != "zeros")
    assert with_a_state == replace(inside, batch=1)


def raising_where(**errors):
    """The first error whose condition holds."""

    @difftest.backend
    def raising(model):
        for message, where in errors.items():
            if where(model.case):
                raise ValueError(message)
        return Port(model)

    return LocalSubject(raising)


def met_in_a_run(triage, subject, *cases):
    for case in cases:
        triage.absorb(case, subject.verdict(case), may_wait=True)
        triage.catch_up()
    return [(one.case, one.complete) for one in triage.register.open.values()]


STACKED, STACKED_WITH_STATE = Case(layers=2), Case(layers=2, initial_state="zeros")
TWO_SYMPTOMS_AND_ANOTHER_BUG = {
    "state of a stack": lambda case: case.layers > 1 and case.initial_state != "none",
    "no bias is given": lambda case: not case.bias,
    "too many layers": lambda case: case.layers > 1,
}


def test_a_further_symptom_waits_until_cases_have_paid_for_it_and_another_bug_does_not():
    subject = raising_where(**TWO_SYMPTOMS_AND_ANOTHER_BUG)
    triage = Triage(subject)
    found = met_in_a_run(triage, subject, STACKED, STACKED_WITH_STATE, Case(layers=2, bias=False))
    assert found == [(STACKED, True), (Case(bias=False), True)]
    assert met_in_a_run(triage, subject, *(Case(seed=seed) for seed in range(56))) == found
    assert met_in_a_run(triage, subject, Case())[2:] == [(STACKED_WITH_STATE, True)]


def test_a_further_symptom_that_never_gets_its_turn_is_still_reported():
    subject = raising_where(**TWO_SYMPTOMS_AND_ANOTHER_BUG)
    triage = Triage(subject)
    met_in_a_run(triage, subject, STACKED, STACKED_WITH_STATE, replace(STACKED_WITH_STATE, steps=3))
    triage.wind_up()
    assert met_in_a_run(triage, subject) == [(STACKED, True), (STACKED_WITH_STATE, False)]


def test_nothing_waits_for_a_bug_of_the_baseline():
    subject = raising_where(**TWO_SYMPTOMS_AND_ANOTHER_BUG)
    first, triage = Triage(subject), Triage(subject)
    met_in_a_run(first, subject, STACKED)
    triage.remember(replace(*first.register.open.values(), known=True))
    assert met_in_a_run(triage, subject, STACKED_WITH_STATE) == [(STACKED, True), (STACKED_WITH_STATE, True)]
