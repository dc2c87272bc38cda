"""An ONNX graph through onnx2tf, on LiteRT."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

os.environ.setdefault("TQDM_DISABLE", "1")  # its progress bars would fill every log

import onnx2tf
import onnx2tf.onnx2tf  # which it would load on first use, in every fresh process
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import DYNAMIC_AXES, ONNX_FEATURES, OPSETS, saved_graph

REFUSAL_CODES = "reason_code=(unsupported_attribute_value|unsupported_input|requires_constant_input) "
_REFUSED_IN_A_LAYER = (
    "masking = lengths",
    "layout = batch_first",
    "weights_as = inputs",
    "peepholes",
    "coupled_gates",
    "given_states != both",
    "cell != lstm and clip != 0",
    "cell = gru and activations not in [default, tanh, sigmoid]",
    "cell = rnn_tanh and activations not in [default, relu, sigmoid, tanh]",
)


def through_onnx2tf(model: Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = saved_graph(model, folder)
        onnx2tf.convert(
            path,
            output_folder_path=folder,
            keep_shape_absolutely_input_names=list(model.example_inputs),  # or else it transposes them
            not_use_onnxsim=not model.options["onnxsim"],
            verbosity="warn",
        )
        return Path(folder, "model_float32.tflite").read_bytes()


# It leaves Scan and Loop as custom operators, which LiteRT does not have.
@difftest.backend(
    name="onnx-to-litert",
    source="onnx",
    supports={**ONNX_FEATURES, **DYNAMIC_AXES, "form": ["fused", "unrolled"]},
    # onnx2tf runs onnxsim by default. That takes most of its time, so reduction does without if it can.
    options={**OPSETS, "onnxsim": [False, True], "xnnpack": [True, False]},
    library_defaults={"onnxsim": True},
    declines={f"form = fused and {conditions}": None for conditions in _REFUSED_IN_A_LAYER},
    forkable=True,
    standalone=True,
)
@difftest.stage("onnx2tf")
def on_litert(model: Model) -> Run:
    try:
        flatbuffer = through_onnx2tf(model)
    except NotImplementedError as error:
        if re.search(REFUSAL_CODES, str(error)):
            raise difftest.Unsupported("onnx2tf refuses this attribute or input") from error
        raise
    kernels = OpResolverType["AUTO" if model.options["xnnpack"] else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
    interpreter = Interpreter(model_content=flatbuffer, experimental_op_resolver_type=kernels)
    runner = interpreter.get_signature_runner()

    def run(**inputs: Any) -> list[Any]:
        # onnx2tf renames an input or output such as `Identity:0`, which TensorFlow's exporter writes.
        try:
            outputs = runner(**{name.replace(":", "__"): array for name, array in inputs.items()})
        except RuntimeError as error:
            if "unresolved custom op: ONNX_" in str(error):
                raise difftest.Unsupported(
                    "onnx2tf leaves what it cannot lower as a custom operator"
                ) from error
            raise
        interpreter.reset_all_variables()  # LiteRT's fused LSTM keeps its state until it is told not to
        return [outputs[port.name.replace(":", "__")] for port in model.onnx.graph.output]

    return run
