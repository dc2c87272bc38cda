"""What `difftest fix` says, in the terminal and as JSON."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from difftest.findings.documents import document_of
from difftest.findings.facts import versions_line
from difftest.judging.wording import symptom
from difftest.network.rewrites import WORKAROUNDS
from difftest.reporting.console import Terminal
from difftest.reporting.model_coverage import reach_document, reach_lines, shapes_in_words
from difftest.reporting.models import largest_difference

if TYPE_CHECKING:
    from difftest.usermodel.fix_result import FixResult


def fix_document(result: FixResult, out: Path) -> dict[str, Any]:
    fixing, cure = result.fixing, result.cure
    return {
        "backend": result.backend,
        "against": fixing.original.trusted.name,
        "status": "fixed" if cure else "needless" if result.is_needless else "no cure",
        "before": document_of(result.before.verdict),
        "out": str(out) if cure else None,
        "rewrites": cure.names if cure else [],
        "narrowed": fixing.narrowing.flags,
        "would_help": result.would_help and result.would_help.flags,
        "difference": result.after and result.after.difference,
        "nodes": cure and dict(zip(("before", "after"), result.node_counts, strict=True)),
        "seconds": result.timing and result.timing._asdict(),
        "covered": reach_document(fixing.workloads, (result.after or result.before).trial.original.branches),
    }


def show_fix(terminal: Terminal, result: FixResult, out: Path) -> None:
    fixing, before = result.fixing, result.before
    covered = reach_lines(fixing.workloads, (result.after or result.before).trial.original.branches)
    if result.is_needless:
        terminal.say(f"{result.backend} gets this model right, so nothing was written.", "green")
        lines = covered
    else:
        if not before.verdict.passed:
            terminal.say(f"{result.backend}: {_what_is_wrong(result)}")
        if result.cure:
            terminal.say(f"Wrote {out}, which {result.backend} gets right.", "green")
            lines = [*_changes(result), *covered]
        else:
            terminal.say(
                f"No cure was found, so nothing was written. Rewritten graphs tried: {fixing.tried}.",
                "bold red",
            )
            lines = [_advice(result)]
    for line in lines:
        terminal.say(f"  {line}")
    terminal.say(f"  versions: {versions_line((result.after or before).verdict.versions)}", "dim")


def _what_is_wrong(result: FixResult) -> str:
    verdict = result.before.verdict
    if not verdict.failed:
        return f"{verdict.status}: {verdict.reason}"
    if verdict.fault and verdict.fault.stage == "convert":
        return f"failed: {symptom(verdict)}"
    size = (
        f", by up to {result.before.difference:.2g}"
        if verdict.kind == "value" and result.before.difference
        else ""
    )
    return f"failed: {symptom(verdict)}{size}, with {shapes_in_words(result.before.failing_call)}"


def _changes(result: FixResult) -> list[str]:
    assert result.cure and result.after
    fixing, flags = result.fixing, result.fixing.narrowing.flags
    lines = [f"narrowed, as asked: {shlex.join(flags)}"] if flags else []
    lines += [f"changed: {WORKAROUNDS[name].words} ({name})" for name in result.cure.names]
    if result.opsets[0] != result.opsets[1]:
        lines.append("changed: opset {} to {}, which the new nodes need".format(*result.opsets))
    cost = "cost: {} nodes, now {}".format(*result.node_counts)
    if timing := result.timing:
        cost += f"; a call on {timing.backend} took {_time(timing.before)}, now {_time(timing.after)}"
        cost += f" ({timing.after / timing.before:.1f}x)"
    against = f"verified against the original on {fixing.original.trusted.name}"
    difference = largest_difference(result.after) if result.after.difference else "0"
    return [*lines, cost, f"{against}: the largest difference is {difference}"]


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _advice(result: FixResult) -> str:
    if result.ran_out_of_time:
        return "The time ran out before all were tried. Give it more with --max-time."
    if result.would_help:
        return (
            f"There is one if the model may take less: {shlex.join(result.would_help.flags)}. "
            "Add those flags, with the values that you need."
        )
    return "`difftest compare` names the part that goes wrong, and `difftest shrink` reduces it for a report."
