"""ONNX Runtime behind a converter with one planted fault. None knows of a user's model."""

import io

import numpy as np
import onnxruntime
from onnx import numpy_helper

import difftest
from difftest.judging.formats import FORMATS
from tests.models.graphs import TRAINED

SUPPORTS = {"layout": ["time_major"], "activations": ["default"]}


def session_of(graph):
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return lambda **inputs: session.run(None, inputs)


def planted(convert):
    return difftest.backend(name=convert.__name__, source="onnx", supports=SUPPORTS, forkable=True)(convert)


def nodes(graph):
    for node in graph.node:
        yield node
        yield from (inner for one in node.attribute if one.HasField("g") for inner in nodes(one.g))


def with_weights(model, change, operator=None):
    read = {
        name for node in nodes(model.onnx.graph) if operator in (None, node.op_type) for name in node.input
    }
    for tensor in model.onnx.graph.initializer:
        if tensor.name in read and (array := numpy_helper.to_array(tensor)).dtype == "f4":
            tensor.CopyFrom(numpy_helper.from_array(change(array).astype("f4"), tensor.name))
    return session_of(model.onnx)


@planted
def correct(model):
    return session_of(model.onnx)


def without_input(model, slot):
    for node in nodes(model.onnx.graph):
        if node.op_type == "LSTM" and node.input[slot:]:
            node.input[slot] = ""
    return session_of(model.onnx)


@planted
def drops_the_bias(model):
    return without_input(model, 3)


@planted
def also_sorts_ties_backwards(model):
    run, names = drops_the_bias(model), [port.name for port in model.onnx.graph.output]
    orders = {node.output[1] for node in model.onnx.graph.node if node.op_type == "TopK"}
    return lambda **inputs: [
        output[::-1] if name in orders else output for name, output in zip(names, run(**inputs), strict=True)
    ]


@planted
def spoils_one_weight(model):
    return with_weights(model, lambda array: np.where(array == TRAINED, -array, array), "LSTM")


@planted
def flips_the_kernel(model):
    return with_weights(model, lambda array: array[..., ::-1], "Conv")


@planted
def fuses_badly(model):
    convolved = {node.output[0] for node in model.onnx.graph.node if node.op_type == "Conv"}
    for node in model.onnx.graph.node:
        if node.op_type == "Softsign" and node.input[0] in convolved:
            node.op_type = "Tanh"
    return session_of(model.onnx)


@planted
def raises_on_softsign(model):
    if any(node.op_type == "Softsign" for node in model.onnx.graph.node):
        raise IndexError("list index out of range")
    return session_of(model.onnx)


@planted
def lacks_softsign(model):
    if any(node.op_type == "Softsign" for node in model.onnx.graph.node):
        raise NotImplementedError("no kernel for Softsign")
    return session_of(model.onnx)


@planted
def slightly_scaled(model):
    return with_weights(model, lambda array: array * 1.001, "LSTM")


def with_outputs(model, change):
    run = session_of(model.onnx)
    return lambda **inputs: list(map(change, run(**inputs)))


@planted
def scales_its_outputs(model):
    return with_outputs(model, lambda output: output * np.float32(1.003))


@difftest.backend(source="onnx", supports=SUPPORTS | {"dynamic_steps": [False, True]}, forkable=True)
def never_reverses(model):
    for attribute in (one for node in nodes(model.onnx.graph) for one in node.attribute):
        if attribute.s == b"reverse":
            attribute.s = b"forward"
    return session_of(model.onnx)


@difftest.backend(
    source="onnx",
    supports=SUPPORTS | {"dynamic_steps": [False, True], "dynamic_batch": [False, True]},
    forkable=True,
)
def wrong_for_one_row(model):
    return with_outputs(model, lambda output: -output if output.shape[-2] == 1 else output)


@difftest.backend(
    source="onnx",
    supports=SUPPORTS,
    options={"fold": [False, True], "fuse": [False, True]},
    library_defaults={"fold": True},
    forkable=True,
)
def folds_badly(model):
    return scales_its_outputs(model) if model.options["fold"] else correct(model)


@planted
def wrong_outside_the_main_domain(model):
    is_foreign = any(node.domain for node in model.onnx.graph.node)
    return with_outputs(model, np.negative) if is_foreign else correct(model)


@planted
def rejects_colons(model):
    for tensor in model.onnx.graph.initializer:
        if ":" in tensor.name:
            raise ValueError(f"bad name: {tensor.name}")
    return correct(model)


@planted
def in_bfloat16(model):
    run = with_weights(model, FORMATS["bfloat16"].cast)
    return lambda **inputs: [FORMATS["bfloat16"].cast(one).astype("f4") for one in run(**inputs)]


@planted
def rounds_coarsely(model):
    """To 15 bits: more than float32 does, and far less than float16."""

    def rounded(array):
        fraction, exponent = np.frexp(array)
        return np.ldexp(np.rint(fraction * 2**15) / 2**15, exponent)

    return with_weights(model, rounded)


@planted
def in_float16(model):
    return with_weights(model, FORMATS["float16"].cast)


@difftest.backend(source="onnx", supports=SUPPORTS, tolerance=0.03)
def declares_bfloat16(model):
    return in_bfloat16(model)


@planted
def ignores_the_given_cell_state(model):
    return without_input(model, 6)


@planted
def wears_out(model):
    run, calls = session_of(model.onnx), iter(range(10**6))
    damage = np.float32(any(node.op_type == "LSTM" for node in nodes(model.onnx.graph)))

    def worn(**inputs):
        is_late = next(calls) >= 8
        return [output + damage * is_late for output in run(**inputs)]

    return worn


@planted
def openvino_in_bfloat16(model):
    """No planted fault: it is what OpenVINO does unasked, where the processor has that format."""
    from difftest.backends.onnx_to_openvino import convert_openvino, openvino, run_by_name

    converted = convert_openvino(io.BytesIO(model.onnx.SerializeToString()))
    return run_by_name(openvino.Core().compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "bf16"}))


@planted
def ignores_lengths(model):
    return without_input(model, 4)


@planted
def has_two_faults(model):
    """It runs a reverse layer forward, and knows no bidirectional one."""
    if any(one.s == b"bidirectional" for node in nodes(model.onnx.graph) for one in node.attribute):
        raise IndexError("list index out of range")
    return never_reverses(model)


@planted
def needs_fixed_sizes(model):
    sizes = (size for port in model.onnx.graph.input for size in port.type.tensor_type.shape.dim)
    return correct(model) if all(size.dim_value for size in sizes) else scales_its_outputs(model)


@planted
def reverses_only_short_inputs(model):
    """A cure by `Slice` looks right at the size that is tried first."""
    has_slice = any(node.op_type == "Slice" for node in model.onnx.graph.node)
    run = never_reverses(model)
    return lambda **inputs: [one + (has_slice and len(inputs["x"]) > 40) for one in run(**inputs)]


@planted
def needs_a_constant_rate(model):
    if any(node.op_type == "If" for node in model.onnx.graph.node):
        raise IndexError("list index out of range")
    return correct(model)
