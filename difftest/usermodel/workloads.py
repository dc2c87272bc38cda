"""Choose the calls to make to a user's model, and note how much of the model they exercise."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from difftest.files import naming
from difftest.modelfiles.sample import Input, Reach, Sample
from difftest.usermodel import inputs as generating
from difftest.usermodel.inputs import Calls, Shapes
from difftest.usermodel.original import Original
from difftest.usermodel.trusted import Refused

SEVERAL_STEPS = 8
_GROWTHS = (4, 32)  # behind a large stride, the first may still give one step
_MOST_CALLS_AT_OTHER_SIZES = 10

Axes = tuple[tuple[str, int], ...]  # each with the name of its input


class Workload(NamedTuple):
    """The whole model, with calls of one size that the trusted backend can make."""

    sample: Sample
    reach: Reach


def workloads_of(
    original: Original, inputs: Path | None = None, carry: Sequence[str] = (), chunks: int | None = None
) -> Iterator[Workload]:
    """Where inputs are generated, the first is followed by one with another size for each free axis."""
    original.progress.begin("choosing inputs")
    whole = dataclasses.replace(
        original.whole, carry=generating.read_carry(carry, original.inputs, original.whole.outputs)
    )
    count = generating.call_count(whole.carry, chunks)
    if inputs:
        with naming(inputs):
            guesses = iter([generating.given_calls(inputs, original.inputs, whole.carry, chunks)])
    else:
        guesses = generating.generated_calls(original.inputs, original.examples, whole.carry, count)
    sample = _first_that_runs(original, whole, guesses, inputs)
    first = Workload(sample, original.reach(sample))
    if inputs or original.examples:
        yield first
        return
    yield (first := _with_several_steps(original, first))
    shapes, fewer = _shapes_of(first), min(count, _MOST_CALLS_AT_OTHER_SIZES)
    for axes, sizes in _variations(original.inputs, shapes, first.reach.rows):
        others = (_at(original, whole, _resized(shapes, axes, size), fewer) for size in sizes)
        if other := next(filter(None, others), None):
            yield other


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


def _at(original: Original, whole: Sample, shapes: Shapes, count: int) -> Workload | None:
    """None if the model does not take these shapes."""
    for positive in (False, True) if generating.is_affordable(shapes) else ():
        calls = generating.calls_at(original.inputs, shapes, whole.carry, count, positive)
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
