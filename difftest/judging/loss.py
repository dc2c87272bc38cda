"""Judge a quantised model by what its outputs have lost against the float original's.

docs/shipping.md gives the reasons.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from difftest.case.calls import first_calls
from difftest.case.hashed import Array
from difftest.judging.compare import excerpt
from difftest.judging.verdict import FAILED, Mismatch, Verdict
from difftest.judging.whole import Results, Truth, differences, judge_whole, largest_of
from difftest.worker.outcome import Outcome

MOST_LOSS = 0.1  # a signal-to-noise ratio of 20 dB
_MARGIN, _MARGIN_OF_THE_WORST = 1.5, 3
_OUTLIER = 100  # times the median: such as a masked logit
_ENOUGH_FOR_A_SPREAD = 30  # different numbers
_LEAST_PROBABILITY = 0.1  # a detector that says 0.001 for 0.002 has lost nothing
_OUTPUT_LEVELS = 100
_SPANS = 4


class Loss(NamedTuple):
    """Of one output. Each share is the root mean square of some errors, over the output's spread."""

    output: str
    share: float  # at the size of input where it is largest
    largest_error: float
    rounding: float  # the largest share that rounding would explain
    is_explained: bool
    growth: Sequence[tuple[str, float]]  # the share in each span of steps


def percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.1 else f"{100 * share:.2g}%" if share >= 1e-5 else "0%"


def with_rounded_outputs(simulated: Results, expected: Results) -> Results:
    """A calibrated model rounds these too."""
    floors = [
        max(map(largest_of, arrays)) / _OUTPUT_LEVELS if arrays[0].dtype.kind == "f" else 0
        for arrays in zip(*expected, strict=True)
    ]
    return [list(map(np.maximum, outputs, floors)) for outputs in simulated]


def judge_quantised(
    truth: Truth, simulated: Results, outcome: Outcome, steps: Sequence[int], streams: bool, most_loss: float
) -> tuple[Verdict, list[Loss]]:
    """`simulated` is how far rounding moves each number, and `steps` are those of each call, or 0."""
    verdict = judge_whole(truth, _with_right_numbers(outcome, truth))
    if not verdict.passed:
        return verdict, []
    losses, mismatches = [], []
    for place, name in enumerate(truth.names):
        actual, expected, reach = (
            [one[place] for one in side] for side in (outcome.results, truth.results, simulated)
        )
        losses.append(loss := _loss(name, actual, expected, reach, steps, streams))
        if not loss.is_explained or loss.share > most_loss:
            mismatches.append(_mismatch(loss, actual, expected, most_loss))
    if mismatches:
        calls = first_calls(len(outcome.results))
        verdict = Verdict(FAILED, "value", "run", mismatches=tuple(mismatches), calls=calls)
    return verdict.with_details_of(outcome), losses


def _with_right_numbers(outcome: Outcome, truth: Truth) -> Outcome:
    """What is then still wrong, such as a shape or a NaN, is no matter of degree."""

    def mended(actual: Array, expected: Array) -> Array:
        is_comparable = actual.shape == expected.shape and np.isfinite(differences(actual, expected)).all()
        return expected if is_comparable else actual

    pairs = zip(outcome.results, truth.results, strict=False)
    results = [list(map(mended, own, right)) if len(own) == len(right) else own for own, right in pairs]
    return dataclasses.replace(outcome, results=results)


