"""The end of a run in the terminal."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Mapping

from difftest.campaign.result import BackendResult, RunResult
from difftest.case.conditions import phrase
from difftest.findings.facts import facts, title
from difftest.findings.finding import NEW, Finding
from difftest.judging.verdict import FAILED, PASSED, STATUSES
from difftest.reporting.console import Flags, Terminal
from difftest.reporting.tally import notes_on, tally


def _pairs_judged(result: BackendResult) -> str:
    counts = result.coverage.get("pair_counts")
    total = sum(counts.values()) if counts else 0
    return f"{100 * (counts[PASSED] + counts[FAILED]) // total}%" if counts and total else "-"


def show_result(
    terminal: Terminal, result: RunResult, flags: Flags, record_commands: Mapping[str, str]
) -> None:
    """`record_commands` has the one that records the outcomes, for each backend that should have a record."""
    found = Counter(finding.backend for finding in result.findings)
    rows = [
        (
            name,
            backend.cases,
            *(backend.counts[status] for status in STATUSES),
            found[name],
            _pairs_judged(backend),
        )
        for name, backend in result.backends.items()
    ]
    numbers = ("cases", *STATUSES, "findings", "pairs judged")
    terminal.say()
    terminal.console.print(terminal.table(("backend", *numbers), rows, numbers))
    known = [finding for finding in result.findings if finding.known]
    _show_silent_first(terminal, [one for one in result.findings if not one.known], flags)
    if known or result.fixed or result.unsettled:
        terminal.say()
    for finding in known:
        terminal.say(f"known  {finding.id}  {title(finding)}", "yellow")
        for region in finding.excuses:
            terminal.say(f"       It excuses any failure when {phrase(region)}.", "yellow")
    for finding in result.fixed:
        what = title(finding) if finding.verdict.failed else finding.backend
        changes = dict(facts(finding)).get("changed since")
        hint = " `difftest baseline prune` removes it from the baseline." if finding.known else ""
        terminal.say(f"fixed  {finding.id}  {what}{f' ({changes})' if changes else ''}.{hint}", "green")
    for finding, reason, _ in result.unsettled:
        terminal.say(f"not rechecked  {finding.id}  {finding.backend}: {reason}.", "yellow")
    for name, backend in result.backends.items():
        if lines := notes_on(name, backend, record_commands.get(name)):
            terminal.say("\n" + "\n".join(lines), "yellow")
        if backend.cut_short:
            terminal.say(
                f"\n{name}: {backend.cut_short} of the inconclusive cases had not finished at the end.", "dim"
            )
        if backend.skipped:
            terminal.say(f"\n{name} was left out. {backend.skipped}", "dim")
    _show_totals(terminal, result, flags)


def _show_silent_first(terminal: Terminal, findings: list[Finding], flags: Flags) -> None:
    """A user would have noticed the others."""
    silent = [finding for finding in findings if not finding.verdict.fault]
    loud = [finding for finding in findings if finding.verdict.fault]
    for heading, group in (("Wrong results without an error", silent), ("Errors, crashes and hangs", loud)):
        if silent and group:
            terminal.say(f"\n{heading}", "bold")
        for finding in sorted(group, key=lambda finding: finding.status != NEW):
            terminal.show_finding(finding, flags)


def _show_totals(terminal: Terminal, result: RunResult, flags: Flags) -> None:
    count = sum(not finding.known for finding in result.findings)
    terminal.say()
    if count:
        terminal.say(
            f"`{shlex.join(['difftest', 'export', *flags.state])}` writes a report and a script for each."
        )
    found = f"{count or 'No'} finding{'s' if count != 1 else ''}"
    found += " outside the baseline" if count < len(result.findings) else ""
    sentences = ["Interrupted"] * result.interrupted + [f"{found} in {tally(result.backends.values())}"]
    if unsettled := len(result.unsettled):
        sentences.append(f"{unsettled} open finding{' was' if unsettled == 1 else 's were'} not rechecked")
    terminal.say(". ".join([*sentences, f"{result.seconds:.0f} s, seed {result.seed}."]), "bold")
