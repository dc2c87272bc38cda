"""An ONNX graph on OpenCV's DNN module."""

import re
import tempfile
from typing import Any

import cv2

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import ONNX_FEATURES, OPSETS, saved_graph


@difftest.backend(
    name="onnx-to-opencv",
    source="onnx",
    supports=ONNX_FEATURES,
    options=OPSETS,
    declines={
        "form = fused and activations not in [default, relu, sigmoid, tanh]": None,
        "form = fused and cell in [lstm, gru] and activations = relu": None,
        "form = fused and cell = lstm and activations in [sigmoid, tanh] and direction = bidirectional": None,
        "form = fused and cell = gru and activations = sigmoid and activation_place != gates": None,
        "form = fused and cell = gru and activations = tanh and activation_place != state": None,
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("OpenCV")
def on_opencv(model: Model) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        path = saved_graph(model, folder)
        net = cv2.dnn.readNetFromONNX(path)
    if net.empty() and model.case.form == "fused" and model.case.activations != "default":
        raise difftest.Unsupported("OpenCV refuses to load a layer with this activation")

    def run(**inputs: Any) -> Any:
        try:
            for name, array in inputs.items():
                net.setInput(array, name)
        except cv2.error as error:
            if missing := re.search(r"Unsupported operations:\W+(\w+)", str(error)):
                raise difftest.Unsupported(f"OpenCV does not implement {missing[1]}") from error
            raise
        return net.forward([port.name for port in model.onnx.graph.output])

    return run
