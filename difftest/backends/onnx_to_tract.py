"""An ONNX graph on tract."""

import re
import tempfile

import tract

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import ONNX_FEATURES, OPSETS, saved_graph


# It reports Loop as unimplemented.
@difftest.backend(
    name="onnx-to-tract",
    source="onnx",
    supports={**ONNX_FEATURES, "form": ["fused", "scan", "unrolled"]},
    options=OPSETS,
    declines={
        "form = fused and masking = lengths and lengths_as = input": (
            "tract refuses sequence_lens as an input of the graph"
        ),
        "form = fused and padded": "tract refuses sequence_lens that leave any padding",
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("tract")
def on_tract(model: Model) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        path = saved_graph(model, folder)
        try:
            runnable = tract.onnx().load(path).into_model().into_runnable()
        except tract.TractError as error:
            if missing := re.search(r"Unimplemented\((\w+)\)", str(error)):
                raise difftest.Unsupported(f"tract does not implement {missing[1]}") from error
            raise
    return lambda **inputs: [output.to_numpy() for output in runnable.run(list(inputs.values()))]
