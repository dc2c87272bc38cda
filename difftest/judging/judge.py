"""The judge: from what a backend did with a case to a verdict."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.calls import as_called, call_names
from difftest.case.hashed import Array, Arrays
from difftest.case.sources import PYTORCH
from difftest.judging.compare import CannotJudge, compare, excerpt, judged_part
from difftest.judging.tolerance import Expectation, expectations
from difftest.judging.verdict import (
    FAILED,
    INCONCLUSIVE,
    PASSED,
    UNSUPPORTED,
    Mismatch,
    Verdict,
    gravest_kind,
)
from difftest.network import data
from difftest.network.terms import gathered, output_ports, positions
from difftest.worker.outcome import Fault, Outcome


def judge(
    case: Case,
    declaration: Declaration,
    outcome: Outcome,
    rerun: Callable[[Case, Sequence[str]], Outcome],
    refusal_fails: bool = False,
) -> Verdict:
    """Judge an outcome of all the case's calls. `rerun` converts a case anew and makes the given calls."""
    verdict = _judge_calls(case, declaration, outcome, call_names(case), refusal_fails)
    # An adapter may decline rows or sizes that only a later call has.
    may_decline = case.later_calls == "varied"
    is_doubtful = verdict.mismatches or (may_decline and verdict.kind == "exception")
    if is_doubtful and verdict.calls[1:] and not case.stateful:
        # Either an earlier call left something behind, or the fault needs this call's inputs.
        last, called = verdict.calls[-1:], as_called(case, verdict.calls[-1])
        alone = _judge_calls(called, declaration, rerun(called, last), last, refusal_fails)
        fails_too = alone.failed and bool(alone.fault) == bool(verdict.fault)
        if fails_too or (may_decline and alone.status == UNSUPPORTED):
            verdict = alone
        elif verdict.mismatches:
            verdict = dataclasses.replace(verdict, kind="state_leak")
    if verdict.failed:
        verdict = dataclasses.replace(verdict, history=outcome.history)
    return verdict.with_details_of(outcome)


def _judge_calls(
    case: Case, declaration: Declaration, outcome: Outcome, calls: tuple[str, ...], refusal_fails: bool
) -> Verdict:
    fault = outcome.fault
    if outcome.declined is not None:
        if not refusal_fails:
            return Verdict(UNSUPPORTED, reason=outcome.declined)
        fault = _fault_of_refusing(outcome.declined)
    weights = data.weights(case) if outcome.results else {}
    verdict = Verdict(PASSED)
    for count, outputs in enumerate(outcome.results, start=1):
        readings = expectations(case, weights, calls[count - 1], declaration.tolerance)
        this_call = _most_favourable(judge_outputs(one, outputs, declaration) for one in readings)
        if this_call.failed:
            return dataclasses.replace(this_call, calls=calls[:count])
        if count == 1 or not this_call.passed:
            verdict = dataclasses.replace(this_call, calls=calls[:count])
    if fault:
        return Verdict(FAILED, fault.kind, fault.stage, fault=fault, calls=calls[: outcome.calls_made])
    return verdict


def as_a_failure(refusal: Verdict) -> Verdict:
    fault = _fault_of_refusing(refusal.reason)
    return dataclasses.replace(
        refusal, status=FAILED, kind=fault.kind, stage=fault.stage, reason="", fault=fault
    )


def _fault_of_refusing(reason: str) -> Fault:
    return Fault("exception", "convert", reason, exception="Unsupported")


def _most_favourable(verdicts: Iterable[Verdict]) -> Verdict:
    others = []
    for verdict in verdicts:
        if verdict.passed:
            return verdict
        others.append(verdict)

    def distance(verdict: Verdict) -> tuple[int, float]:
        """A wrong shape is the same in every reading, and must not hide which the other outputs follow."""
        errors = [wrong.error for wrong in verdict.mismatches]
        return errors.count(None), sum(filter(None, errors))

    return min(others, key=distance)


def _translated(
    expectation: Expectation, outputs: Sequence[Array], source: str
) -> tuple[Arrays, dict[str, Mismatch]]:
    """The case's own outputs; and the mismatches of those that cannot be had, since a shape is wrong."""
    case, actual, misshapen = expectation.case, {}, {}
    returned = list(zip(positions(source, case), outputs, strict=True))
    for name, expected in expectation.outputs.items():
        parts = [(port, array) for port, array in returned if port.origin == name]
        if wrong := [(port, array) for port, array in parts if array.shape != port.array.shape]:
            port, array = wrong[0]
            detail = f"has shape {array.shape} instead of {port.array.shape}"
            misshapen[name] = Mismatch(
                name, "shape", detail, excerpt(expected.ravel()[port.array]), excerpt(array)
            )
            actual[name] = array.ravel()  # flat, so that it is not taken for the case's layout
        else:
            actual[name] = gathered(parts, expected.shape)
    return actual, misshapen


def _widened(case: Case, output: Array) -> Array:
    """A model that may compute in float16 may return it too."""
    return output.astype(case.dtype) if output.dtype.name == case.precision else output


def judge_outputs(expectation: Expectation, outputs: Sequence[Array], declaration: Declaration) -> Verdict:
    """Judge the outputs of one call, each on its own."""
    case, source = expectation.case, declaration.source
    ports = output_ports(source, case, expectation.outputs)
    if len(outputs) != len(ports):
        detail = f"the number of outputs is {len(outputs)} instead of {len(ports)}"
        shapes = ", ".join(str(output.shape) for output in outputs) or "nothing"
        names, wanted = (
            ", ".join(port.name for port in ports),
            ", ".join(str(port.array.shape) for port in ports),
        )
        miscount = Mismatch("", "shape", detail, f"{names} with shapes {wanted}", f"shapes {shapes}")
        return Verdict(FAILED, "shape", "run", mismatches=(miscount,))
    misshapen: dict[str, Mismatch] = {}
    if source == PYTORCH:
        own = dict(zip(case.output_names, outputs, strict=True))
    else:
        own, misshapen = _translated(expectation, outputs, source)
    actual = {
        name: judged_part(expectation, name, _widened(case, output), declaration.padding)
        for name, output in own.items()
    }
    mismatches, doubt = [], ""
    for name, output in actual.items():
        try:
            if mismatch := misshapen.get(name) or compare(expectation, name, output):
                mismatches.append(mismatch)
        except CannotJudge as reason:
            doubt = str(reason)
    if mismatches:
        return Verdict(FAILED, gravest_kind(mismatches), "run", mismatches=tuple(mismatches), actual=actual)
    return Verdict(INCONCLUSIVE if doubt else PASSED, reason=doubt, actual=actual)
