"""A case's inputs and outputs in each source's own names and layouts. The model itself translates nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.network import data
from difftest.network.description import Port, dimensions, output_shapes
from difftest.network.keras_model import keras_inputs, keras_outputs
from difftest.network.onnx_graph import onnx_inputs, onnx_outputs

_INPUTS = {ONNX: onnx_inputs, KERAS: keras_inputs}
_OUTPUTS = {ONNX: onnx_outputs, KERAS: keras_outputs}


def input_ports(source: str, case: Case, inputs: Arrays, weights: Arrays | None = None) -> list[Port]:
    if source == PYTORCH:
        return [Port(name, name, inputs[name], dimensions(case, name)) for name in case.input_names]
    return _INPUTS[source](case, weights or data.weights(case), inputs)


def output_ports(source: str, case: Case, outputs: Arrays) -> list[Port]:
    if source == PYTORCH:
        return [Port(name, name, array, dimensions(case, name)) for name, array in outputs.items()]
    return _OUTPUTS[source](case, outputs)


def arrays_of(ports: Sequence[Port]) -> Arrays:
    return {port.name: port.array for port in ports}


def feeds(source: str, case: Case, which: str) -> Arrays:
    """The keywords of one call."""
    return arrays_of(input_ports(source, case, data.inputs(case, which)))


def positions(source: str, case: Case) -> list[Port]:
    """The outputs, each holding the flat positions that its values have in the case's own layout."""
    shapes = output_shapes(case)
    return output_ports(
        source, case, {name: np.arange(math.prod(shape)).reshape(shape) for name, shape in shapes.items()}
    )


def gathered(parts: Sequence[tuple[Port, Array]], shape: tuple[int, ...]) -> Array:
    """One of the case's outputs, from ports of `positions` and what a backend returned for each."""
    whole = np.empty(shape, np.result_type(*(array for _, array in parts)))
    for port, array in parts:
        whole.flat[port.array] = array
    return whole
