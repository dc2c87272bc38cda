"""Whether two minimal cases, each outside the other's trigger, are two ways into one bug."""

from __future__ import annotations

import re
from difflib import SequenceMatcher

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS
from difftest.case.conditions import Condition, is_erratic
from difftest.case.kinds import Scale
from difftest.case.rules import axes_in
from difftest.findings.finding import ALWAYS, Finding, Trigger
from difftest.findings.manner import are_misshapen_apart

_LEAST_LIKENESS = 0.9  # leaves room for the name of a node in a long line
_PARTICULARS = re.compile(r"\btmp\w{8}\b|0x[0-9a-f]+|\d+([, ]+\d+)*")  # with the names of `tempfile`
_SECOND_STEP = Condition("steps", ">=", 2)
_GIVEN_STATE = Condition("initial_state", "==", "random")
_BATCH_FIRST = Condition("layout", "==", "batch_first")
_STATES_ALONE = Condition("returns", "==", "state")
# Both leave a converter without a static shape.
_EITHER_DYNAMIC_AXIS = {Condition("dynamic_steps", "==", True), Condition("dynamic_batch", "==", True)}


def two_ways_in(first: Finding, second: Finding) -> bool:
    """For two complete findings that share a symptom."""
    assert first.trigger is not None and second.trigger is not None
    if (_crash_by_chance(first) or _crash_by_chance(second)) and _share_a_feature(first, second):
        return True
    if first.reproduces != second.reproduces or first.pattern.variant != second.pattern.variant:
        return False
    if first.pattern.data_dependent and second.pattern.data_dependent:
        return True
    if first.verdict.kind == "exception":
        return raise_the_same(first, second)
    # Whether such frames matter depends on where they fall, and on the state that they meet.
    if first.case.frames == second.case.frames != "plain":
        return True
    if first.reproduces != ALWAYS:  # only simpler values were tried, so each trigger names just its own
        few, many = sorted(({one.axis for one in found.trigger or ()} for found in (first, second)), key=len)
        return few <= many or first.case.frames != second.case.frames  # which only let the damage show
    # Whether damaged memory ends a process depends on much that has no part in the damage.
    if first.verdict.kind == "crash":
        fewer, more = sorted((_switched_on(first), _switched_on(second)), key=len)
        if fewer and fewer <= more:
            return True
    if first.verdict.kind == second.verdict.kind == "shape" and _layout_either_way(first, second):
        return True
    if first.verdict.kind == second.verdict.kind == "state_leak" and _without_the_sequence(first, second):
        return True
    if first.verdict.outputs != second.verdict.outputs:
        return False
    if first.verdict.kind == "shape" and (
        _stacked_either_way(first, second) or _mistaken_alike(first, second)
    ):
        return True
    is_specific = first.pattern.variant or first.case.later_calls == second.case.later_calls == "varied"
    if is_specific and set(first.trigger) ^ set(second.trigger) >= _EITHER_DYNAMIC_AXIS:
        return True
    if first.verdict.kind in ("timeout", "memory"):  # any mix of sizes may add up to the limit
        return _features(first.trigger) == _features(second.trigger) and bool(
            _sizes(first.trigger) and _sizes(second.trigger)
        )
    return _sizes_trade_off(first.trigger, second.trigger) or _recurs(first, second) or _recurs(second, first)


def raise_the_same(one: Finding, other: Finding) -> bool:
    """One line raised both, and said the same but for numbers and names that follow from the case."""
    first, second = one.verdict.fault, other.verdict.fault
    if not (first and second and first.kind == second.kind == "exception"):
        return False
    ours, theirs = (_PARTICULARS.sub("#", fault.message).split("\n") for fault in (first, second))
    # The first line alone may be the same for all of a converter's errors.
    likeness = SequenceMatcher(None, ours[-1], theirs[-1], autojunk=False).ratio()
    # Where the last line is the one that says what is wrong, the first only names the node.
    ends_in_cause = all(
        fault.key_line and fault.message.endswith(fault.key_line) for fault in (first, second)
    )
    same_start = ours[0] == theirs[0] or (ends_in_cause and bool(ours[1:]) and ours[-1] == theirs[-1])
    return first.location == second.location and same_start and likeness >= _LEAST_LIKENESS


def _crash_by_chance(finding: Finding) -> bool:
    """Its signal varies with what lies near the damage. So does the rest of what it seems to need."""
    signs, erratic = finding.pattern.signs, any(map(is_erratic, finding.trigger or ()))
    return finding.damages_memory and (len(signs) > 1 or erratic or finding.reproduces != ALWAYS)


def _share_a_feature(first: Finding, second: Finding) -> bool:
    """One for which no condition was found has those of its case."""
    plain, other = sorted((first, second), key=lambda finding: len(_switched_on(finding)))
    if _switched_on(plain):
        return bool(_switched_on(plain) & _switched_on(other))
    return any(one.holds(plain.case, plain.options) for one in _switched_on(other))


def _features(trigger: Trigger) -> set[Condition]:
    return {condition for condition in trigger if not axes_in(condition, COUNTS)}


def _switched_on(finding: Finding) -> set[Condition]:
    features = (one for one in _features(finding.trigger or ()) if not isinstance(AXES.get(one.axis), Scale))
    return {one for one in features if not one.holds(Case(), finding.options)}


def _sizes(trigger: Trigger) -> set[str]:
    return {name for condition in trigger for name in axes_in(condition, COUNTS)}


def _sizes_trade_off(first: Trigger, second: Trigger) -> bool:
    """The same features, and several of the same sizes in another mix."""
    few, many = sorted((_sizes(first), _sizes(second)), key=len)
    return _features(first) == _features(second) and len(many) > 1 and bool(few) and few <= many


def _recurs(later: Finding, given: Finding) -> bool:
    """A fault in the recurrence shows once the state is not zero: at step two, or from a given state."""
    assert later.trigger is not None and given.trigger is not None
    if (
        set(later.trigger) ^ set(given.trigger) != {_SECOND_STEP, _GIVEN_STATE}
        or _SECOND_STEP not in later.trigger
    ):
        return False
    place = later.verdict.mismatches[0].place if later.verdict.mismatches else {}
    first_step_is_right = place.get("step", 0) > 0 or place.get("direction") == "reverse"
    return first_step_is_right and later.verdict.outputs == later.case.output_names


def _layout_either_way(first: Finding, second: Finding) -> bool:
    """A layout that is misread shows as soon as any tensor has two axes of different sizes."""
    ours, theirs = (
        {one for one in _switched_on(finding) if one.axis not in ("direction", "initial_state")}
        for finding in (first, second)
    )
    return _BATCH_FIRST in ours and ours == theirs


def _stacked_either_way(first: Finding, second: Finding) -> bool:
    """Layers and directions share one axis of the states, so both lead to the same wrong shape."""
    details = [[mismatch.detail for mismatch in finding.verdict.mismatches] for finding in (first, second)]
    differing = {condition.axis for condition in set(first.trigger or ()) ^ set(second.trigger or ())}
    return details[0] == details[1] and differing == {"layers", "direction"}


def _mistaken_alike(first: Finding, second: Finding) -> bool:
    """Without the sequence, outputs that are taken by position are mistaken in each kind of layer."""
    apart = any(are_misshapen_apart(first.verdict, second.verdict, name) for name in first.verdict.outputs)
    return second.verdict.kind == "shape" and _without_the_sequence(first, second) and not apart


def _without_the_sequence(*findings: Finding) -> bool:
    """What a runtime does with an omitted output may show with whatever else is omitted."""
    return all(_STATES_ALONE in (finding.trigger or ()) for finding in findings)
