"""`CaseOutcome`: what a converter does on one case, in terms that hold on another processor."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from difftest.case.hashed import Array, signed
from difftest.findings.signature import (
    JUMP,
    LEAST_LIKENESS,
    SLIGHT_ERROR,
    gist,
    is_grosser,
    likeness,
    message_of,
)
from difftest.judging.symptoms import Symptom, by_any_signal, symptoms_in
from difftest.judging.verdict import FAILED, PASSED, UNSUPPORTED, Mismatch, Verdict

REFUSED, UNSTEADY = "refused", "unsteady"
COSTLY_KINDS = ("timeout", "memory", "flood")
_CLEAR_MARGIN = 4  # tolerances. On another processor, a smaller error may be a pass
_SUMS = 2
_SHARE_OF_THE_ERROR = 1e-3  # by which a mistake's own rounding may move its numbers
_MISSHAPEN_TOLERANCE = 1e-4  # an output with a wrong shape has none of its own
_NUDGES = 10  # times what a nudge of the weights moved a sum
_REASON_LENGTH = 160


class Change(str, Enum):
    BROKEN = "broken"
    CHANGED = "changed"
    NEWLY_REFUSED = "newly refused"
    FIXED = "fixed"
    PARTLY_FIXED = "partly fixed"
    NEWLY_SUPPORTED = "newly supported"
    REFUSED_INSTEAD = "refused instead of failing"
    FAILS_INSTEAD = "fails instead of being refused"
    REWORDED = "reworded"

    @property
    def is_regression(self) -> bool:
        return self in (Change.BROKEN, Change.CHANGED, Change.NEWLY_REFUSED)


@dataclass(frozen=True)
class WrongOutput:
    shape: str = ""  # what is wrong with it, if anything is
    error: float | None = None  # relative
    sums: tuple[float, ...] = ()  # of its values, under fixed weights. None, if a value is not finite
    slack: float = 0.0  # how far rounding may move each sum
    borderline: bool = False

    def is_like(self, other: WrongOutput) -> bool:
        if _numbers_in(self.shape) != _numbers_in(other.shape) or len(self.sums) != len(other.sums):
            return False
        errors = sorted((self.error or math.inf, other.error or math.inf))
        if errors[1] < SLIGHT_ERROR:  # an approximation, which each set of vector instructions makes its own
            return not is_grosser(errors[1], errors[0], JUMP)
        return self.distance(other) <= max(self.slack, other.slack)

    def distance(self, other: WrongOutput) -> float:
        return max((abs(one - two) for one, two in zip(self.sums, other.sums, strict=False)), default=0.0)


@dataclass(frozen=True)
class CaseOutcome:
    """A failure with neither `fault` nor `wrong` differs from try to try."""

    outcome: str  # PASSED, REFUSED, FAILED, or UNSTEADY where nothing is certain
    fault: str = ""  # its kind, stage, exception and function
    message: str = ""  # the gist of an error, or the reason for a refusal
    wrong: Mapping[str, WrongOutput] = field(default_factory=dict)
    note: str = ""  # why a person accepted it

    @classmethod
    def of(cls, verdict: Verdict) -> CaseOutcome:
        if verdict.passed:
            return cls(PASSED)
        if verdict.status == UNSUPPORTED:
            return cls(REFUSED, message=" ".join(verdict.reason.split())[:_REASON_LENGTH])
        if not verdict.failed or verdict.kind in COSTLY_KINDS:
            return cls(UNSTEADY)
        if verdict.fault:
            (symptom,) = symptoms_in(verdict)
            return cls(FAILED, ": ".join(symptom), message_of(verdict))
        wrong = {one.output: _wrong_output(one, verdict.actual.get(one.output)) for one in verdict.mismatches}
        return cls(FAILED, wrong=wrong)

    @property
    def kind(self) -> tuple[str, ...]:
        """Shared by the outcomes that one cause is likely to give on other cases."""
        return self.outcome, min(_kin(self.fault), default=("", ""))[1], gist(self.message)

    @property
    def is_exact(self) -> bool:
        return self.outcome in (PASSED, REFUSED) or bool(self.fault or self.wrong)

    @property
    def is_borderline(self) -> bool:
        return bool(self.wrong) and all(one.borderline for one in self.wrong.values())

    def allowing_for(self, nudged: CaseOutcome) -> CaseOutcome:
        """A wrong recurrence may amplify rounding more than the right one. A nudge shows by how much."""
        wrong = dict(self.wrong)
        for name in wrong.keys() & nudged.wrong.keys():
            spread = _rounded(_NUDGES * wrong[name].distance(nudged.wrong[name]), 2)
            wrong[name] = replace(wrong[name], slack=max(wrong[name].slack, spread))
        return replace(self, wrong=wrong)


def agreed(tries: Sequence[CaseOutcome]) -> CaseOutcome:
    """What all tries of one case have in common."""
    first, *others = tries
    if any(other.outcome != first.outcome for other in others):
        return CaseOutcome(UNSTEADY)
    return CaseOutcome(FAILED) if any(change_between(first, other) for other in others) else first


def change_between(was: CaseOutcome, now: CaseOutcome) -> Change | None:
    if was.outcome == now.outcome == FAILED:
        return _change_of_a_failure(was, now)
    if PASSED in (was.outcome, now.outcome) and (was.is_borderline or now.is_borderline):
        return None
    return {
        (PASSED, FAILED): Change.BROKEN,
        (PASSED, REFUSED): Change.NEWLY_REFUSED,
        (FAILED, PASSED): Change.FIXED,
        (FAILED, REFUSED): Change.REFUSED_INSTEAD,
        (REFUSED, PASSED): Change.NEWLY_SUPPORTED,
        (REFUSED, FAILED): Change.FAILS_INSTEAD,
    }.get((was.outcome, now.outcome))


def _change_of_a_failure(was: CaseOutcome, now: CaseOutcome) -> Change | None:
    if not (was.is_exact and now.is_exact):
        return None
    if was.fault and now.fault:
        same_place = bool(_kin(was.fault) & _kin(now.fault))
        same_words = likeness(was.message, now.message) >= LEAST_LIKENESS
        if same_place and same_words:
            return None
        # A release may rename the function or reword the message, but not both.
        is_renamed = same_words and was.message and was.fault.split()[:3] == now.fault.split()[:3]
        return Change.REWORDED if same_place or is_renamed else Change.CHANGED
    if was.fault or now.fault:
        return Change.CHANGED
    for name, output in now.wrong.items():
        if not (output.is_like(was.wrong[name]) if name in was.wrong else output.borderline):
            return Change.CHANGED
    mended = (output for name, output in was.wrong.items() if name not in now.wrong)
    return Change.PARTLY_FIXED if any(not output.borderline for output in mended) else None


def _kin(fault: str) -> frozenset[Symptom]:
    kind, _, where = fault.partition(": ")
    return by_any_signal(frozenset([Symptom(kind, where)] if fault else []))


def _numbers_in(text: str) -> list[str]:
    """Another release of difftest may put other words around them."""
    return re.findall(r"\d+", text)


def _wrong_output(mismatch: Mismatch, actual: Array | None) -> WrongOutput:
    shape = mismatch.detail if mismatch.kind == "shape" else ""
    if actual is None or not actual.size or actual.dtype.kind != "f":
        return WrongOutput(shape)
    values = actual.ravel().astype(np.float64)
    largest = float(np.abs(values).max(initial=1))
    with np.errstate(over="ignore", invalid="ignore"):
        sums = (
            signed(0, "outcome", (_SUMS, values.size)) @ values
        )  # no weight is near zero, so each value counts
    if not np.isfinite(sums).all():
        return WrongOutput(shape)
    # Each value may be off by its tolerance, and those errors add up as a random walk does.
    tolerance = mismatch.tolerance or _MISSHAPEN_TOLERANCE * largest
    slack = max(tolerance * max(10, 2 * math.sqrt(values.size)), _SHARE_OF_THE_ERROR * (mismatch.error or 0))
    return WrongOutput(
        shape,
        mismatch.relative_error,
        tuple(_rounded(one, 7) for one in sums),
        _rounded(max(slack, 1e-6 * float(np.abs(sums).max())), 2),
        borderline=bool(mismatch.error and mismatch.error < _CLEAR_MARGIN * tolerance),
    )


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
