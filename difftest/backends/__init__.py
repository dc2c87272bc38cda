"""The built-in backends: one file per converter, imported only by workers.

Exported scripts are made from these files, so keep to the rules in docs/backends.md ("Built-in backends").
"""

from typing import NamedTuple


class BuiltIn(NamedTuple):
    adapter: str  # "module:function" within this package
    route: str
    modules: tuple[str, ...]  # what must be importable; their versions are recorded
    extra: str | None = None  # the extra of lstm-difftest that installs them
    environment: str | None = None  # the side environment that has them, where no extra can
    requirement: str | None = None  # the releases that have this route, where newer ones do not


_ONNX = ("onnxruntime", "onnx", "torch")
_TVM = ("tvm", "torch")
_RETURNN = ("returnn", "tensorflow")
_KERAS = ("keras", "tensorflow")

BUILT_IN = {
    "torch": BuiltIn("pytorch:eager", "PyTorch eager mode (the control)", ("torch",)),
    "torchscript": BuiltIn("pytorch:torchscript", "TorchScript", ("torch",), requirement="torch<2.16"),
    "torch-export": BuiltIn("pytorch:export", "torch.export", ("torch",)),
    "onnxruntime": BuiltIn("onnx_runtime:convert", "torch.onnx.export into ONNX Runtime", _ONNX, "onnx"),
    "onnxruntime-dynamo": BuiltIn(
        "onnx_runtime:convert_dynamo",
        "torch.onnx.export(dynamo=True) into ONNX Runtime",
        (*_ONNX, "onnxscript"),
        "onnx",
    ),
    "onnx-reference": BuiltIn(
        "onnx_reference:convert", "torch.onnx.export into onnx.reference", ("onnx", "torch"), "onnx"
    ),
    "tvm": BuiltIn("tvm_relax:decomposed", "TVM Relax from_exported_program", _TVM, "tvm"),
    "tvm-direct": BuiltIn(
        "tvm_relax:direct", "TVM Relax from_exported_program without decomposition", _TVM, "tvm"
    ),
    "tvm-relay": BuiltIn(
        "tvm_relay:convert", "TVM Relay from_pytorch", ("tvm.relay", "torch"), environment="relay"
    ),
    "pytorch-to-returnn": BuiltIn(
        "torch_to_returnn:convert",
        "pytorch-to-returnn's torch.nn.LSTM",
        ("pytorch_to_returnn", *_RETURNN, "torch"),
        environment="legacy",
    ),
    "returnn": BuiltIn("returnn_native:convert", "RETURNN rec layer with nativelstm2", _RETURNN, "returnn"),
    "returnn-subnet": BuiltIn("returnn_subnet:convert", "RETURNN rec subnetwork", _RETURNN, "returnn"),
    "returnn-frontend": BuiltIn(
        "returnn_frontend:convert", "RETURNN frontend rf.LSTM", (*_RETURNN, "torch"), "returnn"
    ),
    "keras": BuiltIn("keras_layers:convert", "Keras recurrent layers", _KERAS, "tensorflow"),
    "keras-unrolled": BuiltIn(
        "keras_layers:unrolled", "Keras recurrent layers with unroll=True", _KERAS, "tensorflow"
    ),
    "keras-xla": BuiltIn(
        "keras_layers:xla", "Keras recurrent layers compiled with XLA", _KERAS, "tensorflow"
    ),
    "tflite": BuiltIn("tf_lite:convert", "TFLite from_keras_model", _KERAS, "tensorflow"),
    "openvino": BuiltIn(
        "open_vino:from_torch", "OpenVINO convert_model from PyTorch", ("openvino", "torch"), "openvino"
    ),
    "openvino-onnx": BuiltIn(
        "open_vino:from_onnx", "OpenVINO convert_model from ONNX", ("openvino", "onnx", "torch"), "openvino"
    ),
}
