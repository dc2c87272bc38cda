"""Does a bug that is already known still show? Every command that asks this does so here."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from difftest.backends.adapter import Declaration
from difftest.campaign.launches import missing_paths
from difftest.campaign.pieces import PieceVerdict, piece_verdict
from difftest.case import Case
from difftest.errors import InvalidInput
from difftest.findings.baseline import KnownBug
from difftest.findings.finding import ALWAYS, FIXED, FLAKY, Finding
from difftest.findings.known import KnownBugs
from difftest.findings.manner import SLIGHT_ERROR, gist_of, is_grosser, largest_like
from difftest.findings.sameness import Failure
from difftest.judging.distortion import fitted
from difftest.judging.signs import signs_of
from difftest.judging.verdict import INCONCLUSIVE, UNSUPPORTED, Verdict
from difftest.runtime.runner import Runner
from difftest.triage.explain import reseeded
from difftest.triage.flakiness import passes_needed, within
from difftest.triage.trigger import undoings
from difftest.triage.witnesses import witnesses

MOST_SECONDS = 120.0  # for the tries of one flaky finding
_MOST_TRIES = 2000
_SPREAD_TRIES = 3  # times those of its own case, for the other cases inside a flaky trigger
_ASSUMED_RATE = (3, 60)  # of a flaky finding whose rate was not measured
_UNCONFIRMED_RATE = (3, 3)  # of a failure that has not been repeated in a fresh process


@dataclass(frozen=True)
class Recheck:
    finding: Finding  # with what was learnt
    verdict: Verdict  # of its own case. It is a pass only if the passes were enough to rule the bug out
    shows: bool = False  # whether it failed as the finding does
    remainder: Case | None = None  # where its own case passes, another that still has the bug


def as_found(finding: Finding, runner: Runner) -> Runner:
    """The same workers, under the --require and --timeout that made it a failure."""
    return runner.as_found(runner.declaration.space.read_where(finding.required), finding.timeout)


def recheck(finding: Finding, runner: Runner, seconds: float = MOST_SECONDS) -> Recheck:
    """Run its own case as it was found, in the way that brings it out."""
    try:
        if missing := missing_paths(finding, runner.target):
            raise InvalidInput(
                f"it was found with {', '.join(missing)} on the import path, and an installed copy would be "
                f"tested in its place. Set PYTHONPATH={os.pathsep.join(missing)}"
            )
        subject = as_found(finding, runner)
        if finding.piece:
            return _of_a_piece(finding, piece_verdict(finding, finding.piece, subject))
        return _bring_out(_with_its_options(finding, subject), subject, seconds)
    except InvalidInput as error:  # such as an option that the backend no longer has
        return Recheck(finding, Verdict(UNSUPPORTED, reason=str(error).rstrip("."), versions=runner.versions))


def _of_a_piece(finding: Finding, verdicts: PieceVerdict) -> Recheck:
    verdict = verdicts.public
    if verdicts.shows(finding):
        return Recheck(dataclasses.replace(finding, verdict=verdict), verdict, shows=True)
    if verdict.passed and finding.reproduces == FLAKY:
        verdict = dataclasses.replace(verdict, status=INCONCLUSIVE, reason="it passed once, but is flaky")
    return Recheck(finding, verdict)


def failing_witnesses(finding: Finding, subject: Runner, others: KnownBugs) -> Iterator[Failure | None]:
    """For each case inside its trigger, in turn: the failure, if it has one that `others` do not explain."""
    cases = list(witnesses(finding, subject)) if finding.complete and not finding.sequence else []
    tries = _SPREAD_TRIES * passes_needed(finding.rate or _ASSUMED_RATE) if finding.reproduces == FLAKY else 0
    for case in itertools.islice(itertools.cycle(cases), max(len(cases), min(tries, _MOST_TRIES))):
        verdict = subject.verdict(case)
        yield others.failure(case, verdict) if others.unexplained(case, verdict) else None


def is_remainder(failure: Failure, finding: Finding) -> bool:
    return any(failure.in_manner_of(finding, sign) for sign in failure.expected_of(finding))


def recheck_entry(
    bug: KnownBug, baseline: Iterable[KnownBug], runner: Runner, seconds: float = MOST_SECONDS
) -> Recheck:
    """Where no run follows that would find what is left of a half fixed bug, this looks for it."""
    result = recheck(bug.as_finding(), runner, seconds)
    if not result.verdict.passed:
        return result
    others = known_bugs(baseline, runner.declaration).without(bug.id)
    return dataclasses.replace(
        result, remainder=_remainder(result.finding, as_found(result.finding, runner), others)
    )


def known_bugs(baseline: Iterable[KnownBug], declaration: Declaration) -> KnownBugs:
    return KnownBugs(
        {bug.id: bug.as_finding() for bug in baseline if bug.backend == declaration.name}, declaration
    )


def _remainder(finding: Finding, subject: Runner, others: KnownBugs) -> Case | None:
    for failure in filter(None, failing_witnesses(finding, subject, others)):
        if is_remainder(failure, finding):
            # If it also fails without what the bug needs, this is a wider bug.
            undone = (next(undoings(failure.case, one, subject.space), None) for one in finding.trigger or ())
            if not any(case and failure.signs & signs_of(subject.verdict(case)) for case in undone):
                return failure.case
    return None


def _with_its_options(finding: Finding, subject: Runner) -> Finding:
    """A case leaves out the default options, and the defaults may have changed."""
    if subject.name != finding.backend:
        return finding
    then = {name: value for name, value in finding.options.items() if name in subject.space.options}
    case = dataclasses.replace(finding.case, options={**then, **finding.case.options})
    return dataclasses.replace(
        finding, case=subject.space.normalized(case), options=subject.space.option_defaults
    )


def _bring_out(finding: Finding, subject: Runner, seconds: float) -> Recheck:
    cases = [*finding.sequence, finding.case]
    if finding.sequence:
        return _held_against(finding, subject.fresh_verdict(cases), subject)
    unsteady = finding.reproduces in (FLAKY, None) and finding.status != FIXED
    rate = finding.rate or (_ASSUMED_RATE if finding.reproduces else _UNCONFIRMED_RATE)
    needed = passes_needed(rate) if unsteady else 1
    for tries in within(min(_MOST_TRIES, max(1, needed - finding.passes)), seconds):
        if not (verdict := subject.verdict(finding.case)).passed:
            result = _held_against(finding, verdict, subject, finding.passes + tries)
            if verdict.failed and not result.shows:  # an earlier case may have left another bug in its way
                fresh = _held_against(finding, subject.fresh_verdict(cases), subject)
                return fresh if fresh.shows else result
            return result
    if (passes := finding.passes + tries) < needed:
        reason = f"it may be flaky, and has passed {passes} of the {needed} times that would rule it out"
        doubt = dataclasses.replace(verdict, status=INCONCLUSIVE, reason=reason)
        return Recheck(dataclasses.replace(finding, passes=passes), doubt)
    if finding.status == FIXED:  # or each bug that was ever fixed would cost a warm-up every night
        return Recheck(finding, verdict)
    return _held_against(
        finding, subject.fresh_verdict(cases), subject
    )  # only a new process can show it gone


def _held_against(finding: Finding, verdict: Verdict, subject: Runner, tries: int = 1) -> Recheck:
    unmeasured = finding.pattern.error is None and finding.reproduces == ALWAYS
    failure, finding = Failure(finding.case, verdict, subject.declaration), finding.with_manner()
    if verdict.failed and not failure.repeats(finding):
        finding = _refitted(finding, failure, subject)
    if not (verdict.failed and failure.repeats(finding)):
        return Recheck(finding, verdict)
    pattern = finding.pattern
    if verdict.fault:  # a release may have renamed the function, or reworded the message
        pattern = dataclasses.replace(
            pattern, signs=pattern.signs | failure.signs, message=pattern.message and gist_of(verdict)
        )
    rate = finding.rate and (finding.rate[0] + 1, finding.rate[1] + tries)
    shown = dataclasses.replace(finding, verdict=verdict, pattern=pattern, rate=rate, passes=0).with_manner()
    return Recheck(_with_typical_error(shown, subject) if unmeasured else shown, verdict, shows=True)


def _with_typical_error(finding: Finding, subject: Runner) -> Finding:
    """One draw of a rounding error may be far below the usual size, which would then pass for a new bug."""
    pattern = finding.pattern
    if not pattern.error or pattern.error > SLIGHT_ERROR:
        return finding
    errors = (subject.verdict(case).error_in(pattern.outputs) or 0 for case in reseeded(finding.case))
    error = largest_like(pattern.error, errors)
    return dataclasses.replace(finding, pattern=dataclasses.replace(pattern, error=error))


def _refitted(finding: Finding, failure: Failure, subject: Runner) -> Finding:
    """A bug stays the same when its offset or factor changes, unless that makes it grosser."""
    pattern = finding.pattern
    if not pattern.distortion or is_grosser(failure.verdict.error_in(pattern.outputs), pattern.error):
        return finding
    others = (Failure(case, subject.verdict(case), subject.declaration) for case in reseeded(finding.case))
    values = (
        one.prediction.wrong_values(one.verdict, name)
        for one in (failure, *others)
        for name in pattern.outputs
    )
    distortion = fitted([one for one in values if one])
    if not distortion or distortion.kind != pattern.distortion.kind:
        return finding
    return dataclasses.replace(finding, pattern=dataclasses.replace(pattern, distortion=distortion))
