"""A verdict in words, the same in the terminal, in reports and in assertions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from difftest.case import Case, describe
from difftest.judging.verdict import Verdict
from difftest.worker.outcome import Fault

_REFUSAL = re.compile(
    r"not (yet )?(supported|implemented)|\bunsupported|\bunimplemented|(not|n't) support\b"
    r"|no conversion rule|\bunknown (op|operator|activation|attribute)\b",
    re.IGNORECASE,
)


def is_refusal(fault: Fault) -> bool:
    """Whether an error says that a feature is missing. Python words its own TypeErrors in the same way."""
    says_so = fault.exception != "TypeError" and _REFUSAL.search(fault.key_line)
    return fault.exception in ("NotImplementedError", "Unsupported") or bool(says_so)


def refusal_in(text: str) -> str | None:
    """From the line that says that a feature is missing, to the one that may name it."""
    lines = [line.strip(" >") for line in text.splitlines() if "warn" not in line.lower()]
    start = next((place for place, line in enumerate(lines) if _REFUSAL.search(line)), None)
    return None if start is None else " ".join(lines[start : start + 1 + lines[start].endswith(":")])


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def later_call(verdict: Verdict) -> str:
    return f"call {len(verdict.calls)}" if verdict.calls[2:] else "a second call"


def symptom(verdict: Verdict) -> str:
    """What is wrong, in a few words."""
    outputs, fault = listed(verdict.outputs), verdict.fault
    if fault is None:
        shapes = (mismatch for mismatch in verdict.mismatches if mismatch.kind == "shape")
        if verdict.kind == "shape" and (first := next(shapes, None)):
            return f"{first.output} {first.detail}".strip()
        return {
            "value": f"wrong values in {outputs}",
            "nonfinite": f"NaN or infinity in {outputs}",
            "state_leak": f"{later_call(verdict)} gives wrong {outputs}",
        }.get(str(verdict.kind), "no symptom on record")  # such as a baseline entry that now passes
    during = "during conversion" if fault.stage == "convert" else "at run time"
    if fault.program:
        return f"the program {'dies' if fault.kind == 'crash' else 'fails'} ({fault.exception}) {during}"
    return {
        "exception": f"{fault.exception}{f' in {fault.function}' if fault.function else ''} {during}",
        "crash": f"the process dies ({fault.exception}) {during}",
        "timeout": f"the time limit is passed {during}",
        "memory": f"memory runs out {during}",
        "overwrite": "a call writes to its input",
        "flood": f"output is printed without end {during}",
    }.get(fault.kind, f"{fault.kind} {during}")


def first_difference(verdict: Verdict) -> str | None:
    for mismatch in verdict.mismatches:
        if mismatch.place:
            return ", ".join(
                [mismatch.output, *(f"{name} {value}" for name, value in mismatch.place.items())]
            )
    return None


def evidence(verdict: Verdict) -> list[str]:
    """Expected and actual values, or the root cause and the converter's frame."""
    lines = []
    if fault := verdict.fault:
        is_raised = fault.kind == "exception" and not fault.program
        lines += (f"{fault.exception}: {fault.message}" if is_raised else fault.message).splitlines()
        if fault.location:
            lines.append(f"  at {fault.location} in {fault.function}")
        if fault.code:
            lines.append(f"    {fault.code}")
        if fault.raised_as:
            lines.append(f"  raised as {fault.raised_as}")
        if verdict.failed_in:
            lines.append(f"  in the stage {verdict.failed_in}")
    for mismatch in verdict.mismatches:
        lines += [
            f"{mismatch.output} {mismatch.detail}".strip(),
            f"  expected {mismatch.expected}",
            f"  actual   {mismatch.actual}",
        ]
    return lines


def account(case: Case | None, verdict: Verdict) -> list[str]:
    """The case, the evidence and where it begins."""
    place = first_difference(verdict)
    named = [f"case: {describe(case)}"] if case else []
    return [*named, *evidence(verdict), *([f"first differs at {place}"] if place else [])]
