"""Choose the calls to make to a user's model, and note how much of the model they exercise."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from difftest.case.hashed import Arrays
from difftest.files import naming
from difftest.modelfiles.arrays import read_arrays
from difftest.modelfiles.sample import Input, Reach, Sample
from difftest.usermodel import inputs as generating
from difftest.usermodel.inputs import Calls, Shapes, Style
from difftest.usermodel.original import Original
from difftest.usermodel.trusted import Refused

SEVERAL_STEPS = 8
_GROWTHS = (4, 32)  # behind a large stride, the first may still give one step
_MOST_CALLS_AT_OTHER_SIZES = 10
_LOUD = 3

Axes = tuple[tuple[str, int], ...]  # each with the name of its input


class Workload(NamedTuple):
    """The whole model, with calls of one size that the trusted backend can make."""

    sample: Sample
    reach: Reach


class Wanted(NamedTuple):
    """What the user has said of the calls."""

    inputs: Path | None = None
    carry: Sequence[str] = ()
    chunks: int | None = None


def workloads_of(original: Original, wanted: Wanted) -> Iterator[Workload]:
    """Where inputs are generated, the first is followed by one with another size for each free axis."""
    yield (first := first_workload(original, wanted))
    if wanted.inputs or original.examples:
        return
    shapes, fewer = _shapes_of(first), min(len(first.sample.calls), _MOST_CALLS_AT_OTHER_SIZES)
    for axes, sizes in _variations(original.inputs, shapes, first.reach.rows):
        others = (_at(original, first.sample, _resized(shapes, axes, size), fewer) for size in sizes)
        if other := next(filter(None, others), None):
            yield other


def first_workload(
    original: Original, wanted: Wanted, adapted: Callable[[Arrays], Arrays] = dict
) -> Workload:
    """`adapted` turns the arrays of the user's file into those that the model takes."""
    original.progress.begin("choosing inputs")
    carry = generating.read_carry(wanted.carry, original.inputs, original.whole.outputs)
    if wanted.inputs:
        with naming(wanted.inputs):
            arrays = adapted(read_arrays(wanted.inputs))
            guesses = iter([generating.given_calls(arrays, original.inputs, carry, wanted.chunks)])
    else:
        count = generating.call_count(carry, wanted.chunks)
        guesses = generating.generated_calls(original.inputs, original.examples, carry, count)
    sample = _first_that_runs(
        original, dataclasses.replace(original.whole, carry=carry), guesses, wanted.inputs
    )
    first = Workload(sample, original.reach(sample))
    return first if wanted.inputs or original.examples else _with_several_steps(original, first)


