"""The simplest triggers that set the cases which show a bug apart from those which do not."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Sequence

from difftest.case import Case
from difftest.case.axes import COUNTS, SIZE_NAMES
from difftest.case.conditions import Condition, is_erratic, one_of
from difftest.case.edits import edited
from difftest.case.kinds import Choice, Limit, Seed
from difftest.case.rows import TRAITS
from difftest.case.rules import axes_in
from difftest.case.space import Space
from difftest.findings.finding import Trigger

_NEAR = 2  # axes in which two cases differ; an edit of one may bring another with it
_EXCEPTIONS = 0.1  # cases in a trigger that are free of the bug, for each that shows it
_MOST_TRIGGERS = 4  # more would describe the samples, and no bug


def refitted(
    showing: Sequence[Case],
    free: Sequence[Case],
    space: Space,
    before: Sequence[Trigger],
    drawn: Container[Case],
) -> tuple[Trigger, ...]:
    """The first trigger is that of the first case. Those of `before` are kept as far as they fit.

    `drawn` are the random cases. The others are edits of a few, and do not tell how common an outcome is.
    """
    exact = _covering(showing, free, space, before, ())
    if len(exact) == 1:
        return exact
    # What spares a few cases may be no axis of ours. An exact fit then takes more and more triggers.
    return min(exact, _covering(showing, free, space, (), drawn), key=len)[:_MOST_TRIGGERS]


def _covering(
    showing: Sequence[Case],
    free: Sequence[Case],
    space: Space,
    before: Sequence[Trigger],
    sample: Container[Case],
) -> tuple[Trigger, ...]:
    favoured = list(dict.fromkeys(condition for trigger in before for condition in trigger))
    triggers: list[Trigger] = []
    left = [showing[0], *sorted(showing[1:], key=lambda case: _distance(case, showing[0], space))]
    while left and len(triggers) < 2 * _MOST_TRIGGERS:
        start = next((trigger for trigger in before if space.meets(left[0], trigger)), ())
        grown = _grown(start, [left[0], *showing], free, space, favoured, sample)
        triggers.append(_narrowed(grown, showing, space))
        left = [case for case in left if not space.meets(case, triggers[-1])]
    covered = {trigger: {case for case in showing if space.meets(case, trigger)} for trigger in triggers}
    for trigger in sorted(covered, key=lambda one: len(covered[one])):
        if covered[trigger] <= set().union(*(cases for other, cases in covered.items() if other != trigger)):
            del covered[trigger]
    return tuple(sorted(covered, key=lambda one: (showing[0] not in covered[one], -len(covered[one]))))


def drawn_towards(case: Case, goal: Case, keeps: Callable[[Case], bool], space: Space) -> Case:
    """`case`, as like `goal` as `keeps` allows. What still differs is why the two behave differently."""
    for name in (*SIZE_NAMES, *space.axes):
        own, wanted = space.value(case, name), space.value(goal, name)
        for value in (
            wanted,
            *([wanted + 1, (own + wanted) // 2] if name in COUNTS and own > wanted else ()),
        ):
            other = edited(case, space, **{name: value})
            if other and (other == case or keeps(other)):
                case = other
                break
    return case


def _distance(case: Case, other: Case, space: Space) -> int:
    return sum(space.value(case, name) != space.value(other, name) for name in space.axes)


def _grown(
    start: Trigger,
    showing: list[Case],
    free: Sequence[Case],
    space: Space,
    favoured: list[Condition],
    sample: Container[Case],
) -> Trigger:
    """`start`, with more conditions that the first case meets, until no case of `free` meets them all.

    A few may stay, if shutting them out costs more of the cases in `sample` that show the bug.
    """
    erratic = (one.axis for one in favoured if is_erratic(one))
    lists = (one_of(name, sorted({space.value(case, name) for case in showing})) for name in erratic)
    candidates = dict.fromkeys([*favoured, *lists, *_conditions_on(showing, space)])

    def meeting(cases: Sequence[Case], condition: Condition) -> frozenset[int]:
        return frozenset(index for index, case in enumerate(cases) if space.meets(case, [condition]))

    met = {
        one: (meeting(showing, one), meeting(free, one)) for one in candidates if meeting(showing[:1], one)
    }
    hits, misses = frozenset(range(len(showing))), frozenset(range(len(free)))

    # A size or a feature may split a few samples by chance. Here it is all that sets two cases apart.
    near = [index for index in misses if _distance(free[index], showing[0], space) <= _NEAR]

    def worth(condition: Condition) -> tuple[bool, bool, float]:
        """A condition that all of them meet is needed anyway. Others count by their information gain."""
        kept, wrong = len(hits & met[condition][0]), len(misses & met[condition][1])
        gain = kept * math.log(kept / (kept + wrong) * (len(hits) + len(misses)) / len(hits))
        tested = any(index in misses and index not in met[condition][1] for index in near)
        return tested, kept == len(hits), gain

    def inside(conditions: Sequence[Condition]) -> tuple[frozenset[int], frozenset[int]]:
        return (
            frozenset(range(len(showing))).intersection(*(met[one][0] for one in conditions)),
            frozenset(range(len(free))).intersection(*(met[one][1] for one in conditions)),
        )

    sampled = [{index for index, case in enumerate(cases) if case in sample} for cases in (showing, free)]

    def merit(conditions: Sequence[Condition]) -> float:
        right, wrong = (len(one & other) for one, other in zip(inside(conditions), sampled, strict=True))
        return right - wrong if wrong <= _EXCEPTIONS * right else -math.inf

    chosen = list(start)
    hits, misses = inside(chosen)
    while useful := [condition for condition in met if misses - met[condition][1]]:
        chosen.append(max(useful, key=worth))
        hits, misses = inside(chosen)
    while chosen:
        shorter = max((_without(chosen, condition) for condition in chosen), key=merit)
        if merit(shorter) <= merit(chosen):
            break
        chosen = shorter
    for condition in sorted(chosen, key=lambda one: (one in favoured, one.axis not in COUNTS)):
        if inside(rest := _without(chosen, condition))[1] == inside(chosen)[1]:
            chosen = rest
    return tuple(chosen)


def _without(conditions: list[Condition], dropped: Condition) -> list[Condition]:
    return [condition for condition in conditions if condition != dropped]


def _conditions_on(showing: list[Case], space: Space) -> Iterator[Condition]:
    first = showing[0]
    for name, axis in space.live_axes.items():
        if isinstance(axis, Limit):
            yield Condition(name, ">" if space.value(first, name) else "==", 0)
        elif isinstance(axis, Choice):
            seen = {space.value(case, name) for case in showing}
            yield one_of(name, [value for value in axis.values if value in seen])
            yield Condition(name, "==", space.value(first, name))
            yield from (Condition(name, "!=", value) for value in axis.values)
    yield from (Condition(name, "==", space.value(first, name)) for name in TRAITS)
    for name, axis in space.axes.items():
        if not isinstance(axis, (Choice, Seed)):
            for value in sorted({space.value(case, name) for case in showing}):
                yield Condition(name, ">=", value)
                yield Condition(
                    name, "==" if value == axis.default == space.value(first, name) else "<=", value
                )


def _narrowed(trigger: Trigger, showing: Sequence[Case], space: Space) -> Trigger:
    """In the order of the axes, and with only those values of a feature that were seen to fail."""
    inside = [case for case in showing if space.meets(case, trigger)]

    def as_seen(condition: Condition) -> Condition:
        if not isinstance(axis := space.axes.get(condition.axis), Choice) or isinstance(axis, Limit):
            return condition
        seen = {space.value(case, axis.name) for case in inside}
        return one_of(axis.name, [value for value in axis.values if value in seen])

    order = [*space.axes, *TRAITS]
    return tuple(
        sorted(
            dict.fromkeys(map(as_seen, trigger)),
            key=lambda one: order.index((axes_in(one, space.axes) or [one.axis])[0]),
        )
    )
