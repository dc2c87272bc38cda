import tempfile
from dataclasses import replace

import numpy as np
import pytest

import difftest
from benchmarks.faults import FAULTS, with_faults
from benchmarks.local import LocalSubject, fuzz
from benchmarks.port import Port
from difftest import Case
from difftest.case.conditions import Condition, phrase
from difftest.findings.facts import facts, title
from difftest.findings.grouping import grouped, linked
from difftest.findings.known import KnownBugs
from difftest.network.reference import Reference
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from difftest.triage.failures import Triage

LARGE = Case(
    direction="bidirectional", layers=3, input_size=4, hidden_size=4, steps=5, batch=3, layout="batch_first",
    lengths=[2, 4, 3], initial_state="random", seed=11,
)  # fmt: skip


DRAWN = [case for case in sample(cases(with_faults(), weight_scale=1.0), 0, 300) if case.steps < 110]


def findings_of(triage):
    ways = triage.register.open
    return grouped(linked(list(ways.values()), [], ways))


def absorb(backend, *failing):
    subject = LocalSubject(backend)
    triage = Triage(subject)
    for case in failing:
        verdict = subject.verdict(case)
        assert verdict.failed
        assert triage.absorb(case, verdict)
    return findings_of(triage)


def wrong_when(**conditions):
    """A backend that spoils each named output under its condition."""

    @difftest.backend
    def spoiled(model):
        offsets = [
            0.3 * bool(name in conditions and conditions[name](model.case))
            for name in model.case.output_names
        ]
        return lambda **inputs: [
            array + offset for array, offset in zip(Port(model)(**inputs), offsets, strict=True)
        ]

    return spoiled


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if fault.minima])
def test_each_structural_fault_gives_one_finding_at_its_minimum_with_no_wrong_diagnosis(name):
    fault = FAULTS[name]
    subject = LocalSubject(with_faults(name))
    large = next(case for case in reversed(DRAWN) if subject.verdict(case).failed)
    (finding,) = absorb(with_faults(name), large, fault.minima[-1])
    assert finding.case in fault.minima
    assert finding.signature.variant == fault.diagnosis
    assert (finding.failures, finding.minimal, finding.reproduces) == (2, True, "always")


@pytest.mark.parametrize(
    ("condition", "start", "trigger"),
    [
        (
            lambda case: case.direction == "bidirectional" and case.steps > 1,
            LARGE,
            "direction = bidirectional and steps >= 2",
        ),
        (lambda case: case.batch == 1, Case(layers=3), "batch = 1"),
        (
            lambda case: case.bias and case.initial_state != "none",
            LARGE,
            "bias = true and initial_state in [zeros, random]",
        ),
        (lambda case: case.hidden_size % 2 == 1, Case(hidden_size=7), "hidden_size % 2 = 1"),
        (lambda case: case.hidden_size % 4 == 0, LARGE, "hidden_size % 4 = 0"),
        (
            lambda case: case.input_size != case.hidden_size,
            Case(input_size=5, hidden_size=3),
            "input_size != hidden_size",
        ),
        (lambda case: case.steps * case.batch >= 12, Case(steps=20), "steps * batch >= 12"),
        (lambda case: case.steps * case.batch >= 6, Case(steps=2, batch=3), "steps * batch >= 6"),
        (lambda case: case.steps < case.batch, Case(steps=3, batch=5), "steps < batch"),
        (lambda case: case.input_size <= case.hidden_size, LARGE, "input_size <= hidden_size"),
    ],
)
def test_the_trigger_says_what_matters(condition, start, trigger):
    (finding,) = absorb(wrong_when(h_n=condition), start)
    assert phrase(finding.trigger) == trigger
    assert condition(finding.case) and not condition(finding.nearest_passing)
    assert finding.diagnosis is None


def test_two_bugs_with_one_symptom_in_one_case_stay_two():
    backend = wrong_when(y=lambda case: case.layers >= 3 or case.layout == "batch_first")
    assert {finding.case for finding in absorb(backend, LARGE)} == {
        Case(layers=3),
        Case(layout="batch_first"),
    }


