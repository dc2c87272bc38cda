"""`python bare.py RUNTIME MODEL.onnx CALLS.npz OUT.npz`: a runtime's own API, with nothing of difftest."""

import os
import sys

import numpy as np
import onnx

# Each would report usage.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = sys.modules["MNN.tools.utils.log"] = None


def onnxruntime(path, inputs, outputs):
    from onnxruntime import InferenceSession

    session = InferenceSession(path)
    return lambda call: session.run(outputs, call)


def openvino(path, inputs, outputs):
    from openvino import Core

    compiled = Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda call: compiled(call).to_tuple()


def opencv(path, inputs, outputs):
    import cv2

    net = cv2.dnn.readNetFromONNX(path)

    def run(call):
        for name, array in call.items():
            net.setInput(array, name)
        return net.forward(outputs)

    return run


def tract(path, inputs, outputs):
    import tract

    runnable = tract.onnx().load(path).into_model().into_runnable()
    return lambda call: [one.to_numpy() for one in runnable.run(list(call.values()))]


def mnn(path, inputs, outputs):
    import _tools
    from MNN import expr, nn

    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", "model.mnn"])
    net = nn.load_module_from_file("model.mnn", inputs, outputs)

    def variable(array):
        kind, dtype = (expr.float, "f4") if array.dtype.kind == "f" else (expr.int, "i4")
        return expr.const(array.astype(dtype), list(array.shape), expr.NCHW, kind)

    return lambda call: [one.read().copy() for one in net.forward(list(map(variable, call.values())))]


if __name__ == "__main__":
    runtime, path, calls, out = sys.argv[1:]
    graph, calls = onnx.load(path).graph, np.load(calls)
    inputs, outputs = ([port.name for port in side] for side in (graph.input, graph.output))
    run = globals()[runtime](path, inputs, outputs)
    numbers = sorted({key.partition("/")[0] for key in calls})
    results = (run({name: calls[f"{number}/{name}"] for name in inputs}) for number in numbers)
    np.savez(out, *(np.array(array) for own in results for array in own))
