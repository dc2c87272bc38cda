"""`OwnCase`: a case that holds some numbers of a user's model in place of its hashed ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays


@dataclass(frozen=True, init=False, repr=False, eq=False)
class OwnCase(Case):
    """`numbers` has weights under PyTorch's names, and `x`, `h0` and `c0` time-major. NaN leaves a gap.

    A weight that holds several gates has them on a first axis of their own.
    """

    __slots__ = ("numbers",)  # and so outside `vars`, from which every stored or printed form is made
    numbers: Arrays  # type: ignore[misc]

    def __init__(self, /, numbers: Arrays, **fields: Any) -> None:
        super().__init__(**fields)
        object.__setattr__(self, "numbers", numbers)

    __eq__, __hash__ = object.__eq__, object.__hash__


def holding(case: Case, numbers: Arrays) -> OwnCase:
    return OwnCase(numbers, **vars(case))


def generated(case: Case) -> Case:
    return Case(**vars(case))


def placed(case: OwnCase, name: str, shape: tuple[int, ...]) -> Array:
    """The user's numbers of one tensor, moved together as far as a smaller `shape` needs."""
    own = case.numbers[name]
    if own.ndim > len(shape):
        shape = (shape[0] // case.hidden_size, case.hidden_size, *shape[1:])
    for axis, size in enumerate(shape):
        others = tuple(other for other in range(own.ndim) if other != axis)
        held = np.flatnonzero(~np.isnan(own).all(axis=others))
        kept = held if held.size and held[-1] >= size else np.arange(own.shape[axis])
        own = own.take(kept[:size], axis)
    gaps = [(0, size - now) for size, now in zip(shape, own.shape, strict=True)]
    return np.pad(own, gaps, constant_values=np.nan)


def overlaid(case: Case, name: str, hashed: Array) -> Array:
    if not isinstance(case, OwnCase) or name not in case.numbers:
        return hashed
    own = placed(case, name, hashed.shape).reshape(hashed.shape)
    return np.where(np.isnan(own), hashed, own).astype(hashed.dtype)
