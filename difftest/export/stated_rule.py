"""The one list of conditions that a report gives, and how often random models that meet it fail.

A fitted trigger is made to tell bugs apart. It steps around other bugs, and around the corners in which
this one cannot show, so a maintainer who reads it whole is told that the bug needs what it does not.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from difftest.case.axes import AXES, SIZE_NAMES
from difftest.case.conditions import Condition, is_erratic, one_of
from difftest.case.kinds import Choice
from difftest.case.rows import TRAITS
from difftest.case.space import Space
from difftest.export.title import goes_without_saying
from difftest.export.trigger_check import TriggerCheck, TriggerTester
from difftest.export.words import joint_clause
from difftest.findings.facts import is_unusual
from difftest.findings.finding import Finding, Trigger
from difftest.findings.signature import message_of, says
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import Verdict
from difftest.runtime.runner import Runner
from difftest.triage.moves import ways_out

_RELIABLE = 0.9  # the share of failing models from which a rule is stated without a hedge


@dataclass(frozen=True)
class StatedRule:
    conditions: Trigger
    doubtful: Trigger  # those of them without which the minimal case still fails much as it did
    check: TriggerCheck
    is_whole: bool  # no other model is known to meet the bug

    @property
    def needed(self) -> Trigger:
        return tuple(one for one in self.conditions if one not in self.doubtful)

    @property
    def is_reliable(self) -> bool:
        enough = self.check.inside >= TriggerCheck.FEWEST_CASES
        return enough and self.check.failing >= _RELIABLE * self.check.inside


def stated_rule(tester: TriggerTester, tested: TriggerCheck | None, subject: Runner) -> StatedRule:
    """Of the first of the tester's ways. `tested` is the check of the triggers, if they hold."""
    lead = tester.ways[0]
    own = lead.trigger_met_by(lead.case, subject.space) or lead.trigger or ()
    own = tuple(_in_one_form(one, lead) for one in own)
    if tested and tested.triggers == (own,):
        plain, check = own, tested
    else:
        plain, check = _plainest(own, lead, lead.triggers if tested else (), tester, subject.space)
    is_whole = check is tested
    cells = tester.cells_within(plain)

    def as_seen(condition: Condition) -> Condition:
        """A backend may decline some of the cells that a condition allows, and a source may lack them."""
        return one_of("cell", cells or [lead.case.cell]) if condition.axis == "cell" else condition

    def is_doubtful(condition: Condition) -> bool:
        if lead.signature.variant and is_unusual(condition, lead):  # the diagnosis needs it
            return False
        undone = next(ways_out(lead.case, [condition], subject.space, subject.admits), None)
        if not undone or any(way.trigger_met_by(undone, subject.space) is not None for way in tester.ways):
            return False
        return _fails_much_alike(lead.verdict, tester.verdict_of(undone))

    doubtful = tuple(map(as_seen, filter(is_doubtful, plain)))
    return StatedRule(tuple(map(as_seen, plain)), doubtful, replace(check, cells=cells), is_whole)


def _plainest(
    own: Trigger, lead: Finding, holding: Sequence[Trigger], tester: TriggerTester, space: Space
) -> tuple[Trigger, TriggerCheck]:
    """Without the conditions that only avoid a corner, unless random models turn out to lie in it often."""
    plain = tuple(one for one in own if not _only_avoids_a_corner(one, lead, holding))
    check = tester.rate_within(plain)
    while check.failing < _RELIABLE * check.inside:
        spared = tester.spared_within(plain)
        missed = Counter(one for one in own for case in spared if not space.meets(case, [one]))
        if not missed:
            break
        plain = tuple(one for one in own if one in plain or one == missed.most_common(1)[0][0])
        check = tester.rate_within(plain)
    return plain, check


def _only_avoids_a_corner(condition: Condition, finding: Finding, holding: Sequence[Trigger]) -> bool:
    """Whether most models meet it anyway, and some alternative of the trigger does without it."""
    if condition.operator == "!=" and condition.value in SIZE_NAMES:
        return True
    if is_unusual(condition, finding) or (holding and all(condition in other for other in holding)):
        return False
    if isinstance(axis := AXES.get(condition.axis), Choice):
        is_wide = sum(map(condition.accepts, axis.values)) > len(axis.values) / 2
        return is_wide or goes_without_saying(condition, finding)
    return condition.axis in TRAITS or condition.axis in SIZE_NAMES or is_erratic(condition)


def _in_one_form(condition: Condition, finding: Finding) -> Condition:
    """Each form takes a sentence to describe, so one must do where several have no common name."""
    if condition.axis != "form" or joint_clause(condition):
        return condition
    return Condition("form", "==", finding.case.form)


def _fails_much_alike(own: Verdict, other: Verdict) -> bool:
    if own.fault:
        return other.kind == own.kind and says(other, message_of(own))
    return symptoms_in(own) <= symptoms_in(other)
