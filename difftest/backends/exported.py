"""Hand a graph that an exporter wrote to an adapter that starts from ONNX."""

import copy
from typing import Any

import onnx

from difftest.backends.adapter import Convert, Model, Run


def run_exported(convert: Convert, model: Model, graph: bytes, **options: Any) -> Run:
    """The adapter gets `options` beside the model's own."""
    given = copy.copy(model)
    given.onnx = onnx.load_from_string(graph)
    given.options = {**model.options, **options}
    # An exporter leaves out an input that no output depends on.
    names = [port.name for port in given.onnx.graph.input if port.name in model.example_inputs]
    given.example_inputs = {name: model.example_inputs[name] for name in names}
    run = convert(given)
    if names == list(model.example_inputs):
        return run
    return lambda **inputs: run(**{name: inputs[name] for name in names})
