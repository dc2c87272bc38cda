"""An ONNX graph through onnx2tf, on LiteRT."""

import os
from pathlib import Path
from typing import Any

os.environ.setdefault("TQDM_DISABLE", "1")  # its progress bars would fill every log

import onnx2tf
from ai_edge_litert.interpreter import Interpreter

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import DYNAMIC_AXES, ONNX_FEATURES, OPSETS, onnx_file


@difftest.backend(
    name="onnx-to-litert",
    source="onnx",
    supports={**ONNX_FEATURES, **DYNAMIC_AXES},
    options=OPSETS,
    declines=dict.fromkeys(
        [
            "masking = lengths",
            "layout = batch_first",
            "weights_as = inputs",
            "peepholes",
            "coupled_gates",
            "given_states != both",
            "cell != lstm and clip != 0",
            "cell = gru and activations != default",
            "cell = rnn_tanh and activations not in [default, relu, sigmoid, tanh]",
        ]
    ),
    forkable=True,
    standalone=True,
)
@difftest.stage("onnx2tf")
def on_litert(model: Model) -> Run:
    with onnx_file(model) as path:
        folder = Path(path).parent
        # By default it takes any input of rank 3 as channels first, and transposes it.
        kept = list(model.example_inputs)
        onnx2tf.convert(
            path, output_folder_path=str(folder), keep_shape_absolutely_input_names=kept, verbosity="warn"
        )
        interpreter = Interpreter(model_content=(folder / "model_float32.tflite").read_bytes())
    if any(one["op_name"].startswith("ONNX_") for one in interpreter._get_ops_details()):
        raise difftest.Unsupported("onnx2tf leaves what it cannot lower as a custom operator")
    runner = interpreter.get_signature_runner()

    def run(**inputs: Any) -> list[Any]:
        outputs = runner(**inputs)
        return [outputs[port.name] for port in model.onnx.graph.output]

    return run
