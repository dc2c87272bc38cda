"""The rows and the columns of the table."""

from typing import Any, NamedTuple

from difftest import Case
from difftest.case.sources import KERAS, PYTORCH


class NamedModel(NamedTuple):
    name: str
    description: str
    exporter: str  # with which people would write its ONNX file
    case: Case

    @property
    def source(self) -> str:
        return KERAS if self.exporter == "tf2onnx" else PYTORCH


class Runtime(NamedTuple):
    name: str
    packages: tuple[str, ...]  # whose versions the table gives
    on_onnx: str = ""  # the backend that takes an ONNX file
    by_source: tuple[tuple[str, str], ...] = ()  # or else those that take a framework's model
    quantizing: tuple[tuple[str, str], ...] = ()

    def backend_for(self, model: NamedModel) -> str | None:
        routes = self.quantizing if model.case.precision == "int8" else self.by_source
        return self.on_onnx or dict(routes).get(model.source)


def _case(**fields: Any) -> Case:
    return Case(**{"input_size": 64, "hidden_size": 128, "steps": 24, "layout": "batch_first", **fields})


_TAGGER = {"direction": "bidirectional", "front": "embedding", "head": "per_step", "returns": "sequence"}
_PADDED = {"batch": 4, "lengths": (24, 17, 9, 20)}
MODELS = (
    NamedModel(
        "BLSTM tagger",
        "an embedding, two bidirectional LSTM layers and a linear layer on each step",
        "dynamo",
        _case(layers=2, **_TAGGER),
    ),
    NamedModel(
        "Tagger of any length",
        "the same with one layer and dynamic axes, exported at 16 steps and 2 rows, and run on 24 and 3",
        "torchscript",
        _case(batch=3, traced_at={"steps": 16, "batch": 2}, **_TAGGER),
    ),
    NamedModel(
        "Padded batch",
        "a bidirectional LSTM on a `PackedSequence` of four rows, which returns the sequence and the states",
        "torchscript",
        _case(direction="bidirectional", **_PADDED),
    ),
    NamedModel(
        "Text classifier",
        "an embedding, an LSTM and a linear layer on `h_n`, for eight rows",
        "dynamo",
        _case(batch=8, front="embedding", head="final_states", returns="sequence"),
    ),
    NamedModel(
        "Keyword spotter",
        "a convolution, a GRU and a linear layer on the last step",
        "dynamo",
        _case(cell="gru", input_size=40, front="convolution", head="last_step", returns="sequence"),
    ),
    NamedModel(
        "Streaming GRU",
        "two GRU layers that take one frame and their state, called eight times",
        "dynamo",
        _case(cell="gru", layers=2, steps=1, initial_state="zeros", later_calls="streamed", calls=8),
    ),
    NamedModel(
        "Projected LSTM",
        "a speech encoder with 256 units and `proj_size=128`",
        "dynamo",
        _case(input_size=80, hidden_size=256, proj_size=128, returns="sequence"),
    ),
    NamedModel(
        "Layer-norm LSTM",
        "a hand-written cell, stepped in a Python loop for 12 steps",
        "dynamo",
        _case(cell="lstm_layernorm", form="loop_append", steps=12, returns="sequence"),
    ),
    NamedModel(
        "Keras BLSTM",
        "a `Bidirectional` LSTM that returns its last output",
        "tf2onnx",
        _case(direction="bidirectional", returns="last"),
    ),
    NamedModel(
        "Masked Keras GRU",
        "an embedding with `mask_zero` and a GRU that returns its last output, on four padded rows",
        "tf2onnx",
        _case(cell="gru", mask_from="embedding", returns="last", **_PADDED),
    ),
    NamedModel(
        "Masked Keras stack",
        "the same with two LSTM layers",
        "tf2onnx",
        _case(layers=2, mask_from="embedding", returns="last", **_PADDED),
    ),
    NamedModel(
        "Keras LSTM in int8",
        "one LSTM layer, quantised by ONNX Runtime's `quantize_dynamic` or by the TFLite converter",
        "tf2onnx",
        _case(returns="sequence", precision="int8"),
    ),
)
FROM_ONNX = (
    Runtime("ONNX Runtime", ("onnxruntime",), "onnx-to-onnxruntime"),
    Runtime("OpenVINO", ("openvino",), "onnx-to-openvino"),
    Runtime("tract", ("tract",), "onnx-to-tract"),
    Runtime("OpenCV", ("opencv-python-headless",), "onnx-to-opencv"),
    Runtime("MNN", ("mnn",), "onnx-to-mnn"),
    Runtime("LiteRT by onnx2tf", ("onnx2tf",), "onnx-to-litert"),
)
FROM_THE_FRAMEWORK = (
    Runtime(
        "LiteRT",
        ("litert-torch", "tensorflow_cpu"),
        by_source=((PYTORCH, "pytorch-to-litert"), (KERAS, "tflite")),
        quantizing=((KERAS, "tflite-int8"),),
    ),
    Runtime("ExecuTorch", ("executorch",), by_source=((PYTORCH, "pytorch-to-executorch"),)),
    Runtime("ncnn", ("ncnn",), by_source=((PYTORCH, "pytorch-to-ncnn"),)),
    Runtime("TVM", ("apache-tvm",), by_source=((PYTORCH, "tvm"),)),
)
