"""Planted faults, modelled on how converters go wrong."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.port import Port, planted
from difftest.backends.adapter import Backend
from difftest.case import Case

BOTH, BACK = "bidirectional", "reverse"


@dataclass(frozen=True)
class Fault:
    port: type[Port]
    minima: tuple[Case, ...]  # worked out from the fault's code; none if it depends on the numbers
    diagnosis: str | None  # the only variant that may be named


FAULTS: dict[str, Fault] = {}


def fault(*minima: dict[str, Any], diagnosis: str | None = None) -> Callable[[type[Port]], type[Port]]:
    def register(port: type[Port]) -> type[Port]:
        FAULTS[port.__name__] = Fault(port, tuple(Case(**fields) for fields in minima), diagnosis)
        return port

    return register


def with_faults(*names: str) -> Backend:
    return planted("_".join(names) or "Correct", *(FAULTS[name].port for name in names))


class _ByName:
    def __getattr__(self, name: str) -> Backend:
        names = [] if name == "Correct" else name.split("_")
        if not set(names) <= set(FAULTS):
            raise AttributeError(name)
        return with_faults(*names)


# For -b: `benchmarks.faults:backends.NAME`, with one fault, several joined by `_`, or `Correct`.
backends = _ByName()

# Weights


@fault({}, diagnosis="gates-iofg")
class OnnxGateOrder(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        unit = super().load(layer, side)
        if self.case.cell == "gru":
            return unit
        return {
            key: np.concatenate([np.split(array, 4, -1)[gate] for gate in (0, 3, 1, 2)], -1)
            for key, array in unit.items()
        }


@fault({}, diagnosis="no-bias-hh")
class SecondBiasDropped(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        unit = super().load(layer, side)
        return {**unit, "bu": unit["bu"] * 0}


@fault({"steps": 2}, {"initial_state": "random"}, diagnosis="forget-bias")
class UnitForgetBias(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        unit, size = super().load(layer, side), self.case.hidden_size
        if self.case.cell == "lstm" and self.case.bias:
            unit["bw"] = unit["bw"] + np.repeat(np.float32([0, 1, 0, 0]), size)
        return unit


@fault({"hidden_size": 2, "steps": 2}, {"hidden_size": 2, "initial_state": "random"})
class RecurrentBlocksTransposed(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        unit = super().load(layer, side)
        blocks = np.split(unit["u"], unit["u"].shape[1] // self.case.hidden_size, axis=1)
        return {**unit, "u": np.concatenate([block.T for block in blocks], axis=1)}


@fault({"input_size": 2, "hidden_size": 2})
class TransposeGuessedFromShape(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        unit = super().load(layer, side)
        if layer == 0 and self.case.input_size == self.case.hidden_size:
            blocks = np.split(unit["w"], unit["w"].shape[1] // self.case.hidden_size, axis=1)
            unit["w"] = np.concatenate([block.T for block in blocks], axis=1)
        return unit


@fault({"layers": 3})
class UpperLayersShareWeights(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        return super().load(min(layer, 1), side)


@fault({"direction": BOTH}, diagnosis="shared-weights")
class ReverseWeightsIgnored(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        return super().load(layer, 0)


@fault({"bias": False})
class BiasAssumed(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        self.model.weights[f"bias_ih_l{layer}"]
        return super().load(layer, side)


@fault({"bias": False, "layers": 2, "direction": BOTH})
class FlatWeightsStrideWithoutBias(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        return super().load(layer, 0 if layer and not self.case.bias else side)


@fault({"cell": "gru"}, diagnosis="gru-reset")
class ResetBeforeProduct(Port):
    def candidate(self, unit: Any, from_x: Any, from_h: Any, reset: Any, h: Any) -> Any:
        size = self.case.hidden_size
        return self.tanh(from_x + (reset * h) @ unit["u"][:, 2 * size :] + unit["bu"][2 * size :])


# States


@fault({"direction": BOTH, "initial_state": "random"}, diagnosis="no-initial-state")
class BidirectionalStateDropped(Port):
    def start(self, h0: Any, c0: Any, layer: int, side: int) -> tuple[Any, Any]:
        h, c = super().start(h0, c0, layer, side)
        return (h * 0, c * 0) if self.directions == 2 else (h, c)


@fault({"initial_state": "random"}, diagnosis="swapped-initial")
class StateTupleSwapped(Port):
    def start(self, h0: Any, c0: Any, layer: int, side: int) -> tuple[Any, Any]:
        return (
            super().start(c0, h0, layer, side)
            if self.case.cell == "lstm"
            else super().start(h0, c0, layer, side)
        )


@fault({"direction": BOTH, "layers": 2, "initial_state": "random"})
class StateIndexedByDirectionFirst(Port):
    def start(self, h0: Any, c0: Any, layer: int, side: int) -> tuple[Any, Any]:
        return h0[side * self.case.layers + layer], c0[side * self.case.layers + layer]


@fault({"initial_state": "random", "batch": 2})
class FirstRowStateBroadcast(Port):
    def start(self, h0: Any, c0: Any, layer: int, side: int) -> tuple[Any, Any]:
        h, c = super().start(h0, c0, layer, side)
        return h * 0 + h[:1], c * 0 + c[:1]


@fault({"initial_state": "random"})
class ExampleStateBakedIn(Port):
    def start(self, h0: Any, c0: Any, layer: int, side: int) -> tuple[Any, Any]:
        example = self.model.example_inputs
        return super().start(example.get("h0", h0), example.get("c0", c0), layer, side)


@fault({})
class StatefulByDefault(Port):
    carried: tuple[Any, Any] | None = None

    def start(self, h0: Any, c0: Any, layer: int, side: int) -> tuple[Any, Any]:
        return super().start(*(self.carried or (h0, c0)), layer, side)

    def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
        self.carried = (h, c)
        return super().finish(y, h, c, lengths)


@fault({"direction": BACK, "steps": 2}, diagnosis="h-wrong-end")
class BackwardStateFromLastFrame(Port):
    def direction(
        self, unit: Any, x: Any, lengths: Any, h: Any, c: Any, backward: bool
    ) -> tuple[Any, Any, Any]:
        y, h, c = super().direction(unit, x, lengths, h, c, backward)
        return y, y[lengths - 1, np.arange(len(lengths))] if backward else h, c


@fault({"direction": BOTH, "layers": 2}, diagnosis="direction-major")
class FinalStatesByDirection(Port):
    def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
        order = [index for side in range(self.directions) for index in range(side, len(h), self.directions)]
        return super().finish(y, h[order], c[order], lengths)


@fault({"layers": 2})
class OnlyTopState(Port):
    def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
        return super().finish(y, h[-self.directions :], c[-self.directions :], lengths)


@fault(
    {"layout": "batch_first", "batch": 2},
    {"layout": "batch_first", "layers": 2},
    {"layout": "batch_first", "direction": BOTH},
    diagnosis="states-batch-first",
)
class StatesMadeBatchFirst(Port):
    def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
        if self.case.layout == "batch_first":
            h, c = h.transpose(1, 0, 2), c.transpose(1, 0, 2)
        return super().finish(y, h, c, lengths)


# Lengths, directions and layout


@fault({"steps": 2, "lengths": [1]}, diagnosis="no-lengths")
class LengthsIgnored(Port):
    def __call__(self, x: Any, lengths: Any = None, h0: Any = None, c0: Any = None) -> list[Any]:
        return super().__call__(x, None, h0, c0)


@fault({"steps": 2, "lengths": [1]})
class CellStateNotMasked(Port):
    def keep(self, live: Any, new: Any, old: Any) -> tuple[Any, Any]:
        return super().keep(live, new, old)[0], new[1]


@fault({"steps": 2, "lengths": [1], "direction": BACK})
class WholeTensorFlipped(Port):
    def flip(self, x: Any, lengths: Any) -> Any:
        return x[::-1]


@fault({"steps": 2, "batch": 2, "lengths": [1, 2]})
class StatesLeftSorted(Port):
    def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
        order = np.argsort(-lengths, kind="stable")
        return super().finish(y, h[:, order], c[:, order], lengths)


@fault({"steps": 2, "lengths": [1]})
class TrimmedToLongestRow(Port):
    def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
        return super().finish(y[: lengths.max()], h, c, lengths)


@fault({"direction": BACK, "steps": 2}, diagnosis="no-direction")
class ReverseFlagIgnored(Port):
    def direction(
        self, unit: Any, x: Any, lengths: Any, h: Any, c: Any, backward: bool
    ) -> tuple[Any, Any, Any]:
        return super().direction(unit, x, lengths, h, c, backward and self.directions == 2)


@fault({"direction": BOTH, "hidden_size": 2})
class DirectionsInterleaved(Port):
    def join(self, parts: list[Any], layer: int) -> Any:
        return np.stack(parts, axis=3).reshape(*parts[0].shape[:2], -1)


@fault({"layout": "batch_first", "steps": 2, "batch": 2})
class ReshapeForTranspose(Port):
    def read(self, x: Any) -> Any:
        return x.reshape(super().read(x).shape)


# Sizes


@fault({"hidden_size": 17})
class VectorTailSkipped(Port):
    def memory(self, c: Any) -> Any:
        whole = c.shape[1] // 16 * 16
        return c * (np.arange(c.shape[1]) < whole) if whole else c


@fault({"input_size": 8})
class AlignedKernelSkipsLastColumn(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        unit = super().load(layer, side)
        if layer == 0 and len(unit["w"]) % 8 == 0:
            unit["w"] = np.concatenate([unit["w"][:-1], unit["w"][-1:] * 0])
        return unit


@fault({"batch": 9})
class BatchTileRepeats(Port):
    def read(self, x: Any) -> Any:
        x = super().read(x)
        return x[:, np.arange(x.shape[1]) % 8]


@fault({"steps": 65})
class StateResetBetweenChunks(Port):
    def step(self, unit: Any, x: Any, h: Any, c: Any, time: int) -> tuple[Any, Any]:
        return (
            super().step(unit, x, h * 0, c * 0, time)
            if time and time % 64 == 0
            else super().step(unit, x, h, c, time)
        )


@fault({"layers": 7})
class LayerTableTooShort(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        return super().load(list(range(6))[layer], side)


@fault({"hidden_size": 33, "direction": BOTH, "layout": "batch_first"})
class WideStridedConcat(Port):
    def join(self, parts: list[Any], layer: int) -> Any:
        joined = super().join(parts, layer)
        if self.case.layout == "batch_first" and len(parts) == 2 and self.case.hidden_size > 32:
            joined[..., -1] = 0
        return joined


# Numbers


@fault({}, diagnosis="float16-weights")
class HalfPrecisionWeights(Port):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        return {
            key: array.astype("float16").astype("float32") for key, array in super().load(layer, side).items()
        }


@fault({})
class HardSigmoid(Port):
    def sigmoid(self, values: Any) -> Any:
        return np.clip(values * np.float32(0.2) + np.float32(0.5), 0, 1)


@fault()
class CellClipped(Port):
    def memory(self, c: Any) -> Any:
        return np.clip(c, -3, 3)


@fault()
class TanhOverflows(Port):
    def tanh(self, values: Any) -> Any:
        with np.errstate(all="ignore"):
            grown = np.exp(2 * values)
            return (grown - 1) / (grown + 1)


@fault()
class SaturatedGatesSnap(Port):
    def sigmoid(self, values: Any) -> Any:
        return np.where(np.abs(values) > 5, values > 0, super().sigmoid(values))