def test_a_new_symptom_inside_a_known_trigger_is_new():
    backend = wrong_when(h_n=lambda case: True, y=lambda case: case.batch >= 3)
    first, second = absorb(backend, Case(), LARGE)
    assert (first.verdict.outputs, second.verdict.outputs) == (("h_n",), ("y",))
    assert (second.case, second.verdict.also_wrong) == (Case(batch=3), ("h_n",))


def test_reduction_that_slips_to_another_bug_still_finds_the_first():
    backend = wrong_when(y=lambda case: case.layers >= 3 or case.batch == 1)
    counted = [finding.case for finding in absorb(backend, LARGE) if finding.failures]
    assert counted == [Case(layers=3, batch=2)]


def test_an_explained_failure_is_not_reduced_again():
    subject, drafts = LocalSubject(with_faults("UpperLayersShareWeights")), []
    triage = Triage(subject, on_draft=drafts.append)
    triage.absorb(Case(layers=4), subject.verdict(Case(layers=4)))
    assert drafts
    drafts.clear()
    assert triage.absorb(LARGE, subject.verdict(LARGE)) == list(triage.register.open)
    assert not drafts


def test_one_line_that_raises_for_two_reasons_is_one_bug_and_two_lines_are_two():
    @difftest.backend
    def convert(model):
        if model.case.layers > 2 or model.case.batch > 2:
            raise RuntimeError("too large")
        if model.case.layout == "batch_first":
            raise RuntimeError("too large")
        return Port(model)

    assert sorted(len(finding.ways) for finding in absorb(convert, LARGE)) == [1, 2]


def test_a_fault_that_depends_on_the_numbers_is_one_finding_and_says_so():
    starts = [
        Case(steps=30, hidden_size=9, batch=4, weight_scale=scale, seed=seed)
        for scale in (4.0, 8.0)
        for seed in (1, 2)
    ]
    (finding,) = absorb(with_faults("CellClipped"), *starts)
    assert finding.signature.data_dependent


def test_errors_that_share_their_boilerplate_stay_apart_and_show_their_summaries():
    @difftest.backend
    def backend(model):
        if summary := "Cannot stack" if model.case.layers > 1 else "" if model.case.bias else "No bias":
            raise RuntimeError("Conversion failed.\nDetails:\n" + "node\n" * 9 + summary)
        return Port(model)

    findings = absorb(backend, Case(layers=2), Case(bias=False))
    assert [finding.verdict.fault.message.splitlines()[-1] for finding in findings] == [
        "Cannot stack",
        "No bias",
    ]


def test_errors_that_differ_only_in_the_name_of_a_node_are_one_finding():
    @difftest.backend
    def backend(model):
        if node := "/rnn/Loop" if model.case.layers > 1 else "" if model.case.bias else "/Loop":
            raise RuntimeError(f"Conversion failed.\nThe shape of the node {node} could not be inferred.")
        return Port(model)

    (finding,) = absorb(backend, Case(layers=2), Case(bias=False))
    assert len(finding.ways) == 2


def test_another_failure_that_reduction_meets_is_run_next_unless_it_is_out_of_focus():
    wrong = wrong_when(y=lambda case: not case.bias)

    @difftest.backend
    def two_bugs(model):
        if not model.case.bias and model.case.layers == 1:
            raise RuntimeError("no bias")
        return wrong(model)

    stacked = Case(bias=False, layers=2)
    triage, count = fuzz(two_bugs, iter([stacked]), budget=5)
    assert ([finding.case for finding in triage.register.open.values()], count) == (
        [stacked, Case(bias=False)],
        2,
    )

    subject = LocalSubject(two_bugs)
    triage = Triage(subject)
    triage.absorb(stacked, subject.verdict(stacked))
    assert triage.take_from_backlog(subject.space.narrowed([Condition("layers", ">=", 2)])) is None


