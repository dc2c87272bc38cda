"""The graph around the layer, for the `supports` of the built-in routes that take one."""

from typing import Any

# Spelt out, so that a value added in a later release stays off until a backend asks for it.
IN_A_GRAPH: dict[str, Any] = {
    "front": ["none", "embedding", "convolution"],
    "head": ["none", "per_step", "last_step", "final_states"],
    "wiring": ["plain", "residual", "shared"],
}
WITH_BRANCHES: dict[str, Any] = {**IN_A_GRAPH, "wiring": [*IN_A_GRAPH["wiring"], "branch"]}
# Not for torch.export, which documents that it takes a size of 1 as fixed.
FROM_BATCH_ONE: dict[str, Any] = {"from_batch_one": [False, True]}
