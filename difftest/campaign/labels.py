"""Note on a finding how it was run, so that it can be run in the same way again."""

from __future__ import annotations

import dataclasses

from difftest.findings.blame import evident_blame
from difftest.findings.finding import Finding
from difftest.runtime.launches import environment_flags, project_paths
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits


def labelled(finding: Finding, runner: Runner, require: tuple[str, ...]) -> Finding:
    kind, fault, limits = finding.verdict.kind, finding.verdict.fault, runner.limits
    flags = environment_flags(runner.target)
    if kind in ("timeout", "flood") and (timeout := limits.timeout or finding.timeout):
        flags += ["--timeout", f"{timeout:g}"]
    if kind == "memory" and limits.memory != Limits.memory:
        flags += ["--max-memory", f"{limits.memory / 2**20:g}MB"]
    declared = runner.declaration.space
    forced = not declared.admits(finding.case) or (fault is not None and fault.exception == "Unsupported")
    finding = dataclasses.replace(
        finding,
        adapter=runner.target.spec,
        flags=tuple(flags),
        import_paths=project_paths(runner.target),
        options=declared.option_defaults,
        required=(finding.required or require) if forced else (),
        note=runner.target.environment.note,
        padding=runner.declaration.padding,
    )
    return dataclasses.replace(finding, blame=evident_blame(finding))  # which goes by the adapter
