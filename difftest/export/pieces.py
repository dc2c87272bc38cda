"""The report of a finding that needs a piece of a user's model. Private numbers go in only if asked for."""

from __future__ import annotations

import dataclasses
import os
import shlex
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from difftest import __version__
from difftest.backends.catalogue import listing_of
from difftest.campaign.blame import blame_of, owner_at_fault
from difftest.campaign.pieces import (
    CALLS_FILE,
    FILE_NAMES,
    NUMBERS_FLAG,
    files_of,
    is_here,
    is_public,
    is_screened,
    own_case,
    piece_verdict,
    read_graph,
)
from difftest.campaign.recheck import as_found, recheck
from difftest.case.conditions import phrase
from difftest.case.sources import ONNX, PYTORCH
from difftest.export import machine
from difftest.export.folder import folder_of
from difftest.export.markdown import escaped, fenced
from difftest.export.scripts import from_onnx
from difftest.export.scripts.candidates import with_exact_numbers
from difftest.export.scripts.program import DATA_FILE, Brief, literal
from difftest.export.scripts.wrapping import Script, signature, wrapped
from difftest.export.trial_run import run_script
from difftest.export.words import Words, with_article
from difftest.files import write_bytes, write_json, write_text
from difftest.findings.baseline import BUG
from difftest.findings.facts import replay_command, title, versions_line
from difftest.findings.finding import Finding, Piece
from difftest.findings.privacy import withheld
from difftest.judging.signs import signs_of
from difftest.judging.whole import largest_of
from difftest.judging.wording import evidence, listed
from difftest.modelfiles.sample import Sample
from difftest.runtime.runner import Runner
from difftest.runtime.scratch import private_scratch
from difftest.runtime.target import Limits

_MOST_SHOWN_BYTES = 1000  # of a graph that the report also spells out


@dataclasses.dataclass(frozen=True)
class PieceReport:
    finding: Finding
    folder: Path
    withholds: bool  # the piece, which is private
    verified: bool

    @property
    def title(self) -> str:
        return title(self.finding).replace(", with your numbers", ", with trained numbers")

    @property
    def summary(self) -> dict[str, object]:
        return {"title": self.title, "label": BUG, "verified": self.verified}


def export_piece(
    finding: Finding, piece: Piece, out: Path, runner: Runner | None, limits: Limits, include_numbers: bool
) -> PieceReport:
    folder, own = folder_of(finding, out), Path(piece.folder)
    finding = dataclasses.replace(finding, blame=blame_of(finding, None))
    # Exporting a report again must not delete what may be the only copy.
    includes = is_here(piece) and (include_numbers or is_public(piece) or own.resolve() == folder.resolve())
    files = {name: (own / name).read_bytes() for name in files_of(piece)} if includes else {}
    verified = bool(includes and runner and recheck(finding, runner).shows)
    if not is_screened(piece):
        finding = _unscreened(finding, piece, includes)
        piece = finding.piece or piece
    elif verified and runner and include_numbers and piece.private:
        # The message may quote only what is attached anyway.
        verdict = piece_verdict(finding, piece, as_found(finding, runner)).whole
        finding = dataclasses.replace(finding, verdict=verdict) if verdict.failed else finding
    alone = _standing_alone(finding, piece, runner, limits, files) if verified and runner else iter(())
    script = next(alone, None) or _replaying(finding, folder)
    report = PieceReport(finding, folder, not includes, verified)
    write_text(folder / "repro.py", script.source)
    for name in {DATA_FILE, *FILE_NAMES}:
        (folder / name).unlink(missing_ok=True)
    for name, content in {**files, **script.files}.items():
        write_bytes(folder / name, content)
    write_json(folder / "finding.json", {**finding.to_dict(), "report": report.summary})
    write_text(folder / "report.md", _text(report, piece, script, [*files, *script.files]))
    return report


def _unscreened(finding: Finding, piece: Piece, includes: bool) -> Finding:
    """An earlier release may have left the user's names in its words, and their weights in its files."""
    piece = dataclasses.replace(piece, private=piece.private or "whatever is left of your model")
    if includes:
        return dataclasses.replace(finding, piece=piece)
    verdict = withheld(finding.verdict, Sample(piece.source, "", finding.verdict.outputs))
    return dataclasses.replace(
        finding,
        verdict=verdict,
        pattern=dataclasses.replace(finding.pattern, signs=signs_of(verdict), message=""),
        piece=dataclasses.replace(piece, graph="a part of a model"),
    )


