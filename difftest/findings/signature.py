"""`Signature`: what a failure looks like, whatever the case."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from difftest.judging.distortion import Distortion
from difftest.judging.symptoms import Symptom, akin, symptoms_in
from difftest.judging.verdict import Verdict

# One bug's relative error seldom varies more between cases. Where it does, it grows by smaller steps.
GROSSER = 30
JUMP = 10  # between two cases one step apart; an error that only grows does so by less
SLIGHT_ERROR = 0.01  # the largest relative error that a lower precision gives on a minimal case
_GIST_LENGTH = 120
LEAST_LIKENESS = 0.7
_PARTICULARS = re.compile(r"""\S*[/\\]\S*|'[^']*'|"[^"]*"|0x[0-9a-f]+|\d+([, ]+\d+)*""")


@dataclass(frozen=True)
class Signature:
    """A field that is left at its default matches any failure."""

    symptoms: frozenset[Symptom]
    message: str = ""  # the gist of the line that says what is wrong
    error: float | None = None  # the largest relative error
    variant: str | None = None  # the variant of the reference that reproduces the wrong numbers
    exact: bool = False  # it did so in every case
    distortion: Distortion | None = None
    data_dependent: bool = False  # it needs certain numbers

    @property
    def outputs(self) -> frozenset[str]:
        """The wrong ones; for a fault, a text that names no output."""
        return frozenset(symptom.where for symptom in self.symptoms)

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(symptom.kind for symptom in self.symptoms)

    @property
    def numbers(self) -> str | None:
        """How the numbers are wrong, if that is known."""
        return self.variant or (self.distortion.kind if self.distortion else None)

    def contradicts(self, other: Signature) -> bool:
        """Whether both say how the numbers are wrong, and disagree."""
        return bool(self.numbers and other.numbers) and self.numbers != other.numbers


def is_grosser(error: float | None, than: float | None, factor: float = GROSSER) -> bool:
    return bool(error and than and error > factor * than)


def gist(line: str) -> str:
    """Without the names, numbers and paths that follow from the case."""
    return _PARTICULARS.sub("#", line)[-_GIST_LENGTH:]


def likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


def _telling_lines(verdict: Verdict) -> list[str]:
    """The line that seems to say what is wrong, and then the last, which often does."""
    if verdict.fault and verdict.fault.program:
        return [gist(verdict.fault.key_line)] if verdict.fault.key_line else []
    if not (verdict.fault and verdict.kind == "exception"):
        return []
    return [gist(line) for line in (verdict.fault.key_line, *verdict.fault.message.splitlines()[-1:]) if line]


def message_of(verdict: Verdict) -> str:
    return next(iter(_telling_lines(verdict)), "")


def says(verdict: Verdict, message: str) -> bool:
    """Whether the error has a line like `message`. Where either has no words, they do not differ."""
    lines = _telling_lines(verdict)
    return not (message and lines) or any(likeness(message, line) >= LEAST_LIKENESS for line in lines)


def is_the_same_fault(verdict: Verdict, signature: Signature) -> bool:
    """Of one case under two releases, which may rename the function or reword the message, but not both."""
    own = symptoms_in(verdict)
    ours, theirs = ({(kind, *where.split()[:2]) for kind, where in one} for one in (own, signature.symptoms))
    return bool(own & akin(signature.symptoms)) or (bool(ours & theirs) and says(verdict, signature.message))


def fail_alike(first: Verdict, second: Verdict) -> bool:
    """For two verdicts of one case, under different releases or backends."""
    if second.fault:
        return is_the_same_fault(second, Signature(symptoms_in(first), message_of(first)))
    errors = sorted(verdict.error_in(first.outputs) or 0 for verdict in (first, second))
    return bool(akin(symptoms_in(first)) & symptoms_in(second)) and not is_grosser(errors[1], errors[0])


def are_misshapen_apart(first: Verdict, second: Verdict, output: str) -> bool:
    """Whether they differ both in the number of axes, and in whether that is too few, right or too many."""
    ours, theirs = _axes(first, output), _axes(second, output)
    return bool(ours and theirs and ours[0] != theirs[0] and ours[1] != theirs[1])


def _axes(verdict: Verdict, output: str) -> tuple[int, int] | None:
    if not (shapes := next((one.shapes for one in verdict.mismatches if one.output == output), None)):
        return None
    actual, expected = map(len, shapes)
    return actual, (actual > expected) - (actual < expected)
