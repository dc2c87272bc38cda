"""A user's `.tflite` file on LiteRT. It takes no case, so it is not in the catalogue."""

from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import difftest
from difftest.backends.adapter import Run


@difftest.backend(
    name="litert",
    source="keras",
    supports={"dynamic_steps": [False, True], "dynamic_batch": [False, True]},
    options={"xnnpack": [True, False]},
    forkable=True,
)
def on_litert(model: Any) -> Run:
    file = model.tflite
    kernels = OpResolverType["AUTO" if model.options["xnnpack"] else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
    interpreter = Interpreter(model_content=bytes(file.content), experimental_op_resolver_type=kernels)
    call = interpreter.get_signature_runner(file.signature) if file.signature else by_index(interpreter, file)

    def run(**inputs: Any) -> list[Any]:
        outputs = call(**{port.name: quantised(inputs[port.name], port) for port in file.inputs})
        interpreter.reset_all_variables()  # LiteRT's fused LSTM keeps its state until it is told not to
        return [dequantised(outputs[port.name], port) for port in file.outputs]

    return run


on_litert.declaration = replace(on_litert.declaration, source="tflite")


def by_index(interpreter: Any, file: Any) -> Run:
    def call(**inputs: Any) -> dict[str, Any]:
        for port in file.inputs:
            interpreter.resize_tensor_input(port.place, inputs[port.name].shape)
        interpreter.allocate_tensors()
        for port in file.inputs:
            interpreter.set_tensor(port.place, inputs[port.name])
        interpreter.invoke()
        return {port.name: interpreter.get_tensor(port.place) for port in file.outputs}

    return call


def quantised(array: Any, port: Any) -> Any:
    if not port.grid:
        return array
    (scale, zero), limits = port.grid, np.iinfo(port.dtype)
    return np.clip(np.rint(array / scale) + zero, limits.min, limits.max).astype(port.dtype)


def dequantised(array: Any, port: Any) -> Any:
    return (array.astype(np.float32) - port.grid[1]) * np.float32(port.grid[0]) if port.grid else array
