"""The judge: from what a backend did with a case to a verdict."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.hashed import Array
from difftest.judging.compare import CannotJudge, compare, judged_part
from difftest.judging.tolerance import Expectation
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
from difftest.network.data import FIRST_CALL, SECOND_CALL
from difftest.worker.outcome import Fault, Outcome

BOTH_CALLS = (FIRST_CALL, SECOND_CALL)


def judge(
    case: Case,
    declaration: Declaration,
    outcome: Outcome,
    rerun: Callable[[Sequence[str]], Outcome],
    refusal_fails: bool = False,
) -> Verdict:
    """Judge an outcome of `BOTH_CALLS`. `rerun` converts the case anew and makes the given calls."""
    verdict = _judge_calls(case, declaration, outcome, BOTH_CALLS, refusal_fails)
    if verdict.mismatches and verdict.calls == BOTH_CALLS:
        # Either the first call left something behind, or the fault needs the second call's numbers.
        alone = _judge_calls(case, declaration, rerun([SECOND_CALL]), (SECOND_CALL,), refusal_fails)
        verdict = alone if alone.mismatches else dataclasses.replace(verdict, kind="state_leak")
    if verdict.failed:
        verdict = dataclasses.replace(verdict, history=outcome.history)
    if verdict.fault and outcome.unended:
        verdict = dataclasses.replace(verdict, failed_in=outcome.unended[-1])
    return dataclasses.replace(
        verdict,
        seconds=outcome.seconds,
        log=outcome.log,
        versions=outcome.versions,
        route=tuple(outcome.route),
    )


def _judge_calls(
    case: Case, declaration: Declaration, outcome: Outcome, calls: tuple[str, ...], refusal_fails: bool
) -> Verdict:
    fault = outcome.fault
    if outcome.declined is not None:
        if not refusal_fails:
            return Verdict(UNSUPPORTED, reason=outcome.declined)
        fault = Fault("exception", "convert", outcome.declined, exception="Unsupported")
    weights = data.weights(case) if outcome.results else {}
    verdict = Verdict(PASSED)
    for count, outputs in enumerate(outcome.results, start=1):
        expectation = Expectation(case, weights, calls[count - 1], declaration.tolerance)
        this_call = judge_outputs(expectation, outputs, declaration.padding)
        if this_call.failed:
            return dataclasses.replace(this_call, calls=calls[:count])
        if count == 1 or not this_call.passed:
            verdict = dataclasses.replace(this_call, calls=calls[:count])
    if fault:
        return Verdict(FAILED, fault.kind, fault.stage, fault=fault, calls=calls[: outcome.calls_made])
    return verdict


def judge_outputs(expectation: Expectation, outputs: Sequence[Array], padding: str) -> Verdict:
    """Judge the outputs of one call, each on its own."""
    case, names = expectation.case, expectation.case.output_names
    if len(outputs) != len(names):
        detail = f"the number of outputs is {len(outputs)} instead of {len(names)}"
        shapes = ", ".join(str(output.shape) for output in outputs) or "nothing"
        wanted = ", ".join(str(output.shape) for output in expectation.outputs.values())
        miscount = Mismatch(
            "", "shape", detail, f"{', '.join(names)} with shapes {wanted}", f"shapes {shapes}"
        )
        return Verdict(FAILED, "shape", "run", mismatches=(miscount,))
    actual = {
        name: judged_part(case, name, output, expectation.outputs[name].shape, padding)
        for name, output in zip(names, outputs, strict=True)
    }
    mismatches, doubt = [], ""
    for name, output in actual.items():
        try:
            if mismatch := compare(expectation, name, output):
                mismatches.append(mismatch)
        except CannotJudge as reason:
            doubt = str(reason)
    if mismatches:
        return Verdict(FAILED, gravest_kind(mismatches), "run", mismatches=tuple(mismatches), actual=actual)
    return Verdict(INCONCLUSIVE if doubt else PASSED, reason=doubt, actual=actual)
