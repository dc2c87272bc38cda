"""The tests that run one given case: an entry of the baseline, a regression case, or --difftest-case."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from difftest.baseline import KnownBug
from difftest.campaign.recheck import recheck, same_symptom
from difftest.case import Case, describe
from difftest.pytest_plugin import commands
from difftest.pytest_plugin.outcome import FAIL, FIXED, KNOWN, PASS, SKIP, Outcome
from difftest.pytest_plugin.regressions import Regression
from difftest.pytest_plugin.subject import Subject
from difftest.reporting.facts import versions_line
from difftest.triage.known import Failure
from difftest.verdict import Verdict
from difftest.wording import evidence, first_difference, symptom


def known_as(bugs: Iterable[KnownBug]) -> str:
    notes = ((bug.id, " ".join(f"{bug.reason or bug.title} {bug.link}".split())) for bug in bugs)
    return "; ".join(f"known bug {name}{': ' * bool(note)}{note}" for name, note in notes)


def replay_entry(subject: Subject, bug: KnownBug) -> Outcome:
    verdict = recheck(bug, subject.runner())
    if verdict.passed:
        remedy = f"Remove it from the baseline: {commands.prune(subject)}"
        return Outcome(FIXED, f"{bug.id} is fixed. {remedy}", f"{subject.name}: {bug.id} is fixed. {remedy}")
    if not verdict.failed:
        return Outcome(
            SKIP, f"{bug.id} was not judged: {verdict.reason}. If that is for good, delete its entry."
        )
    if same_symptom(bug.pattern, verdict):
        return Outcome(KNOWN, known_as([bug]))
    if others := _explaining(subject, bug.case, verdict):
        return Outcome(KNOWN, f"hidden behind {known_as(others)}")
    return _failure(subject, bug.case, verdict, bug.required, f"note: {bug.id} used to fail in another way")


def replay_regression(subject: Subject, regression: Regression) -> Outcome:
    case, finding = regression.read()
    foreign = finding is not None and finding.backend != subject.name
    if foreign:  # another backend's switches mean nothing here
        case = dataclasses.replace(case, options={})
    if finding and finding.complete and not foreign:
        verdict, required = recheck(finding, subject.runner()), finding.required
    else:
        verdict, required = _judge(subject, case), subject.settings.require
    if verdict.passed:
        return Outcome(PASS)
    if not verdict.failed:
        remedy = "Widen `supports`, or remove the case."
        return Outcome(
            SKIP if foreign else FAIL, f"{regression.id} was not judged: {verdict.reason}. {remedy}"
        )
    if bugs := _explaining(subject, case, verdict):
        return Outcome(KNOWN, known_as(bugs))
    if finding and finding.sequence:  # the case alone would pass
        return _failure(subject, case, verdict, None, "note: it fails only after the report's earlier cases")
    return _failure(subject, case, verdict, required, f"reduce: {commands.shrink(subject, regression.path)}")


def replay_case(subject: Subject, case: Case) -> Outcome:
    verdict = _judge(subject, case)
    if verdict.failed:
        return _failure(subject, case, verdict, None)
    return Outcome(PASS) if verdict.passed else Outcome(FAIL, f"The case was not judged: {verdict.reason}")


def _judge(subject: Subject, case: Case) -> Verdict:
    runner = subject.runner()
    runner.require(subject.required)
    return runner.verdict(case)


def _explaining(subject: Subject, case: Case, verdict: Verdict) -> list[KnownBug]:
    """The known bugs in a failure; none unless they account for all of it."""
    failure = Failure(case, verdict, subject.declaration, subject.space)
    covered = {
        bug: failure.signs & bug.pattern.signs if bug.case == case else failure.covered_by(bug.pattern)
        for bug in subject.known
    }
    return [] if failure.signs.difference(*covered.values()) else [bug for bug in covered if covered[bug]]


def _failure(
    subject: Subject, case: Case, verdict: Verdict, required: Iterable[str] | None, *more: str
) -> Outcome:
    """With `required` None, no command to replay it is shown."""
    place = first_difference(verdict)
    lines = [
        f"case: {describe(case)}",
        *(f"    {line}" for line in evidence(verdict)),
        *([f"first differs at: {place}"] if place else []),
        f"versions: {versions_line(verdict.versions)}",
        *([] if required is None else [f"replay: {commands.one_case(subject, case, required)}"]),
        *more,
    ]
    return Outcome(FAIL, "\n  ".join([f"{subject.name}: {symptom(verdict)}", *lines]))
