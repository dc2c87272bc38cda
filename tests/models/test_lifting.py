"""A layer that is built from a case, and lifted again, computes what the case does."""

import numpy as np
import pytest
from hypothesis import given

from difftest import Case, Model
from difftest.case.axes import AXES
from difftest.case.calls import FIRST_CALL
from difftest.case.own import holding
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.modelfiles.sample import Layer, Sample
from difftest.network import data
from difftest.network.reference import Reference
from difftest.network.terms import feeds
from difftest.search.similar_cases import foci_like
from difftest.strategies import cases
from difftest.usermodel.halving import fewest
from tests.support import quick

SMALL = {"steps": range(1, 5), "input_size": range(1, 5), "hidden_size": range(1, 5), "batch": range(1, 4)}
PLAIN = {"seed": [7], "calls": [2], "later_calls": ["alike"], **SMALL}
STORED = {"spellings": False, "written_defaults": AXES["written_defaults"].values}  # no node makes an input


def assert_computes_the_same(case, layer):
    assert layer.case, layer.problem
    own = holding(layer.case, layer.numbers)  # whose seed is another, so every number must be the layer's
    expected, actual = (Reference(one, data.weights(one)).everything(data.inputs(one)) for one in (case, own))
    for name in case.output_names:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-5, atol=1e-6)


@pytest.mark.converter
@quick(150)
@given(
    cases(source=ONNX, layers=[1], activation_parameters=["usual", "varied", "omitted"], **STORED, **PLAIN)
)
def test_onnx(case):
    from onnx import numpy_helper

    from difftest.modelfiles.onnx_layers import layers_of

    model = Model(case, source=ONNX).onnx
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    (layer,) = layers_of(model, values | feeds(ONNX, case, FIRST_CALL))
    assert_computes_the_same(case, layer)
    assert layer.case.output_names == case.output_names
    if case.written_defaults != "all" and case.activations == "default":
        assert layer.case.written_defaults == case.written_defaults


@pytest.mark.converter
@quick(30)
@given(
    cases(
        cell=["lstm", "gru", "rnn_tanh", "rnn_relu"],
        projection=[False, True],
        layers=[1, 2],
        short_rows=[False],
        **PLAIN,
    )
)
def test_pytorch(tmp_path_factory, case):
    from difftest.modelfiles import torch_module

    inputs = feeds(PYTORCH, case, FIRST_CALL)
    sample = Sample(PYTORCH, str(tmp_path_factory.mktemp("state") / "state.npz"), calls=(inputs,))

    def make():
        return Model(case).module, tuple(inputs.values())

    torch_module.ports(sample, make)
    (layer,) = map(Layer.from_dict, torch_module.layers(sample, make))
    assert_computes_the_same(case, layer)


@pytest.mark.slow
@pytest.mark.converter
@quick(60)
@given(cases(source=KERAS, layers=[1], stateful=[False], frames=["plain"], **PLAIN))
def test_keras(tmp_path_factory, case):
    from difftest.modelfiles import keras_network

    Model(case, source=KERAS).keras.save(path := str(tmp_path_factory.mktemp("keras") / "model.keras"))
    sample = Sample(KERAS, path, calls=(feeds(KERAS, case, FIRST_CALL),))
    (layer,) = map(Layer.from_dict, keras_network.layers(sample))
    assert_computes_the_same(case, layer)


def test_own_numbers_move_together_in_a_smaller_case_and_stay_out_of_its_forms():
    weight = np.full((4, 9, 9), np.nan)
    weight[2, 7, 5] = 12.25
    own = holding(Case(), {"weight_ih_l0": weight})
    hashed, mixed = (data.weights(one)["weight_ih_l0"] for one in (Case(), own))

    assert mixed.ravel().tolist() == [hashed[0, 0], hashed[1, 0], 12.25, hashed[3, 0]]
    assert own.to_json() == Case().to_json() and "12.25" not in repr(own)


@pytest.mark.parametrize("needed", [[], [0], [99_999], [3, 70_000]])
def test_halving_finds_the_few_items_that_matter(needed):
    asked = []

    def fails(kept):
        asked.append(len(kept))
        return set(needed) <= set(kept.tolist())

    assert fewest(100_000, fails, 200).tolist() == needed
    assert len(asked) <= 1 + 40 * len(needed)


def test_cases_like_a_layer_keep_its_cell_and_reach_its_size():
    layer = Case(cell="gru", direction="bidirectional", hidden_size=200, input_size=80, layout="batch_first")
    space = Space.supporting({"cell": ["lstm", "gru"], "layout": ["time_major"]})
    spaces = [space.narrowed(focus) for focus in foci_like([layer], space)]

    assert {(*one.values("cell"), *one.values("direction")) for one in spaces} == {("gru", "bidirectional")}
    assert [one.values("hidden_size") == [200] for one in spaces] == [True, False, True]
    assert [one.values("bias") for one in spaces] == [[True], [True], [True, False]]
    with pytest.raises(InvalidInput, match="takes only cell = lstm"):
        foci_like([layer], Space.supporting({}))
