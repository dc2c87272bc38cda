"""Judge the outputs of a user's model, which has no reference but a trusted runtime.

Each number is judged by its own size and its own sensitivity. docs/models.md gives the reasons.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from difftest.case.calls import first_calls
from difftest.case.hashed import Array
from difftest.judging.compare import excerpt
from difftest.judging.tolerance import TOO_SENSITIVE
from difftest.judging.verdict import (
    FAILED,
    INCONCLUSIVE,
    PASSED,
    UNSUPPORTED,
    Mismatch,
    Verdict,
    gravest_kind,
)
from difftest.worker.outcome import Outcome

Results = Sequence[Sequence[Array]]  # the outputs of each call

RELATIVE_TOLERANCE = 5e-6
# Among a million numbers, some stay nearly still by chance in three runs. None does in twelve.
NOISE_RUNS = 12
NOISE_MARGIN = 5
_UNDERFLOW = 1e-30  # runtimes flush or clamp what is smaller
_USUAL_SIZE = 0.1
_MOST_EXCUSED = 0.25
_GROSS = 30  # times the largest tolerance of an output


@dataclass(frozen=True)
class Truth:
    names: Sequence[str]
    results: Results
    relative: float  # the error that needs no excuse
    noise: Callable[[int], Results]  # how far rounding has moved each number in so many runs. It is costly
    doubt: str = ""  # why no output can be held against these

    def tolerance(self, call: int, place: int, runs: int = NOISE_RUNS) -> Array:
        """Of each number of one output. It only grows with `runs`."""
        expected = self.results[call][place]
        own = np.zeros(expected.shape)
        if expected.dtype.kind == "f":
            size = np.abs(np.where(np.isfinite(expected), expected, 0))
            last_digit = size - np.nextafter(size, np.zeros_like(size))
            own = np.maximum(self.relative * size.astype(np.float64), 2 * last_digit) + _UNDERFLOW
        return np.asarray(np.maximum(own, NOISE_MARGIN * self.noise(runs)[call][place]) if runs else own)


def largest_of(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)].astype(np.float64)).max(initial=0))


def differences(actual: Array, expected: Array) -> Array:
    """Infinite where just one of the two is finite."""
    with np.errstate(invalid="ignore"):
        errors = actual.astype(np.float64) - expected
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    # Two large whole numbers may differ, and yet be one float64.
    return np.where(same, 0, np.where(np.isfinite(errors), errors + (errors == 0), math.inf))


def distances(results: Results, expected: Results) -> Array:
    """The largest difference, by call and output."""
    found = np.full((len(expected), len(expected[0])), math.inf)
    for call, pair in enumerate(zip(results, expected, strict=False)):
        for place, (actual, right) in enumerate(zip(*pair, strict=False)):
            if actual.shape == right.shape:
                found[call, place] = np.abs(differences(actual, right)).max(initial=0)
    return found


def judge_whole(truth: Truth, outcome: Outcome, hasty: bool = False) -> Verdict:
    """If `hasty`, a gross error counts before all the runs are made. That will do for a step of a search."""
    return _verdict(truth, outcome, hasty).with_details_of(outcome)


def _verdict(truth: Truth, outcome: Outcome, hasty: bool) -> Verdict:
    if outcome.declined is not None:
        return Verdict(UNSUPPORTED, reason=outcome.declined)
    doubt = truth.doubt
    for call, outputs in enumerate(() if truth.doubt else outcome.results):
        if len(outputs) != len(truth.names):
            detail = f"the number of outputs is {len(outputs)} instead of {len(truth.names)}"
            found = [Mismatch("", "shape", detail, ", ".join(truth.names), f"{len(outputs)} outputs")]
        else:
            judged = [_compared(truth, call, place, actual, hasty) for place, actual in enumerate(outputs)]
            found = [one for one in judged if isinstance(one, Mismatch)]
            doubt = next((one for one in judged if isinstance(one, str)), doubt)
        if found:
            return Verdict(
                FAILED, gravest_kind(found), "run", mismatches=tuple(found), calls=first_calls(call + 1)
            )
    if fault := outcome.fault:
        return Verdict(FAILED, fault.kind, fault.stage, fault=fault, calls=first_calls(outcome.calls_made))
    return Verdict(INCONCLUSIVE if doubt else PASSED, reason=doubt, calls=first_calls(len(outcome.results)))


def _compared(truth: Truth, call: int, place: int, actual: Array, hasty: bool) -> Mismatch | str | None:
    """A text says why it cannot be judged."""
    name, expected = truth.names[place], truth.results[call][place]
    if actual.shape != expected.shape:
        detail = f"has shape {actual.shape} instead of {expected.shape}"
        return Mismatch(name, "shape", detail, excerpt(expected), excerpt(actual))
    unknown = np.isnan(expected)
    errors = np.where(unknown, 0, np.abs(differences(actual, expected)))
    for runs in range(NOISE_RUNS + 1):
        tolerance = truth.tolerance(call, place, runs)
        wrong = errors > tolerance
        if not wrong.any() or (hasty and runs and errors.max() > _GROSS * tolerance.max()):
            break
    if not wrong.any():
        return f"the trusted run gives NaN in {name}" if unknown.any() else _doubt(truth, call, place, errors)
    place_of_worst = int(np.where(wrong, errors, 0).argmax())
    worst, allowed = float(errors.flat[place_of_worst]), float(tolerance.flat[place_of_worst])
    values = excerpt(expected, place_of_worst), excerpt(actual, place_of_worst)
    if not math.isfinite(worst):
        return Mismatch(name, "nonfinite", "holds NaN or infinity", *values)
    detail = f"is off by up to {worst:.3g} (tolerance {allowed:.2g})"
    return Mismatch(name, "value", detail, *values, error=worst, tolerance=allowed)


def _doubt(truth: Truth, call: int, place: int, errors: Array) -> str | None:
    """Errors that only sensitivity excuses must still be small, or a mistake would have passed as well."""
    expected, excused = truth.results[call][place], errors > truth.tolerance(call, place, runs=0)
    worst = float(errors[excused].max(initial=0))
    most = 0.0
    if worst and expected.dtype.kind == "f":
        usual = min(_USUAL_SIZE, max(largest_of(outputs[place]) for outputs in truth.results))
        share = min(_MOST_EXCUSED, max(TOO_SENSITIVE, 10 * truth.relative))
        most = share * max(usual, largest_of(expected[excused]))
    if worst <= most:
        return None
    return f"{truth.names[place]} is off by {worst:.2g}, and rounding alone moves it as far"
