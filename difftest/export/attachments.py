"""What a report takes of a finding's attachment, and the scripts that read it."""

from __future__ import annotations

import dataclasses
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from difftest.backends.catalogue import listing_of, starting_from
from difftest.campaign.recheck import as_found
from difftest.case.sources import ONNX, PYTORCH
from difftest.export.scripts import from_onnx
from difftest.export.scripts.candidates import with_exact_numbers
from difftest.export.scripts.program import Brief, literal
from difftest.export.scripts.route import route_of
from difftest.export.scripts.wrapping import Script, signature, wrapped
from difftest.findings.facts import replay_command
from difftest.findings.finding import Attachment, Finding
from difftest.findings.privacy import withheld
from difftest.judging.symptoms import symptoms_in
from difftest.judging.whole import largest_of
from difftest.modelfiles.sample import Sample
from difftest.runtime.attachments import (
    CALLS_FILE,
    attachment_verdict,
    files_of,
    is_here,
    is_public,
    is_screened,
    own_case,
    read_graph,
)
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits


def disclosed(
    finding: Finding, folder: Path, runner: Runner | None, include_numbers: bool
) -> tuple[Finding, dict[str, bytes]]:
    """The finding as its report may tell it, and its files. Private ones go in only if asked for."""
    if not (attachment := finding.attachment):
        return finding, {}
    own = Path(attachment.folder)
    # Exporting a report again must not delete what may be the only copy.
    may_include = include_numbers or is_public(attachment) or own.resolve() == folder.resolve()
    names = files_of(attachment) if may_include and is_here(attachment) else []
    if not is_screened(attachment):
        finding = _unscreened(finding, attachment, bool(names))
    elif names and runner and include_numbers and attachment.private:
        # The message may quote only what is attached anyway.
        verdict = attachment_verdict(finding, attachment, as_found(finding, runner)).whole
        if verdict.kind == finding.verdict.kind:
            finding = dataclasses.replace(finding, verdict=dataclasses.replace(verdict, log=""))
    return finding, {name: (own / name).read_bytes() for name in names}


def _unscreened(finding: Finding, attachment: Attachment, includes: bool) -> Finding:
    """An earlier release may have left the user's names in its words, and their weights in its files."""
    private = attachment.private or "whatever is left of your model"
    attachment = dataclasses.replace(attachment, private=private)
    if includes:
        return dataclasses.replace(finding, attachment=attachment)
    verdict = withheld(finding.verdict, Sample(attachment.source, "", finding.verdict.outputs))
    return dataclasses.replace(
        finding,
        verdict=verdict,
        signature=dataclasses.replace(finding.signature, symptoms=symptoms_in(verdict), message=""),
        attachment=dataclasses.replace(attachment, graph="a part of a model"),
    )


def scripts(finding: Finding, attachment: Attachment, runner: Runner, limits: Limits) -> Iterator[Script]:
    """Those that need no difftest."""
    if attachment.graph:
        return _on_a_runtime(finding, attachment, runner, limits)
    case = own_case(finding, attachment)
    return with_exact_numbers(finding, runner.target.spec, runner.declaration, limits, case)


def _on_a_runtime(
    finding: Finding, attachment: Attachment, runner: Runner, limits: Limits
) -> Iterator[Script]:
    sample, truth = read_graph(finding, attachment)
    verdict, spec = finding.verdict, runner.target.spec
    if (
        spec not in starting_from(ONNX)
        or attachment.source != ONNX
        or sample.carry
        or "" in (one.output for one in verdict.mismatches)
    ):
        return
    last = min(len(verdict.calls), len(sample.calls)) - 1
    brief = Brief(finding.case, verdict, runner.declaration, True, {})
    brief.example = sample.calls[0]
    if not (route := route_of(spec, brief, brief.options)):
        return
    feeds = (
        {name: f"data[{literal(f'inputs/{call}/{name}')}]" for name in sample.calls[0]}
        for call in range(last + 1)
    )
    expected = {name: f"data[{literal(f'expected/{last}/{name}')}]" for name in verdict.outputs}
    tolerances = {one.output: one.tolerance for one in verdict.mismatches}
    assertions = [
        f"np.testing.assert_allclose(actual[{place}], {expected[name]}, rtol={truth.relative:g}, "
        f"atol={tolerances[name] or largest_of(truth.tolerance(last, place)):.1e})"
        for place, name in enumerate(truth.names)
        if name in expected
    ]
    program = from_onnx.from_files(route, brief, [f'data = np.load("{CALLS_FILE}")'], feeds)
    texts = signature(verdict) if verdict.fault else ["Not equal to tolerance"]
    yield wrapped(finding, program, [], assertions, texts, limits, ["os.chdir(Path(__file__).parent)"])


def replaying_script(finding: Finding, files: dict[str, bytes], folder: Path) -> Script:
    _, command, _, *flags = shlex.split(replay_command(finding, "."))
    project = "." if listing_of(finding.adapter) else os.path.relpath(Path.cwd(), folder.resolve())
    lines = [
        "import subprocess, sys",
        "from pathlib import Path",
        "",
        "here = Path(__file__).resolve().parent",
        f'command = [sys.executable, "-m", "difftest", "{command}", str(here), *{literal(flags)}]',
        f"sys.exit(subprocess.call(command, cwd=here / {literal(project)}))",
    ]
    source = "\n".join(lines) + "\n"
    return Script(
        f"# Exits 1 while the bug is there, 0 once it is fixed, and 2 if it cannot run.\n{source}",
        source,
        files,
        finding.attachment.source if finding.attachment else PYTORCH,
        "a float64 implementation of the same equations",
        replays=True,
    )