def _standing_alone(
    finding: Finding, piece: Piece, runner: Runner, limits: Limits, files: dict[str, bytes]
) -> Iterator[Script]:
    """Those that need no difftest, and fail as the finding does."""
    if piece.graph:
        scripts = _on_a_runtime(finding, piece, runner, limits)
    else:
        scripts = with_exact_numbers(
            finding, runner.target.spec, runner.declaration, limits, own_case(finding, piece)
        )
    for script in scripts:
        with private_scratch() as scratch:
            for name, content in {**files, **script.files, "repro.py": script.source.encode()}.items():
                Path(scratch, name).write_bytes(content)
            if run_script(
                Path(scratch, "repro.py"), finding, runner.target, limits, [], scratch
            ).same_failure:
                yield script


def _on_a_runtime(finding: Finding, piece: Piece, runner: Runner, limits: Limits) -> Iterator[Script]:
    sample, truth = read_graph(finding, piece)
    verdict, runtime = finding.verdict, from_onnx.RUNTIMES.get(runner.target.spec)
    if (
        not runtime
        or piece.source != ONNX
        or sample.carry
        or "" in (one.output for one in verdict.mismatches)
    ):
        return
    last = min(len(verdict.calls), len(sample.calls)) - 1
    brief = Brief(finding.case, verdict, runner.declaration, True, {})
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
    program = from_onnx.from_files(runtime, brief, [f'data = np.load("{CALLS_FILE}")'], feeds)
    texts = signature(verdict) if verdict.fault else ["Not equal to tolerance"]
    yield wrapped(finding, program, [], assertions, texts, limits, ["os.chdir(Path(__file__).parent)"])


def _replaying(finding: Finding, folder: Path) -> Script:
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
        {},
        "",
        "",
    )


def _graph_text(path: Path) -> list[str]:
    if not (path.is_file() and path.stat().st_size <= _MOST_SHOWN_BYTES and find_spec("onnx")):
        return []
    import onnx

    return [fenced(onnx.printer.to_text(onnx.load_model_from_string(path.read_bytes())))]


def _text(report: PieceReport, piece: Piece, script: Script, attached: list[str]) -> str:
    finding, owner = report.finding, owner_at_fault(report.finding)
    project = f"[{owner.project.name}]({owner.project.tracker})" if owner else escaped(finding.backend)
    words = Words(finding, piece.source)
    if piece.graph:
        summary = f"No recurrent layer shows this by itself. The smallest failing subgraph is: {piece.graph}."
    else:
        summary = (
            f"The smallest model that fails is {with_article(words.layer())} ({words.shape(finding.case)})."
        )
        summary += f" Its case is {finding.case.to_json()}."
        summary += f" It happens when {phrase(finding.trigger)}." if finding.trigger else ""
    private = piece.private.replace("your", "the trained model's")
    if report.withholds:
        numbers = (
            f"**It needs {escaped(private or 'files')}, which this report leaves out, so the script cannot "
            f"run yet.** Their owner can add them with `difftest export {NUMBERS_FLAG}`."
        )
    else:
        numbers = escaped(f"It needs {private}." if private else "Its numbers are generated.")
        numbers += f" Attached: {listed([f'`{name}`' for name in dict.fromkeys(attached)])}."
        numbers += " The module's code is not attached." * bool(piece.graph and piece.source == PYTORCH)
        numbers += " **This script was not seen to fail when the report was made.**" * (not report.verified)
    truth = (
        "a trusted run of the same model" if piece.graph else "a float64 implementation of the same equations"
    )
    sections = [
        f"# {escaped(report.title)}",
        f"> **Bug**, for {project}.",
        f"{escaped(summary)} {numbers}",
        *_graph_text(report.folder / from_onnx.GRAPH_FILE),
        "### To reproduce",
        fenced(script.block, "python"),
        "### Result",
        fenced(machine.without_folders("\n".join(evidence(finding.verdict)))),
        *[f"The outputs should match {truth}, up to rounding."] * (not finding.verdict.fault),
        "### Environment",
        f"- {escaped(versions_line(finding.verdict.versions))}\n"
        f"- {escaped(machine.system())}, on {escaped(machine.processor())}",
        f"Found by differential testing with difftest {__version__}, as finding {escaped(finding.id)}.",
    ]
    return "\n\n".join(sections) + "\n"
