"""A team's own ONNX runtime. ONNX Runtime does its sums, and MENDED=1 is the release without its bugs."""

import os

import numpy as np
import onnxruntime

import difftest

BUGGY = not os.environ.get("MENDED")


def read_weights(case):
    if BUGGY and not case.bias and case.layers == 1:
        raise IndexError("the node has no input B")


def join_directions(case):
    if BUGGY and case.direction == "bidirectional" and case.batch >= 3:
        raise ValueError("cannot join rows of different strides")


@difftest.backend(
    name="ours",
    source="onnx",
    supports={
        "cell": ["lstm", "gru"],
        "layout": ["time_major"],
        "activations": ["default"],
        "returns": ["all"],
        "final_states": ["both"],
        "direction": ["forward", "bidirectional"],
    },
    declines={"cell = gru and masking = lengths": "our GRU takes no sequence_lens"},
    forkable=True,
)
def ours(model):
    case, graph = model.case, model.onnx
    read_weights(case)
    join_directions(case)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    has_softsign = any(node.op_type == "Softsign" for node in graph.graph.node)

    def run(**inputs):
        first, *others = session.run(None, inputs)
        if BUGGY and case.direction == "bidirectional":
            first = first * np.float32(np.nan if case.cell == "gru" else -1)
        if BUGGY and case.layers >= 3:
            others[0] = others[0] + np.float32(0.25)
        return [-first if BUGGY and has_softsign else first, *others]

    return run
