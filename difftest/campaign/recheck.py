"""Does a bug that is already known still show? Every command that asks this does so here."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.errors import InvalidInput
from difftest.findings.entry import Entry
from difftest.findings.finding import ALWAYS, FIXED, FLAKY, Finding, Regression, converter_versions
from difftest.findings.known import KnownBugs
from difftest.findings.matching import JudgedCase
from difftest.findings.outcome import CaseOutcome, change_between
from difftest.findings.signature import SLIGHT_ERROR, is_grosser, is_the_same_fault, message_of, says
from difftest.judging.distortion import Distortion, fitted
from difftest.judging.judge import as_a_failure
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import INCONCLUSIVE, PASSED, UNSUPPORTED, Verdict
from difftest.runtime.attachments import attachment_verdict
from difftest.runtime.launches import missing_paths
from difftest.runtime.runner import Runner
from difftest.triage.flakiness import passes_needed, within
from difftest.triage.moves import reseeded, undoings
from difftest.triage.samples import samples_inside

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
    out_of_time: bool = False  # it has passed too few times to be ruled out

    @property
    def is_gone(self) -> bool:
        return self.verdict.passed and not self.remainder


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
        if finding.regression:
            return _against_the_record(finding, finding.regression, runner.as_declared())
        subject = as_found(finding, runner)
        return _bring_out(_with_its_options(finding, subject), subject, seconds)
    except InvalidInput as error:  # such as an option that the backend no longer has
        return Recheck(finding, Verdict(UNSUPPORTED, reason=str(error).rstrip("."), versions=runner.versions))


def failing_samples(finding: Finding, subject: Runner, others: KnownBugs) -> Iterator[JudgedCase | None]:
    """For each case inside its trigger, in turn: the failure, if it has one that `others` do not explain."""
    has_samples = finding.complete and not (finding.sequence or finding.attachment)
    cases = list(samples_inside(finding, subject)) if has_samples else []
    tries = _SPREAD_TRIES * passes_needed(finding.rate or _ASSUMED_RATE) if finding.reproduces == FLAKY else 0
    for case in itertools.islice(itertools.cycle(cases), max(len(cases), min(tries, _MOST_TRIES))):
        verdict = subject.verdict(case)
        yield others.judged(case, verdict) if others.unexplained(case, verdict) else None


def recheck_entry(
    bug: Entry, baseline: Iterable[Entry], runner: Runner, seconds: float = MOST_SECONDS
) -> list[Recheck]:
    """Each of its ways. Where no run follows that would find what is left of a half fixed bug, this does."""
    results = [recheck(way, runner, seconds) for way in bug.ways]
    gone = [result.finding.id for result in results if result.verdict.passed]
    others = known_bugs(baseline, runner.declaration).without(*gone)
    return [
        replace(result, remainder=_remainder(result.finding, as_found(result.finding, runner), others))
        if result.verdict.passed
        else result
        for result in results
    ]


def known_bugs(baseline: Iterable[Entry], declaration: Declaration) -> KnownBugs:
    own = (bug for bug in baseline if bug.backend == declaration.name)
    return KnownBugs({way.id: way for bug in own for way in bug.ways}, declaration)


def _remainder(finding: Finding, subject: Runner, others: KnownBugs) -> Case | None:
    for failure in filter(None, failing_samples(finding, subject, others)):
        if failure.explained_by(finding):
            # If it also fails without what the bug needs, this is a wider bug.
            undone = (next(undoings(failure.case, one, subject.space), None) for one in finding.trigger or ())
            if not any(case and failure.symptoms & symptoms_in(subject.verdict(case)) for case in undone):
                return failure.case
    return None


def _with_its_options(finding: Finding, subject: Runner) -> Finding:
    """A case leaves out the default options, and the defaults may have changed."""
    if subject.name != finding.backend or finding.attachment:
        return finding
    then = {name: value for name, value in finding.options.items() if name in subject.space.options}
    case = replace(finding.case, options={**then, **finding.case.options})
    return replace(finding, case=subject.space.normalized(case), options=subject.space.option_defaults)


def _against_the_record(finding: Finding, regression: Regression, subject: Runner) -> Recheck:
    """Its case may go on failing by a known bug. It is gone once it does what was recorded."""
    verdict = subject.fresh_verdict([regression.cases[0]])
    now = CaseOutcome.of(verdict)
    if (change := change_between(regression.was, now)) and change.is_regression:
        verdict = verdict if verdict.failed else as_a_failure(verdict)
        is_its_own = finding.case == regression.cases[0]
        return Recheck(
            finding, verdict if is_its_own else replace(finding.verdict, versions=verdict.versions), True
        )
    is_as_recorded = verdict.failed and now.outcome == regression.was.outcome
    return Recheck(finding, Verdict(PASSED, versions=verdict.versions) if is_as_recorded else verdict)


def _bring_out(finding: Finding, subject: Runner, seconds: float) -> Recheck:
    if finding.sequence:
        return _tried(finding, subject, fresh=True)
    unsteady = finding.reproduces in (FLAKY, None) and finding.status != FIXED
    rate = finding.rate or (_ASSUMED_RATE if finding.reproduces else _UNCONFIRMED_RATE)
    needed = passes_needed(rate) if unsteady else 1
    always_fresh = bool(finding.attachment)  # no other case may follow what is private
    for tries in within(min(_MOST_TRIES, max(1, needed - finding.passes)), seconds):
        result = _tried(finding, subject, always_fresh, finding.passes + tries)
        if result.shows or not (result.verdict.passed or result.verdict.failed):
            return result
        # Behind another bug's failure, a flaky one may still show on a later try.
        if result.verdict.failed and finding.reproduces != FLAKY:
            break
    if result.verdict.failed:
        fresh = result if always_fresh else _tried(finding, subject, fresh=True)
        return fresh if fresh.shows else result  # an earlier case may have left another bug in its way
    if (passes := finding.passes + tries) < needed:
        reason = f"it may be flaky, and has passed {passes} of the {needed} times that would rule it out"
        doubt = replace(result.verdict, status=INCONCLUSIVE, reason=reason)
        return Recheck(replace(finding, passes=passes), doubt, out_of_time=True)
    # Only a new process can show it gone. But each bug that was ever fixed must not cost one every night.
    return result if always_fresh or finding.status == FIXED else _tried(finding, subject, fresh=True)


def _tried(finding: Finding, subject: Runner, fresh: bool, tries: int = 1) -> Recheck:
    """Run its case, its case with a user's numbers, or its subgraph."""
    if finding.attachment:
        whole, verdict = attachment_verdict(finding, finding.attachment, subject)
    else:
        cases = [*finding.sequence, finding.case]
        whole = verdict = subject.fresh_verdict(cases) if fresh else subject.verdict(finding.case)
    if not verdict.failed:
        return Recheck(finding, verdict)
    judged, alone = JudgedCase(finding.case, verdict, subject.declaration), KnownBugs({}, subject.declaration)
    renewed = finding if finding.attachment else _renewed(finding, judged, subject)
    if not any(alone.shows(renewed, finding.case, one) for one in (verdict, whole)):
        return Recheck(finding, verdict)
    rate = finding.rate and (finding.rate[0] + 1, finding.rate[1] + tries)
    checked_with = finding.checked_with or converter_versions(verdict.versions)
    shown = replace(renewed, verdict=verdict, checked_with=checked_with, rate=rate, passes=0)
    return Recheck(shown, verdict, shows=True)


