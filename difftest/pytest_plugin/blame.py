"""From one fuzzing run to each feature's outcome. A bug fails one test, and the others point to that."""

from __future__ import annotations

import os

from difftest.campaign.setup import limits_of
from difftest.errors import DifftestError
from difftest.finding import ALWAYS, Finding
from difftest.pytest_plugin import commands
from difftest.pytest_plugin.features import GENERAL, Feature
from difftest.pytest_plugin.fuzzing import Fuzzing
from difftest.pytest_plugin.outcome import FAIL, KNOWN, PASS, SKIP, Outcome
from difftest.pytest_plugin.replaying import known_as
from difftest.pytest_plugin.subject import Subject
from difftest.reporting.console import finding_lines
from difftest.reporting.export import export
from difftest.reporting.facts import title, versions_line


def outcomes_of(run: Fuzzing) -> dict[str, Outcome]:
    """By feature."""
    subject, total = run.subject, run.total
    new = [finding for finding in run.findings.values() if not finding.known]
    owners = {finding.id: _owner(run, finding) for finding in new}
    failures: dict[Feature, list[str]] = {feature: [] for feature in run.tallies}
    for finding in new:
        failures[owners[finding.id]].append(_account(subject, finding, run.seed))
    first, error = next(iter(run.tallies)), run.error
    if not (error or total.judged or new):
        error = f"No case of {subject.name} was judged: {total.why_none_judged}"
    if error:
        failures[first].append(error)
    known = len(run.findings) - len(new)
    summary = (
        f"{subject.name}: seed {run.seed}, {total.judged} cases judged, {total.failed} failed, "
        f"{total.reasons.total()} not judged; bugs: {len(new)} new, {known} known"
    )
    outcomes = {}
    for feature, texts in failures.items():
        if texts:
            outcome = Outcome(FAIL, "\n\n".join(texts))
        elif error:
            outcome = Outcome(SKIP, f"{subject.name} could not be tested: see [{first.id}]")
        else:
            outcome = _without_own_bug(run, feature, owners)
        outcomes[feature.id] = outcome._replace(summary=summary)
    return outcomes


def _owner(run: Fuzzing, finding: Finding) -> Feature:
    """The selected feature that the bug needs. Running that alone, as --lf does, replays the finding."""
    needed = {condition.axis for condition in finding.trigger or ()}
    having = [
        feature
        for feature in run.tallies
        if feature != GENERAL and run.subject.space.meets(finding.case, feature.conditions)
    ]
    having.sort(key=lambda feature: feature.conditions[0].axis not in needed)
    return having[0] if having else GENERAL if GENERAL in run.tallies else run.found_under[finding.id]


def _without_own_bug(run: Fuzzing, feature: Feature, owners: dict[str, Feature]) -> Outcome:
    tally = run.tallies[feature]
    if not tally.judged:
        return Outcome(SKIP, f"no case of {feature.id} was judged: {tally.why_none_judged}")
    if not tally.failed:
        return Outcome(PASS)
    if new := [name for name in owners if name in tally.hits]:
        places = ", ".join(f"bug {name} (see [{owners[name].id}])" for name in new)
        return Outcome(SKIP, f"some of its cases fail through {places}")
    share = f"{tally.failed} of {tally.judged} cases"
    if known := [bug for bug in run.subject.known if bug.id in tally.hits]:
        return Outcome(KNOWN, f"{share} hit {known_as(known)}")
    if owners:  # the time ran out while it was being reduced
        return Outcome(SKIP, f"{share} fail: see [{next(iter(owners.values())).id}]")
    return Outcome(FAIL, f"{share} failed, and were not reduced. Raise --difftest-max-time.")


def _account(subject: Subject, finding: Finding, seed: int) -> str:
    lines = finding_lines(finding, commands.replay(subject, finding))
    width = len(lines[-1]) - len(lines[-1].partition(":")[2].lstrip())
    more = {
        "on any machine": finding.reproduces in (ALWAYS, None)
        and commands.one_case(subject, finding.case, finding.required),
        "accept": finding.complete and commands.accept(subject, finding),
        **_exported(subject, finding),
        "seen with": f"{versions_line(finding.verdict.versions)}, --difftest-seed={seed}",
    }
    lines += [f"{label + ': ':{width}}{text}" for label, text in more.items() if text]
    return "\n  ".join([f"{finding.id}  {title(finding)}", *lines])


def _exported(subject: Subject, finding: Finding) -> dict[str, str]:
    if subject.export is None:
        return {}
    try:
        exported = export(finding, subject.export, subject.runner(), limits_of(subject.settings))
    except DifftestError as error:  # the finding matters more than its report
        return {"report": f"not written. {error}"}
    script, trial = commands.script(exported.folder), exported.trial
    if trial and not trial.same_failure:
        script += f"  # it does not fail in the same way: {trial.problem}"
    return {"report": os.path.relpath(exported.folder / "report.md"), "script": script}
