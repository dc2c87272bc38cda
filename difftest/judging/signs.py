"""What is wrong in a verdict, in the terms by which failures are told apart."""

from typing import NamedTuple

from difftest.judging.verdict import Verdict

WRONG_NUMBERS = ("value", "nonfinite", "state_leak")
_OF_DAMAGED_MEMORY = ("SIGSEGV", "SIGBUS", "SIGABRT")


class Sign(NamedTuple):
    """One thing that is wrong. It holds no message, line or version, so it outlasts releases."""

    kind: str
    where: str  # an output; or for a fault its stage, exception type and the converter's function


def signs_of(verdict: Verdict) -> frozenset[Sign]:
    if fault := verdict.fault:
        # A crash's frame depends on when the damage was noticed.
        function = fault.function if fault.kind == "exception" else ""
        cause = fault.exception if fault.kind in ("exception", "crash") else ""
        return frozenset({Sign(fault.kind, " ".join(filter(None, (fault.stage, cause, function))))})
    leak = verdict.kind == "state_leak"
    return frozenset(Sign("state_leak" if leak else wrong.kind, wrong.output) for wrong in verdict.mismatches)


def akin(signs: frozenset[Sign]) -> frozenset[Sign]:
    """`signs`, and those that may stand for them.

    At size 1 a wrong shape can look right. Chance decides by which signal damaged memory ends a process.
    """
    other = {"shape": "value", "value": "shape"}
    stages = [sign.where.split()[0] for sign in signs if is_of_damaged_memory(sign)]
    return signs.union(
        (Sign(other[sign.kind], sign.where) for sign in signs if sign.kind in other),
        (Sign("crash", f"{stage} {signal}") for stage in stages for signal in _OF_DAMAGED_MEMORY),
    )


def is_of_damaged_memory(sign: Sign) -> bool:
    return sign.kind == "crash" and sign.where.endswith(_OF_DAMAGED_MEMORY)


def unsteady_kin(signs: frozenset[Sign]) -> frozenset[Sign]:
    """`akin`, for a failure that comes and goes: chance decides which call is hit, and by what numbers."""
    outputs = {sign.where for sign in signs if sign.kind in WRONG_NUMBERS}
    return akin(signs | {Sign(kind, output) for kind in WRONG_NUMBERS for output in outputs})
