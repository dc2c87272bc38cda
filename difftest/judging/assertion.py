"""`assert_matches`: judge one case in this process, where a debugger and coverage can follow."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache

from difftest.backends.adapter import Backend
from difftest.case import Case, describe
from difftest.case.calls import call_names
from difftest.case.conditions import phrase
from difftest.errors import InvalidInput, Unsupported
from difftest.judging.borderline import settled
from difftest.judging.judge import judge
from difftest.judging.verdict import UNSUPPORTED, Verdict
from difftest.judging.wording import account, symptom
from difftest.worker.execute import execute
from difftest.worker.loader import load_backend
from difftest.worker.outcome import Outcome


@cache
def _warm_up(backend: Backend) -> None:
    if backend.warm_up:
        backend.warm_up()


def judge_here(
    backend: Backend, case: Case, errors: list[BaseException] | None = None, require: Sequence[str] = ()
) -> Verdict:
    """The verdict of `case` without a worker. The converter's exceptions are added to `errors`."""
    declared = backend.declaration.space
    required, case = declared.read_where(require), declared.normalized(case)

    def run(called: Case, calls: Sequence[str]) -> Outcome:
        return execute(backend, called, calls, on_error=([] if errors is None else errors).append)

    def verdict_of(other: Case) -> Verdict:
        if not declared.admits(other) and (violations := declared.overridden(required).violations(other)):
            return Verdict(UNSUPPORTED, reason=f"it supports only {phrase(violations)}")
        _warm_up(backend)
        refusal_fails = bool(required) and declared.meets(other, required)
        return judge(other, backend.declaration, run(other, call_names(other)), run, refusal_fails)

    return settled(case, verdict_of(case), verdict_of, declared)


def assert_matches(backend: Backend | str, case: Case, *, require: str | Sequence[str] = ()) -> None:
    """Raise AssertionError if `backend` gets `case` wrong.

    A case that the backend declines, or that is too sensitive to judge, is never a pass: under `@given` it
    is rejected, and elsewhere `Unsupported` is raised. `require` takes conditions as `--require` does.
    """
    __tracebackhide__ = True
    if not isinstance(case, Case):
        raise InvalidInput(f"assert_matches takes a backend and then a difftest.Case, not {case!r}.")
    loaded = load_backend(backend)
    errors: list[BaseException] = []
    verdict = judge_here(loaded, case, errors, [require] if isinstance(require, str) else require)
    if verdict.failed:
        lines = [f"{loaded.name}: {symptom(verdict)}", *account(case, verdict)]
        raise AssertionError("\n".join(lines)) from (errors[0] if errors else None)
    if not verdict.passed:
        hypothesis = sys.modules.get("hypothesis")
        if hypothesis and hypothesis.currently_in_test_context():
            hypothesis.reject()
        raise Unsupported(f"{loaded.name} was not judged on {describe(case)}: {verdict.reason}")