def resized_workloads(original: Original, first: Workload) -> Iterator[Workload]:
    """Each free axis both shorter and longer, as far as the model allows."""
    shapes, seen = _shapes_of(first), [_shapes_of(first)]
    by_size = _free_axes(original.inputs, shapes)
    others = []
    for size, groups in by_size.items():
        longer = size + size // 2 + 1
        sizes = (size + 2, 2, 1) if _is_batch(size, first.reach) else (longer, 4 * size + 3, size // 2, 1)
        others += [_resized(shapes, sum(groups, ()), one or 1) for one in sizes]
        others += [_resized(shapes, axes, longer) for axes in groups]
    doubled = shapes
    for size, groups in by_size.items():  # one axis may have to be a multiple of another
        doubled = _resized(doubled, sum(groups, ()), 2 * size)
    for other in (*others, doubled):
        if other not in seen:
            seen.append(other)
            yield from _like(original, first, other, Style(rows="tight", first_call=100 * len(seen)))


def repadded_workloads(original: Original, first: Workload, keeps_shapes: bool) -> Iterator[Workload]:
    """With `keeps_shapes`, only as long as the outputs are as long as they are without padding."""
    if not any(one.role in ("lengths", "tokens", "mask", "padded") for one in original.inputs):
        return

    def shapes_from(workload: Workload) -> list[tuple[int, ...]]:
        return [array.shape for array in original.trusted.results(workload.sample)[0]]

    for full in _like(original, first, _shapes_of(first), Style(rows="full", first_call=10)):
        yield full
        for rows in ("ragged", "mixed"):
            for other in _like(original, first, _shapes_of(first), Style(rows=rows, first_call=20)):
                if not keeps_shapes or shapes_from(other) == shapes_from(full):
                    yield other


def redrawn_workloads(original: Original, first: Workload) -> Iterator[Workload]:
    """Larger numbers, which may reach a clip; and the other value of an input that chooses a branch."""
    yield from _like(original, first, _shapes_of(first), Style(gain=_LOUD, first_call=30))
    if any(one.role == "switch" for one in original.inputs):
        yield from _like(original, first, _shapes_of(first), Style(flips_switches=True, first_call=40))


def _like(original: Original, first: Workload, shapes: Shapes, style: Style) -> Iterator[Workload]:
    """One, if the model takes it."""
    inputs = generating.with_roles_from(original.inputs, first.sample.calls[0])
    count = min(len(first.sample.calls), _MOST_CALLS_AT_OTHER_SIZES) if first.sample.carry else 2
    if workload := _at(original.taking(inputs), first.sample, shapes, count, style):
        yield workload


def _is_batch(size: int, reach: Reach) -> bool:
    return size not in reach.steps and (size <= generating.ROWS or size in reach.rows)


def _has_nan(original: Original, sample: Sample) -> bool:
    return any(np.isnan(array).any() for outputs in original.trusted.results(sample) for array in outputs)


def _first_that_runs(
    original: Original, whole: Sample, guesses: Iterator[Calls], file: Path | None
) -> Sample:
    problem, fallback = "", None
    for calls in guesses:
        sample = dataclasses.replace(whole, calls=calls)
        try:
            if not _has_nan(original, sample):
                return sample
        except Refused as refusal:
            problem = str(refusal) if not problem or str(refusal).startswith("--carry") else problem
        else:
            fallback = fallback or sample
    if fallback:
        return fallback
    if problem.startswith("--carry"):
        raise Refused(f"{problem}. Carry each state to the input that takes it.")
    remedy = f"Check the shapes and values in {file}" if file else "Give it inputs with --inputs"
    raise Refused(
        f"{problem.rstrip('.') or 'Its inputs are too large to generate'}. {remedy}, or name another backend "
        f"to trust with --against. The model takes {', '.join(map(str, original.inputs))}."
    )


def _at(
    original: Original, whole: Sample, shapes: Shapes, count: int, style: Style | None = None
) -> Workload | None:
    """None if the model does not take these shapes."""
    for positive in (False, True) if generating.is_affordable(shapes) else ():
        own = (style or Style())._replace(positive=positive)
        calls = generating.calls_at(original.inputs, shapes, whole.carry, count, own)
        sample = dataclasses.replace(whole, calls=calls)
        try:
            if not _has_nan(original, sample):
                return Workload(sample, original.reach(sample))
        except Refused:
            break
    return None


def _with_several_steps(original: Original, workload: Workload) -> Workload:
    """In one step from a state of zeros, neither the direction nor the recurrent weights show."""

    def progress(one: Workload) -> int:
        return sum(min(steps, SEVERAL_STEPS) for steps in one.reach.steps)

    best = workload
    while min(best.reach.steps, default=SEVERAL_STEPS) < SEVERAL_STEPS:
        shapes = _shapes_of(best)
        larger = (
            _resized(shapes, axes, size * factor)
            for factor in _GROWTHS
            for size, groups in _free_axes(original.inputs, shapes).items()
            for axes in dict.fromkeys([sum(groups, ()), *groups])
        )
        tried = filter(None, (_at(original, best.sample, one, 1) for one in larger))
        if not (better := next((one for one in tried if progress(one) > progress(best)), None)):
            break
        best = better
    if best is workload:
        return workload
    return _at(original, best.sample, _shapes_of(best), len(workload.sample.calls)) or workload


def _variations(
    inputs: Sequence[Input], shapes: Shapes, rows: Sequence[int]
) -> Iterator[tuple[Axes, list[int]]]:
    """Axes, and the sizes to try for them. Those of one size may have to agree, so they go together."""
    for size, groups in _free_axes(inputs, shapes).items():
        longer = size + size // 2 + 1
        # A single row is what most deployments have, and exporters give it branches of its own.
        is_batch = size <= generating.ROWS or size in rows
        sizes = [1, 2, longer] if is_batch else [longer, 2 * size, size // 2]
        yield sum(groups, ()), [other for other in sizes if other != size]
        if groups[1:]:
            yield from ((axes, [longer]) for axes in groups)


def _free_axes(inputs: Sequence[Input], shapes: Shapes) -> dict[int, list[Axes]]:
    """By their present size. Axes that have one name stay together."""
    named: dict[object, Axes] = {}
    for one in inputs:
        for axis, name in enumerate(one.shape or ()):
            if isinstance(name, str):
                key = name or (one.name, axis)
                named[key] = (*named.get(key, ()), (one.name, axis))
    by_size: dict[int, list[Axes]] = {}
    for axes in named.values():
        by_size.setdefault(shapes[axes[0][0]][axes[0][1]], []).append(axes)
    return by_size


def _shapes_of(workload: Workload) -> Shapes:
    return {name: array.shape for name, array in workload.sample.calls[0].items()}


def _resized(shapes: Shapes, axes: Axes, size: int) -> Shapes:
    return {
        name: tuple(size if (name, axis) in axes else own for axis, own in enumerate(shape))
        for name, shape in shapes.items()
    }