def _renewed(finding: Finding, own: JudgedCase, subject: Runner) -> Finding:
    """With what its own case shows of a new release, where that leaves it the same bug."""
    signature, verdict = finding.signature, own.verdict
    if verdict.fault:
        if is_the_same_fault(verdict, signature):
            message = signature.message if says(verdict, signature.message) else message_of(verdict)
            signature = replace(signature, symptoms=signature.symptoms | own.symptoms, message=message)
    elif signature.error is None and finding.reproduces == ALWAYS:
        signature = replace(signature, error=_typical_error(finding, verdict, subject))
    elif signature.distortion and not own.looks_like(finding):
        signature = replace(signature, distortion=_refitted(finding, own, subject) or signature.distortion)
    return replace(finding, signature=signature)


def _typical_error(finding: Finding, verdict: Verdict, subject: Runner) -> float | None:
    """One draw of a rounding error may be far below the usual size, which would then pass for a new bug."""
    outputs = finding.signature.outputs
    if not (error := verdict.error_in(outputs)) or error > SLIGHT_ERROR:
        return error
    others = (subject.verdict(case).error_in(outputs) or 0 for case in reseeded(finding.case))
    return max([error, *(other for other in others if not is_grosser(other, error))])


def _refitted(finding: Finding, own: JudgedCase, subject: Runner) -> Distortion | None:
    """A bug stays the same when its offset or factor changes, unless that makes it grosser."""
    signature = finding.signature
    if is_grosser(own.verdict.error_in(signature.outputs), signature.error):
        return None
    others = (JudgedCase(case, subject.verdict(case), subject.declaration) for case in reseeded(finding.case))
    values = (
        one.prediction.wrong_values(one.verdict, name) for one in (own, *others) for name in signature.outputs
    )
    distortion = fitted([one for one in values if one])
    return distortion if distortion and distortion.kind == signature.numbers else None
