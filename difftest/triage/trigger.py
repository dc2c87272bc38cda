"""Learn what a bug needs, by varying each axis of its minimal case. Only what was tried is stated."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, SIZE_NAMES, axes_of
from difftest.case.conditions import Condition, one_of
from difftest.case.edits import edited
from difftest.case.kinds import Choice, Limit, Scale
from difftest.case.rows import TRAITS
from difftest.case.rules import axes_in
from difftest.case.space import Space
from difftest.findings.finding import Trigger
from difftest.triage.screening import Change, Shows, larger_sizes

_MODULI = (2, 4, 8, 16, 32, 3, 64, 128, 256)
_LONGEST_LIST = 5  # of an axis's failing values; past it, those that pass are named
_LEAST_PRODUCT = 4  # below this, "a * b >= n" cannot be told from two bugs


def find_trigger(
    case: Case, shows: Shows, space: Space, explore: bool = True, cleared: Container[Change] = ()
) -> Trigger:
    """Without `explore`, only simpler values are tried: for failures that are costly or a matter of luck."""
    return _Search(case, shows, space, explore, cleared).run()


def undoings(case: Case, condition: Condition, space: Space) -> Iterator[Case]:
    """Cases near `case` that do not meet `condition`, nearest first."""
    for changes in _undoing_changes(case, condition, space):
        other = edited(case, space, **changes)
        if other and not space.meets(other, [condition]):
            yield other


def _undoing_changes(case: Case, condition: Condition, space: Space) -> Iterator[dict[str, Any]]:
    axis = space.axes.get(condition.axis)
    if condition.axis in TRAITS:
        yield {condition.axis: False}
    elif isinstance(axis, Choice):
        yield from ({axis.name: value} for value in axis.values)
    elif isinstance(axis, Scale):
        yield from ({axis.name: scale} for scale in axis.values[:2])
    elif " * " in condition.axis:
        first, second = condition.axis.split(" * ")
        yield {first: (condition.value - 1) // getattr(case, second)}
        yield {first: condition.value - 1, second: 1}
    else:
        name, *compared = axes_in(condition, AXES)
        size, least = getattr(case, name), COUNTS[name].least if name in COUNTS else 0
        yield from ({name: other} for other in (*reversed(range(least, size)), *range(size + 1, size + 33)))
        yield from ({name: getattr(case, other)} for other in compared)


class _Search:
    def __init__(
        self, case: Case, shows: Shows, space: Space, explore: bool, cleared: Container[Change]
    ) -> None:
        self._cleared = cleared
        self._case = case
        self._shows = shows
        self._space = space
        self._explore = explore
        self._found: dict[str, list[Condition]] = {}

    def run(self) -> Trigger:
        axes = [axis for axis in self._space.choices_around(self._case) if not self._is_by_chance(axis.name)]
        # A value that brings other changes with it is tried last, once those are known not to matter.
        last = [
            axis for axis in axes if self._has_side_effects(axis) and self._value(axis.name) == axis.default
        ]
        for axis in axes:
            if axis not in last:
                self._vary_choice(axis)
        self._vary_rows()
        self._vary_sizes()
        for axis in last:
            self._vary_choice(axis)
        for scale in axes_of(Scale):
            self._vary_scale(scale.name, scale.default)
        order = [*self._space.axes, *TRAITS]
        return tuple(dict.fromkeys(condition for name in order for condition in self._found.get(name, ())))

    def _is_by_chance(self, name: str) -> bool:
        """Where calls must differ, their number and the first one's rows only decide how they do."""
        unused = (
            name in ("masking", "dynamic_steps", "dynamic_batch") and self._value(name) == AXES[name].default
        )
        return self._case.later_calls == "varied" and (unused or name in ("steps", "batch", "rows", "calls"))

    def _with(self, **changes: Any) -> Case | None:
        return edited(self._case, self._space, **changes)

    def _value(self, name: str) -> Any:
        return self._space.value(self._case, name)

    def _has_side_effects(self, axis: Choice) -> bool:
        others = [other.name for other in self._space.choice_axes if other is not axis] + list(SIZE_NAMES)
        variations = filter(None, (self._with(**{axis.name: value}) for value in axis.values))
        return any(
            self._space.value(other, name) != self._value(name) for other in variations for name in others
        )

    def _vary_choice(self, axis: Choice) -> None:
        own = self._value(axis.name)
        known = [condition for conditions in self._found.values() for condition in conditions]
        results: dict[Any, bool | None] = {own: True}
        for value in axis.values if self._explore else axis.simpler(own):
            other = self._with(**{axis.name: value})
            simpler = axis.cost(value) < axis.cost(own)
            if value != own and other and (simpler or self._space.meets(other, known)):
                results[value] = (axis.name, value) in self._cleared or self._shows(other)
        failing = sorted(filter(results.get, results), key=axis.cost)
        passing = [value for value in axis.values if results.get(value) is False]
        untried = [value for value in self._space.values(axis.name) if results.get(value) is None]
        if not passing:
            return
        is_open = untried and self._explore and (len(failing) > 1 or own == axis.default)
        if isinstance(axis, Limit) and passing == [0]:
            self._found[axis.name] = [Condition(axis.name, ">", 0)]
        elif is_open or len(failing) > _LONGEST_LIST:
            condition = Condition(axis.name, "not in", tuple(passing))
            self._found[axis.name] = [
                Condition(axis.name, "!=", passing[0]) if len(passing) == 1 else condition
            ]
        else:
            self._found[axis.name] = [one_of(axis.name, failing)]

    def _vary_rows(self) -> None:
        if self._case.masking == "none" or self._is_by_chance("rows"):
            return
        needed = [
            trait
            for trait in (
                *TRAITS,
                *(name for name, axis in AXES.items() if isinstance(axis, Choice) and axis.follows_rows),
            )
            if self._value(trait) and self._shows(self._with(**{trait: False})) is False
        ]
        implied = {"padded"} if len(needed) > 1 else set()
        implied |= {"empty_rows"} if "zero_lengths" in needed else set()
        implied |= {"ragged"} if "unsorted" in needed else set()
        self._found.update(
            {trait: [Condition(trait, "==", True)] for trait in needed if trait not in implied}
        )

    def _vary_scale(self, name: str, default: float) -> None:
        scale = self._value(name)
        if scale != default and self._shows(self._with(**{name: default})) is False:
            self._found[name] = [Condition(name, ">=" if scale > default else "<=", scale)]

    def _vary_sizes(self) -> None:
        for name, axis in COUNTS.items():
            size = self._value(name)
            if self._is_by_chance(name):
                self._found[name] = []
            elif name in SIZE_NAMES:
                self._found[name] = self._size_conditions(name)
            elif size > axis.least and self._shows(self._with(**{name: size - 1})) is False:
                self._found[name] = [Condition(name, ">=", size)]
        for relation in [
            condition
            for name in SIZE_NAMES
            for condition in self._found[name]
            if condition.value in SIZE_NAMES
        ]:
            self._drop_what_follows_from(relation)

    def _size_conditions(self, name: str) -> list[Condition]:
        size = self._value(name)
        # A size that only a needed feature forces goes without saying.
        features = [
            found for key, conditions in self._found.items() if key not in SIZE_NAMES for found in conditions
        ]
        # Where another bug hides this one at the next size down, a size below that still tells.
        least = COUNTS[name].least
        below = (
            self._with(**{name: other})
            for other in sorted({size - 1, size - 2, least}, reverse=True)
            if least <= other < size
        )
        results_below = (
            self._shows(other) for other in below if other and self._space.meets(other, features)
        )
        has_floor = next((result for result in results_below if result is not None), None) is False
        floor = [Condition(name, ">=", size)] if has_floor else []
        if not self._explore:
            return floor
        larger = larger_sizes(self._case, name)
        if all(
            self._size_results(name, *(one for one in larger if (name, one) not in self._cleared)).values()
        ):
            return [self._product(name) or floor[0]] if floor else []
        far = [step for step in (32, 64, 128) if size >= max(128, 2 * step)]
        results = self._size_results(
            name, *larger, *(size + step for step in (2, 3, 4, 7, 8, 16, *far, size))
        )
        shape = self._fit(name, results)
        bounded = any(self._space.meets(other, [shape]) for other in self._smaller_cases(name))
        return [*floor, shape] if bounded else [shape]

    def _smaller_cases(self, name: str) -> Iterator[Case]:
        # Masks make no difference here, and would make large sizes slow.
        return filter(
            None,
            (
                self._with(masking="none", **{name: size})
                for size in range(COUNTS[name].least, self._value(name))
            ),
        )

    def _size_results(self, name: str, *sizes: int) -> dict[int, bool]:
        results = {self._value(name): True}
        for size in sizes:
            other = self._with(**{name: size})
            if other and other.layout == self._case.layout and (result := self._shows(other)) is not None:
                results[size] = result
        return results

    def _fit(self, name: str, results: dict[int, bool]) -> Condition:
        """The simplest condition that agrees with every size tried."""
        own = self._value(name)
        failing = sorted(size for size, result in results.items() if result)
        relations = [
            Condition(name, operator, other)
            for operator in ("==", "!=", "<", "<=")
            for other in SIZE_NAMES
            if other != name
        ]
        remainders = [Condition(f"{name} % {modulus}", "==", own % modulus) for modulus in _MODULI]
        remainders += [Condition(f"{name} % {modulus}", "!=", 0) for modulus in _MODULI]
        bounds = [Condition(name, "==", own), Condition(name, "<=", failing[-1])]
        cases = {size: self._with(**{name: size}) for size in results}
        for condition in (*relations, *bounds, *remainders):
            fits = all(
                other and self._space.meets(other, [condition]) == results[size]
                for size, other in cases.items()
            )
            if fits and (condition.value not in SIZE_NAMES or self._moves_together(condition)):
                return condition
        return Condition(name, "not in", tuple(sorted(size for size in results if not results[size])))

    def _moves_together(self, relation: Condition) -> bool:
        """Whether the sizes that pass move along when the other size is raised."""
        name, other = relation.axis, relation.value
        raised = self._value(other) + 1
        case = self._with(**{name: raised, other: raised})
        if not case or self._shows(case) is not self._space.meets(case, [relation]):
            return False
        return (
            relation.operator != "<" or self._shows(self._with(**{name: raised - 1, other: raised})) is True
        )

    def _drop_what_follows_from(self, relation: Condition) -> None:
        name, other = relation.axis, relation.value
        if relation not in self._found[name]:
            return
        mirrored = Condition(other, relation.operator, name)
        self._found[other] = [condition for condition in self._found[other] if condition != mirrored]
        # `a != b` and `a < b` account for the floor of the larger one.
        if relation.operator in ("!=", "<") and self._value(other) == self._value(name) + 1 == 2:
            self._found[other] = [condition for condition in self._found[other] if condition.operator != ">="]
        elif relation.operator == "==" and (size := self._value(name)) > 1:
            self._found[name] = [Condition(name, ">=", size), relation]

    def _product(self, name: str) -> Condition | None:
        """`name * other >= n`, if doubling another size makes up for halving this one."""
        size = self._value(name)
        if size < _LEAST_PRODUCT:
            return None
        half = (size + 1) // 2
        others = {other: 2 * self._value(other) for other in SIZE_NAMES if other != name}
        if self._shows(self._with(**{name: half}, **others)) is False:
            return None
        for other in others:
            doubled = {other: others[other]}
            if (
                self._shows(self._with(**{name: half}, **doubled))
                and self._shows(self._with(**{name: max(1, half // 2)}, **doubled)) is False
            ):
                product = " * ".join(sorted((name, other), key=SIZE_NAMES.index))
                return Condition(product, ">=", size * self._value(other))
        return None
