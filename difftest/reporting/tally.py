"""What was judged and what was not, in the same words for the terminal and for pytest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from difftest.campaign.result import BackendResult
from difftest.findings.outcome import Change
from difftest.judging.verdict import FAILED, INCONCLUSIVE, PASSED, UNSUPPORTED


def tally(results: Iterable[BackendResult]) -> str:
    whole, unreached = BackendResult(), 0
    for result in results:
        whole.add(BackendResult(result.counts, hidden=result.hidden))
        unreached += (result.recorded or {}).get("not reached", 0)
    counts = whole.counts
    return (
        f"{whole.judged} judged case{'s' if whole.judged != 1 else ''}: {counts[PASSED]} passed, "
        f"{counts[FAILED] - whole.hidden} failed, {whole.hidden} hidden by known bugs. "
        f"Not judged: {counts[UNSUPPORTED]} refused, {counts[INCONCLUSIVE]} inconclusive"
        + (f", {unreached} recorded but not reached" if unreached else "")
    )


def notes_on(name: str, result: BackendResult, record_command: str | None) -> list[str]:
    """Its refusals and its recorded cases. Without `record_command`, it needs no record."""
    lines = [f"{name} refuses:"] if result.refusals else []
    for first, *rest in (refusal.lines for refusal in result.refusals):
        lines += [f"  {first}", *(f"    {line}" for line in rest)]
    if result.recorded is not None:
        lines.append(f"{name} has {_recorded(result.recorded)}.")
        changes = [change for change in Change if change.value in result.recorded]
        if changes and not any(change.is_regression for change in changes):  # that would accept those too
            lines.append(f"  To hold it to what it does now, run: {record_command}")
    elif record_command and result.judged:
        lines.append(
            f"{name} has no recorded outcomes, so a known bug may hide a regression. "
            f"To record them, run: {record_command}"
        )
    return lines


def _recorded(counts: Mapping[str, int]) -> str:
    parts = (f"{count} {name}" for name, count in counts.items() if count and name != "cases")
    return f"{counts['cases']} recorded cases: {', '.join(parts)}"
