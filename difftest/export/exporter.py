"""From findings to reports: run each again, blame a stage, find a script, and test the trigger."""

from __future__ import annotations

import dataclasses
import functools
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import difftest
from difftest.backends.adapter import Model
from difftest.backends.specs import command_in, split_via
from difftest.campaign.recheck import as_found, recheck
from difftest.case.sources import ONNX
from difftest.export import attachments
from difftest.export.blame import blame_of
from difftest.export.causes import Cause
from difftest.export.exported_graphs import ExportedGraphs
from difftest.export.first_failing import history_of
from difftest.export.folder import folder_of, write_finding, write_report, write_script
from difftest.export.harm import showing_harm
from difftest.export.machine import without_folders
from difftest.export.newest import Newest, blame_after, try_newest
from difftest.export.reach import NOT_TRIED, Reach, evident_reach, reach_of
from difftest.export.report import Report
from difftest.export.script_run import ScriptRun, run_script
from difftest.export.scripts.candidates import Candidate, candidates, surest
from difftest.export.scripts.importing import importing_script
from difftest.export.scripts.of_command import command_script
from difftest.export.scripts.wrapping import Script
from difftest.export.stated_rule import stated_rule
from difftest.export.trigger_check import MOST_SECONDS, OutOfTime, TriggerTester, can_be_tried
from difftest.export.warning import warning_about
from difftest.export.workaround import workaround_for
from difftest.findings.entry import BUG
from difftest.findings.facts import is_unusual
from difftest.findings.finding import ALWAYS, FLAKY, Finding
from difftest.findings.known import KnownBugs
from difftest.runtime.environments.cache import Notify, cache_dir
from difftest.runtime.generator import Generator
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.scratch import private_scratch
from difftest.runtime.target import Limits, Target
from difftest.triage.moves import ways_out


def examined(finding: Finding, runner: Runner | None) -> Finding:
    """With its blame; and with today's verdict, if it still fails as it did."""
    if finding.attachment:  # its case alone passes, and what it prints may be private
        runner = None
    if runner and finding.reproduces != FLAKY and not finding.is_costly:
        result = recheck(finding, runner)
        finding, runner = (result.finding, runner) if result.shows else (finding, None)
        if runner and not finding.nearest_passing and finding.reproduces == ALWAYS:
            finding = _with_nearest_passing(finding, as_found(finding, runner))
    verdict = dataclasses.replace(finding.verdict, log=without_folders(finding.verdict.log))
    return dataclasses.replace(finding, verdict=verdict, blame=blame_of(finding, runner))


def _with_nearest_passing(finding: Finding, subject: Runner) -> Finding:
    """A baseline keeps none. It is the control for the blame, the script and the warnings."""
    needs = [one for one in finding.trigger or () if is_unusual(one, finding)]
    undone = ways_out(finding.case, needs, subject.space, subject.admits)
    passing = (case for case in undone if subject.fresh_verdict([case]).passed)
    return dataclasses.replace(finding, nearest_passing=next(passing, None))


@dataclasses.dataclass(frozen=True)
class Exporter:
    out: Path
    limits: Limits
    known: Sequence[Finding]  # on any backend
    graphs: ExportedGraphs
    notify: Notify = print  # is told of installs
    newest: bool = False
    bisects: bool = False
    trigger_seconds: float | None = None
    include_numbers: bool = False

    def export(self, cause: Cause, runner: Runner | None) -> tuple[Path, Report]:
        """Without a started `runner`, which only a user's own backend may lack, nothing is tried."""
        folder = folder_of(cause.lead, self.out)
        lead, files = attachments.disclosed(cause.lead, folder, runner, self.include_numbers)
        cause = dataclasses.replace(cause, findings=(lead, *cause.findings[1:]))
        if runner and (files or not lead.attachment):
            report = self._tried(cause, files, folder, runner)
        elif lead.attachment:
            report = Report(cause, lead, attachments.replaying_script(lead, files, folder))
        else:
            script = _of_a_command(lead, lead.adapter, None, folder, self.limits)
            report = Report(cause, lead, script or importing_script(lead, lead.adapter, folder, self.limits))
        write_report(report, folder)
        return folder, report

    def _tried(self, cause: Cause, files: dict[str, bytes], folder: Path, runner: Runner) -> Report:
        lead, subject, during = cause.lead, as_found(cause.lead, runner), runner.activity.during
        others = KnownBugs(
            {one.id: one for one in self.known if one.backend == runner.name}, runner.declaration
        )
        others = others.without(*(one.id for one in cause.findings))
        with during("trying scripts"):
            shown = showing_harm(lead, subject, others)
            report = Report(cause, shown, *_tried_script(shown, files, folder, runner, self.limits))
        if not report.verified:
            return report
        if can_be_tried(lead):
            report = self._with_tested_triggers(report, runner, others)
        with during("finding who would meet it"):
            reach = evident_reach(cause.findings) or self._reach(report.cause, subject, others)
        workaround = workaround_for(report.cause.lead, runner)
        report = dataclasses.replace(
            report,
            warning=warning_about(shown, subject, "" if report.script.imports_difftest else report.output),
            reach=reach,
            workaround=workaround,
        )

        def run(target: Target) -> ScriptRun:
            return _run(report.script, shown, folder, target, self.limits)

        if self.newest and not report.script.replays:
            with during("trying the newest release"):
                report = _with_newest(report, try_newest(lead, runner.target, run, self.notify))
        # What damages memory may pass on any release by luck.
        if self.bisects and report.label == BUG and not (report.script.replays or lead.damages_memory):
            with during("trying older releases"):
                report = dataclasses.replace(
                    report, history=history_of(lead, runner.target, run, self.notify)
                )
        return report

    def _with_tested_triggers(self, report: Report, runner: Runner, others: KnownBugs) -> Report:
        cause = report.cause
        own = [one for one in cause.findings if one.backend == runner.name and can_be_tried(one)]
        with runner.activity.during("testing the trigger"), Generator() as generator:
            tester = TriggerTester(own, others, runner, generator, 0, self.trigger_seconds or MOST_SECONDS)
            try:
                check = tester.corrected()
            except OutOfTime:
                check, report = None, dataclasses.replace(report, ran_out_of_time=True)
            if not check:  # what was fitted on the way may describe only the samples
                tester.ways = own
            rule = stated_rule(tester, check, as_found(cause.lead, runner))
        fitted = {way.id: way for way in tester.ways}
        cause = dataclasses.replace(cause, findings=tuple(fitted.get(one.id, one) for one in cause.findings))
        return dataclasses.replace(report, cause=cause, triggers=check, rule=rule)

    def _reach(self, cause: Cause, subject: Runner, others: KnownBugs) -> Reach:
        own = [one for one in cause.findings if one.backend == subject.name and one.firm]
        return reach_of(own, subject, others, self.graphs) if own else NOT_TRIED