def test_a_diagnosed_bug_of_either_dynamic_axis_is_one_finding():
    @difftest.backend(supports={"dynamic_steps": [False, True], "dynamic_batch": [False, True]})
    def backend(model):
        port = Port(model)
        if model.case.lengths and model.dynamic_axes:
            full = [model.case.steps] * model.case.batch
            return lambda **inputs: port(**{**inputs, "lengths": np.array(full)})
        return port

    shapes = ({"steps": 4, "batch": 2}, {"steps": 3, "batch": 4})
    (finding,) = absorb(backend, *(Case(steps=3, batch=2, lengths=[3, 1], traced_at=at) for at in shapes))
    assert finding.diagnosis == "the lengths or mask are ignored" and len(finding.ways) == 2


def test_a_feature_that_is_kept_only_because_the_simpler_case_is_declined_is_said_to_be():
    wrong = wrong_when(y=lambda case: not case.bias)

    @difftest.backend
    def backend(model):
        if model.case.layout == "time_major":
            raise difftest.Unsupported("batch first only")
        return wrong(model)

    (finding,) = absorb(backend, Case(bias=False, layout="batch_first", direction="bidirectional"))
    told = dict(facts(finding))
    assert told["trigger"] == "bias = false" and told["not known for"].startswith("layout=time_major, where")


def test_failures_left_when_time_runs_out_join_a_bug_that_raises_the_same():
    @difftest.backend
    def raising(model):
        if model.case.layers >= 2 or not model.case.bias:
            raise ValueError("rank is too large")
        if model.case.batch >= 2:
            raise ValueError("no kernel was registered for this device")
        return Port(model)

    subject = LocalSubject(raising)
    triage = Triage(subject)
    triage.account_for(Case(layers=2), subject.verdict(Case(layers=2)))
    left = [Case(bias=False), Case(bias=False, steps=2), Case(batch=2)]
    triage.waiting.update({case: subject.verdict(case) for case in left})
    triage.wind_up()
    assert [finding.case for finding in findings_of(triage)] == [Case(layers=2), Case(batch=2)]


@pytest.mark.parametrize(
    "other",
    [
        Case(direction="reverse", layers=2, steps=2, layout="batch_first"),
        Case(
            cell="gru", direction="bidirectional", layers=5, hidden_size=16, steps=8, layout="batch_first",
            weight_scale=8.0, seed=351,
        ),
    ],
    ids=["a second bug changes them", "they are too sensitive to compare"],
)  # fmt: skip
def test_a_known_wrong_shape_is_recognised_whatever_its_numbers(other):
    own = [Case(batch=2, layout="batch_first"), Case(direction="reverse", steps=2)]
    findings = absorb(with_faults("StatesMadeBatchFirst", "ReverseFlagIgnored"), *own, other)
    assert [finding.case for finding in findings] == own


def test_a_wrong_sequence_that_reaches_the_states_of_another_bug_is_no_third_bug():
    backend = with_faults("DirectionsInterleaved", "BackwardStateFromLastFrame")
    each = [Case(direction="reverse", steps=2), Case(direction="bidirectional", hidden_size=2)]
    both = Case(direction="bidirectional", layers=2, hidden_size=2, steps=2)
    assert [finding.case for finding in absorb(backend, *each, both)] == each


def with_final_h(change):
    @difftest.backend
    def changed(model):
        def run(**inputs):
            y, h_n, c_n = Port(model)(**inputs)
            return y, change(model.case, h_n, y), c_n

        return run

    return changed


def test_an_initial_state_that_is_returned_is_not_taken_for_one_step_too_early():
    @difftest.backend
    def backend(model):
        def run(**inputs):
            y, h_n, c_n = Port(model)(**inputs)
            return y, inputs.get("h0", 0 * h_n), inputs.get("c0", 0 * c_n)

        return run

    (finding,) = absorb(backend, Case(initial_state="random"), LARGE)
    assert finding.signature.variant == "state-unchanged"


