"""The result of `difftest diff`, for the terminal and for a pull request."""

from __future__ import annotations

import json
from collections import Counter

from difftest.campaign.outcomes.diff import Difference
from difftest.campaign.outcomes.sides import BackendDiff, DiffResult
from difftest.case import changed_fields, describe, has_extreme_numbers
from difftest.case.conditions import phrase
from difftest.export.markdown import escaped, fenced, table
from difftest.findings.facts import versions_line
from difftest.findings.outcome import REFUSED, UNSTEADY
from difftest.judging.verdict import FAILED, PASSED, Verdict
from difftest.judging.wording import evidence, symptom
from difftest.reporting.console import Terminal

_MOST_IN_FULL, _MOST_CHARACTERS = 15, 2000  # GitHub takes 65,536 characters in a comment


def headline(difference: Difference) -> str:
    return f"{difference.change.value} {_conditions(difference)}"


def _conditions(difference: Difference) -> str:
    if not difference.triggers:
        remark = "not reduced" if difference.confirmed else "the time ran out before it was confirmed"
        return f"for {describe(difference.case)} ({remark})"
    text = (
        "when " + "; or ".join(map(phrase, difference.triggers))
        if all(difference.triggers)
        else "for every case"
    )
    by_its_numbers = has_extreme_numbers(difference.case) and not difference.head.fault
    return f"{text} (a rough guide: it depends on the numbers)" if by_its_numbers else text


def _outcome(verdict: Verdict) -> str:
    return (
        symptom(verdict)
        if verdict.failed
        else "passes"
        if verdict.passed
        else f"is refused: {verdict.reason}"
    )


def _details(difference: Difference) -> list[str]:
    lines = []
    for label, verdict in (("base", difference.base), ("now", difference.head)):
        lines += [f"{label + ':':6}{_outcome(verdict)}", *(f"    {line}" for line in evidence(verdict))]
    return [f"case: {json.dumps(changed_fields(difference.case))}", *lines]


def _versions(backend: BackendDiff) -> str:
    base, head = backend.base_versions, backend.head_versions
    changed = [name for name in {**base, **head} if base.get(name) != head.get(name)]
    changes = (f"{name} {base.get(name, 'none')} -> {head.get(name, 'none')}" for name in changed)
    return ", ".join(changes) or f"both sides report {versions_line(head)}"


def _totals(result: DiffResult) -> str:
    changes = Counter(one.change.value for _, one in result.differences)
    alike = sum((Counter(backend.alike) for backend in result.backends.values()), Counter[str]())
    differing = sum(one.cases for _, one in result.differences)
    found = ", ".join(f"{count} {change}" for change, count in changes.items())
    return (
        f"{'Interrupted. ' * result.interrupted}{f'Differences: {found}' if found else 'No differences'}. "
        f"{differing + alike[PASSED] + alike[FAILED]} cases were compared: {differing} differ, "
        f"{alike[PASSED]} pass on both sides, {alike[FAILED]} fail alike. "
        f"Not compared: {alike[REFUSED]} refused by both, {alike[UNSTEADY]} inconclusive or unsteady. "
        f"Seed {result.seed}."
    )


def show(terminal: Terminal, result: DiffResult) -> None:
    for name, backend in result.backends.items():
        if backend.head_versions:
            terminal.say(f"{name}: {_versions(backend)}", "dim")
    for name, one in result.differences:
        terminal.say(f"\n{name}: {headline(one)}", "bold red" if one.change.is_regression else "green")
        for line in _details(one):
            terminal.say(f"  {line}")
    terminal.say(f"\n{_totals(result)}", "bold")


def markdown(result: DiffResult) -> str:
    regressions = [(name, one) for name, one in result.differences if one.change.is_regression]
    errors = [f"{name}: {backend.error}" for name, backend in result.backends.items() if backend.error]
    verdict = f"{len(regressions) or 'no'} regression{'s' if len(regressions) != 1 else ''}"
    verdict = "not finished" if errors or result.interrupted else verdict
    parts = [escaped(f"difftest diff: {verdict} against {', '.join(result.base)}"), escaped(_totals(result))]
    parts += [fenced(error[:_MOST_CHARACTERS]) for error in errors]
    if rows := [
        (name, one.change.value, _conditions(one), _outcome(one.base), _outcome(one.head))
        for name, one in result.differences
    ]:
        parts.append(table(("backend", "change", "conditions", "base", "now"), rows))
    for name, one in regressions[:_MOST_IN_FULL]:
        parts += [
            f"### {escaped(f'{name}: {headline(one)}')}",
            fenced("\n".join(_details(one))[:_MOST_CHARACTERS]),
        ]
    parts += [
        escaped(f"{name}: {_versions(one)}.") for name, one in result.backends.items() if one.head_versions
    ]
    return "## " + "\n\n".join(parts) + "\n"
