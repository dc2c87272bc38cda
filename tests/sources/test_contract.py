"""What a source gives an adapter and how its outputs are judged. No library is needed."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given

import difftest
from difftest import Case, DifftestError, Model
from difftest.case.calls import FIRST_CALL, SECOND_CALL, call_names
from difftest.case.edits import edited
from difftest.case.sources import BEYOND_PYTORCH, SOURCES
from difftest.case.space import Space
from difftest.judging.assertion import judge_here
from difftest.network import data, readings
from difftest.network.reference import Reference
from difftest.network.terms import feeds, output_ports
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from tests.support import everything_in, quick
from tests.trust.inline import Converter, negated_where


def answering(source, reading=readings.USUAL, spoil=lambda outputs: outputs, forgets=False):
    """A backend that gives the reference's outputs in the source's terms."""

    @difftest.backend(source=source, supports=everything_in(source))
    def convert(model):
        case, calls = model.case, iter(call_names(model.case))

        def run(**inputs):
            assert list(inputs) == list(model.example_inputs)
            given = data.inputs(case, next(calls))
            given = {name: array for name, array in given.items() if not (forgets and name == data.EARLIER_X)}
            outputs = Reference(case, model.weights, reading=reading)(given)
            return spoil([port.array.astype(case.dtype) for port in output_ports(source, case, outputs)])

        return run

    return convert


@pytest.mark.parametrize("source", ["onnx", "keras"])
def test_a_wrong_number_in_any_output_is_seen(source):
    tame = {"weight_scale": 0.5, "weight_spread": "even", "frames": "plain"}  # or a case may be inconclusive

    @quick(40)
    @given(cases(source=source, steps=range(1, 4), layers=range(1, 3), **tame))
    def check(case):
        assert judge_here(answering(source), case).passed
        for index in (0, -1):

            def spoil(outputs, index=index):
                outputs[index].flat[-1] += 1 + abs(outputs[index]).max()
                return outputs

            assert judge_here(answering(source, spoil=spoil), case).outputs == (case.output_names[index],)

    check()


def test_a_shape_is_judged_in_the_sources_terms():
    squeezed = answering("onnx", spoil=lambda outputs: [outputs[0][:, 0], *outputs[1:]])
    (wrong,) = judge_here(squeezed, Case(steps=2, batch=3)).mismatches
    assert (wrong.output, wrong.detail) == ("y", "has shape (2, 3, 1) instead of (2, 1, 3, 1)")
    (wrong,) = judge_here(answering("keras", spoil=lambda outputs: outputs[:3]), Case(layers=2)).mismatches
    assert wrong.detail == "the number of outputs is 3 instead of 5"


@pytest.mark.parametrize(
    ("source", "point", "case"),
    [
        ("onnx", readings.CLIPS_CELL_STATE, Case(clip=0.5, steps=8, hidden_size=4, initial_state="random")),
        ("onnx", readings.INPUT_FROM_FORGET, Case(coupled_gates=True)),
        ("onnx", readings.EMPTY_ROW_KEEPS_STATE, Case(lengths=[0], initial_state="random")),
        ("onnx", readings.ROUNDS_PARAMETERS, Case(activations="hard_sigmoid", dtype="float64")),
        ("keras", readings.HOLDS_INITIAL_STATE, Case(mask=[[0]], initial_state="random", returns="last")),
    ],
)
def test_either_reading_passes_and_nothing_between_them(source, point, case):
    usual, other = (judge_here(answering(source, reading), case) for reading in (readings.USUAL, {point}))
    assert usual.passed and other.passed
    ports = [output_ports(source, case, verdict.actual) for verdict in (usual, other)]
    between = [(first.array + second.array) / 2 for first, second in zip(*ports, strict=True)]
    assert judge_here(answering(source, spoil=lambda outputs: between), case).calls == (FIRST_CALL,)
    assert judge_here(answering(source, spoil=lambda outputs: between), case).failed


def test_a_mistake_that_overflows_is_not_taken_for_another_bug(tmp_path):
    def without_clip(model):
        reference = Reference(dataclasses.replace(model.case, clip=0), model.weights, "float32")
        return lambda **inputs: list(reference(inputs).values())

    supports = {"clip": [0, 0.5], "activations": ["default", "relu"], "activation_place": ["state", "all"]}
    converter = Converter(tmp_path, supports=supports)
    converter.adapter = without_clip
    (finding,) = converter.run("--where", "clip > 0 and activations = default", cases=3)["findings"]
    wild = Case(clip=0.5, activations="relu", activation_place="all", hidden_size=8, steps=60, weight_scale=4)
    assert judge_here(difftest.backend(supports=supports)(without_clip), wild).kind == "nonfinite"
    (tmp_path / "case.json").write_text(wild.to_json())
    assert converter.command("baseline", "add", finding["id"]).returncode == 0
    shrunk = converter.json("shrink", "case.json", "-b", "toy.py:toy")
    assert (shrunk["exit"], [one["id"] for one in shrunk["findings"]]) == (0, [finding["id"]])


def test_a_trigger_leaves_out_another_bug_that_is_not_yet_known(tmp_path):
    def gru_reset_and_more(model):
        reference = Reference(dataclasses.replace(model.case, gru_reset="after"), model.weights, "float32")
        return lambda **inputs: [one + (model.case.cell == "rnn_tanh") for one in reference(inputs).values()]

    converter = Converter(
        tmp_path, supports={"cell": ["lstm", "gru", "rnn_tanh"], "gru_reset": ["after", "before"]}
    )
    converter.adapter = gru_reset_and_more
    (tmp_path / "case.json").write_text(Case(cell="gru", gru_reset="before").to_json())
    (finding,) = converter.json("shrink", "case.json", "-b", "toy.py:toy")["findings"]
    assert finding["trigger"][0] == ["cell", "==", "gru"]


def test_a_misread_layout_is_one_finding_whichever_size_shows_it(tmp_path):
    def time_major(model):
        run = answering("onnx")(model)
        spoils = model.case.layout == "batch_first"
        return lambda **inputs: [np.moveaxis(one, 0, -2) if spoils else one for one in run(**inputs)]

    converter = Converter(tmp_path, source="onnx")
    converter.adapter = time_major
    (finding,) = converter.run(cases=60)["findings"]
    assert finding["other_ways"]


def test_a_stateful_model_must_carry_its_state_into_the_second_call():
    verdict = judge_here(answering("keras", forgets=True), Case(stateful=True))
    assert (verdict.kind, verdict.calls) == ("value", (FIRST_CALL, SECOND_CALL))


def test_an_adapter_of_the_first_release_gets_no_new_axis_even_while_a_bug_is_reduced(tmp_path):
    given = []

    def adapter(model):
        given.append(model.case)
        return negated_where(lambda case: case.masking != "none" and case.cell == "rnn_relu")(model)

    converter = Converter(tmp_path)
    converter.adapter, converter.keywords["supports"] = (
        adapter,
        {
            **converter.keywords["supports"],
            **everything_in("pytorch"),
            "dtype": "float32",
            "hidden_size": range(1, 5),
        },
    )
    assert converter.run(cases=100)["findings"] and len(given) > 100
    assert {
        "clip",
        "activations",
        "peepholes",
        "coupled_gates",
        "gru_reset",
        "merge",
        "zero_lengths",
    } <= BEYOND_PYTORCH
    assert all(getattr(case, name) == getattr(Case(), name) for case in given for name in BEYOND_PYTORCH)
    assert "last" not in {case.returns for case in given}


@pytest.mark.parametrize("source", ["onnx", "keras"])
def test_a_source_gives_by_default_all_it_can_express_in_float32_at_static_shapes(source):
    drawn = sample(cases(source=source), 0, 400)
    for name, values in everything_in(source).items():
        expected = (
            Space.supporting({}, source=source).values(name) if name in SOURCES[source].on_request else values
        )
        assert {getattr(case, name) for case in drawn} == set(expected), name
    assert not any(case.dtype == "float64" or case.traced_at for case in drawn)


def test_what_a_source_cannot_express_is_refused_with_the_remedy():
    with pytest.raises(DifftestError, match="Did you mean 'onnx'"):
        difftest.backend(source="onx")
    with pytest.raises(DifftestError, match="asks for peepholes = true, but Keras can express only"):
        difftest.backend(source="keras", supports={"peepholes": [False, True]})
    with pytest.raises(DifftestError, match=r"PyTorch can express only clip = 0\. Leave"):
        _ = Model(Case(clip=1)).module
    with pytest.raises(DifftestError, match="Use coupled_gates"):
        Case(input_forget=1)


def test_clip_takes_any_bound():
    space = Space.supporting({}, source="onnx")
    assert Case(clip=None) == Case(clip=0.0) == Case() and Case.from_json('{"clip": 3}').clip == 3
    for where, values in {"clip > 0": [0.5, 1.25], "clip = 0.3": [0.3], "clip >= 3": [6, 3]}.items():
        assert space.narrowed(space.read_where([where])).values("clip") == values
    with pytest.raises(DifftestError, match="positive number"):
        Case(clip=-1)


def test_a_row_of_length_0_comes_and_goes_only_when_asked():
    space, empty = Space(), Case(steps=3, batch=2, lengths=[3, 0])
    assert edited(empty, space, steps=2).lengths == (2, 0)
    assert edited(empty, space, zero_lengths=False).lengths == (3, 1)
    assert edited(Case(mask=[[0]]), space, masking="lengths").lengths == (1,)


def test_the_mask_of_an_earlier_layer_is_in_the_input():
    for mask_from in ("masking_layer", "embedding"):
        case = Case(steps=3, mask=[[1, 0, 1]], mask_from=mask_from)
        (x,) = feeds("keras", case, SECOND_CALL).values()
        assert np.array_equal(x.reshape(1, 3) != 0, case.mask)
