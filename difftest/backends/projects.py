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
    docs: str = ""  # of the API, where the model's own format does not say all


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

_TORCH_DOCS = "https://docs.pytorch.org/docs/stable/{}.html".format
_RELAX_DOCS = "https://tvm.apache.org/docs/reference/api/python/relax/frontend.html"
_OPENVINO_DOCS = "https://docs.openvino.ai/2026/openvino-workflow/model-preparation.html"
_TFLITE_DOCS = "https://www.tensorflow.org/api_docs/python/tf/lite/TFLiteConverter"
_EXECUTORCH_DOCS = "https://docs.pytorch.org/executorch/stable/using-executorch-export.html"
_PNNX_DOCS = "https://github.com/Tencent/ncnn/tree/master/tools/pnnx"
_QUANTIZATION_DOCS = "https://onnxruntime.ai/docs/performance/model-optimizations/quantization.html"
_RETURNN_DOCS = "https://returnn.readthedocs.io/en/latest/layer_reference/recurrent.html"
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
    "torch.export": Owner(PYTORCH, "torch.export", docs=_TORCH_DOCS("export")),
    "torch.compile": Owner(PYTORCH, "torch.compile"),
    "torch.onnx.export": Owner(
        PYTORCH,
        "torch.onnx.export(dynamo=False)",
        "PyTorch has deprecated its TorchScript-based ONNX exporter in favour of dynamo=True",
    ),
    _DYNAMO: Owner(PYTORCH, _DYNAMO, docs=_TORCH_DOCS("onnx_export")),
    "ONNX Script": Owner(ONNX_SCRIPT, _DYNAMO, docs=_TORCH_DOCS("onnx_export")),
    "onnx.reference": Owner(ONNX, "ReferenceEvaluator"),
    "ONNX Runtime": Owner(ONNX_RUNTIME, "the CPU execution provider"),
    "quantize_dynamic": Owner(ONNX_RUNTIME, "quantize_dynamic", docs=_QUANTIZATION_DOCS),
    "torch.ao.quantization": _EAGER_QUANTIZATION,
    "openvino.convert_model": Owner(OPENVINO, "convert_model", docs=_OPENVINO_DOCS),
    "OpenVINO": Owner(OPENVINO, "OpenVINO on the CPU"),
    "TVM Relax importer": Owner(TVM, "from_exported_program", docs=_RELAX_DOCS),
    "TVM Relax": Owner(TVM, "the Relax PyTorch frontend", docs=_RELAX_DOCS),
    "TVM Relay importer": Owner(TVM, "relay.frontend.from_pytorch", _RELAY),
    "TVM Relay": Owner(TVM, "the Relay PyTorch frontend", _RELAY),
    "tract": Owner(TRACT, "tract"),
    "OpenCV": Owner(OPENCV, "cv2.dnn"),
    "MNN": Owner(MNN, "MNN"),
    "pnnx": Owner(NCNN, "pnnx", docs=_PNNX_DOCS),
    "ncnn": Owner(NCNN, "pnnx/ncnn", docs=_PNNX_DOCS),
    "ExecuTorch lowering": Owner(EXECUTORCH, "ExecuTorch's lowering", docs=_EXECUTORCH_DOCS),
    "ExecuTorch": Owner(EXECUTORCH, "ExecuTorch", docs=_EXECUTORCH_DOCS),
    "LiteRT Torch": Owner(LITERT_TORCH, "litert_torch.convert"),
    "onnx2tf": Owner(ONNX2TF, "onnx2tf"),
    "Keras": Owner(KERAS, "Keras on TensorFlow"),
    "keras-jax": Owner(KERAS, "Keras on JAX"),
    "keras-torch": Owner(KERAS, "Keras on PyTorch"),
    "Keras ONNX export": Owner(TF2ONNX, "tf2onnx"),
    "keras": Owner(KERAS, "Keras on TensorFlow"),
    "keras-xla": Owner(TENSORFLOW, "XLA"),
    "TFLite converter": Owner(TENSORFLOW, "TFLiteConverter", docs=_TFLITE_DOCS),
    "TFLite": Owner(TENSORFLOW, "TFLite", docs=_TFLITE_DOCS),
    "RETURNN": Owner(RETURNN, "RETURNN", docs=_RETURNN_DOCS),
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
