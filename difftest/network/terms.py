"""A case's inputs and outputs in each source's own names and layouts. The model itself translates nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from difftest.case import Case, state_names
from difftest.case.calls import call_names, calls_before
from difftest.case.hashed import Array, Arrays
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.network import data
from difftest.network.description import Port, dimensions, output_shapes
from difftest.network.keras_model import keras_inputs, keras_outputs
from difftest.network.onnx_graph import onnx_inputs, onnx_outputs
from difftest.network.reference import Reference

_INPUTS = {ONNX: onnx_inputs, KERAS: keras_inputs}
_OUTPUTS = {ONNX: onnx_outputs, KERAS: keras_outputs}


def input_ports(source: str, case: Case, inputs: Arrays, weights: Arrays | None = None) -> list[Port]:
    if source == PYTORCH:
        return [Port(name, name, inputs[name], dimensions(case, name)) for name in case.input_names]
    reads_weights = case.weights_as == "inputs" or case.mask_from == "embedding"
    return _INPUTS[source](case, weights or (data.weights(case) if reads_weights else {}), inputs)


def output_ports(source: str, case: Case, outputs: Arrays) -> list[Port]:
    if source == PYTORCH:
        return [Port(name, name, array, dimensions(case, name)) for name, array in outputs.items()]
    return _OUTPUTS[source](case, outputs)


def arrays_of(ports: Sequence[Port]) -> Arrays:
    return {port.name: port.array for port in ports}


def feeds(source: str, case: Case, which: str) -> Arrays:
    """The keywords of one call."""
    return arrays_of(input_ports(source, case, given(case, which)))


def given(case: Case, which: str) -> Arrays:
    """The inputs of a call that is made alone. A streamed one gets the reference's states."""
    own = data.own_inputs(case, which)
    if case.later_calls != "streamed" or not (count := calls_before(which)):
        return own
    before = Reference(case, data.weights(case))(data.inputs(case, call_names(case)[count - 1]))
    with np.errstate(over="ignore"):  # the judge deals with overflow
        return own | {f"{name}0": before[f"{name}_n"].astype(case.dtype) for name in state_names(case)}


def streamed_feeds(source: str, case: Case, which: str, returned: Sequence[Array]) -> Arrays | None:
    """With the states that the call before `returned`; None if they do not fit.

    In every source, the states are the last inputs and the last outputs, in one order.
    """
    ports = input_ports(source, case, data.own_inputs(case, which))
    states = [port for port in ports if port.origin in ("h0", "c0")]
    carried = returned[-len(states) :]
    if [array.shape for array in carried] != [port.array.shape for port in states]:
        return None
    copies = (array.astype(case.dtype, order="C") for array in carried)
    return arrays_of(ports) | {port.name: array for port, array in zip(states, copies, strict=True)}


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