def test_a_lost_axis_does_not_excuse_another_wrong_shape():
    backend = with_final_h(lambda case, h_n, y: y if case.layers > 1 else h_n[:, 0])
    lost, other = absorb(backend, Case())[0], Case(layers=2, steps=3)
    subject = LocalSubject(backend)
    wide = replace(lost, triggers=((),))
    triage = Triage(subject)
    triage.register.enter(wide)
    triage.absorb(other, subject.verdict(other))
    assert [one.case for one in triage.register.open.values()] == [Case(), Case(layers=2)]
    assert phrase([*triage.register.open.values()][1].trigger) == "layers >= 2"


def test_a_squeeze_is_one_bug_however_many_axes_it_drops():
    backend = with_final_h(lambda case, h_n, y: h_n.squeeze())
    assert len(absorb(backend, Case(), Case(hidden_size=3), Case(hidden_size=3, batch=2))) == 1


def test_a_temporary_file_in_a_message_does_not_make_two_bugs():
    @difftest.backend
    def backend(model):
        if model.case.layers > 1 or not model.case.bias:
            with tempfile.TemporaryDirectory() as folder:
                raise OSError(f"cannot load {folder}")
        return Port(model)

    assert len(absorb(backend, Case(layers=2), Case(bias=False))) == 1


def test_an_output_mistaken_for_another_is_one_bug_in_each_kind_of_layer():
    @difftest.backend(supports={"cell": ["lstm", "gru"], "returns": ["all", "state"]})
    def backend(model):
        case = model.case

        def run(**inputs):
            h_n, *others = Reference(case, model.weights)(inputs).values()
            mistaken = case.returns == "state" and (case.cell == "gru" or not case.bias)
            return [array.astype("float32") for array in (h_n[None] if mistaken else h_n, *others)]

        return run

    (finding,) = absorb(backend, Case(cell="gru", returns="state"), Case(bias=False, returns="state"))
    assert len(finding.ways) == 2


def test_a_diagnosis_does_not_excuse_a_case_in_which_an_output_that_it_would_spoil_is_right():
    @difftest.backend
    def backend(model):
        case, port = model.case, Port(model)

        def run(**inputs):
            if case.layers == 1:
                return port(inputs["x"], inputs.get("lengths"))
            y, h_n, c_n = port(**inputs)
            return y, h_n + np.float32(0.3 * (case.initial_state == "random")), c_n

        return run

    (dropped,) = absorb(backend, Case(initial_state="random"))
    assert dropped.signature.variant == "no-initial-state"
    flat = ((Condition("layers", "==", 1),),)
    loose = replace(dropped, triggers=flat, scope=(), signature=replace(dropped.signature, exact=False))
    subject, other = LocalSubject(backend), Case(layers=2, initial_state="random")
    known = KnownBugs({loose.id: loose}, subject.declaration)
    assert known.unexplained(other, subject.verdict(other)) == {("value", "h_n")}


def test_a_trigger_is_not_worked_out_again_past_its_time():
    backend = wrong_when(y=lambda case: case.layers > 1 and not case.bias)
    (finding,) = absorb(backend, Case(layers=2, bias=False))
    wide = ((Condition("layers", ">=", 2),),)
    triage = Triage(LocalSubject(backend))
    triage.remember(replace(finding, triggers=wide))
    triage.refit(finding.id, until=0)
    assert [one.triggers for one in triage.on_trust()] == [wide]
    triage.refit(finding.id)
    assert set(triage.register.open[finding.id].trigger) == set(finding.trigger)


def test_a_long_trigger_keeps_its_equal_sizes_in_the_title():
    backend = wrong_when(
        y=lambda case: (
            case.batch == case.hidden_size > 1 and case.layers > 1 and case.initial_state == "random"
        )
    )
    (finding,) = absorb(backend, Case(hidden_size=3, batch=3, layers=2, initial_state="random"))
    assert len(finding.trigger) > 3 and "hidden_size = batch" in title(finding)
