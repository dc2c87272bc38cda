"""Fit triggers to a table of cases that show a bug or are free of it. Nothing is run here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, permutations
from typing import Any

from difftest.case import Case
from difftest.case.axes import COUNTS, OF_THE_ROWS, SIZE_NAMES
from difftest.case.conditions import Condition, one_of
from difftest.case.edits import edited
from difftest.case.kinds import Choice, Limit, Scale, Seed
from difftest.case.remaining import has_cases
from difftest.case.rows import TRAITS
from difftest.case.rules import axes_in
from difftest.case.space import Space
from difftest.findings.finding import Trigger

Table = Mapping[Case, bool]  # whether each case shows the bug

LEAST_PRODUCT = 4  # below this, "a * b >= n" cannot be told from two bugs
_MODULI = (2, 4, 8, 16, 32, 3, 64, 128, 256)
_FEATURE, _FLOOR, _BOUND, _RELATION, _MULTIPLE, _NO_MULTIPLE, _LIST = range(7)  # simplest first
_LONGEST_LIST = 5  # of an axis's failing values; past it, those that pass are named


def fit_triggers(
    minimal: Case, table: Table, space: Space, within: Trigger = (), most: int = 1
) -> tuple[Trigger, ...]:
    """No case that is free of the bug meets any of them, and `minimal` meets the first.

    There are further ones, up to `most`, while a case that shows the bug meets none. All lie `within`.
    """
    fitter = _Fitter(table, space, within)
    triggers: list[Trigger] = []
    left = [minimal, *sorted(fitter.showing, key=lambda one: fitter.distance(one, minimal))]
    while left and len(triggers) < most:
        triggers.append(fitter.around(left[0]))
        left = [case for case in left[1:] if not space.meets(case, triggers[-1])]
    for trigger in reversed(triggers[1:]):
        others = [other for other in triggers if other is not trigger]
        inside = (case for case in fitter.showing if space.meets(case, trigger))
        if all(any(space.meets(case, other) for other in others) for case in inside):
            triggers = others
    return tuple(triggers)


class _Fitter:
    def __init__(self, table: Table, space: Space, within: Trigger) -> None:
        self._table, self._space, self._within = table, space, within
        self.showing = [case for case in table if table[case] and space.meets(case, within)]
        self._free = [case for case in table if not table[case]]
        self._names = [name for name, axis in space.live_axes.items() if not isinstance(axis, Seed)]
        self._names += TRAITS
        self._values_of = cache(lambda case: {name: space.value(case, name) for name in self._names})

    def distance(self, case: Case, other: Case) -> tuple[bool, int]:
        """Other features are nearer than other sizes, so that a size that a feature forces goes unsaid."""
        differing = self._differing(case, other)
        return not differing.isdisjoint(SIZE_NAMES), len(differing)

    def around(self, seed: Case) -> Trigger:
        """Each free case is shut out in turn, nearest first, since that says best which axis matters."""
        space, free = self._space, sorted(self._free, key=lambda case: self.distance(case, seed))
        named = [*self._within, *self._features_needed(seed)]
        chosen: list[Condition] = []

        def shut_out_the_rest(may_use_rules: bool) -> None:
            for case in free:
                is_inside = space.meets(case, [*named, *chosen])
                if is_inside and (best := self._best_against(case, seed, may_use_rules)):
                    chosen.append(best)

        shut_out_the_rest(may_use_rules=True)
        # Where some sizes must be listed anyway, a rule for the others fits by chance.
        listed = {one.axis for one in chosen if _compares_a_size(one, "!=")}
        rules = [one for one in chosen if listed & {*axes_in(one, COUNTS)}]
        chosen = [one for one in chosen if one not in rules or _compares_a_size(one, "!=", ">=")]
        shut_out_the_rest(may_use_rules=False)
        for condition in sorted(chosen, key=lambda one: one.axis not in COUNTS):
            rest = [one for one in chosen if one != condition]
            if not any(space.meets(case, [*named, *rest]) for case in free):
                chosen = rest
        return self._restated([*named, *chosen], seed)

    def _differing(self, case: Case, other: Case) -> set[str]:
        ours, theirs = self._values_of(case), self._values_of(other)
        return {name for name in self._names if ours[name] != theirs[name]}

    def _free_values(self, seed: Case, axis: Choice) -> list[Any]:
        others = ((value, edited(seed, self._space, **{axis.name: value})) for value in axis.values)
        return [value for value, other in others if other and self._table.get(other) is False]

    def _features_needed(self, seed: Case) -> Iterator[Condition]:
        """These are named even where another condition implies them, since readers look for the feature."""
        for axis in self._space.choice_axes:
            if self._space.value(seed, axis.name) != axis.default:
                yield from (Condition(axis.name, "!=", value) for value in self._free_values(seed, axis))

    def _best_against(self, free: Case, seed: Case, may_use_rules: bool) -> Condition | None:
        """Of the conditions that tell the two apart, the simplest that loses the fewest failing cases."""
        space, differing = self._space, self._differing(free, seed)

        def resized(cases: Sequence[Case]) -> list[Case]:
            changes = ((case, self._differing(case, seed) - {*OF_THE_ROWS}) for case in cases)
            return [case for case, names in changes if len(names) <= 2 and names <= {*SIZE_NAMES}]

        showing_resized, free_resized = resized(self.showing), resized(self._free)

        def count(cases: Sequence[Case], condition: Condition) -> int:
            return sum(space.meets(case, [condition]) for case in cases)

        def merit(ranked: tuple[int, Condition]) -> tuple[int, ...]:
            rank, condition = ranked
            # A far case may show another bug. So only near ones can speak for a rule against a plain bound.
            near, far = count(showing_resized, condition), count(self.showing, condition)
            return near, rank <= _BOUND, far, -rank, -count(free_resized, condition)

        candidates = [(_FEATURE, condition) for condition in self._on_features(free, seed, differing)]
        if not differing.isdisjoint(COUNTS):
            candidates += self._on_sizes(
                free, seed, differing, by_rules=may_use_rules and free in free_resized
            )
        telling = [one for one in candidates if count([seed], one[1]) and not count([free], one[1])]
        return max(telling, key=merit)[1] if telling else None

    def _on_features(self, free: Case, seed: Case, differing: set[str]) -> Iterator[Condition]:
        space = self._space
        for name in sorted(differing, key=lambda one: (one not in TRAITS, self._names.index(one))):
            own, other, axis = space.value(seed, name), space.value(free, name), space.axes.get(name)
            if isinstance(axis, Scale):
                yield Condition(name, ">=" if own > other else "<=", own)
            elif isinstance(axis, Choice):
                yield Condition(name, "!=", other)
            elif name in TRAITS:
                yield Condition(name, "==", own)

    def _on_sizes(
        self, free: Case, seed: Case, differing: set[str], by_rules: bool
    ) -> Iterator[tuple[int, Condition]]:
        """Each with its rank. A rule may fit by chance, so only a near case suggests one."""
        for name in (name for name in COUNTS if name in differing):
            own, other = getattr(seed, name), getattr(free, name)
            seen = sorted({own, *(getattr(case, name) for case in self.showing)})
            yield from ((_FLOOR, Condition(name, ">=", size)) for size in reversed(seen))
            yield _BOUND, Condition(name, "==", own)
            yield from ((_BOUND, Condition(name, "<=", size)) for size in seen)
            for modulus in _MODULI if by_rules and name in SIZE_NAMES else ():
                yield _MULTIPLE, Condition(f"{name} % {modulus}", "==", own % modulus)
                yield _NO_MULTIPLE, Condition(f"{name} % {modulus}", "!=", 0)
            yield _LIST, Condition(name, "!=", other)
        for operator in ("==", "!=", "<", "<=") if by_rules else ():
            yield from (
                (_RELATION, Condition(one, operator, two)) for one, two in permutations(SIZE_NAMES, 2)
            )
        for one, two in combinations(SIZE_NAMES, 2) if by_rules else ():
            if (product := getattr(seed, one) * getattr(seed, two)) >= LEAST_PRODUCT:
                yield _MULTIPLE, Condition(f"{one} * {two}", ">=", product)

    def _restated(self, conditions: list[Condition], seed: Case) -> Trigger:
        """In the order of the axes, with one condition for each feature and one list for each size."""
        space, stated = self._space, []
        inside = [seed, *(case for case in self.showing if space.meets(case, conditions))]
        for name in dict.fromkeys(condition.axis for condition in conditions):
            own, axis = [one for one in conditions if one.axis == name], space.axes.get(name)
            if isinstance(axis, Choice):
                stated.append(self._of_a_feature(axis, conditions, seed, inside))
            else:
                stated += _of_a_size(own)
        order = [*space.axes, *TRAITS]

        def place(condition: Condition) -> tuple[int, bool]:
            name = (axes_in(condition, space.axes) or [condition.axis])[0]
            return order.index(name) if name in order else len(order), condition.operator != ">="

        return tuple(sorted(stated, key=place))

    def _of_a_feature(
        self, axis: Choice, conditions: list[Condition], seed: Case, inside: list[Case]
    ) -> Condition:
        """It names the values that were seen to fail; or, if that would shut out untried ones, the others."""
        name, space = axis.name, self._space
        own = [one for one in conditions if one.axis == name]
        features = space.narrowed(one for one in conditions if isinstance(space.axes.get(one.axis), Choice))
        passing = [value for value in axis.values if not all(one.accepts(value) for one in own)]
        failing = sorted({space.value(case, name) for case in inside}, key=axis.cost)
        if isinstance(axis, Limit) and passing == [0]:
            return Condition(name, ">", 0)
        others = (value for value in space.values(name) if value not in (*passing, *failing))
        untried = any(has_cases(features.narrowed([one_of(name, [value])])) for value in others)
        is_open = untried and (len(failing) > 1 or space.value(seed, name) == axis.default)
        # Another cell or form is another piece of code. One that cannot tell is taken to go with the most.
        is_open = is_open and not (axis.firm and len(passing) > len(failing))
        if passing and (is_open or len(failing) > _LONGEST_LIST):
            return one_of(name, passing).negated()
        return one_of(name, failing)


def _compares_a_size(condition: Condition, *operators: str) -> bool:
    """Whether it holds one size against a number, by one of `operators`."""
    return (
        condition.axis in COUNTS and condition.operator in operators and not isinstance(condition.value, str)
    )


def _of_a_size(conditions: list[Condition]) -> list[Condition]:
    """Less those that the others imply. Sizes that pass by no rule go into one list."""
    name = conditions[0].axis
    rules = [one for one in dict.fromkeys(conditions) if isinstance(one.value, str) or name not in COUNTS]
    plain = [one for one in conditions if one not in rules]
    if exact := [one for one in plain if one.operator in ("==", "in")]:
        return [exact[-1], *rules]
    bounds = [
        tightest((one for one in plain if one.operator == operator), key=lambda one: one.value, default=None)
        for operator, tightest in ((">=", max), (">", max), ("<=", min), ("<", min))
    ]
    passing = {one.value for one in plain if one.operator == "!="}
    passing.update(*(one.value for one in plain if one.operator == "not in"))
    listed = [Condition(name, "not in", tuple(sorted(passing)))] if passing else []
    return [*filter(None, bounds), *rules, *listed]
