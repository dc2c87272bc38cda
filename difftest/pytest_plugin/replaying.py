"""The tests that run one given case: an entry of the baseline, a regression case, or --difftest-case."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable

from difftest.campaign.recheck import MOST_SECONDS, Recheck, recheck, recheck_entry
from difftest.case import Case, describe
from difftest.findings.entry import Entry
from difftest.findings.facts import versions_line
from difftest.findings.known import KnownBugs
from difftest.judging.verdict import Verdict
from difftest.judging.wording import evidence, first_difference, symptom
from difftest.pytest_plugin import commands
from difftest.pytest_plugin.ending import FAIL, FIXED, KNOWN, PASS, SKIP, Ending
from difftest.pytest_plugin.regressions import Regression
from difftest.pytest_plugin.tested import Tested


def known_as(bugs: Iterable[Entry]) -> str:
    notes = ((bug.id, " ".join(f"{bug.reason or bug.title} {bug.link}".split())) for bug in bugs)
    return "; ".join(f"known bug {name}{': ' if note else ''}{note}" for name, note in notes)


def replay_entry(tested: Tested, bug: Entry) -> Ending:
    """As the gravest of its ways ends. So it is fixed only once all of them are."""
    results = recheck_entry(bug, tested.known, tested.runner(), _seconds(tested))
    endings = (_ending_of_a_way(tested, bug, result) for result in results)
    return min(endings, key=lambda ending: (FAIL, KNOWN, SKIP, FIXED).index(ending.status))


def _ending_of_a_way(tested: Tested, bug: Entry, result: Recheck) -> Ending:
    way = result.finding
    verdict = result.verdict
    if result.remainder:
        return Ending(KNOWN, f"{known_as([bug])}; partly fixed, and {describe(result.remainder)} still fails")
    if verdict.passed:
        remedy = f"Remove it from the baseline: {commands.prune(tested)}"
        return Ending(FIXED, f"{bug.id} is fixed. {remedy}", f"{tested.name}: {bug.id} is fixed. {remedy}")
    if not verdict.failed:
        return Ending(
            SKIP, f"{bug.id} was not judged: {verdict.reason}. If that is for good, delete its entry."
        )
    if result.shows:
        return Ending(KNOWN, known_as([bug]))
    if others := _explaining(tested, way.case, verdict):
        return Ending(KNOWN, f"hidden behind {known_as(others)}")
    return _failure(tested, way.case, verdict, way.required, f"note: {bug.id} used to fail in another way")


def replay_regression(tested: Tested, regression: Regression) -> Ending:
    case, finding = regression.read()
    foreign = finding is not None and finding.backend != tested.name
    if foreign:  # another backend's switches mean nothing here
        case = dataclasses.replace(case, options={})
    if finding and finding.complete and (finding.attachment or not foreign):
        verdict, required = recheck(finding, tested.runner(), _seconds(tested)).verdict, finding.required
    else:
        verdict, required = _judge(tested, case), tested.settings.require
    if verdict.passed:
        return Ending(PASS)
    if not verdict.failed:
        remedy = "Widen `supports`, or remove the case."
        return Ending(
            SKIP if foreign else FAIL, f"{regression.id} was not judged: {verdict.reason}. {remedy}"
        )
    if finding and finding.attachment:
        return _failure(tested, case, verdict, None, "note: it fails only with the report's own files")
    if bugs := _explaining(tested, case, verdict):
        return Ending(KNOWN, known_as(bugs))
    if finding and finding.sequence:  # the case alone would pass
        return _failure(tested, case, verdict, None, "note: it fails only after the report's earlier cases")
    return _failure(tested, case, verdict, required, f"reduce: {commands.shrink(tested, regression.path)}")


def replay_case(tested: Tested, case: Case) -> Ending:
    verdict = _judge(tested, case)
    if verdict.failed:
        return _failure(tested, case, verdict, None)
    return Ending(PASS) if verdict.passed else Ending(FAIL, f"The case was not judged: {verdict.reason}")


def _judge(tested: Tested, case: Case) -> Verdict:
    runner = tested.runner()
    runner.require(tested.required)
    return runner.final_verdict(case)


def _seconds(tested: Tested) -> float:
    """For the tries of one flaky case."""
    return min(MOST_SECONDS, (tested.settings.max_time or math.inf) / 4)


def _explaining(tested: Tested, case: Case, verdict: Verdict) -> list[Entry]:
    """The known bugs in a failure; none unless they account for all of it."""
    ways = {way.id: way for bug in tested.known if bug.backend == tested.name for way in bug.ways}
    for name in KnownBugs(ways, tested.declaration).excusing(case):
        if not recheck(ways[name], tested.runner(), _seconds(tested)).shows:
            ways[name] = dataclasses.replace(
                ways[name], excuses=()
            )  # they hold only while its own case fails
    known = KnownBugs(ways, tested.declaration)
    explaining, judged = known.explaining(case, verdict), known.judged(case, verdict)
    if known.unexplained(case, verdict):  # an entry without a firm trigger still accounts for its own case
        explaining = [
            way for way in ways.values() if way.case == case and judged.looks_like(way) == judged.symptoms
        ]
    names = {way.part_of or way.id for way in explaining}
    return [bug for bug in tested.known if bug.id in names]


def _failure(
    tested: Tested, case: Case, verdict: Verdict, required: Iterable[str] | None, *more: str
) -> Ending:
    """With `required` None, no command to replay it is shown."""
    place = first_difference(verdict)
    lines = [
        f"case: {describe(case)}",
        *(f"    {line}" for line in evidence(verdict)),
        *([f"first differs at: {place}"] if place else []),
        f"versions: {versions_line(verdict.versions)}",
        *([] if required is None else [f"replay: {commands.one_case(tested, case, required)}"]),
        *more,
    ]
    return Ending(FAIL, "\n  ".join([f"{tested.name}: {symptom(verdict)}", *lines]))
