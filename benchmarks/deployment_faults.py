"""Planted faults that show only in later calls, at real sizes, on real data, or inside a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.deployed_port import DeployedPort
from benchmarks.port import planted
from difftest.case import Case

# Each with what its minimal case looks like, worked out from the fault's code.
FAULTS: dict[str, tuple[type[DeployedPort], Callable[[Case], bool]]] = {}
Register = Callable[[type[DeployedPort]], type[DeployedPort]]


def fault_where(is_minimal: Callable[[Case], bool]) -> Register:
    def register(port: type[DeployedPort]) -> type[DeployedPort]:
        FAULTS[port.__name__] = port, is_minimal
        return port

    return register


def fault(*minima: dict[str, Any]) -> Register:
    return fault_where(lambda case: any(case == Case(**fields, seed=case.seed) for fields in minima))


def __getattr__(name: str) -> Any:
    """For -b: `benchmarks.deployment_faults:with_NAME`, or `with_nothing`."""
    if not name.startswith("with_"):
        raise AttributeError(name)
    name = name.removeprefix("with_")
    return planted(name, DeployedPort if name == "nothing" else FAULTS[name][0])


VARIED = {"later_calls": "varied"}

# Calls


@fault({"steps": 2, "lengths": [1], **VARIED})
class MaskBuiltOnce(DeployedPort):
    masks: dict[Any, Any] | None = None

    def layer(self, x: Any, *others: Any) -> list[Any]:
        self.masks = self.masks or {x.shape: others[0]}
        return super().layer(x, self.masks.get(x.shape, others[0]), *others[1:])


@fault(
    {"steps": 3, "lengths": [2], **VARIED},
    {"steps": 2, "lengths": [1], "calls": 3, **VARIED},
    {"steps": 2, "batch": 2, "lengths": [2, 2], **VARIED},
)
class PaddingKeepsEarlierOutput(DeployedPort):
    buffer: Any = None

    def __call__(self, x: Any, lengths: Any = None, h0: Any = None, c0: Any = None) -> list[Any]:
        y, *states = super().__call__(x, lengths, h0, c0)
        y, is_bare = self.turned(y), (self.case.head, self.case.wiring) == ("none", "plain")
        if is_bare and lengths is not None and getattr(self.buffer, "shape", None) == y.shape:
            y = np.where((np.arange(len(y))[:, None] < lengths)[..., None], y, self.buffer)
        self.buffer = y
        return [self.turned(y), *states]


@fault({"steps": 2, "traced_at": {"steps": 3, "batch": 1}, **VARIED})
class WorkspaceNeverGrows(DeployedPort):
    room = 0

    def wired(self, x: Any, *others: Any) -> list[Any]:
        self.room = self.room or len(x)
        return super().wired(x * (np.arange(len(x)) < self.room)[:, None, None], *others)


@fault({"calls": 5})
class RequestPoolWrapsAround(DeployedPort):
    requests: tuple[Any, ...] = ()

    def wired(self, x: Any, *others: Any) -> list[Any]:
        self.requests += (x,)
        stale = self.requests[(len(self.requests) - 1) % 4]
        return super().wired(stale if stale.shape == x.shape else x, *others)


@fault({"direction": "reverse", "steps": 2})
class InputReversedInPlace(DeployedPort):
    def wired(self, x: Any, *others: Any) -> list[Any]:
        outputs = super().wired(x, *others)
        if self.case.direction == "reverse":
            x[:] = x[::-1].copy()
        return outputs


@fault({"initial_state": "zeros"})
class StateUpdatedInPlace(DeployedPort):
    def wired(self, x: Any, *others: Any) -> list[Any]:
        outputs = super().wired(x, *others)
        if others[1] is not None:
            others[1][:] = outputs[1]
        return outputs


@fault({"initial_state": "zeros", "later_calls": "streamed"})
class UploadOfKnownStateSkipped(DeployedPort):
    """It takes its own last `h` for a sign that `c` is on the device too, where that was cleared."""

    returned: Any = None

    def wired(self, x: Any, *others: Any) -> list[Any]:
        lengths, h0, c0 = others
        known = c0 is not None and np.array_equal(h0, self.returned)
        outputs = super().wired(x, lengths, h0, c0 * 0 if known else c0)
        self.returned = outputs[1]
        return outputs


# Sizes


@fault({"hidden_size": 513})
class ScratchHolds512Units(DeployedPort):
    def memory(self, c: Any) -> Any:
        return c[:, np.arange(c.shape[1]) % 512]


@fault({"batch": 257})
class RowIndexIsOneByte(DeployedPort):
    def read(self, x: Any) -> Any:
        x = super().read(x)
        return x[:, np.arange(x.shape[1]).astype(np.uint8)]


@fault({"steps": 1025})
class StateLostBetweenSegments(DeployedPort):
    def step(self, unit: Any, x: Any, h: Any, c: Any, time: int) -> tuple[Any, Any]:
        return super().step(unit, x, h * (time != 1024), c * (time != 1024), time)


@fault({"input_size": 256})
class PackedPanelDropsLastColumn(DeployedPort):
    def read(self, x: Any) -> Any:
        size = x.shape[2]
        return super().read(x * (np.arange(size) < size - 1) if size % 256 == 0 else x)


@fault_where(
    lambda case: case == Case(steps=case.steps, batch=case.batch) and case.steps * case.batch < 16_900
)
class FrameOffsetOverflows(DeployedPort):
    def read(self, x: Any) -> Any:
        x = super().read(x)
        return x.reshape(-1, x.shape[2])[np.arange(len(x) * x.shape[1]) % 2**14].reshape(x.shape)


# Data


@fault({"frames": "silent"})
class SilenceTakenForPadding(DeployedPort):
    def step(self, unit: Any, x: Any, h: Any, c: Any, time: int) -> tuple[Any, Any]:
        heard = x.any(axis=1, keepdims=True) | (unit is not self.units[0][0])
        return self.keep(heard, super().step(unit, x, h, c, time), (h, c))


def _is_tiny_and_loud(case: Case) -> bool:
    """Saturated gates hide the fault unless terms cancel, so it has no one minimum."""
    sizes = {name: min(4, getattr(case, name)) for name in ("input_size", "hidden_size", "steps", "batch")}
    return case == Case(frames="loud", seed=case.seed, **sizes)


@fault_where(_is_tiny_and_loud)
class InputsSaturateAtOneByte(DeployedPort):
    def read(self, x: Any) -> Any:
        return np.clip(super().read(x), -128, 127)


@fault({"frames": "tiny"})
class ScaleOfTinyInputOverflows(DeployedPort):
    def read(self, x: Any) -> Any:
        with np.errstate(all="ignore"):
            scale = 1 / (np.abs(x).max() or np.float32(1))
            return super().read(x * scale / scale)


@fault({"frames": "repeated", "steps": 2})
class RepeatedFrameSkipped(DeployedPort):
    def loop(self, unit: Any, x: Any, lengths: Any, h: Any, c: Any) -> tuple[Any, Any, Any]:
        self.sequence = x
        return super().loop(unit, x, lengths, h, c)

    def step(self, unit: Any, x: Any, h: Any, c: Any, time: int) -> tuple[Any, Any]:
        watches = time and unit is self.units[0][0] and self.case.front == "none"
        again = watches and x.any() and np.array_equal(x, self.sequence[time - 1])
        return (h, c) if again else super().step(unit, x, h, c, time)


@fault({"frames": "one_hot", "input_size": 2})
class OneHotLookupOffByOne(DeployedPort):
    def read(self, x: Any) -> Any:
        one_hot = ((x == 1).sum(axis=2) == 1).all() and np.count_nonzero(x) == len(x) * x.shape[1]
        return super().read(np.roll(x, 1, axis=2) if one_hot else x)


@fault({"weight_spread": "trained"})
class OutliersClippedByCalibration(DeployedPort):
    def load(self, layer: int, side: int) -> dict[str, Any]:
        unit = super().load(layer, side)
        bound = 8 * np.median(np.abs(unit["w"]))
        return {**unit, "w": np.clip(unit["w"], -bound, bound)}


# The graph around the layer


@fault_where(lambda case: case == Case(front="embedding", seed=case.seed, steps=min(case.steps, 2)))
class TokenZeroTakenForPadding(DeployedPort):
    def front(self, x: Any) -> Any:
        return super().front(x) * (x != 0)[..., None] if self.case.front == "embedding" else super().front(x)


@fault({"front": "convolution"})
class ConvolutionMadeCausal(DeployedPort):
    def padded(self, x: Any) -> Any:
        return np.pad(x, [(2, 0), (0, 0), (0, 0)])


@fault({"head": "last_step", "direction": "reverse", "steps": 2})
class LastStepFusedIntoFinalState(DeployedPort):
    def head_input(self, y: Any, h: Any) -> Any:
        if self.case.head == "last_step" and self.case.wiring == "plain":
            return np.concatenate(h[-self.directions :], axis=1)[None]
        return super().head_input(y, h)


@fault({"head": "final_states", "layers": 2})
class HeadReadsBottomLayer(DeployedPort):
    def head_input(self, y: Any, h: Any) -> Any:
        return super().head_input(y, h[: self.directions])


@fault({"wiring": "residual"})
class ResidualReadsReusedBuffer(DeployedPort):
    def wired(self, x: Any, *others: Any) -> list[Any]:
        if self.case.wiring != "residual":
            return super().wired(x, *others)
        y, *states = self.layer(x, *others)
        return [y + y, *states]


@fault({"wiring": "shared"})
class SharedLayerComputedOnce(DeployedPort):
    def wired(self, x: Any, *others: Any) -> list[Any]:
        if self.case.wiring != "shared":
            return super().wired(x, *others)
        y, *states = self.layer(x, *others)
        return [y + y, *states]


@fault({"wiring": "branch", "initial_state": "random"})
class BranchDoesNotCaptureState(DeployedPort):
    def wired(self, x: Any, *others: Any) -> list[Any]:
        return super().wired(x, *(others[:1] if self.case.wiring == "branch" else others))


@fault({"batch": 2, "traced_at": {"steps": 1, "batch": 1}})
class ExampleBatchBroadcast(DeployedPort):
    def wired(self, x: Any, *others: Any) -> list[Any]:
        rows = self.turned(self.model.example_inputs["x"]).shape[1]
        return super().wired(np.broadcast_to(x[:, :1], x.shape) if rows == 1 else x, *others)


# Precision


@fault({})
class ProductsInBfloat16(DeployedPort):
    def dot(self, values: Any, matrix: Any) -> Any:
        def halved(array: Any) -> Any:
            return ((array.astype("float32").view("uint32") + 0x8000) & 0xFFFF0000).view("float32")

        return halved(halved(values) @ halved(matrix))
