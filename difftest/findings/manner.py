"""The manner of a failure: how large its error is, how its numbers are wrong, and what its message says."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from difftest.findings.finding import Pattern
from difftest.judging.verdict import Verdict

# One bug's relative error seldom varies more between cases. Where it does, it grows by smaller steps.
GROSSER = 30
JUMP = 10  # between two cases one step apart; an error that only grows does so by less
SLIGHT_ERROR = 0.01  # the largest relative error that a lower precision gives on a minimal case
_GIST_LENGTH = 120
_UNLIKE = 0.5
_SHAPES = re.compile(r"has shape (.*) instead of (.*)")  # a stored verdict has them only as text
_PARTICULARS = re.compile(r"""\S*[/\\]\S*|'[^']*'|"[^"]*"|0x[0-9a-f]+|\d+([, ]+\d+)*""")


def is_grosser(error: float | None, than: float | None, factor: float = GROSSER) -> bool:
    return bool(error and than and error > factor * than)


def largest_like(own: float, errors: Iterable[float]) -> float:
    """Leaving out those so far above `own` that they may be another bug's."""
    return max([own, *(error for error in errors if not is_grosser(error, own))])


def gist_of(verdict: Verdict) -> str:
    """The end of an exception's message, without the names, numbers and paths that follow from the case."""
    lines = verdict.fault.message.splitlines() if verdict.fault and verdict.kind == "exception" else []
    return gist(lines[-1]) if lines else ""


def gist(line: str) -> str:
    return _PARTICULARS.sub("#", line)[-_GIST_LENGTH:]


def are_unlike(first: str, second: str) -> bool:
    return bool(first and second) and SequenceMatcher(None, first, second, autojunk=False).ratio() < _UNLIKE


def are_misshapen_apart(first: Verdict, second: Verdict, output: str) -> bool:
    """Whether they differ both in the number of axes, and in whether that is too few, right or too many."""
    ours, theirs = _axes(first, output), _axes(second, output)
    return bool(ours and theirs and ours[0] != theirs[0] and ours[1] != theirs[1])


def _axes(verdict: Verdict, output: str) -> tuple[int, int] | None:
    details = (mismatch.detail for mismatch in verdict.mismatches if mismatch.output == output)
    if not (shapes := _SHAPES.fullmatch(next(details, ""))):
        return None
    actual, expected = (len(re.findall(r"\d+", shape)) for shape in shapes.groups())
    return actual, (actual > expected) - (actual < expected)


def in_another_manner(known: Pattern, other: Pattern) -> bool:
    """Whether both say how the numbers are wrong, and disagree."""
    if known.variant and other.variant:
        return known.variant != other.variant
    return bool(_form(known) and _form(other)) and _form(known) != _form(other)


def lacks_the_manner(known: Pattern, other: Pattern) -> bool:
    """Whether `other` fails as no case of `known` did."""
    if known.exact and known.variant != other.variant:
        return True
    return (bool(known.distortion) and _form(known) != _form(other)) or are_unlike(
        known.message, other.message
    )


def widened(pattern: Pattern, other: Pattern) -> Pattern:
    """`pattern`, with a manner that holds for `other` too."""
    return dataclasses.replace(
        pattern,
        signs=pattern.signs | other.signs,
        error=pattern.error and max(pattern.error, other.error or 0),
        exact=pattern.exact and other.exact,
        distortion=pattern.distortion if pattern.distortion == other.distortion else None,
        message="" if are_unlike(pattern.message, other.message) else pattern.message,
    )


def _form(pattern: Pattern) -> str | None:
    return pattern.variant or (pattern.distortion.kind if pattern.distortion else None)
