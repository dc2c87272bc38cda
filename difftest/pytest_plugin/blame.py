"""From one fuzzing run to how each feature's test ends. A bug fails one test, and the others point to it."""

from __future__ import annotations

import os

from difftest.campaign.setup import limits_of
from difftest.case.conditions import phrase
from difftest.case.remaining import has_cases
from difftest.case.rules import axes_in
from difftest.errors import DifftestError
from difftest.export.causes import Cause
from difftest.export.exported_graphs import ExportedGraphs
from difftest.export.exporter import Exporter, examined
from difftest.findings.facts import title, versions_line
from difftest.findings.finding import ALWAYS, Finding
from difftest.findings.refusal_result import RefusalResult
from difftest.judging.verdict import FAILED
from difftest.pytest_plugin import commands
from difftest.pytest_plugin.ending import FAIL, KNOWN, PASS, SKIP, Ending
from difftest.pytest_plugin.features import GENERAL, Feature
from difftest.pytest_plugin.fuzzing import Fuzzing
from difftest.pytest_plugin.replaying import known_as
from difftest.reporting.console import finding_lines
from difftest.reporting.tally import notes_on, tally


def endings_of(run: Fuzzing) -> dict[str, Ending]:
    """By feature."""
    tested, result = run.tested, run.result
    owners = {finding.id: _owner(run, finding) for finding in result.findings}
    new = [finding for finding in result.findings if not finding.known]
    failures: dict[Feature, list[str]] = {feature: [] for feature in run.tallies}
    for finding in new:
        failures[owners[finding.id] or next(iter(run.tallies))].append(_account(run, finding))
    first, error = next(iter(run.tallies)), run.error
    if error:
        failures[first].append(error)
    for finding, reason, out_of_time in result.unsettled:
        if out_of_time and not finding.known:
            failures[first].append(
                f"{finding.id}  {title(finding)}\n  It is open, and was not rechecked: {reason}."
            )
    summary = _summary(run)
    endings = {}
    for feature, texts in failures.items():
        if texts:
            ending = Ending(FAIL, "\n\n".join(texts))
        elif error and not any(backend.judged for backend in result.backends.values()):
            ending = Ending(SKIP, f"{tested.name} could not be tested: see [{first.id}]")
        else:
            ending = _without_own_bug(run, feature, owners)
        endings[feature.id] = ending._replace(summary=summary)
    return endings


def _summary(run: Fuzzing) -> str:
    tested, result = run.tested, run.result
    known = sum(finding.known for finding in result.findings)
    bugs = f"Bugs: {len(result.findings) - known} new, {known} known"
    lines = [f"{tested.name}: seed {run.seed}, {tally(result.backends.values())}. {bugs}."]
    for backend in result.backends.values():
        wants_a_record = tested.settings.baseline.is_file() or backend.recorded
        lines += notes_on(tested.name, backend, commands.record(tested) if wants_a_record else None)
    unsettled = (one for one in result.unsettled if one.finding.backend == tested.name)
    return "\n  ".join([*lines, *(f"not rechecked  {one.finding.id}: {one.reason}." for one in unsettled)])


def _refusals_of(run: Fuzzing, feature: Feature) -> list[RefusalResult]:
    """Those that need it: a trigger names its axis, and has cases with the feature."""
    space, axes = run.tested.space, {condition.axis for condition in feature.conditions}
    return [
        refusal
        for backend in run.result.backends.values()
        for refusal in backend.refusals
        if any(
            axes & {condition.axis for condition in trigger}
            and has_cases(space.narrowed([*feature.conditions, *trigger]))
            for trigger in refusal.triggers
        )
    ]


def _needs(run: Fuzzing, finding: Finding, feature: Feature) -> bool:
    """Whether one of its minimal cases has the feature, and that one's trigger names the axis."""
    space, axes = run.tested.space, {condition.axis for condition in feature.conditions}
    return any(
        space.meets(way.case, feature.conditions) and axes.intersection(axes_in(condition, space.axes))
        for way in finding.ways
        for condition in way.trigger or ()
    )


