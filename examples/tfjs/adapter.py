from pathlib import Path

import difftest

node = difftest.Program(["node", Path(__file__).with_name("runner.js")])
# TensorFlow.js has no argument for the other values, and orders the states of stacked cells in its own way.
SUPPORTS = {
    "mask_from": ["masking_layer", "embedding"],
    "zero_output_for_mask": [False],
    "activation_direction": ["both"],
    "stacked_cells": [False],
}


@difftest.backend(
    source="keras", layers_only=True, supports=SUPPORTS, versions=lambda: node.ask(action="versions")
)
def tfjs(model):
    weights = {layer.name: layer.get_weights() for layer in model.keras.layers}
    node.ask(action="load", topology=model.keras.to_json(), weights=weights)
    return lambda **inputs: node.ask(action="predict", inputs=list(inputs.values()))["outputs"]
