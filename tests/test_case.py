import copy
import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from difftest import Case, DifftestError
from difftest.strategies import cases
from tests.support import EVERYTHING, quick


@quick()
@given(cases(**EVERYTHING, options={"scripted": [False, True]}))
def test_a_case_survives_json_and_copying(case):
    for other in (Case.from_json(case.to_json()), pickle.loads(pickle.dumps(case)), copy.deepcopy(case)):
        assert other == case and hash(other) == hash(case)
    assert eval(repr(case)) == case


def test_json_holds_only_what_differs_from_the_default():
    assert Case().to_dict() == {"format": 1}
    assert Case(steps=2, lengths=[1]).to_dict() == {"format": 1, "steps": 2, "lengths": [1]}


def test_a_case_is_frozen_throughout():
    case = Case(options={"opset": 17})
    with pytest.raises(dataclasses.FrozenInstanceError):
        case.layers = 2
    with pytest.raises(TypeError, match=r"dataclasses\.replace"):
        case.options["opset"] = 18
    assert dataclasses.replace(case, layers=2) == Case(layers=2, options={"opset": 17})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding):
    text = '{\r\n"cell": "GRU", "layers": 2.0, "bias": "False"\r\n}\r\n'
    assert Case.from_json(text.encode(encoding)) == Case(cell="gru", layers=2, bias=False)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('{"hiden_size": 2}', "Did you mean 'hidden_size'"),
        ('{"num_layers": 2}', "Use layers"),
        ('{"bidirectional": true}', "Use direction"),
        ('{"cell": "lsmt"}', "Did you mean 'lstm'"),
        ('{"layers": 0}', "layers must be a whole number, 1 or more"),
        ('{"layers": true}', "layers must be a whole number"),
        ('{"steps": 1.5}', "steps must be a whole number"),
        ('{"steps": NaN}', "steps must be a whole number"),
        ('{"weight_scale": 0}', "positive number"),
        ('{"lengths": [1, 1]}', "2 entries, but batch is 1"),
        ('{"lengths": [2]}', "Raise steps"),
        ('{"lengths": [-1]}', "0 or more"),
        ('{"mask": [[2]]}', "only 0"),
        ('{"mask": [[1]], "lengths": [1]}', "not both"),
        ('{"proj_size": 1}', "needs proj_size < hidden_size"),
        ('{"cell": "gru", "hidden_size": 2, "proj_size": 1}', "needs cell = lstm"),
        (
            '{"cell": "lstm_layernorm", "hidden_size": 3}',
            "has cell lstm_layernorm and form fused, but .* needs form in",
        ),
        ('{"cell": "lstm_layernorm", "form": "loop"}', "needs hidden_size >= 3"),
        ('{"form": "decoder", "direction": "reverse"}', "needs direction = forward"),
        ('{"layout": "unbatched", "batch": 2}', "needs batch = 1"),
        ('{"traced_at": {"steps": 2, "batch": 1}}', "both 2 or more"),
        ('{"options": {"a": [1]}}', "options must map"),
        ('{"hidden_size": 1000000}', "Lower its sizes"),
        ('{"layers": 1, "layers": 2}', "appears twice"),
        ('{"format": 2, "new_axis": 1}', "Upgrade difftest"),
        ("[1]", "must be a JSON object"),
        ('{"layers": 2,}', "line 1 column"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('{"lengths": ' + "[" * 32 + "]" * 32 + "}", "limit is 32 levels", id="just-too-deep"),
    ],
)
def test_errors_name_the_remedy(text, remedy):
    with pytest.raises(DifftestError, match=remedy):
        Case.from_json(text)


def test_an_ordinary_large_model_is_within_the_limits():
    case = Case(layers=6, input_size=1024, hidden_size=1024, steps=1000, batch=32, direction="bidirectional")
    assert case.layers == 6


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["steps", "batch"]), inner),
    max_leaves=4,
)


@quick(300)
@given(st.dictionaries(st.sampled_from([*vars(Case()), "format", "self"]), _JSON, max_size=3))
def test_any_json_gives_a_case_or_a_clear_error(document):
    try:
        case = Case.from_dict(document)
    except DifftestError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert Case.from_json(case.to_json()) == case


@pytest.mark.converter
def test_from_module_reads_a_users_configuration():
    import torch

    lstm = torch.nn.LSTM(3, 5, num_layers=2, bidirectional=True, batch_first=True, proj_size=4, bias=False)
    assert Case.from_module(lstm, torch.zeros(2, 7, 3), torch.tensor([7, 4])) == Case(
        input_size=3, hidden_size=5, layers=2, direction="bidirectional", layout="batch_first",
        proj_size=4, bias=False, steps=7, batch=2, lengths=[7, 4],
    )  # fmt: skip
    rnn = torch.nn.RNN(1, 1, nonlinearity="relu").double()
    assert Case.from_module(rnn, np.zeros((4, 1))) == Case(
        cell="rnn_relu", dtype="float64", layout="unbatched", steps=4
    )
    with pytest.raises(DifftestError, match="the last of size 3"):
        Case.from_module(lstm, torch.zeros(2, 7, 4))
