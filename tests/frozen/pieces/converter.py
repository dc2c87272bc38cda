"""ONNX Runtime behind converters whose faults need a piece of the model."""

import numpy as np
import onnxruntime
from onnx import numpy_helper

import difftest

TRAINED = np.float32(3.7182817)


def scaled(model, factor):
    session = onnxruntime.InferenceSession(model.onnx.SerializeToString())
    return lambda **inputs: [output * factor for output in session.run(None, inputs)]


@difftest.backend(source="onnx", supports={"layout": ["time_major"], "activations": ["default"]})
def minds_one_weight(model):
    has_it = any(TRAINED in numpy_helper.to_array(one) for one in model.onnx.graph.initializer)
    return scaled(model, -1 if has_it else 1)


@difftest.backend(source="onnx")
def minds_functions(model):
    return scaled(model, -1 if model.onnx.functions else 1)
