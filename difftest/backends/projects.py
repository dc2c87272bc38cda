"""Which project answers for each stage of the built-in routes, and what its users call that stage."""

from typing import NamedTuple


class Project(NamedTuple):
    name: str
    tracker: str = ""
    packages: tuple[str, ...] = ()  # the distributions whose newest releases may hold a fix


class Owner(NamedTuple):
    project: Project
    api: str
    deprecated: str = ""  # why a report on it may be closed


_GITHUB = "https://github.com/{}/issues".format
PYTORCH = Project("PyTorch", _GITHUB("pytorch/pytorch"), ("torch",))
ONNX = Project("ONNX", _GITHUB("onnx/onnx"), ("onnx",))
ONNX_RUNTIME = Project("ONNX Runtime", _GITHUB("microsoft/onnxruntime"), ("onnxruntime",))
ONNX_SCRIPT = Project("ONNX Script", _GITHUB("microsoft/onnxscript"), ("onnxscript", "torch"))
OPENVINO = Project("OpenVINO", _GITHUB("openvinotoolkit/openvino"), ("openvino",))
TVM = Project("TVM", _GITHUB("apache/tvm"), ("apache-tvm",))
KERAS = Project("Keras", _GITHUB("keras-team/keras"), ("keras",))
TENSORFLOW = Project("TensorFlow", _GITHUB("tensorflow/tensorflow"), ("tensorflow", "tensorflow-cpu"))
TF2ONNX = Project("tf2onnx", _GITHUB("onnx/tensorflow-onnx"), ("tf2onnx",))
TRACT = Project("tract", _GITHUB("sonos/tract"), ("tract",))
OPENCV = Project("OpenCV", _GITHUB("opencv/opencv"), ("opencv-python-headless",))
MNN = Project("MNN", _GITHUB("alibaba/MNN"), ("mnn",))
NCNN = Project("ncnn", _GITHUB("Tencent/ncnn"), ("ncnn", "pnnx"))
EXECUTORCH = Project("ExecuTorch", _GITHUB("pytorch/executorch"), ("executorch",))
LITERT_TORCH = Project("LiteRT Torch", _GITHUB("google-ai-edge/litert-torch"), ("litert-torch",))
ONNX2TF = Project("onnx2tf", _GITHUB("PINTO0309/onnx2tf"), ("onnx2tf",))
RETURNN = Project("RETURNN", _GITHUB("rwth-i6/returnn"), ("returnn",))
TO_RETURNN = Project("pytorch-to-returnn", _GITHUB("rwth-i6/pytorch-to-returnn"), ("pytorch-to-returnn",))

_DYNAMO = "torch.onnx.export(dynamo=True)"
_TORCHSCRIPT = Owner(PYTORCH, "TorchScript", "PyTorch has deprecated TorchScript, and 2.16 removed it")
_EAGER_QUANTIZATION = Owner(
    PYTORCH, "quantize_dynamic", "PyTorch has deprecated torch.ao.quantization in favour of torchao"
)
_RELAY = "Apache TVM removed Relay after 0.19"
# By stage; or by backend, for what follows its last stage.
_OWNERS = {
    "torch": Owner(PYTORCH, "eager mode"),
    "torchscript": _TORCHSCRIPT,
    "TorchScript": _TORCHSCRIPT,
    "torch.export": Owner(PYTORCH, "torch.export"),
    "torch.compile": Owner(PYTORCH, "torch.compile"),
    "torch.onnx.export": Owner(
        PYTORCH,
        "torch.onnx.export(dynamo=False)",
        "PyTorch has deprecated its TorchScript-based ONNX exporter in favour of dynamo=True",
    ),
    _DYNAMO: Owner(PYTORCH, _DYNAMO),
    "ONNX Script": Owner(ONNX_SCRIPT, _DYNAMO),
    "onnx.reference": Owner(ONNX, "ReferenceEvaluator"),
    "ONNX Runtime": Owner(ONNX_RUNTIME, "the CPU execution provider"),
    "quantize_dynamic": Owner(ONNX_RUNTIME, "quantize_dynamic"),
    "torch.ao.quantization": _EAGER_QUANTIZATION,
    "openvino.convert_model": Owner(OPENVINO, "convert_model"),
    "OpenVINO": Owner(OPENVINO, "OpenVINO on the CPU"),
    "TVM Relax importer": Owner(TVM, "from_exported_program"),
    "TVM Relax": Owner(TVM, "the Relax PyTorch frontend"),
    "TVM Relay importer": Owner(TVM, "relay.frontend.from_pytorch", _RELAY),
    "TVM Relay": Owner(TVM, "the Relay PyTorch frontend", _RELAY),
    "tract": Owner(TRACT, "tract"),
    "OpenCV": Owner(OPENCV, "cv2.dnn"),
    "MNN": Owner(MNN, "MNN"),
    "pnnx": Owner(NCNN, "pnnx"),
    "ncnn": Owner(NCNN, "ncnn"),
    "ExecuTorch lowering": Owner(EXECUTORCH, "to_edge_transform_and_lower"),
    "ExecuTorch": Owner(EXECUTORCH, "ExecuTorch"),
    "LiteRT Torch": Owner(LITERT_TORCH, "litert_torch.convert"),
    "onnx2tf": Owner(ONNX2TF, "onnx2tf"),
    "Keras": Owner(KERAS, "Keras on TensorFlow"),
    "keras-jax": Owner(KERAS, "Keras on JAX"),
    "keras-torch": Owner(KERAS, "Keras on PyTorch"),
    "Keras ONNX export": Owner(TF2ONNX, "tf2onnx"),
    "keras": Owner(KERAS, "Keras on TensorFlow"),
    "keras-xla": Owner(TENSORFLOW, "XLA"),
    "TFLite converter": Owner(TENSORFLOW, "TFLiteConverter"),
    "TFLite": Owner(TENSORFLOW, "TFLite"),
    "RETURNN": Owner(RETURNN, "RETURNN"),
    "pytorch-to-returnn": Owner(
        TO_RETURNN, "pytorch-to-returnn", "pytorch-to-returnn has had no release since April 2022"
    ),
}
# Errors raised in these packages are ONNX Script's, though they arise inside PyTorch's exporter.
_INNER_STAGES = {(_DYNAMO, "onnxscript"): "ONNX Script", (_DYNAMO, "onnx_ir"): "ONNX Script"}


def owner_of(stage: str) -> Owner | None:
    return _OWNERS.get(stage)


def innermost(stage: str, location: str) -> str:
    """The stage of an error that was raised at `location` while `stage` ran."""
    return _INNER_STAGES.get((stage, location.partition("/")[0]), stage)
