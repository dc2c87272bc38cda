"""From findings to reports: run each again, blame a stage, find a script, and test the trigger."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import difftest
from difftest.campaign.blame import blame_of
from difftest.campaign.recheck import recheck
from difftest.campaign.trigger_trial import MOST_SECONDS, TriggerTester, TriggerTrial, can_be_tried
from difftest.export.causes import Cause
from difftest.export.folder import folder_of, write_report, write_script
from difftest.export.issue import Report
from difftest.export.machine import without_folders
from difftest.export.newest import UNTRIED, try_newest
from difftest.export.scripts.candidates import Candidate, candidates, surest
from difftest.export.scripts.importing import importing_script
from difftest.export.scripts.wrapping import Script
from difftest.export.trial_run import TrialRun, run_script
from difftest.findings.finding import FLAKY, Finding
from difftest.findings.known import KnownBugs
from difftest.runtime.environments.cache import Notify, cache_dir
from difftest.runtime.generator import Generator
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits, Target
from difftest.triage.explain import COSTLY_KINDS


def examined(finding: Finding, runner: Runner | None) -> Finding:
    """With its blame; and with today's verdict, if it still fails as it did."""
    if runner and finding.reproduces != FLAKY and finding.verdict.kind not in COSTLY_KINDS:
        result = recheck(finding, runner)
        finding, runner = (result.finding, runner) if result.shows else (finding, None)
    verdict = dataclasses.replace(finding.verdict, log=without_folders(finding.verdict.log))
    return dataclasses.replace(finding, verdict=verdict, blame=blame_of(finding, runner))


def export(
    cause: Cause,
    out: Path,
    runner: Runner | None,
    limits: Limits,
    others: Iterable[Finding],
    newest: Notify | None = None,
    trigger_seconds: float | None = None,
) -> tuple[Path, Report]:
    """Without a started `runner`, which only a user's own backend may lack, nothing is tried.

    `others` are all known findings. With `newest`, the newest release is tried, and that is told of installs.
    """
    lead, folder = cause.lead, folder_of(cause.lead, out)
    if runner is None:
        report = Report(cause, importing_script(lead, lead.adapter, folder, limits), None, None, UNTRIED)
        write_report(report, folder)
        return folder, report
    script, trial = _tried_script(lead, folder, runner, limits)
    tested = _tested_triggers(cause, runner, others, trigger_seconds) if trial.same_failure else None
    if tested:
        lead = dataclasses.replace(lead, pattern=dataclasses.replace(lead.pattern, triggers=tested.triggers))
        cause = dataclasses.replace(cause, findings=(lead, *cause.findings[1:]))
    status = UNTRIED
    if newest and trial.same_failure:
        status = try_newest(
            lead, runner.target, lambda target: _run(script, lead, folder, target, limits), newest
        )
    write_report(report := Report(cause, script, trial, tested, status), folder)
    return folder, report


def _tested_triggers(
    cause: Cause, runner: Runner, known: Iterable[Finding], seconds: float | None
) -> TriggerTrial | None:
    if not can_be_tried(cause.lead):
        return None
    own = [one for one in cause.findings if one.backend == runner.name and one.complete]
    others = KnownBugs({one.id: one for one in known if one.backend == runner.name}, runner.declaration)
    others = others.without(*(one.id for one in own))
    with Generator() as generator:
        return TriggerTester(own, others, runner, generator, 0, seconds or MOST_SECONDS).corrected()


def _tried_script(finding: Finding, folder: Path, runner: Runner, limits: Limits) -> tuple[Script, TrialRun]:
    target = runner.target

    def run(script: Script) -> TrialRun:
        return _run(script, finding, folder, target, limits)

    for script, control in _standing_alone(finding, runner, limits):
        if (trial := run(script)).same_failure and not (control and run(control).status):
            return script, trial
    checkouts = [path for path in target.environment.overlays if not Path(path).is_relative_to(cache_dir())]
    script = importing_script(
        finding, target.spec, folder, limits, [*checkouts, *target.paths], runner.declaration.source
    )
    if (trial := run(script)).same_failure or not (alone := surest(finding, runner.declaration, limits)):
        return script, trial
    return alone, run(alone)


def _standing_alone(finding: Finding, runner: Runner, limits: Limits) -> Iterator[Candidate]:
    def graph() -> bytes | None:
        with tempfile.TemporaryDirectory() as kept, Pool(1, limits) as pool:
            Runner(pool, dataclasses.replace(runner.target, keep=kept)).start().verdict(finding.case)
            return next((path.read_bytes() for path in sorted(Path(kept).glob("*.onnx"))), None)

    return candidates(finding, runner.target.spec, runner.declaration, limits, graph)


def _run(script: Script, finding: Finding, folder: Path, target: Target, limits: Limits) -> TrialRun:
    """One that imports the adapter finds it from the report's folder. Any other must run anywhere."""
    with tempfile.TemporaryDirectory() as scratch:
        place, paths = Path(scratch), []
        if script.imports_difftest:
            # A side environment gets difftest, and nothing else of this one.
            Path(scratch, "difftest").symlink_to(Path(difftest.__file__).parent)
            place, paths = folder, [scratch]
        write_script(script, place)
        trial = run_script(place.resolve() / "repro.py", finding, target, limits, paths)
    output = without_folders(trial.output, str(place.resolve()), scratch, *target.environment.overlays)
    return dataclasses.replace(trial, output=output)
