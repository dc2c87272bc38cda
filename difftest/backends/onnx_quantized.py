"""An ONNX graph through ONNX Runtime's `quantize_dynamic`, on ONNX Runtime."""

import os
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
from onnxruntime.quantization import quantize_dynamic

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import DYNAMIC_AXES, OPSETS, saved_graph
from difftest.backends.onnx_to_onnxruntime import start_session
from difftest.backends.surroundings import IN_A_GRAPH


@difftest.stage("quantize_dynamic")
def quantize_onnx(model: Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = saved_graph(model, folder)
        # Its docs ask for reduce_range on processors without VNNI, where products would saturate.
        quantize_dynamic(path, path + ".int8", per_channel=model.options["per_channel"], reduce_range=True)
        return Path(path + ".int8").read_bytes()


def has_int8_layers_only(serialized: bytes) -> bool:
    operators = {node.op_type for node in onnx.load_from_string(serialized).graph.node}
    return "DynamicQuantizeLSTM" in operators and "LSTM" not in operators


# It quantises no other recurrent operator, and no weights that are not initializers.
@difftest.backend(
    name="onnx-to-onnxruntime-int8",
    source="onnx",
    supports={
        **DYNAMIC_AXES,
        **IN_A_GRAPH,
        "precision": ["int8"],
        "cell": ["lstm"],
        "layout": ["time_major"],
        "weights_as": ["initializers"],
        "weights_from": ["initializers"],
    },
    options={**OPSETS, "per_channel": [False, True]},
    forkable=True,
    standalone=True,
)
def on_quantized(model: Model) -> Run:
    quantized = quantize_onnx(model)
    if not has_int8_layers_only(quantized):
        raise difftest.Unsupported("quantize_dynamic leaves these recurrent weights in float32")
    return start_session(quantized)
