"""A digest as Markdown, for the page of a CI job."""

from __future__ import annotations

from difftest.export.markdown import escaped, fenced, table
from difftest.findings.facts import facts, replay_command, title, versions_line
from difftest.findings.finding import BACK_AGAIN, FIXED, NEW, Finding
from difftest.judging.verdict import STATUSES
from difftest.judging.wording import evidence
from difftest.reporting.digest import FIXED_EARLIER, GROUPS, Digest

# GitHub drops a job's summary if it is over 1 MiB.
_MOST_IN_FULL = 25
_MOST_LISTED = 150
_MOST_CHARACTERS = 2000


def summary(digest: Digest) -> str:
    parts = [f"# difftest: {digest.headline}"]
    if digest.nights:
        last = digest.nights[-1]
        seeds = ", ".join(map(str, last.seeds))
        parts.append(escaped(f"Last run: {last.time} UTC, {last.cases} cases, seed {seeds}, {last.ending}."))
        if last.changes:
            changes = (f"{name} {old} -> {new}" for name, (old, new) in last.changes.items())
            parts.append(escaped(f"Changed since the run before: {', '.join(changes)}."))
    if digest.problems:
        parts.append("## Could not be tested")
        parts += [fenced(f"{name}: {text}"[:_MOST_CHARACTERS]) for name, text in digest.problems.items()]
    for group in GROUPS:
        findings = [entry.finding for entry in digest.group(group)]
        if not findings or group == FIXED_EARLIER:
            continue
        parts.append(f"## {group.capitalize()}")
        in_full = _MOST_IN_FULL if group in (NEW, BACK_AGAIN) else 0
        parts += map(_in_full, findings[:in_full])
        if listed := findings[in_full:_MOST_LISTED]:
            parts.append(table(("id", "finding", "changed since"), [_row(finding) for finding in listed]))
        if group == FIXED and any(finding.known for finding in findings):
            parts.append(
                "Run `difftest baseline prune`, or the baseline will excuse the bug if it comes back."
            )
        if len(findings) > _MOST_LISTED:
            parts.append(f"And {len(findings) - _MOST_LISTED} more, which the HTML report lists.")
    rows = [
        (
            name,
            str(backend.cases),
            *(str(backend.counts[status]) for status in STATUSES),
            versions_line(backend.versions),
        )
        for name, backend in digest.backends.items()
    ]
    if rows:
        parts += ["## Backends", table(("backend", "cases", *STATUSES, "versions"), rows)]
    return "\n\n".join(parts) + "\n"


def _in_full(finding: Finding) -> str:
    return "\n\n".join(
        [
            f"### {escaped(f'{finding.id} {title(finding)}')}",
            "\n".join(f"- {label.capitalize()}: {escaped(text)}" for label, text in facts(finding)),
            fenced("\n".join(evidence(finding.verdict))[:_MOST_CHARACTERS]),
            fenced(replay_command(finding, finding.id), "sh"),
        ]
    )


def _row(finding: Finding) -> tuple[str, ...]:
    return finding.id, title(finding), dict(facts(finding)).get("changed since", "")
