"""What is known of a backend before it is imported: its name, its route, and how to install it."""

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any, NamedTuple

from difftest.backends.specs import command_in, split_via
from difftest.errors import BackendError, suggest


class Listing(NamedTuple):
    adapter: str  # module:function
    route: str
    modules: tuple[str, ...]  # what must be importable; their versions are recorded
    install: str  # the command that installs them
    environment: str | None = None  # the side environment that has them, where no command can
    requirement: str | None = None  # the releases that have this route, where newer ones do not
    program: str | None = None  # a command that it needs on the PATH
    seconds_per_cell: float = 1.0  # of the default time limit, for each step of each layer and direction

    @property
    def is_importable(self) -> bool:
        return all(map(find_module, self.modules))


# The extras that bring a source's library. Any other extra has the name of its module.
_EXTRAS = {
    "torch": "torch",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "keras": "tensorflow",
    "ai_edge_litert": "litert",
}
_WITHOUT_PYTORCH = ("onnx", "openvino")  # they have routes from ONNX too, which should install little


def _ours(adapter: str, route: str, modules: str, extra: str = "", **more: Any) -> Listing:
    first, *others = modules.split()
    extra = extra or _EXTRAS.get(first, first)
    if "torch" in others and extra in _WITHOUT_PYTORCH:
        extra += ",torch"
    return Listing(
        f"difftest.backends.{adapter}", route, (first, *others), f'pip install ".[{extra}]"', **more
    )


def install_advice(command: str) -> str:
    """pip finds an installed difftest by its name, and adds the extra to that."""
    if '".[' not in command:
        return f"Run: {command}"
    by_name = command.replace('".[', '"lstm-difftest[')
    return f"Run: {by_name} (or in a clone of difftest: {command})"


def remedy_for_module(name: str | None) -> str:
    extra = _EXTRAS.get(str(name))
    return install_advice(f'pip install ".[{extra}]"') if extra else "Install it in its environment."


_INDUCTOR_COMPILER = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
BUILT_IN = {
    "torch": _ours("pytorch:eager", "PyTorch eager mode (the control)", "torch"),
    "torchscript": _ours("pytorch:torchscript", "TorchScript", "torch", requirement="torch<2.16"),
    "torch-export": _ours("pytorch:export", "torch.export", "torch"),
    "torch-compile": _ours(
        "torch_compile:on_inductor",
        "torch.compile with Inductor",
        "torch",
        program=_INDUCTOR_COMPILER,
        seconds_per_cell=10,
    ),
    "onnxruntime": _ours(
        "onnx_runtime:convert", "torch.onnx.export into ONNX Runtime", "onnxruntime onnx torch"
    ),
    "onnxruntime-dynamo": _ours(
        "onnx_runtime:convert_dynamo",
        "torch.onnx.export(dynamo=True) into ONNX Runtime",
        "onnxruntime onnx torch onnxscript",
    ),
    "onnx-reference": _ours("onnx_reference:convert", "torch.onnx.export into onnx.reference", "onnx torch"),
    "tvm": _ours("tvm_relax:decomposed", "TVM Relax from_exported_program", "tvm torch"),
    "tvm-direct": _ours(
        "tvm_relax:direct", "TVM Relax from_exported_program without decomposition", "tvm torch"
    ),
    "tvm-relay": _ours("tvm_relay:convert", "TVM Relay from_pytorch", "tvm.relay torch", environment="relay"),
    "pytorch-to-returnn": _ours(
        "torch_to_returnn:convert",
        "pytorch-to-returnn's torch.nn.LSTM",
        "pytorch_to_returnn returnn tensorflow torch",
        environment="legacy",
    ),
    "returnn": _ours("returnn_native:convert", "RETURNN rec layer with nativelstm2", "returnn tensorflow"),
    "returnn-gru": _ours("returnn_gru:on_gru", "RETURNN rec layer with its GRU unit", "returnn tensorflow"),
    "returnn-subnet": _ours("returnn_subnet:convert", "RETURNN rec subnetwork", "returnn tensorflow"),
    "returnn-frontend": _ours(
        "returnn_frontend:convert", "RETURNN frontend rf.LSTM", "returnn tensorflow torch"
    ),
    "keras": _ours("keras_layers:convert", "Keras recurrent layers", "keras tensorflow"),
    "keras-unrolled": _ours(
        "keras_layers:unrolled", "Keras recurrent layers with unroll=True", "keras tensorflow"
    ),
    "keras-xla": _ours("keras_layers:xla", "Keras recurrent layers compiled with XLA", "keras tensorflow"),
    "tflite": _ours("tf_lite:convert", "TFLite from_keras_model", "keras tensorflow"),
    "openvino": _ours("open_vino:from_torch", "OpenVINO convert_model from PyTorch", "openvino torch"),
    "openvino-onnx": _ours("open_vino:from_onnx", "OpenVINO convert_model from ONNX", "openvino onnx torch"),
    "pytorch-to-ncnn": _ours(
        "torch_to_ncnn:on_ncnn", "pnnx into ncnn", "ncnn pnnx torch", requirement="torch<2.16"
    ),
    "pytorch-to-executorch": _ours(
        "torch_to_executorch:on_executorch",
        "torch.export into ExecuTorch",
        "executorch.exir torch",
        environment="executorch",
    ),
    "pytorch-to-litert": _ours(
        "torch_to_litert:on_litert",
        "LiteRT Torch into LiteRT",
        "litert_torch ai_edge_litert torch",
        environment="litert-torch",
    ),
    "onnx-to-onnxruntime": _ours(
        "onnx_to_onnxruntime:on_onnxruntime", "ONNX into ONNX Runtime", "onnxruntime onnx"
    ),
    "onnx-to-openvino": _ours("onnx_to_openvino:on_openvino", "ONNX into OpenVINO", "openvino onnx"),
    "onnx-to-reference": _ours("onnx_to_reference:on_reference", "ONNX into onnx.reference", "onnx"),
    "onnx-to-tract": _ours("onnx_to_tract:on_tract", "ONNX into tract", "tract onnx"),
    "onnx-to-opencv": _ours(
        "onnx_to_opencv:on_opencv", "ONNX into OpenCV's DNN module", "cv2 onnx", "opencv"
    ),
    "onnx-to-mnn": _ours("onnx_to_mnn:on_mnn", "ONNX through mnnconvert into MNN", "MNN onnx", "mnn"),
    "onnx-to-litert": _ours(
        "onnx_to_litert:on_litert",
        "ONNX through onnx2tf into LiteRT",
        "onnx2tf ai_edge_litert onnx",
        environment="onnx2tf",
    ),
    "onnx-to-onnxruntime-int8": _ours(
        "onnx_quantized:on_quantized", "ONNX Runtime's quantize_dynamic", "onnxruntime onnx"
    ),
    "torch-int8": _ours("torch_quantized:on_quantized", "PyTorch's quantize_dynamic", "torch"),
    "tflite-int8": _ours("tf_lite:on_quantized", "TFLite's dynamic-range quantisation", "keras tensorflow"),
    "keras-jax": _ours("keras_jax:on_jax", "Keras recurrent layers on JAX", "keras jax", "keras-jax"),
    "keras-torch": _ours(
        "keras_torch:on_torch", "Keras recurrent layers on PyTorch", "keras torch", "keras-torch"
    ),
    "keras-to-onnx": _ours(
        "keras_to_onnx:through_onnx",
        "Keras's ONNX export into ONNX Runtime",
        "keras tensorflow tf2onnx onnxruntime onnx",
        "keras-to-onnx",
    ),
}
# What --via takes. Each names an `Exporter`, and the first half of a route.
EXPORTER_LISTINGS = {
    "dynamo": _ours("onnx_export:DYNAMO", "torch.onnx.export(dynamo=True)", "torch onnxscript onnx"),
    "torchscript": _ours("onnx_export:TORCHSCRIPT", "torch.onnx.export(dynamo=False)", "torch onnx"),
    "tf2onnx": _ours(
        "keras_export:TF2ONNX", "Keras's ONNX export", "keras tensorflow tf2onnx onnx", "keras-to-onnx"
    ),
}