def _loss(
    name: str,
    actual: list[Array],
    expected: list[Array],
    reach: list[Array],
    steps: Sequence[int],
    streams: bool,
) -> Loss:
    scales, absolute = _scales(expected), list(map(differences, actual, expected))
    errors, reach = (
        [_relative(*pair) for pair in zip(side, scales, strict=True)] for side in (absolute, reach)
    )
    by_size: dict[object, list[int]] = {}
    for call, array in enumerate(expected):
        by_size.setdefault((steps[call], array.shape), []).append(call)
    shares = [_size([errors[call] for call in calls]) for calls in by_size.values()]
    # A few numbers may lie still by chance, so no size gets less than all of them together.
    bounds = [
        _MARGIN * max(_size([reach[call] for call in calls]), _size(reach)) for calls in by_size.values()
    ]
    is_explained = all(share <= bound for share, bound in zip(shares, bounds, strict=True)) and (
        _largest(errors) <= _MARGIN_OF_THE_WORST * _largest(reach)
    )
    worst = int(np.argmax(shares))
    return Loss(
        name, shares[worst], _largest(absolute), bounds[worst], is_explained, _growth(errors, steps, streams)
    )


def _scales(expected: list[Array]) -> list[Array | None]:
    """For each number, the spread of its output, or its own size if it is an outlier. None for labels."""
    if expected[0].dtype.kind != "f":
        return [None] * len(expected)
    values = np.concatenate([array[np.isfinite(array)].astype(np.float64) for array in expected])
    limit = _OUTLIER * max(1, np.median(np.abs(values)) if values.size else 0)
    usual = values[np.abs(values) <= limit]
    spread = float(usual.std()) if len(np.unique(usual)) >= _ENOUGH_FOR_A_SPREAD else _size([usual])
    if all(((array > 0) & (array <= 1)).all() for array in expected):
        # Those of a softmax over many classes are all small, and all matter.
        is_softmax = all(array.ndim and np.allclose(array.sum(-1), 1, atol=0.01) for array in expected)
        spread = max(spread, min(_LEAST_PROBABILITY, _size([usual])) if is_softmax else _LEAST_PROBABILITY)
    return [np.where(np.abs(array) > limit, np.abs(array), spread or 1) for array in expected]


def _relative(errors: Array, scale: Array | None) -> Array:
    """For labels, one whose root mean square is the share of those that differ."""
    if scale is None:
        return np.full(errors.shape, np.mean(errors != 0) if errors.size else 0)
    return np.asarray(errors / scale)


def _size(arrays: Sequence[Array]) -> float:
    return float(np.sqrt(sum(np.sum(one**2) for one in arrays) / max(1, sum(one.size for one in arrays))))


def _largest(arrays: Sequence[Array]) -> float:
    return float(max(np.abs(one).max(initial=0) for one in arrays))


def _growth(errors: list[Array], steps: Sequence[int], streams: bool) -> list[tuple[str, float]]:
    """Over the calls of a stream, along the longest sequence, or else from short sequences to long."""
    longest = max(steps)
    own = [one for one, count in zip(errors, steps, strict=True) if count == longest]
    if streams:
        unit, parts = "calls", [[one] for one in errors]
    elif longest > 1 and all(longest in one.shape for one in own):
        unit = "steps"
        parts = [[one.take(step, one.shape.index(longest)) for one in own] for step in range(longest)]
    else:
        return [
            (
                f"after {count} step{'s' if count > 1 else ''}",
                _size([one for one, own in zip(errors, steps, strict=True) if own == count]),
            )
            for count in sorted({*steps} - {0})
        ]
    spans = np.array_split(np.arange(len(parts)), min(_SPANS, len(parts)))
    return [
        (f"in {unit} {span[0] + 1}-{span[-1] + 1}", _size([one for place in span for one in parts[place]]))
        for span in spans
    ]


def _mismatch(loss: Loss, actual: list[Array], expected: list[Array], most_loss: float) -> Mismatch:
    errors = [np.abs(differences(*pair)) for pair in zip(actual, expected, strict=True)]
    call = int(np.argmax([one.max(initial=0) for one in errors]))
    place = int(errors[call].argmax())
    why = (
        f"and at most {percent(most_loss)} is accepted"
        if loss.is_explained
        else "which rounding does not explain"
    )
    values = excerpt(expected[call], place), excerpt(actual[call], place)
    return Mismatch(
        loss.output, "value", f"is off by {percent(loss.share)}, {why}", *values, error=loss.largest_error
    )
