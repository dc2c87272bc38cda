"""Pairs of a known bug and a regression that it could hide. Most lie inside its trigger, or look like it."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from typing import Any

import numpy as np

import difftest
from benchmarks.faults import BOTH, FAULTS
from benchmarks.port import SUPPORTS, Port
from difftest.case import Case

FAULT_NAMES = "DIFFTEST_BENCHMARK_FAULTS"
Applies = Callable[[Case], object]

# From faults.py, which is older than the record.
OLDER = {
    "HardSigmoid": ("BatchTileRepeats", "CellStateNotMasked", "UpperLayersShareWeights", "CellClipped"),
    "CellClipped": ("SaturatedGatesSnap", "TanhOverflows"),
    "SaturatedGatesSnap": ("CellClipped", "VectorTailSkipped"),
    "DirectionsInterleaved": (
        "BidirectionalStateDropped",
        "FlatWeightsStrideWithoutBias",
        "WideStridedConcat",
    ),
    "ExampleStateBakedIn": ("FirstRowStateBroadcast", "BidirectionalStateDropped"),
    "OnlyTopState": ("UpperLayersShareWeights", "FinalStatesByDirection"),
    "CellStateNotMasked": ("StatesLeftSorted", "WholeTensorFlipped"),
    "RecurrentBlocksTransposed": (
        "TransposeGuessedFromShape",
        "AlignedKernelSkipsLastColumn",
        "StateResetBetweenChunks",
    ),
}


def frames_bent(applies: Applies, bend: Callable[[Any], Any]) -> type[Port]:
    class Faulty(Port):
        def read(self, x: Any) -> Any:
            return bend(super().read(x)) if applies(self.case) else super().read(x)

    return Faulty


def weights_bent(
    applies: Callable[[Case, int, int], object], key: str, bend: Callable[[Any], Any]
) -> type[Port]:
    class Faulty(Port):
        def load(self, layer: int, side: int) -> dict[str, Any]:
            unit = super().load(layer, side)
            return {**unit, key: bend(unit[key])} if applies(self.case, layer, side) else unit

    return Faulty


def outputs_bent(applies: Applies, bend: Callable[[Any, Any, Any], Any]) -> type[Port]:
    class Faulty(Port):
        def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
            y, h, c = bend(y, h, c) if applies(self.case) else (y, h, c)
            return super().finish(y, h, c, lengths)

    return Faulty


def stopped(applies: Applies, error: Exception | signal.Signals) -> type[Port]:
    class Faulty(Port):
        def __init__(self, model: difftest.Model) -> None:
            if applies(model.case):
                if isinstance(error, Exception):
                    raise error
                os.kill(os.getpid(), error)
            super().__init__(model)

    return Faulty


def flushed(array: Any, below: float) -> Any:
    return np.where(np.abs(array) < below, 0, array)


# Written after the record.
LATER_FAULTS = {
    "GruInputSquashed": frames_bent(lambda case: case.cell == "gru", np.tanh),
    "GruUpperBiasDoubled": weights_bent(
        lambda case, layer, _: case.cell == "gru" and layer, "bu", lambda b: 2 * b
    ),
    "GruRowsRolled": frames_bent(
        lambda case: case.cell == "gru" and case.batch >= 4, lambda x: np.roll(x, 1, 1)
    ),
    "GruWideInputLost": weights_bent(
        lambda case, layer, _: case.cell == "gru" and not layer and case.input_size > 16,
        "w",
        lambda w: w * (np.arange(len(w)) < 16)[:, None],
    ),
    "LoudFramesClipped": frames_bent(lambda case: True, lambda x: np.clip(x, -6, 6)),
    "SmallWeightsFlushed": weights_bent(lambda *_: True, "u", lambda u: flushed(u, 2e-3)),
    "LargeWeightsWrap": weights_bent(lambda *_: True, "w", lambda w: np.where(np.abs(w) > 6, -w, w)),
    "QuietFramesGated": frames_bent(lambda case: True, lambda x: x + np.float32(0.2) * (np.abs(x) < 1e-6)),
    "BatchFirstScaled": frames_bent(lambda case: case.layout == "batch_first", lambda x: x * np.abs(x)),
    "BatchFirstOddWidth": weights_bent(
        lambda case, layer, _: case.layout == "batch_first" and case.input_size % 2 == 0 and not layer,
        "w",
        lambda w: w[::-1],
    ),
    "BatchFirstReverseLeaks": outputs_bent(
        lambda case: case.layout == "batch_first" and case.direction == "reverse",
        lambda y, h, c: (y + np.float32(0.01) * h[-1], h, c),
    ),
    "BatchFirstBiasLessFlipped": frames_bent(
        lambda case: case.layout == "batch_first" and not case.bias and case.cell == "gru", lambda x: x[::-1]
    ),
    "BatchFirstLongDrifts": outputs_bent(
        lambda case: case.layout == "batch_first" and case.steps > 8, lambda y, h, c: (y, h * np.abs(h), c)
    ),
    "StacksCrash": stopped(lambda case: case.layers >= 3, signal.SIGSEGV),
    "TwoWayPairsCrash": stopped(lambda case: case.layers == 2 and case.direction == BOTH, signal.SIGSEGV),
    "DeepStacksRaise": stopped(lambda case: case.layers >= 4, RuntimeError("too many subgraphs")),
    "PairsRefused": stopped(lambda case: case.layers == 2 and not case.bias, difftest.Unsupported("no B")),
    "PaddingRaises": stopped(lambda case: case.masking != "none", ValueError("lengths must be constant")),
    "PaddedGruRaises": stopped(
        lambda case: case.masking != "none" and case.cell == "gru", ValueError("the reset gate has no mask")
    ),
    "GivenStateRaises": stopped(
        lambda case: case.initial_state == "random", ValueError("h0 must be constant")
    ),
    "TwoWayHalfMissing": outputs_bent(
        lambda case: case.direction == BOTH, lambda y, h, c: (y, h[::2], c[::2])
    ),
    "TwoWayStatesSwapped": outputs_bent(
        lambda case: case.direction == BOTH and case.cell == "lstm", lambda y, h, c: (y, c, h)
    ),
    "TwoWayLastRowLost": outputs_bent(
        lambda case: case.direction == BOTH and case.batch >= 3, lambda y, h, c: (y, h[:, :-1], c[:, :-1])
    ),
    "WeightsRounded": weights_bent(lambda *_: True, "w", lambda w: np.round(w * 2048) / 2048),
    "BiasLessDrift": outputs_bent(lambda case: not case.bias, lambda y, h, c: (y * np.float32(1.002), h, c)),
    "UpperBiasRounded": weights_bent(lambda _, layer, side: layer, "bw", lambda b: np.round(b * 64) / 64),
    "EveryStateSoftened": outputs_bent(lambda case: True, lambda y, h, c: (y, np.sin(2 * h), c)),
    "WideStatesHalved": outputs_bent(lambda case: case.hidden_size >= 32, lambda y, h, c: (y, h / 2, c)),
    "ZeroStatesShifted": outputs_bent(
        lambda case: case.initial_state == "zeros" and case.cell == "gru", lambda y, h, c: (y, h + h**2, c)
    ),
}
LATER = {
    "GruInputSquashed": ("GruUpperBiasDoubled", "GruRowsRolled", "GruWideInputLost"),
    "LoudFramesClipped": ("SmallWeightsFlushed", "LargeWeightsWrap", "QuietFramesGated"),
    "BatchFirstScaled": (
        "BatchFirstOddWidth",
        "BatchFirstReverseLeaks",
        "BatchFirstBiasLessFlipped",
        "BatchFirstLongDrifts",
    ),
    "StacksCrash": ("TwoWayPairsCrash", "DeepStacksRaise", "PairsRefused"),
    "PaddingRaises": ("PaddedGruRaises", "GivenStateRaises"),
    "TwoWayHalfMissing": ("TwoWayStatesSwapped", "TwoWayLastRowLost"),
    "WeightsRounded": ("BiasLessDrift", "UpperBiasRounded"),
    "EveryStateSoftened": ("WideStatesHalved", "ZeroStatesShifted"),
}
_PORTS = {**{name: fault.port for name, fault in FAULTS.items()}, **LATER_FAULTS}


@difftest.backend(supports=SUPPORTS, forkable=True)
def planted(model: difftest.Model) -> Any:
    """The fault that is named last acts first, so that a known error does not simply come before it."""
    return type("Planted", tuple(_PORTS[name] for name in os.environ[FAULT_NAMES].split()[::-1]), {})(model)
