"""A trigger as the paragraphs of a report."""

from __future__ import annotations

from collections.abc import Sequence

from difftest.case.axes import AXES
from difftest.case.conditions import Condition, is_erratic, one_of
from difftest.case.kinds import Choice
from difftest.case.remaining import has_cases
from difftest.case.space import Space, is_plain
from difftest.export.markdown import escaped
from difftest.export.trigger_check import TriggerCheck
from difftest.export.words import Words
from difftest.findings.finding import Trigger
from difftest.judging.wording import listed

_MOST_ALTERNATIVES = 3  # more are hard to read, and the titles of the other ways say the same


def trigger_paragraphs(words: Words, tested: TriggerCheck, in_several_ways: bool) -> list[str]:
    manner = "in this way" + (" or one of those below" if in_several_ways else "")
    counts = [f"Of {tested.inside} random models of this kind, {tested.failing} failed {manner}."]
    if tested.outside:
        counts.append(f"Of {tested.outside} that miss one condition, {tested.failing_outside or 'none'} did.")
    if tested.cells[1:] and not any(one.axis == "cell" for one in _shared(tested.triggers)):
        counts.append(f"It was seen with {listed([words.cell(cell) for cell in tested.cells])}.")
    if len(tested.triggers) <= _MOST_ALTERNATIVES or not in_several_ways:
        return [*_rule(words, tested.triggers), " ".join(counts)]
    counts[0] = counts[0].replace("this kind", "this kind or a kind listed below")
    return [*_rule(words, words.finding.triggers[:1]), " ".join(counts)]


def untested_paragraphs(words: Words, begun: TriggerCheck) -> list[str]:
    doubts = ["This rule is not tested. It comes from varying one model, and the time ran out before a test."]
    if begun.misses:
        doubts.append(
            f"Of {begun.inside + begun.outside} random models so far, {begun.misses} went against it."
        )
    return [*_rule(words, begun.triggers), " ".join(doubts)]


def _shared(triggers: Sequence[Trigger]) -> list[Condition]:
    return [one for one in triggers[0] if all(one in trigger for trigger in triggers)]


def _rule(words: Words, triggers: Sequence[Trigger]) -> list[str]:
    triggers = list(map(_without_impossible_values, triggers))
    shared = _shared(triggers)
    items = [*words.route_clauses(), *_clauses(words, words.without_implied(shared))]
    ways = _without_overlap([[one for one in way if one not in shared] for way in triggers])
    bullets = [f"- {escaped(item)}" for item in items]
    if all(ways):
        bullets.append("- one of these:")
        bullets += [f"  - {escaped(', and '.join(_clauses(words, way)))}" for way in ways]
    if bullets[1:]:
        return ["It happens when all of this holds:", "\n".join(bullets)]
    return [
        f"It happens when {escaped(items[0])}." if items else "It happens with every model that was tried."
    ]


def _without_impossible_values(trigger: Trigger) -> Trigger:
    """A condition need not name a value that the others rule out."""
    space = Space().narrowed(one for one in trigger if one.axis in AXES and is_plain(one))

    def possible(condition: Condition) -> Condition:
        if condition.operator != "in" or not isinstance(AXES.get(condition.axis), Choice):
            return condition
        alone = (one_of(condition.axis, [value]) for value in condition.value)
        values = [one.value for one in alone if has_cases(space.narrowed([one]))]
        return one_of(condition.axis, values or condition.value)

    return tuple(map(possible, trigger))


def _without_overlap(ways: list[list[Condition]]) -> list[list[Condition]]:
    """A value that is enough by itself need not be named in the other ways."""
    enough = [way[0] for way in ways if len(way) == 1]

    def remaining(condition: Condition) -> Condition:
        others = [one for one in enough if one.axis == condition.axis and one != condition]
        if condition.operator != "in" or is_erratic(condition):
            return condition
        values = [value for value in condition.value if not any(one.accepts(value) for one in others)]
        return one_of(condition.axis, values or condition.value)

    return [list(map(remaining, way)) for way in ways]


def _clauses(words: Words, conditions: list[Condition]) -> list[str]:
    erratic = {one.axis for one in conditions if is_erratic(one)}
    return list(
        dict.fromkeys(words.clause(one) for one in conditions if one.axis not in erratic or is_erratic(one))
    )
