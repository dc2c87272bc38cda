"""The port, with dynamic axes and the graph around the layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from benchmarks.port import SUPPORTS, Port
from difftest.backends.onnx_routes import DYNAMIC_AXES
from difftest.backends.surroundings import FROM_BATCH_ONE, WITH_BRANCHES


class DeployedPort(Port):
    """Between `read` and `finish`, everything is time-major."""

    supports = {**SUPPORTS, **DYNAMIC_AXES, **WITH_BRANCHES, **FROM_BATCH_ONE}  # noqa: RUF012

    def __call__(self, x: Any, lengths: Any = None, h0: Any = None, c0: Any = None) -> list[Any]:
        x = self.front(self.turned(x))
        y, *states = self.wired(x, lengths, h0, c0)
        return [self.turned(self.head(y, states[0])), *states]

    def turned(self, values: Any) -> Any:
        return values.swapaxes(0, 1) if self.case.layout == "batch_first" else values

    def front(self, x: Any) -> Any:
        weights = self.model.weights
        if self.case.front != "convolution":
            return weights["front_weight"][x] if self.case.front == "embedding" else x
        padded = self.padded(x)
        taps = (padded[tap : tap + len(x)] @ weights["front_weight"][:, :, tap].T for tap in range(3))
        return sum(taps, weights["front_bias"])

    def padded(self, x: Any) -> Any:
        return np.pad(x, [(1, 1), (0, 0), (0, 0)])

    def layer(self, x: Any, *others: Any) -> list[Any]:
        y, *states = super().__call__(self.turned(x), *others)
        return [self.turned(y), *states]

    def wired(self, x: Any, *others: Any) -> list[Any]:
        y, *states = self.layer(x, *others)
        if self.case.wiring == "residual":
            y = y + np.concatenate([x] * self.directions, axis=2)
        elif self.case.wiring == "shared":
            y = y + self.layer(x / 2, *others)[0]
        return [y, *states]

    def head(self, y: Any, h: Any) -> Any:
        if self.case.head == "none":
            return y
        return self.head_input(y, h) @ self.model.weights["head_weight"].T + self.model.weights["head_bias"]

    def head_input(self, y: Any, h: Any) -> Any:
        if self.case.head == "final_states":
            return np.concatenate(h[-self.directions :], axis=1)[None]
        return y[-1:] if self.case.head == "last_step" else y
