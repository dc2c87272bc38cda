"""What is wrong in a verdict, in the terms by which failures are told apart."""

from typing import NamedTuple

from difftest.judging.verdict import Verdict

WRONG_NUMBERS = ("value", "nonfinite", "state_leak")
_OF_DAMAGED_MEMORY = ("SIGSEGV", "SIGBUS", "SIGABRT")


class Symptom(NamedTuple):
    """One thing that is wrong. It holds no message, line or version, so it outlasts releases."""

    kind: str
    where: str  # an output; or for a fault its stage, exception type and the converter's function


def symptoms_in(verdict: Verdict) -> frozenset[Symptom]:
    if fault := verdict.fault:
        # A crash's frame depends on when the damage was noticed.
        function = fault.function if fault.kind == "exception" else ""
        if fault.exception == "SIGABRT" and fault.program and fault.key_line:
            function = "on purpose"  # a failed assertion is no sign of damaged memory
        cause = fault.exception if fault.kind in ("exception", "crash") else ""
        return frozenset({Symptom(fault.kind, " ".join(filter(None, (fault.stage, cause, function))))})
    leak = verdict.kind == "state_leak"
    return frozenset(
        Symptom("state_leak" if leak else wrong.kind, wrong.output) for wrong in verdict.mismatches
    )


def akin(symptoms: frozenset[Symptom]) -> frozenset[Symptom]:
    """`symptoms`, and those that may stand for them. At size 1 a wrong shape can look right."""
    other = {"shape": "value", "value": "shape"}
    return by_any_signal(symptoms).union(
        Symptom(other[symptom.kind], symptom.where) for symptom in symptoms if symptom.kind in other
    )


def by_any_signal(symptoms: frozenset[Symptom]) -> frozenset[Symptom]:
    """Chance decides by which signal damaged memory ends a process."""
    stages = [symptom.where.split()[0] for symptom in symptoms if is_of_damaged_memory(symptom)]
    return symptoms.union(
        Symptom("crash", f"{stage} {name}") for stage in stages for name in _OF_DAMAGED_MEMORY
    )


def is_of_damaged_memory(symptom: Symptom) -> bool:
    return symptom.kind == "crash" and symptom.where.endswith(_OF_DAMAGED_MEMORY)


def unsteady_kin(symptoms: frozenset[Symptom]) -> frozenset[Symptom]:
    """`akin`, for a failure that comes and goes: chance decides which call is hit, and by what numbers."""
    outputs = {symptom.where for symptom in symptoms if symptom.kind in WRONG_NUMBERS}
    return akin(symptoms | {Symptom(kind, output) for kind in WRONG_NUMBERS for output in outputs})
