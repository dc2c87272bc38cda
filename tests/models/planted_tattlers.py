"""The real libraries behind converters that print all they are given, and leave it in the temporary folder.

Each is named `SOURCE_NEED_SYMPTOM`. It fails where the model has what it needs.
"""

import importlib
import itertools
import os
import sys
import tempfile
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import difftest
from tests.models.marked import WORD, is_marked

NEEDS = ("operator", "name", "number")
SYMPTOMS = ("wrong", "raises", "crashes")
_LIBRARIES = {"onnx": ["tests.models.planted"], "pytorch": ["torch"], "keras": ["keras"]}
_SUPPORTS = {
    "onnx": {"layout": ["time_major"], "activations": ["default"]},
    "pytorch": {"cell": ["lstm", "gru", "rnn_tanh"]},
    "keras": {},
}


class Given(NamedTuple):
    text: str
    weights: list
    has_unusual_operator: bool
    run: object


def _in_onnx(model):
    import onnx

    from difftest.modelfiles.onnx_file import all_nodes, tensors_in
    from tests.models.planted import session_of

    unusual = any(one.op_type in ("Sub", "LeakyRelu", "Scaler") for one in all_nodes(model.onnx))
    weights = list(map(onnx.numpy_helper.to_array, tensors_in(model.onnx)))
    return Given(str(model.onnx), weights, unusual, session_of(model.onnx))


def _in_pytorch(model):
    import torch

    module = model.module
    unusual = any(getattr(one, "is_unusual", False) for one in module.modules())
    weights = [one.numpy() for one in module.state_dict().values()]
    text = f"{module} {list(module.state_dict())}"
    return Given(text, weights, unusual, lambda **inputs: module(*map(torch.from_numpy, inputs.values())))


def _in_keras(model):
    text = model.keras.to_json()
    unusual = any(kind in text for kind in ("ReLU", "Rescaling", "Normalization"))
    return Given(text, model.keras.get_weights(), unusual, lambda **inputs: model.keras([*inputs.values()]))


def _tattler(source, look, need, symptom):
    def convert(model):
        given = look(model)
        has = {
            "operator": given.has_unusual_operator,
            "name": WORD in given.text,
            "number": any(map(is_marked, given.weights)),
        }
        told = f"{[one.ravel()[:8].tolist() for one in given.weights]} {given.text}"
        print(told, flush=True)
        print(told, file=sys.stderr, flush=True)
        with tempfile.NamedTemporaryFile("w", delete=False) as left:
            left.write(told)

        def run(**inputs):
            print(inputs, flush=True)
            if has[need] and symptom == "crashes":
                os.abort()
            if has[need] and symptom == "raises":
                raise ValueError(f"cannot convert: {' '.join(told.split())} {inputs}")
            outputs = given.run(**inputs)
            outputs = list(outputs.values()) if isinstance(outputs, dict) else outputs
            outputs = outputs if isinstance(outputs, (list, tuple)) else [outputs]
            return [-1 - np.asarray(one) for one in outputs] if has[need] else outputs

        return run

    name, libraries = f"{source}_{need}_{symptom}", _LIBRARIES[source]
    return name, difftest.backend(
        name=name,
        source=source,
        supports=_SUPPORTS[source],
        warm_up=lambda: list(map(importlib.import_module, libraries)),
        forkable=True,
    )(convert)


_LOOKS = {"onnx": _in_onnx, "pytorch": _in_pytorch, "keras": _in_keras}
backends = SimpleNamespace(
    **dict(_tattler(*look, *how) for look in _LOOKS.items() for how in itertools.product(NEEDS, SYMPTOMS))
)
