"""Reduce a case that fails only with a user's numbers, and keep as few of them as it needs."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import numpy as np

from difftest.case import Case, weight_count
from difftest.case.edits import edited
from difftest.case.hashed import Array, Arrays
from difftest.case.own import OwnCase, generated, holding, placed
from difftest.case.space import Space
from difftest.network import data
from difftest.network.description import from_layout
from difftest.triage.reduce import reduce
from difftest.usermodel.halving import fewest

_MOST_CALLS, _MOST_ZEROINGS = 60, 20  # for one pass over the tensors or their numbers
_ROUNDS = 3
_MOST_CHEAP_WEIGHTS = 50_000


def counted(count: int) -> str:
    return f"{count:,} of your numbers"


def count_of(numbers: Arrays) -> int:
    """A zero is nobody's."""
    return sum(int(np.count_nonzero(np.nan_to_num(array))) for array in numbers.values())


def thinned(numbers: Arrays, fails: Callable[[Arrays], bool], zeroing: bool = False) -> Arrays:
    """With NaN for each number that a generated one can replace; and if `zeroing`, 0 where that will do."""
    flat = np.concatenate([[], *(array.ravel() for array in numbers.values())])

    def shaped(values: Array) -> Arrays:
        parts = np.split(values, np.cumsum([array.size for array in numbers.values()]))
        pairs = zip(numbers.items(), parts, strict=False)
        return {name: part.reshape(array.shape) for (name, array), part in pairs if not np.isnan(part).all()}

    def replace_most(places: Array, filler: float, most_calls: int) -> Array:
        def keeping(some: Array) -> Array:
            values = flat.copy()
            values[np.delete(places, some)] = filler
            return values

        return keeping(fewest(len(places), lambda some: fails(shaped(keeping(some))), most_calls))

    flat = replace_most(np.flatnonzero(~np.isnan(flat)), np.nan, _MOST_CALLS)
    return shaped(replace_most(np.flatnonzero(np.nan_to_num(flat)), 0, _MOST_ZEROINGS) if zeroing else flat)


def reduced(case: OwnCase, fails: Callable[[OwnCase], bool], space: Space) -> OwnCase:
    plain, names = generated(case), list(case.numbers)

    def only(places: Array) -> Arrays:
        return {names[place]: case.numbers[names[place]] for place in places}

    def fails_with(numbers: Arrays) -> bool:
        return fails(holding(plain, numbers))

    def smaller(numbers: Arrays) -> Case:
        return reduce(plain, functools.cache(lambda one: fails(holding(one, numbers))), space)

    numbers = only(fewest(len(names), lambda places: fails_with(only(places)), _MOST_CALLS))
    while weight_count(plain) > _MOST_CHEAP_WEIGHTS:
        before, numbers = plain, _halved(numbers, fails_with)
        for name in ("hidden_size", "input_size", "steps", "batch"):
            half = edited(plain, space, **{name: (getattr(plain, name) + 1) // 2})
            if half and half != plain and fails(holding(half, numbers)):
                plain, numbers = half, _in_place(holding(half, numbers))
        if weight_count(plain) == weight_count(before):
            break
    for _ in range(_ROUNDS):
        before, numbers = plain, thinned(numbers, fails_with)
        # In the first layer and direction, they need no others.
        moved = {re.sub(r"_l\d+(_reverse)?$", "_l0", name): array for name, array in numbers.items()}
        numbers = moved if moved.keys() != numbers.keys() and fails_with(moved) else numbers
        plain = smaller(numbers)
        numbers = _in_place(holding(plain, numbers))
        if plain == before:
            break
    return holding(plain, thinned(numbers, fails_with, zeroing=True))


def _halved(numbers: Arrays, fails: Callable[[Arrays], bool]) -> Arrays:
    """With one half of each axis where that will do, so that the layer can be half as large."""
    for name, axis in [(name, axis) for name, array in numbers.items() for axis in range(array.ndim)]:
        array = np.moveaxis(numbers[name], axis, 0)
        held = np.flatnonzero(~np.isnan(array).all(axis=tuple(range(1, array.ndim))))
        for dropped in np.array_split(held, 2)[::-1] if len(held) > 1 else ():
            (half := array.copy())[dropped] = np.nan
            if fails(fewer := numbers | {name: np.moveaxis(half, 0, axis)}):
                numbers = fewer
                break
    return numbers


def _in_place(case: OwnCase) -> Arrays:
    """Without those that the case has no room for."""
    plain = generated(case)
    inputs = {
        name: from_layout(plain, name, one)
        for name, one in data.inputs(plain).items()
        if name in case.numbers
    }
    shapes = {name: array.shape for name, array in (data.weights(plain) | inputs).items()}
    return {name: placed(case, name, shapes[name]) for name in case.numbers if name in shapes}
