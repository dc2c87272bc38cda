"""Read a user's `.onnx` file, and say what it takes and gives."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from difftest.errors import InvalidInput
from difftest.modelfiles.sample import MAX_MODEL_BYTES, Input, Storage

RECURRENT = ("LSTM", "GRU", "RNN")
RANDOM = (
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Bernoulli",
    "Multinomial",
)
_PASSING_ON = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "TopK", "Flatten")


def read_onnx(path: Path) -> Any:
    """With its external data inside."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise InvalidInput("This is no whole ONNX model. If it was cut short, copy or export it again.")
    external = [tensor for tensor in tensors_in(model) if tensor.data_location == tensor.EXTERNAL]
    try:
        extents = [_extent_of(tensor, path.parent) for tensor in external]
        if path.stat().st_size + sum(extent.length for extent in extents) > MAX_MODEL_BYTES:
            raise InvalidInput(
                f"With its external data it is over the limit of {MAX_MODEL_BYTES // 2**30} GB. "
                "Export the recurrent part alone."
            )
        # onnx's own loader differs between releases in what it follows, and in what it leaves in the tensor.
        for tensor, extent in zip(external, extents, strict=True):
            with extent.file.open("rb") as file:
                file.seek(extent.offset)
                tensor.raw_data = file.read(extent.length)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    except InvalidInput:
        raise
    except (OSError, ValueError) as error:
        raise InvalidInput(f"Its external data cannot be read ({error}). Copy it here again.") from None
    return model


class _Extent(NamedTuple):
    file: Path
    offset: int
    length: int


def _extent_of(tensor: Any, folder: Path) -> _Extent:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = entries.get("location", ""), int(entries.get("offset") or 0)
    file = folder / location
    if not file.resolve().is_relative_to(folder.resolve()):
        raise InvalidInput(
            f"It reads {location!r}, which lies outside its folder. Save it with its data beside it."
        )
    if not file.is_file():
        raise InvalidInput(f"Its external data {location!r} is missing. Put that file beside it.")
    left = file.stat().st_size - offset
    if not (offset >= 0 and 0 <= (length := int(entries.get("length") or left)) <= left):
        raise InvalidInput(f"Its external data {location!r} is cut short. Copy that file again.")
    return _Extent(file, offset, length)


def subgraphs(node: Any) -> list[Any]:
    return [graph for one in node.attribute for graph in ([one.g] if one.HasField("g") else one.graphs)]


def nodes_in(graph: Any) -> Iterator[Any]:
    """At any depth."""
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from nodes_in(inner)


def all_nodes(model: Any) -> Iterator[Any]:
    """Those of its functions too."""
    return (node for body in (model.graph, *model.functions) for node in nodes_in(body))


def node_count(model: Any) -> int:
    return sum(1 for _ in all_nodes(model))


def graphs_in(graph: Any) -> list[Any]:
    return [graph, *(inner for node in nodes_in(graph) for inner in subgraphs(node))]


def tensors_in(message: Any) -> Iterator[Any]:
    """Every `TensorProto`, wherever the format allows one."""
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from [item] if isinstance(item, onnx.TensorProto) else tensors_in(item)


def set_values(tensor: Any, array: Any) -> None:
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def shape_of(value: Any) -> tuple[int | str, ...] | None:
    kind = value.type.tensor_type
    sizes = (one.dim_value if one.dim_value > 0 else one.dim_param for one in kind.shape.dim)
    return tuple(sizes) if kind.HasField("shape") else None


def dtype_of(value: Any) -> str | None:
    """None unless it is a tensor that NumPy itself can hold."""
    kind = value.type.tensor_type.elem_type
    dtype = helper.tensor_dtype_to_np_dtype(kind) if kind else None
    return dtype.name if dtype is not None and dtype.kind in "fiub" and dtype.isbuiltin == 1 else None


def own_constants(graph: Any) -> dict[str, Any]:
    """The `TensorProto` of each, without those of its subgraphs."""
    made = (node for node in graph.node if node.op_type == "Constant" and node.attribute[0].HasField("t"))
    stored = {tensor.name: tensor for tensor in graph.initializer}
    return stored | {node.output[0]: node.attribute[0].t for node in made}


def constants_of(graph: Any) -> dict[str, Any]:
    """At any depth."""
    return {name: one for inner in graphs_in(graph) for name, one in own_constants(inner).items()}


def storage_of(model: Any) -> Storage:
    constants, nodes = constants_of(model.graph), list(all_nodes(model))
    counts = Counter[str]()
    for tensor in (one for one in constants.values() if len(one.dims) > 1):
        counts[helper.tensor_dtype_to_np_dtype(tensor.data_type).name] += math.prod(tensor.dims)
    quantises = any("Quantize" in node.op_type for node in nodes)
    fixed_ranges = (node for node in nodes if node.op_type == "QuantizeLinear")
    return Storage.of(counts, quantises, any(node.input[0] not in constants for node in fixed_ranges))


def outputs_of(model: Any) -> list[Input]:
    return [Input(value.name, str(dtype_of(value)), shape_of(value)) for value in model.graph.output]


def inputs_of(model: Any) -> list[Input]:
    graph, constants = model.graph, constants_of(model.graph)
    given = [value for value in graph.input if value.name not in constants]
    for value in (*given, *graph.output):
        if not dtype_of(value):
            raise InvalidInput(f"{value.name!r} is no tensor of plain numbers. Export the model without it.")
    return [
        Input(value.name, str(dtype_of(value)), shape_of(value), *_role(value, graph, constants))
        for value in given
    ]


def _role(value: Any, graph: Any, constants: dict[str, Any]) -> tuple[str, float]:
    """By what reads it."""
    carriers, is_whole = {value.name}, "int" in str(dtype_of(value))
    for node in nodes_in(graph) if is_whole else ():
        first, second = [*node.input, "", ""][:2]
        if node.op_type in RECURRENT and carriers & {*node.input[4:5]}:
            return "lengths", 0
        if node.op_type == "Gather" and second in carriers and first in constants:
            return "tokens", constants[first].dims[0]
        if node.op_type == "Equal" and first in carriers and second in constants and not shape_of(value):
            return "switch", numpy_helper.to_array(constants[second]).flat[0].item()
        if node.op_type in (*_PASSING_ON, "Gather") and first in carriers:
            carriers.add(node.output[0])
    return "", 0
