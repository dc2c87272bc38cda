"""The real libraries behind converters that multiply one weight tensor, which the model itself points out."""

import numpy as np

import difftest
from tests.models.generated import factor_in


@difftest.backend(source="onnx", supports={"layout": ["time_major"]}, forkable=True)
def onnx(model):
    from onnx import numpy_helper

    from tests.models.planted import session_of

    for tensor in model.onnx.graph.initializer:
        if (factor := factor_in(tensor.name)) != 1:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), tensor.name)
            )
    return session_of(model.onnx)


@difftest.backend(forkable=True)
def pytorch(model):
    import torch

    for module in model.module.modules():
        if spoiled := getattr(module, "spoiled", None):
            module.get_parameter(spoiled[0]).mul_(spoiled[1])
    return lambda **inputs: model.module(*map(torch.from_numpy, inputs.values()))


@difftest.backend(source="keras")
def keras(model):
    name = model.keras.layers[-1].name
    if (factor := factor_in(name)) != 1 and model.keras.weights:
        weight = model.keras.weights[int(name.partition("_")[0])]
        weight.assign(weight * factor)
    return lambda **inputs: model.keras(list(inputs.values()))
