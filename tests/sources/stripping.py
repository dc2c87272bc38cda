"""ONNX Runtime behind adapters that lose a part of each node on the way."""

import onnxruntime

import difftest


def without(*lost):
    @difftest.backend(source="onnx", name="stripped", forkable=True)
    def convert(model):
        for node in model.onnx.graph.node:
            kept = [attribute for attribute in node.attribute if attribute.name not in lost]
            del node.attribute[:], node.input[7 if "P" in lost else 8 :]
            node.attribute.extend(kept)
        session = onnxruntime.InferenceSession(model.onnx.SerializeToString())
        return lambda **inputs: session.run(None, inputs)

    return convert


nothing, clip, activations, peepholes = without(), without("clip"), without("activations"), without("P")
input_forget, linear_before_reset = without("input_forget"), without("linear_before_reset")
