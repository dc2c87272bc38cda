"""What the three formats share in turning a recurrent layer into a case."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from difftest.case import Case
from difftest.case.axes import AXES
from difftest.case.edits import edited
from difftest.case.hashed import Array, Arrays
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.modelfiles.sample import Layer
from difftest.network.activations import FUNCTIONS, Activation, activations_of
from difftest.network.layouts import in_gate_order

_ACTIVATION_AXES = ("activations", "activation_place", "activation_direction", "activation_parameters")


class CannotLift(Exception):
    """With what the layer has that no case can express."""


def lifted(name: str, kind: str, lift: Callable[[], Layer]) -> Layer:
    try:
        return lift()
    except CannotLift as feature:
        return Layer(name, kind, problem=f"no case can express {feature}")
    except InvalidInput as error:
        return Layer(name, kind, problem=f"no case can express it: {error}")


def known_dtype(dtype: str) -> str:
    if dtype not in AXES["dtype"].values:
        raise CannotLift(f"weights of type {dtype}")
    return dtype


def by_gate(array: Array, own: str, order: str) -> Array:
    """With the gates on an axis of their own, in `order`."""
    return in_gate_order(array, own, order).reshape(len(order), -1, *array.shape[1:])


def state_kind(states: Sequence[Array | None]) -> str:
    """None stands for a state that is given, and whose values are unknown."""
    if not states:
        return "none"
    return "random" if any(state is None or state.any() for state in states) else "zeros"


def returning(used: Collection[str]) -> str:
    return "sequence" if {*used} <= {"y"} else "all" if "y" in used else "state"


def with_free_axes(case: Case, free: Collection[str]) -> Case:
    for name in free:
        case = edited(case, Space(), **{f"dynamic_{name}": True}) or case
    return case


def marked_dynamic(case: Case, free: Collection[str]) -> Case:
    """As far as its sizes can stay: a dynamic axis needs 2 or more."""
    return with_free_axes(case, [name for name in free if getattr(case, name) > 1])


def activation_fields(fields: dict[str, Any], wanted: Sequence[Sequence[Activation]]) -> dict[str, Any]:
    """Those that give each direction the `wanted` functions, in ONNX's order."""

    def fits(case: Case) -> bool:
        own = (activations_of(case, bool(side)).values() for side in range(len(wanted)))
        return all(
            one.name == other.name and np.allclose(one.parameters, other.parameters)
            for pair in zip(own, wanted, strict=True)
            for one, other in zip(*pair, strict=True)
        )

    base = {"cell": fields["cell"], "direction": fields["direction"]}
    mixes = itertools.product(*(AXES[name].values for name in _ACTIVATION_AXES))
    ways = [dict(zip(_ACTIVATION_AXES, values, strict=True)) for values in mixes]
    for way in ({}, *([{"cell": "rnn_relu"}] if fields["cell"] == "rnn_tanh" else []), *ways):
        try:
            if fits(Case(**base | way)):
                return way
        except InvalidInput:
            continue
    names = dict.fromkeys(FUNCTIONS[one.name].onnx for side in wanted for one in side)
    raise CannotLift(f"its mix of the activations {', '.join(names)}, with their parameters")


def as_floats(numbers: Arrays) -> Arrays:
    """Wide enough for any weight, and with room for NaN."""
    return {name: np.asarray(array, np.float64) for name, array in numbers.items()}