def _with_newest(report: Report, newest: Newest) -> Report:
    lead, *joined = report.cause.findings
    lead = dataclasses.replace(lead, blame=blame_after(newest, lead))
    cause = dataclasses.replace(report.cause, findings=(lead, *joined))
    return dataclasses.replace(report, cause=cause, newest=newest)


def _tried_script(
    finding: Finding, files: dict[str, bytes], folder: Path, runner: Runner, limits: Limits
) -> tuple[Script, ScriptRun]:
    target = runner.target

    def run(script: Script) -> ScriptRun:
        return _run(script, finding, folder, target, limits)

    if (own := _of_a_command(finding, target.spec, runner, folder, limits)) and (
        ran := run(own)
    ).same_failure:
        return own, ran
    for script, control in _standing_alone(finding, runner, limits):
        script = dataclasses.replace(script, files=files | script.files)
        with ThreadPoolExecutor(runner.pool.workers) as threads:  # each imports the converter anew
            ran, *controls = threads.map(run, filter(None, (script, control)))
        if ran.same_failure and not any(one.status for one in controls):
            return script, ran
    if finding.attachment:
        script = attachments.replaying_script(finding, files, folder)
        write_finding([finding], {}, folder)  # which it reads
        return script, run(script)
    checkouts = [path for path in target.environment.overlays if not Path(path).is_relative_to(cache_dir())]
    script = importing_script(
        finding, target.spec, folder, limits, [*checkouts, *target.paths], runner.declaration.source
    )
    if (ran := run(script)).same_failure or not (alone := surest(finding, runner.declaration, limits)):
        return script, ran
    return alone, run(alone)


def _of_a_command(
    finding: Finding, spec: str, runner: Runner | None, folder: Path, limits: Limits
) -> Script | None:
    if finding.attachment or not (command := command_in(spec)):
        return None
    if not split_via(spec)[1]:
        graph = Model(finding.case, source=ONNX).onnx.SerializeToString()
        return command_script(finding, command, folder, limits, ONNX, graph)
    if runner and (graph := _graph_of(finding, runner, limits)):
        return command_script(finding, command, folder, limits, runner.declaration.source, graph)
    return None


def _graph_of(finding: Finding, runner: Runner, limits: Limits) -> bytes | None:
    """The first that the route makes of the finding's case."""
    with tempfile.TemporaryDirectory() as kept, Pool(1, limits) as pool:
        Runner(pool, dataclasses.replace(runner.target, keep=kept)).start().verdict(finding.case)
        return next((path.read_bytes() for path in sorted(Path(kept).glob("*.onnx"))), None)


def _standing_alone(finding: Finding, runner: Runner, limits: Limits) -> Iterator[Candidate]:
    if finding.attachment:
        return (
            Candidate(script, None)
            for script in attachments.scripts(finding, finding.attachment, runner, limits)
        )
    graph = functools.partial(_graph_of, finding, runner, limits)
    return candidates(finding, runner.target.spec, runner.declaration, limits, graph)


def _run(script: Script, finding: Finding, folder: Path, target: Target, limits: Limits) -> ScriptRun:
    """One that needs difftest or a command finds it from the report's folder. Any other must run anywhere."""
    with private_scratch() if finding.attachment else tempfile.TemporaryDirectory() as temporary:
        place = scratch = Path(temporary)
        paths = []
        if script.imports_difftest:
            # A side environment gets difftest, and nothing else of this one.
            Path(scratch, "difftest").symlink_to(Path(difftest.__file__).parent)
            place, paths = folder, [str(scratch)]
        elif script.shell_line:
            place = folder
        elif script.replays:  # the command starts the backend's environment itself
            place, target = folder, Target(target.spec)
        write_script(script, place)
        ran = run_script(
            place.resolve() / "repro.py",
            finding,
            target,
            limits,
            paths,
            scratch if finding.attachment else None,
        )
    output = without_folders(ran.output, str(place.resolve()), str(scratch), *target.environment.overlays)
    if script.replays or script.shell_line:  # these tell their own failure from others
        has_judged = (": still fails" if script.replays else "Traceback (") in output
        ran = dataclasses.replace(ran, same_failure=ran.status == 1 and has_judged)
    return dataclasses.replace(ran, output=output)