def starting_from(source: str) -> tuple[str, ...]:
    """The built-in backends that take a model in this format. Their names and modules say which."""

    def source_of(name: str) -> str:
        return (
            "onnx"
            if name.startswith("onnx-to-")
            else "keras"
            if "keras" in BUILT_IN[name].modules
            else "pytorch"
        )

    return tuple(name for name in BUILT_IN if source_of(name) == source)


@cache
def listings() -> dict[str, Listing]:
    """Ours, and then those of installed packages."""
    found = dict(BUILT_IN)
    for point in entry_points(group="difftest.listings"):
        try:
            found.setdefault(point.name, Listing(**point.load()))
        except Exception as error:
            raise BackendError(
                f"The listing {point.value} cannot be read ({error}). It must be a dict with the keys "
                "adapter, route, modules and install. Correct it, or uninstall its package."
            ) from error
    return found


def listing_of(spec: str) -> Listing | None:
    own, exporter = split_via(spec)
    if exporter and (listing := listing_of(own)):
        first = EXPORTER_LISTINGS[exporter]
        return listing._replace(
            adapter=f"{listing.adapter}+{exporter}",
            route=f"{first.route}, and then {listing.route}",
            modules=tuple(dict.fromkeys([*listing.modules, *first.modules])),
        )
    # Reading entry points takes time, so they come last.
    return None if ":" in spec or command_in(spec) else BUILT_IN.get(spec) or listings().get(spec)


def registered() -> dict[str, str]:
    """The `module:function` of each backend that an installed package names without a listing."""
    return {point.name: point.value for point in entry_points(group="difftest.backends")}


def locate(spec: str) -> str:
    """`spec` as `file.py:function` or `module:function`, without importing anything."""
    if listing := listing_of(spec):
        return listing.adapter
    if ":" in spec or command_in(spec):
        return spec
    own, exporter = split_via(spec)
    if exporter:
        return f"{locate(own)}+{exporter}"
    if spec.endswith(".py"):
        raise BackendError(f"Name the adapter function too: {spec}:FUNCTION.")
    others = registered()
    if spec not in others:
        if (own := spec.rpartition("+")[0]) in (*listings(), *others):
            exporter = spec.removeprefix(f"{own}+")
            raise BackendError(f"There is no exporter {exporter!r}. {suggest(exporter, EXPORTER_LISTINGS)}")
        raise BackendError(
            f"There is no backend {spec!r}. {suggest(spec, [*listings(), *others])} "
            "Name your own as file.py:function or module:function."
        )
    return others[spec]


def find_module(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, this does not import the parents, which may be converters."""
    top, *rest = name.split(".")
    found = find_spec(top)
    for part in rest:
        folders = found and found.submodule_search_locations
        found = PathFinder.find_spec(part, list(folders)) if folders else None
    return found if found and found.origin else None  # a mere folder of that name has no origin
