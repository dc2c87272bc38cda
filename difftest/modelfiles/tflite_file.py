"""Read a user's `.tflite` file, in a worker. Its functions answer as those of `keras_network.py` do."""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from difftest.errors import InvalidInput
from difftest.modelfiles.sample import Input, Reach, Sample, Storage

_TYPES = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}
_DAMAGED = "This is no whole TFLite model. If it was cut short, copy or convert it again."
_RANDOM = ("RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "RANDOM_UNIFORM_INT", "MULTINOMIAL")


class Port(NamedTuple):
    name: str
    tensor: Any  # a `TensorT`
    place: int  # among the tensors of its graph

    @property
    def dtype(self) -> str:
        return str(_TYPES[self.tensor.type])

    @property
    def grid(self) -> tuple[float, int] | None:
        """The scale and zero point, if its whole numbers stand for floats."""
        own = self.tensor.quantization
        is_quantised = own and own.scale is not None and len(own.scale) and "int" in self.dtype
        return (float(own.scale[0]), int(own.zeroPoint[0])) if is_quantised else None

    def described(self) -> Input:
        tensor = self.tensor
        sizes = next((one for one in (tensor.shapeSignature, tensor.shape) if one is not None), ())
        dtype = "float32" if self.grid else self.dtype
        if not dtype.startswith(("float", "int", "uint", "bool")):
            raise InvalidInput(f"{self.name!r} is no tensor of plain numbers. Convert the model without it.")
        return Input(self.name, dtype, tuple(int(size) if size > 0 else "" for size in sizes))


class File:
    def __init__(self, content: bytes) -> None:
        self.content = bytearray(content)
        try:
            self._model = schema.ModelT.InitFromPackedBuf(self.content)
            self.signature, self.inputs, self.outputs = self._ports()
        except InvalidInput:
            raise
        except (struct.error, ValueError, TypeError, IndexError, AttributeError):
            raise InvalidInput(_DAMAGED) from None
        if flex := [name for name in self.operators() if name.startswith("Flex")]:
            raise InvalidInput(
                f"It holds TensorFlow's own operator {flex[0]!r}. Those can run code and read files, "
                "and a model file never may. Convert it with TFLITE_BUILTINS only, which a fixed batch size "
                "often allows."
            )
        if getattr(self._model, "externalBuffers", None):
            raise InvalidInput("It would read weights from another file. Convert it with its weights inside.")

    def _ports(self) -> tuple[str | None, list[Port], list[Port]]:
        """Those of its signature, or without one, those of its graph."""
        signatures = {one.signatureKey.decode(): one for one in self._model.signatureDefs or ()}
        key = "serving_default" if len(signatures) > 1 else next(iter(signatures), None)
        if key and key not in signatures:
            raise InvalidInput("It has several signatures, and none is serving_default. Convert one alone.")
        graph = self._model.subgraphs[signatures[key].subgraphIndex if key else 0]
        if key:
            sides = signatures[key].inputs, signatures[key].outputs
            named = [sorted(((one.name, one.tensorIndex) for one in side), key=_natural) for side in sides]
        else:
            named = [[(graph.tensors[at].name, at) for at in side] for side in (graph.inputs, graph.outputs)]
        inputs, outputs = (
            [Port(name.decode(), graph.tensors[at], int(at)) for name, at in side] for side in named
        )
        return key, inputs, outputs

    def operators(self) -> list[str]:
        names = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
        return [
            one.customCode.decode(errors="replace")
            if one.customCode
            else names.get(max(one.builtinCode, one.deprecatedBuiltinCode), "")
            for one in self._model.operatorCodes or ()
        ]

    def tensors(self) -> Iterator[tuple[Any, Any]]:
        """Each with its bytes, which lie within `content`; or with None if it is no constant."""
        for tensor in (one for graph in self._model.subgraphs for one in graph.tensors or ()):
            buffer = self._model.buffers[tensor.buffer]
            if buffer.offset > 1:  # a large model has them after the flatbuffer
                yield tensor, np.frombuffer(self.content, np.uint8, buffer.size, buffer.offset)
            else:
                yield tensor, buffer.data if buffer.data is not None and len(buffer.data) else None

    def storage(self) -> Storage:
        counts, quantised = Counter[str](), []
        for tensor, data in self.tensors():
            if data is not None and tensor.shape is not None and len(tensor.shape) > 1:
                counts[_TYPES[tensor.type]] += math.prod(map(int, tensor.shape))
            if Port("", tensor, 0).grid:
                quantised.append(data is None)
        return Storage.of(counts, bool(quantised), any(quantised))


def _natural(entry: tuple[bytes, int]) -> tuple[int, bytes]:
    """So that output_2 comes before output_10."""
    return len(entry[0]), entry[0]


def built(sample: Sample) -> File:
    file = File(Path(sample.path).read_bytes())
    constants = {tensor.buffer: (tensor, data) for tensor, data in file.tensors() if data is not None}
    for tensor, data in constants.values():
        if sample.jitter and tensor.type == schema.TensorType.FLOAT32 and not tensor.sparsity:
            weights = data.view(np.float32).reshape(() if tensor.shape is None else tensor.shape)
            weights[...] = sample.jitter.of(weights)
    return file


def ports(sample: Sample) -> dict[str, Any]:
    from ai_edge_litert.interpreter import Interpreter

    file = built(sample)
    try:
        Interpreter(model_content=bytes(file.content))  # it verifies the whole flatbuffer
    except ValueError as error:
        raise InvalidInput(f"{_DAMAGED} LiteRT says: {str(error).strip()}") from None
    inputs, outputs = ([one.described() for one in side] for side in (file.inputs, file.outputs))
    return {
        "inputs": inputs,
        "outputs": [one.name for one in outputs],
        "gives": outputs,
        "storage": file.storage(),
        "examples": None,
        "names": [],
    }


def reach(sample: Sample) -> Reach:
    return Reach(random=next((name for name in built(sample).operators() if name in _RANDOM), None))


def layers(sample: Sample) -> list[dict[str, Any]]:
    """None is described as a case."""
    return []


def parts(sample: Sample) -> list[str]:
    return []
