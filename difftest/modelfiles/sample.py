"""What is known of a user's model, whatever its format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from difftest.case import Case, changed_fields
from difftest.case.hashed import Array, Arrays
from difftest.modelfiles.jitter import Jitter

TFLITE = "tflite"  # a source of files only, since no case is built in it
MAX_MODEL_BYTES = 2**30  # with its weights. Each process holds several copies, and ONNX ends at twice this


class Input(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | str, ...] | None  # a free axis has its name, or ""; None if even the rank is open
    role: str = (
        ""  # what generated values must respect: lengths, tokens, mask, switch, constant, padded or sized
    )
    value: float = 0  # the number of tokens, the one value, what marks padding, or the usual size

    def takes(self, shape: Sequence[int | str] | None) -> bool:
        """Whether no fixed size or rank differs."""
        if self.shape is None or shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(self.shape) == len(shape) and all(
            str in map(type, pair) or pair[0] == pair[1] for pair in pairs
        )

    def __str__(self) -> str:
        sizes = ", ".join(str(size or "?") for size in self.shape) if self.shape is not None else "..."
        return f"{self.name} ({self.dtype} [{sizes}])"


def port_of(name: str, array: Array) -> Input:
    return Input(name, array.dtype.name, array.shape)


def read_port(fields: Sequence[Any]) -> Input:
    """From JSON."""
    return Input(*fields)._replace(shape=None if fields[2] is None else tuple(fields[2]))


class Storage(NamedTuple):
    """How a file keeps its numbers."""

    precision: str = "full"  # as the axis of that name
    is_calibrated: bool = False  # it rounds inner values to ranges that were measured on some data

    @classmethod
    def of(cls, counts: Mapping[str, int], quantises: bool, is_calibrated: bool) -> Storage:
        """`counts` are those of the numbers in its matrices, by type."""
        if quantises or counts.get("int8", 0) + counts.get("uint8", 0) > counts.get("float32", 0):
            return cls("int8", is_calibrated)
        most = max(("float32", "float64", "float16", "bfloat16"), key=lambda name: counts.get(name, 0))
        return cls(most if most.endswith("float16") else "full")


class Reach(NamedTuple):
    """What one call makes a model do."""

    steps: Sequence[int] = ()  # of each recurrent layer or loop that runs
    rows: Sequence[int] = ()
    padded: bool = False
    branches: Sequence[str] = ()  # of an ONNX graph, those that are taken
    random: str | None = None  # an operator that draws random numbers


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
