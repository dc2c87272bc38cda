"""The calls to make to a user's model: from their file, or generated."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from difftest.case.hashed import Array, Arrays, short, signed
from difftest.errors import InvalidInput, suggest
from difftest.modelfiles.sample import Input

CHUNKS = 100
ROWS = 3
_LONG_SIZES = (20, 64, 256, 512, 1024, 4096, 16000)  # a strided front needs a long input
_BATCH_NAME = re.compile(r"batch|^[nb]$", re.IGNORECASE)
_MEAN_SIZE = 0.75  # of generated floats
_MOST_NUMBERS = 5_000_000  # of one generated call

Calls = tuple[Arrays, ...]
Shapes = dict[str, tuple[int, ...]]


class Style(NamedTuple):
    """How the numbers of generated calls are drawn."""

    positive: bool = False
    rows: str = "ragged"  # or "tight", where one row is full; "full"; or "mixed", where none is
    gain: float = 1
    first_call: int = 0  # each call has numbers of its own
    flips_switches: bool = False


def read_carry(texts: Sequence[str], inputs: Sequence[Input], outputs: Sequence[str]) -> dict[str, str]:
    """For each input, the output that it gets."""
    carry, names = dict[str, str](), [one.name for one in inputs]
    for text in texts:
        output, equals, name = (part.strip() for part in text.partition("="))
        if not equals:
            raise InvalidInput(f"--carry takes OUTPUT=INPUT, as in {outputs[-1]}={names[-1]}, not {text!r}.")
        for side, own, known in (("output", output, outputs), ("input", name, names)):
            if own not in known:
                raise InvalidInput(f"--carry {text}: the model has no {side} {own!r}. {suggest(own, known)}")
        if carry.setdefault(name, output) != output:
            raise InvalidInput(f"--carry gives the input {name} two outputs. Keep one.")
    return carry


def call_count(carry: Mapping[str, str], chunks: int | None) -> int:
    return chunks or (CHUNKS if carry else 2)


def given_calls(
    arrays: Arrays, inputs: Sequence[Input], carry: Mapping[str, str], chunks: int | None
) -> Calls:
    """Where there are chunks, an array may have one more axis, in front, that counts them."""
    by_name = {one.name: one for one in inputs}
    takes = f"It takes {', '.join(map(str, inputs))}."
    if unknown := [name for name in arrays if name not in by_name]:
        raise InvalidInput(f"The model has no input {unknown[0]!r}. {takes} Save each under its name.")
    if missing := [name for name in by_name if name not in arrays and name not in carry]:
        raise InvalidInput(f"It lacks the model's input {missing[0]!r}. {takes} Save each under its name.")
    streams = bool(carry or chunks)
    stacked = {name: array for name, array in arrays.items() if _is_stack(array, by_name[name], streams)}
    if len(counts := {len(array) for array in stacked.values()}) > 1:
        raise InvalidInput(f"Its arrays hold {min(counts)} and {max(counts)} chunks. Give each as many.")
    count = min(*counts, chunks or max(counts)) if counts else call_count(carry, chunks)
    calls = [arrays | {name: array[call, ...] for name, array in stacked.items()} for call in range(count)]
    sizes = {size: one for name, array in calls[0].items() for size, one in _free(by_name[name], array.shape)}
    rows = next(iter(sizes.values()), 1)

    def zeros(one: Input) -> Array:
        return np.zeros(
            [own if isinstance(own, int) else sizes.get(own, rows) for own in one.shape or ()], one.dtype
        )

    return tuple(
        {one.name: call[one.name] if one.name in call else zeros(one) for one in inputs} for call in calls
    )


def _free(one: Input, shape: Sequence[int]) -> list[tuple[str, int]]:
    """The first unnamed axis comes last, and so stands for them all."""
    return [(own, size) for own, size in zip(one.shape or (), shape, strict=False) if isinstance(own, str)][
        ::-1
    ]


def _is_stack(array: Array, wanted: Input, streams: bool) -> bool:
    if array.dtype != wanted.dtype:
        raise InvalidInput(
            f"{wanted.name} is {array.dtype}, and the model takes {wanted}. "
            f'Save it with .astype("{wanted.dtype}").'
        )
    if not array.size or not (
        wanted.takes(array.shape) or (streams and array.ndim and wanted.takes(array.shape[1:]))
    ):
        remedy = "Reshape it, or stack its chunks along a new first axis" if streams else "Reshape it"
        raise InvalidInput(
            f"{wanted.name} has shape {list(array.shape)}, and the model takes {wanted}. {remedy}."
        )
    return not wanted.takes(array.shape)


def generated_calls(
    inputs: Sequence[Input], examples: Arrays | None, carry: Mapping[str, str], count: int
) -> Iterator[Calls]:
    """Guesses, of which the first that the model takes is used."""
    if examples:
        # An example is often all zeros, and a converter may take its values for constants.
        yield examples, *(_redrawn(examples, call) for call in range(1, count))
        yield (examples,) * count
        return
    for positive, shapes in itertools.product((False, True), _shapes(inputs)):
        yield calls_at(inputs, shapes, carry, count, Style(positive))


def calls_at(
    inputs: Sequence[Input], shapes: Shapes, carry: Mapping[str, str], count: int, style: Style
) -> Calls:
    return tuple(
        {
            one.name: _values(one, shapes, style.first_call + call, style)
            if one.name not in carry
            else np.zeros(shapes[one.name], one.dtype)
            for one in inputs
        }
        for call in range(count)
    )


def with_roles_from(inputs: Sequence[Input], examples: Arrays) -> list[Input]:
    """So that calls of other sizes are like these."""

    def role(name: str, array: Array) -> tuple[str, float]:
        sizes = {size for other in examples.values() if other.ndim > 1 for size in other.shape[:2]}
        is_float, is_binary = array.dtype.kind == "f", {*np.unique(array)[:3].tolist()} <= {0, 1}
        if (
            array.ndim == 1
            and not is_float
            and array.min() > 0
            and (array.max() in sizes or "len" in name.lower())
        ):
            return "lengths", 0
        if array.size == 1 and (not is_float or not array.ndim):
            return "constant", array.item()
        if array.ndim == 2 and is_binary and array[:, 0].all():
            return "mask", 0
        if is_float:
            return "sized", float(np.abs(array).mean() / _MEAN_SIZE) or 1
        return ("", 0) if is_binary else ("tokens", int(array.max()) + 1)

    def completed(one: Input) -> Input:
        if one.role or not examples[one.name].size:
            return one
        return Input(*one[:3], *role(one.name, examples[one.name]))

    return list(map(completed, inputs))


def is_affordable(shapes: Shapes) -> bool:
    return sum(map(math.prod, shapes.values())) <= _MOST_NUMBERS


def _redrawn(examples: Arrays, call: int) -> Arrays:
    def like(name: str, array: Array) -> Array:
        if array.dtype.kind != "f" or not array.size:
            return array
        return np.asarray(_numbers(name, array.shape, call) * (np.abs(array).mean() or 1), array.dtype)

    return {name: like(name, array) for name, array in examples.items()}


def _shapes(inputs: Sequence[Input]) -> list[Shapes]:
    """A free axis counts a few rows, many steps or one channel. Each is tried, unless its name tells."""

    def shape(
        one: Input, steps: slice, rows: int, long: int, alone_is_long: bool, named: dict[str, int]
    ) -> tuple[int, ...]:
        own = one.shape or ()
        free = [axis for axis, size in enumerate(own) if isinstance(size, str)]
        batch = [axis for axis in free if _BATCH_NAME.search(str(own[axis]))] or free[
            : bool(free[1:]) or not alone_is_long
        ]
        long_axes = [axis for axis in free if axis not in batch][steps]
        sizes = {axis: rows if axis in batch else long if axis in long_axes else 1 for axis in free}
        sizes |= {axis: named.setdefault(str(own[axis]), sizes[axis]) for axis in free if own[axis]}
        return tuple(sizes.get(axis) or int(size) for axis, size in enumerate(own))

    guesses = []
    all_last_first = slice(None), slice(-1, None), slice(1)
    for steps, rows, long, alone in itertools.product(all_last_first, (ROWS, 1), _LONG_SIZES, (True, False)):
        named: dict[str, int] = {}
        shapes = {one.name: shape(one, steps, rows, long, alone, named) for one in inputs}
        if shapes not in guesses and is_affordable(shapes):
            guesses.append(shapes)
    return guesses


def _numbers(name: str, shape: tuple[int, ...], call: int) -> Array:
    return signed(call, name, shape or (1,)).reshape(shape)


def _lengths(rows: int, steps: int, kind: str) -> Array:
    """Unless they are mixed, the longest comes first, as packed input must have it."""
    if kind == "mixed":
        return np.resize(np.maximum(1, [steps // 3, 1, steps - 1]), rows)
    padding = np.arange(rows) * steps // (rows + 1) + (kind == "ragged" and rows == 1 < steps)
    return np.full(rows, steps) if kind == "full" else np.asarray(steps - padding)


def _values(one: Input, shapes: Mapping[str, tuple[int, ...]], call: int, style: Style) -> Array:
    shape, is_float = shapes[one.name], one.dtype.startswith("float")
    values, live = _numbers(one.name, shape, call), np.ones(shape, bool)
    if shape[1:]:
        live = np.arange(shape[1]) < _lengths(shape[0], shape[1], style.rows)[:, None]
    if one.role in ("constant", "switch"):
        is_flipped = one.role == "switch" and style.flips_switches
        values = np.full(shape, (one.value // 2 if one.value else 1) if is_flipped else one.value)
    elif one.role == "lengths" or (len(shape) == 1 and not is_float and "len" in one.name.lower()):
        rows = int(np.prod(shape))
        first, second = next((own[:2] for own in shapes.values() if own[1:] and rows in own[:2]), (rows, 1))
        values = _lengths(rows, second if first == rows else first, style.rows).reshape(shape)
    elif one.role == "tokens":  # with 0 for padding
        values = (1 + (np.abs(values) * 2 - 1) * (one.value - 1)) // 1 * (live if len(shape) == 2 else 1)
    elif len(shape) == 2 and (one.role == "mask" or one.dtype == "bool" or "mask" in one.name.lower()):
        values = live
    elif not is_float:
        values = values > 0 if shape else np.ones(())
    else:
        size = style.gain * (one.value if one.role == "sized" else 1)
        values = short(np.abs(values) if style.positive else values, one.dtype, size)
        if one.role == "padded":
            values[~live] = one.value
    return np.asarray(values).astype(one.dtype)
