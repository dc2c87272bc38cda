"""What an adapter is given for what it declares."""

import itertools
import re

import pytest

import difftest
from difftest import Case
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.network.keras_model import model_source
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from tests.support import everything_in


def keras_backend(**keywords):
    return difftest.backend(source="keras", **keywords)(lambda model: None)


@pytest.mark.parametrize(
    ("axis", "value", "has_the_feature"),
    [
        ("mask_from", "embedding", lambda case: case.masking != "none"),
        ("merge", "sum", lambda case: case.direction == "bidirectional"),
        ("gru_reset", "before", lambda case: case.cell == "gru"),
    ],
)
def test_a_detail_of_a_feature_says_nothing_of_cases_without_it(axis, value, has_the_feature):
    backend = keras_backend(supports={axis: [value]})
    space = backend.declaration.space
    assert space.admits(Case()) and Space.from_dict(space.to_dict()) == space
    drawn = {(has_the_feature(case), getattr(case, axis) == value) for case in sample(cases(backend), 0, 40)}
    assert drawn == {(True, True), (False, False)}
    assert all(map(has_the_feature, sample(cases(source="keras", **{axis: value}), 0, 10)))


def test_layers_only_leaves_out_just_the_models_with_an_operation_outside_a_layer():
    space = keras_backend(supports=everything_in("keras"), layers_only=True).declaration.space
    values = {name: space.values(name) for name in ("direction", "front", "head", "wiring", "stacked_cells")}
    tried = 0
    for layers, *own in itertools.product((1, 2), *values.values()):
        try:
            case = Case(layers=layers, **dict(zip(values, own, strict=True)))
        except InvalidInput:
            continue
        has_an_operation = re.search(r"keras\.ops| [+*] |\[:", "\n".join(model_source(case)))
        assert space.admits(case) != bool(has_an_operation), case
        tried += 1
    assert tried > 100
    with pytest.raises(InvalidInput, match='source="keras"'):
        difftest.backend(layers_only=True)
