"""`Cause`: the findings that one report covers, on whatever backends they showed."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from difftest.backends.catalogue import BUILT_IN
from difftest.backends.stages import ONNX_MODEL
from difftest.case import changed_fields
from difftest.case.conditions import OPTION_PREFIX
from difftest.export.scripts.candidates import runtime_at_fault
from difftest.export.trigger_check import can_be_tried
from difftest.findings.blame import owner_at_fault
from difftest.findings.entry import BUG, DEPRECATED, MISSING_FEATURE, Entry
from difftest.findings.finding import Finding
from difftest.findings.signature import fail_alike, gist, message_of, says
from difftest.judging.wording import is_refusal


@dataclass(frozen=True)
class Cause:
    findings: tuple[Finding, ...]  # the one that is reported first
    entries: tuple[Entry, ...] = ()  # theirs in the baseline, in the same order

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def label(self) -> str:
        fault = self.lead.verdict.fault
        if recorded := next((entry.label for entry in self.entries if entry.label), None):
            return recorded
        if deprecation(self.lead):
            return DEPRECATED
        # What a runtime lacks is not its exporter's word.
        is_own_word = not (self.lead.blame and self.lead.blame.wrong_model)
        return MISSING_FEATURE if fault and is_own_word and is_refusal(fault) else BUG


def deprecation(finding: Finding) -> str:
    owner = owner_at_fault(finding)
    return owner.deprecated if owner else ""


def causes_of(findings: Sequence[Finding], baseline: Iterable[Entry]) -> list[Cause]:
    """`findings` must have their blame."""
    entries = {way.id: entry for entry in baseline for way in entry.ways}
    named = {entry.same_as for entry in entries.values()}
    groups: list[list[Finding]] = []
    for finding in findings:
        met = [group for group in groups if any(_share_a_cause(finding, other, entries) for other in group)]
        groups = [group for group in groups if group not in met]
        joined = [finding, *(other for group in met for other in group)]
        groups.append(_ranked(joined, named))
    return [
        Cause(
            tuple(group),
            tuple({entries[one.id].id: entries[one.id] for one in group if one.id in entries}.values()),
        )
        for group in groups
    ]


def _ranked(findings: list[Finding], named: Container[str]) -> list[Finding]:
    """A finding that the baseline has `named` as the cause of others says which project is at fault."""
    projects = {one.blame.project for one in findings if one.blame and one.id in named}

    def key(finding: Finding) -> tuple[object, ...]:
        is_elsewhere = bool(projects) and not (finding.blame and finding.blame.project in projects)
        return is_elsewhere, *_rank(finding, finding.id in named)

    return sorted(findings, key=key)


def _rank(finding: Finding, is_named: bool) -> tuple[object, ...]:
    """First what a maintainer acts on most readily: a current route, the built-in layer, wrong numbers.

    A runtime's bug is shown best by a graph, which other runtimes can vouch for. What a lenient runtime
    makes of a wrong model says no more than another's error.
    """
    case, place = finding.case, [*BUILT_IN, finding.backend].index(finding.backend)
    hand_written = case.form != "fused" or case.masking == "mask"
    return (
        bool(finding.part_of),  # the report keeps the id that the run showed
        bool(deprecation(finding)),
        hand_written,
        not can_be_tried(finding),
        not (finding.verdict.outputs or (finding.blame and finding.blame.wrong_model)),
        not (runtime_at_fault(finding) or ONNX_MODEL in finding.verdict.route),
        not is_named,
        len(changed_fields(case)),
        place,
        finding.id,
    )


def _share_a_cause(first: Finding, second: Finding, entries: Mapping[str, Entry]) -> bool:
    def names(finding: Finding) -> set[str]:
        own = {finding.id, finding.part_of}
        return (own | {entries[name].same_as for name in own if name in entries}) - {""}

    if names(first) & names(second):
        return True
    reasons = {entries[one.id].reason for one in (first, second) if one.id in entries} - {""}
    if len(reasons) > 1:  # people have traced them, and found two causes
        return False
    if not (first.blame and second.blame and first.complete and second.complete):
        return False
    if first.attachment or second.attachment:
        return False
    if (first.blame.project, first.reproduces) != (second.blame.project, second.reproduces):
        return False
    both_ways = [_covers(first, second), _covers(second, first)]
    if (
        first.blame.wrong_model
        and second.blame.wrong_model
        and first.blame.stage == second.blame.stage
        and all(both_ways)
    ):
        return True  # each runtime trips over a wrong model in its own way
    # A run has already told apart the findings of one backend.
    return first.backend != second.backend and any(both_ways) and _look_alike(first, second)


def _covers(finding: Finding, other: Finding) -> bool:
    """Options belong to one backend."""
    return any(
        all(one.holds(other.case, {}) for one in trigger if not one.axis.startswith(OPTION_PREFIX))
        for trigger in finding.triggers
    )


def _look_alike(first: Finding, second: Finding) -> bool:
    one, other = first.verdict.fault, second.verdict.fault
    if (
        one
        and other
        and one.kind == other.kind
        and (one.exception, one.function) != (other.exception, other.function)
    ):
        return gist(one.key_line or one.message) == gist(
            other.key_line or other.message
        )  # routes wrap an error
    if _has_wrong_dtype(first) != _has_wrong_dtype(second):
        return False
    has_its_words = says(second.verdict, message_of(first.verdict))
    return (
        has_its_words
        and fail_alike(first.verdict, second.verdict)
        and not first.signature.contradicts(second.signature)
    )


def _has_wrong_dtype(finding: Finding) -> bool:
    """Its symptom is that of a wrong shape."""
    return any(mismatch.is_of_dtype for mismatch in finding.verdict.mismatches)
