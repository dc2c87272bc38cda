"""What is known of a user's model, whatever its format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from difftest.case import Case, changed_fields
from difftest.case.hashed import Array, Arrays

MAX_MODEL_BYTES = 2**30  # with its weights. Each process holds several copies, and ONNX ends at twice this
_LOSS_PER_STEP = 2.0**-22


class Input(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | str, ...] | None  # a free axis has its name, or ""; None if even the rank is open
    role: str = ""  # what generated values must respect: lengths, tokens, constant or padded
    value: float = 0  # the number of tokens, the constant, or what marks padding

    def __str__(self) -> str:
        sizes = ", ".join(str(size or "?") for size in self.shape) if self.shape is not None else "..."
        return f"{self.name} ({self.dtype} [{sizes}])"


class Jitter(NamedTuple):
    """Moves each number as one rounding might."""

    size: float
    seed: int
    approximates: bool = False  # activations are moved too, and all in one direction

    def of(self, array: Array) -> Array:
        """Whole numbers and halves stay: they are exact, and may be a mask, an exponent or part of a size."""
        if array.dtype.kind != "f" or (exact := array * 2 == np.rint(array * 2)).all():
            return array
        factors = 1 + np.random.default_rng([self.seed, array.size]).uniform(
            -self.size, self.size, array.shape
        )
        return np.where(exact, array, array * factors).astype(array.dtype)

    def of_state(self, array: Array, steps: int) -> Array:
        """A gate that stays open loses the same share of the state in each step."""
        loss = self.approximates * max(self.size, _LOSS_PER_STEP * steps)
        return np.asarray(array * (1 - loss), array.dtype) if array.dtype.kind == "f" else array


@dataclass(frozen=True, eq=False)
class Sample:
    """A user's model or a part of one, and the calls to make. Each worker builds it anew from this."""

    source: str
    path: str  # a copy of ours: the model, or the state of a PyTorch module
    outputs: tuple[str, ...] = ()
    calls: tuple[Arrays, ...] = ()
    carry: Mapping[str, str] = field(default_factory=dict)  # for an input, the output that later calls get
    case: Case = field(default_factory=Case)  # `model.case`: that of its first recurrent layer
    jitter: Jitter | None = None
    # Of a PyTorch module:
    function: str = ""  # file.py:function
    part: str = ""  # a submodule
    arguments: str = ""  # the source of that one's arguments

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "case": changed_fields(self.case)}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Sample:
        jitter = document["jitter"] and Jitter(*document["jitter"])
        return cls(**{**document, "case": Case(**document["case"]), "jitter": jitter})


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    kind: str  # in the format's own word
    case: Case | None = None
    problem: str = ""  # why it has no case
    used: tuple[str, ...] = ("y", "h_n", "c_n")  # the outputs that the model reads
    numbers: Arrays = field(default_factory=dict)  # as `OwnCase` takes them; none if it did not run
    free: tuple[str, ...] = ()  # of steps and batch, those that other inputs may change

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "case": self.case and changed_fields(self.case)}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Layer:
        case = None if document["case"] is None else Case(**document["case"])
        return cls(**{**document, "case": case})