def _owner(run: Fuzzing, finding: Finding) -> Feature | None:
    """The selected feature that the bug needs. Running that alone, as --lf does, replays the finding."""
    features = [feature for feature in run.tallies if feature != GENERAL]
    candidates = (
        *(feature for feature in features if _needs(run, finding, feature)),
        *(feature for feature in features if run.tested.space.meets(finding.case, feature.conditions)),
        *(
            feature
            for feature in run.tallies
            if feature == GENERAL or finding.id in run.tallies[feature].hits
        ),
    )
    return next(iter(candidates), None)


def _without_own_bug(run: Fuzzing, feature: Feature, owners: dict[str, Feature | None]) -> Ending:
    """A bug that merely came with some cases of a feature does not count against it, if others passed."""
    counts, first = run.tallies[feature], next(iter(run.tallies))
    if not counts.judged:
        return Ending(SKIP, f"no case of {feature.id} was judged: {counts.why_none_judged}")
    none_passed = counts.failed == counts.judged
    against = [
        finding
        for finding in run.result.findings
        if (finding.id in counts.hits or not finding.complete)
        and (none_passed or owners[finding.id] == feature or _needs(run, finding, feature))
    ]
    if new := [finding.id for finding in against if not finding.known]:
        places = ", ".join(f"bug {name} (see [{(owners[name] or first).id}])" for name in new)
        return Ending(SKIP, f"its cases fail through {places}")
    share = f"{counts.failed} of {counts.judged} cases"
    if known := [bug for bug in run.tested.known if bug.id in {finding.id for finding in against}]:
        return Ending(KNOWN, f"{share} hit {known_as(known)}")
    if none_passed:
        return Ending(SKIP, f"{share} failed, and there was no time to look into them")
    if refusals := _refusals_of(run, feature):
        return Ending(SKIP, f"{feature.id} is refused {' '.join(one.lines[0] for one in refusals)}")
    if not counts.shown_to_work:
        return Ending(SKIP, f"no case of {feature.id} passed with {phrase(feature.at_work)}")
    return Ending(PASS)


def _account(run: Fuzzing, finding: Finding) -> str:
    tested, seed = run.tested, run.seed
    lines = finding_lines(finding, commands.replay(tested, finding))
    if finding.attachment:  # its case alone passes, and only `difftest export` may touch its files
        return "\n  ".join([f"{finding.id}  {title(finding)}", *lines])
    width = len(lines[-1]) - len(lines[-1].partition(":")[2].lstrip())
    more = {
        "on any machine": finding.reproduces in (ALWAYS, None)
        and not (finding.regression and finding.regression.was.outcome == FAILED)  # it fails either way
        and commands.one_case(tested, finding.case, finding.required),
        "accept": finding.complete and commands.accept(tested, finding),
        "if the same bug": finding.complete
        and finding.resembles
        and f"{commands.accept(tested, finding)} --to {finding.resembles}",
        **_exported(run, finding),
        "seen with": f"{versions_line(finding.verdict.versions)}, --difftest-seed={seed}",
    }
    lines += [f"{label + ': ':{width}}{text}" for label, text in more.items() if text]
    return "\n  ".join([f"{finding.id}  {title(finding)}", *lines])


def _exported(run: Fuzzing, finding: Finding) -> dict[str, str]:
    tested = run.tested
    if tested.export is None:
        return {}
    try:
        runner, ways = tested.runner(), [way for one in run.result.findings for way in one.ways]
        cause = Cause(tuple(examined(way, runner) for way in finding.ways))
        with ExportedGraphs(limits := limits_of(tested.settings)) as graphs:
            folder, report = Exporter(tested.export, limits, ways, graphs).export(cause, runner)
    except DifftestError as error:  # the finding matters more than its report
        return {"report": f"not written. {error}"}
    script, ran = commands.script(folder), report.script_run
    if ran and not ran.same_failure:
        script += f"  # it does not fail in the same way: {ran.problem}"
    return {"report": os.path.relpath(folder / "report.md"), "script": script}
