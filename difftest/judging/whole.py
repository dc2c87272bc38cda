"""Judge the outputs of a user's model, which has no reference but a trusted runtime."""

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

# docs/models.md gives the reasons.
_LEAST_SCALE = 0.1
_NOISE_MARGIN = 5
_MOST_EXCUSED = 0.25


@dataclass(frozen=True)
class Truth:
    names: Sequence[str]
    results: Results
    relative: float  # the error that needs no excuse
    noise: Callable[[], Array]  # how far rounding moves each output, by call. It is costly

    def tolerance(self, call: int, place: int) -> float:
        return max(
            self.base_tolerance(call, place), _NOISE_MARGIN * float(self.noise()[: call + 1, place].max())
        )

    def base_tolerance(self, call: int, place: int) -> float:
        return self.relative * scale_of(self.results[call][place])


def scale_of(expected: Array) -> float:
    is_whole = expected.dtype.kind != "f"
    return 1.0 if is_whole else float(np.abs(expected[np.isfinite(expected)]).max(initial=_LEAST_SCALE))


def differences(actual: Array, expected: Array) -> Array:
    """Infinite where just one of the two is finite."""
    with np.errstate(invalid="ignore"):
        errors = actual.astype(np.float64) - expected
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isfinite(errors), errors, math.inf))


def distances(results: Results, expected: Results) -> Array:
    """By call and output."""
    found = np.full((len(expected), len(expected[0])), math.inf)
    for call, pair in enumerate(zip(results, expected, strict=False)):
        for place, (actual, right) in enumerate(zip(*pair, strict=False)):
            if actual.shape == right.shape:
                found[call, place] = np.abs(differences(actual, right)).max(initial=0)
    return found


def judge_whole(truth: Truth, outcome: Outcome) -> Verdict:
    return _verdict(truth, outcome).with_details_of(outcome)


def _verdict(truth: Truth, outcome: Outcome) -> Verdict:
    if outcome.declined is not None:
        return Verdict(UNSUPPORTED, reason=outcome.declined)
    doubt = ""
    for call, outputs in enumerate(outcome.results):
        if len(outputs) != len(truth.names):
            detail = f"the number of outputs is {len(outputs)} instead of {len(truth.names)}"
            found = [Mismatch("", "shape", detail, ", ".join(truth.names), f"{len(outputs)} outputs")]
        else:
            judged = [_compared(truth, call, place, actual) for place, actual in enumerate(outputs)]
            found = [one for one in judged if isinstance(one, Mismatch)]
            doubt = next((one for one in judged if isinstance(one, str)), doubt)
        if found:
            return Verdict(
                FAILED, gravest_kind(found), "run", mismatches=tuple(found), calls=first_calls(call + 1)
            )
    if fault := outcome.fault:
        return Verdict(FAILED, fault.kind, fault.stage, fault=fault, calls=first_calls(outcome.calls_made))
    return Verdict(INCONCLUSIVE if doubt else PASSED, reason=doubt, calls=first_calls(len(outcome.results)))


def _compared(truth: Truth, call: int, place: int, actual: Array) -> Mismatch | str | None:
    """A text says why it cannot be judged."""
    name, expected = truth.names[place], truth.results[call][place]
    if actual.shape != expected.shape:
        detail = f"has shape {actual.shape} instead of {expected.shape}"
        return Mismatch(name, "shape", detail, excerpt(expected), excerpt(actual))
    if np.isnan(expected).any():
        return f"the trusted run gives NaN in {name}"
    errors = np.abs(differences(actual, expected))
    if (worst := float(errors.max(initial=0))) <= truth.base_tolerance(call, place):
        return None
    if worst <= (tolerance := truth.tolerance(call, place)):
        most = min(_MOST_EXCUSED, max(TOO_SENSITIVE, 10 * truth.relative)) * scale_of(expected)
        return None if worst <= most else f"{name} is off by {worst:.2g}, and rounding alone moves it as far"
    start = int(np.flatnonzero(errors > tolerance)[0])
    values = excerpt(expected, start), excerpt(actual, start)
    if not math.isfinite(worst):
        return Mismatch(name, "nonfinite", "holds NaN or infinity", *values)
    detail = f"is off by up to {worst:.3g} (tolerance {tolerance:.2g})"
    return Mismatch(name, "value", detail, *values, error=worst, tolerance=tolerance)
