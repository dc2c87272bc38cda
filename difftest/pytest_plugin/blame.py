"""From one fuzzing run to how each feature's test ends. A bug fails one test, and the others point to it."""

from __future__ import annotations

import os

from difftest.campaign.setup import limits_of
from difftest.errors import DifftestError
from difftest.export.folder import export
from difftest.findings.facts import title, versions_line
from difftest.findings.finding import ALWAYS, Finding
from difftest.pytest_plugin import commands
from difftest.pytest_plugin.ending import FAIL, KNOWN, PASS, SKIP, Ending
from difftest.pytest_plugin.features import GENERAL, Feature
from difftest.pytest_plugin.fuzzing import Fuzzing
from difftest.pytest_plugin.replaying import known_as
from difftest.pytest_plugin.tested import Tested
from difftest.reporting.console import finding_lines


def endings_of(run: Fuzzing) -> dict[str, Ending]:
    """By feature."""
    tested, total = run.tested, run.total
    new = [finding for finding in run.findings.values() if not finding.known]
    owners = {finding.id: _owner(run, finding) for finding in new}
    failures: dict[Feature, list[str]] = {feature: [] for feature in run.tallies}
    for finding in new:
        failures[owners[finding.id]].append(_account(tested, finding, run.seed))
    first, error = next(iter(run.tallies)), run.error
    if not (error or total.judged or new):
        error = f"No case of {tested.name} was judged: {total.why_none_judged}"
    if error:
        failures[first].append(error)
    known = len(run.findings) - len(new)
    summary = (
        f"{tested.name}: seed {run.seed}, {total.judged} cases judged, {total.failed} failed, "
        f"{total.reasons.total()} not judged; bugs: {len(new)} new, {known} known"
    )
    endings = {}
    for feature, texts in failures.items():
        if texts:
            ending = Ending(FAIL, "\n\n".join(texts))
        elif error:
            ending = Ending(SKIP, f"{tested.name} could not be tested: see [{first.id}]")
        else:
            ending = _without_own_bug(run, feature, owners)
        endings[feature.id] = ending._replace(summary=summary)
    return endings


def _owner(run: Fuzzing, finding: Finding) -> Feature:
    """The selected feature that the bug needs. Running that alone, as --lf does, replays the finding."""
    needed = {condition.axis for condition in finding.trigger or ()}
    having = [
        feature
        for feature in run.tallies
        if feature != GENERAL and run.tested.space.meets(finding.case, feature.conditions)
    ]
    having.sort(key=lambda feature: feature.conditions[0].axis not in needed)
    return having[0] if having else GENERAL if GENERAL in run.tallies else run.found_under[finding.id]


def _without_own_bug(run: Fuzzing, feature: Feature, owners: dict[str, Feature]) -> Ending:
    tally = run.tallies[feature]
    if not tally.judged:
        return Ending(SKIP, f"no case of {feature.id} was judged: {tally.why_none_judged}")
    if not tally.failed:
        return Ending(PASS)
    if new := [name for name in owners if name in tally.hits]:
        places = ", ".join(f"bug {name} (see [{owners[name].id}])" for name in new)
        return Ending(SKIP, f"some of its cases fail through {places}")
    share = f"{tally.failed} of {tally.judged} cases"
    if known := [bug for bug in run.tested.known if bug.id in tally.hits]:
        return Ending(KNOWN, f"{share} hit {known_as(known)}")
    if owners:  # the time ran out while it was being reduced
        return Ending(SKIP, f"{share} fail: see [{next(iter(owners.values())).id}]")
    return Ending(FAIL, f"{share} failed, and were not reduced. Raise --difftest-max-time.")


def _account(tested: Tested, finding: Finding, seed: int) -> str:
    lines = finding_lines(finding, commands.replay(tested, finding))
    width = len(lines[-1]) - len(lines[-1].partition(":")[2].lstrip())
    more = {
        "on any machine": finding.reproduces in (ALWAYS, None)
        and commands.one_case(tested, finding.case, finding.required),
        "accept": finding.complete and commands.accept(tested, finding),
        **_exported(tested, finding),
        "seen with": f"{versions_line(finding.verdict.versions)}, --difftest-seed={seed}",
    }
    lines += [f"{label + ': ':{width}}{text}" for label, text in more.items() if text]
    return "\n  ".join([f"{finding.id}  {title(finding)}", *lines])


def _exported(tested: Tested, finding: Finding) -> dict[str, str]:
    if tested.export is None:
        return {}
    try:
        exported = export(finding, tested.export, tested.runner(), limits_of(tested.settings))
    except DifftestError as error:  # the finding matters more than its report
        return {"report": f"not written. {error}"}
    script, trial = commands.script(exported.folder), exported.trial
    if trial and not trial.same_failure:
        script += f"  # it does not fail in the same way: {trial.problem}"
    return {"report": os.path.relpath(exported.folder / "report.md"), "script": script}
