"""`Rule`: what one axis asks of another. Validation, generation and edits all follow from these."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from difftest.case.conditions import OPTION_PREFIX, Condition, phrase
from difftest.case.grammar import Axes, read_conditions
from difftest.case.kinds import Count


class Rule(NamedTuple):
    when: tuple[Condition, ...]
    need: Condition
    axes: tuple[str, ...]  # all that it reads, as they appear

    @classmethod
    def of(cls, when: tuple[Condition, ...], need: Condition, axes: Axes) -> "Rule":
        names = (name for condition in (*when, need) for name in axes_in(condition, axes))
        return cls(when, need, tuple(dict.fromkeys(names)))

    def broken_by(self, case: Any) -> bool:
        for condition in self.when:  # faster than `all`, and each new case tries every rule
            if not condition.holds(case, {}):
                return False
        return not self.need.holds(case, {})

    def __str__(self) -> str:
        return f"{phrase(self.when) or 'every case'} needs {self.need}"


def read_rules(axes: Axes, texts: Iterable[str] | None = None) -> Iterator[Rule]:
    """One rule per need, so that a change of one axis can mend it. By default, the axes' own."""
    for text in (text for axis in axes.values() for text in axis.rules) if texts is None else texts:
        before, _, after = text.rpartition(" needs ")
        when = tuple(read_conditions(before, axes)) if before else ()
        yield from (Rule.of(when, need, axes) for need in read_conditions(after, axes))


def axes_in(condition: Condition, axes: Axes) -> list[str]:
    """The axes that a condition reads: its own, the factors of its product, and a size that it is held to."""
    if condition.axis in axes and condition.axis.startswith(OPTION_PREFIX):
        return [condition.axis]
    names = [word for word in condition.axis.split() if word in axes]
    to_a_size = isinstance(axes.get(condition.axis), Count) and isinstance(condition.value, str)
    return [*names, condition.value] if to_a_size else names
