"""Most axes do not matter to a bug. One call can show that for many of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from difftest.case import Case, unrolled_cells
from difftest.case.axes import COUNTS, SIZE_NAMES
from difftest.case.cost import nominal_seconds
from difftest.case.edits import edited
from difftest.case.space import Space

Change = tuple[str, Any]  # an axis, and another value for it
# True if the case shows the bug, False if it is free of it, None if it cannot tell.
Shows = Callable[[Case | None], bool | None]

_LEAST_GROUP = 3  # with its control, a smaller one saves nothing
MOST_VALUES = 4  # of one axis. If none of these matters, nor do the rest
_MOST_GROWTH = 8  # of the cells. For more, a converter that unrolls takes longer than for another call


def larger_sizes(case: Case, name: str) -> tuple[int, int]:
    """The next size, and the next at which kernels take another path."""
    size, stride = getattr(case, name) + 1, COUNTS[name].stride
    return size, size // stride * stride + stride


class Screen:
    """Changes a minimal case on many axes at once, and splits only a group that hides the bug."""

    def __init__(self, case: Case, shows: Shows, is_telling: Callable[[Case], bool], space: Space) -> None:
        """`is_telling` is false for a case that is known to be declined, or to have another bug."""
        self.cleared: set[Change] = set()  # the bug still shows with each of these
        self.cases: list[Case] = []  # in which it did
        self._case, self._shows, self._is_telling, self._space = case, shows, is_telling, space
        self._needed = {
            name: space.value(case, name)
            for name in (*(axis.name for axis in space.choice_axes), *reversed(SIZE_NAMES))
            if space.value(case, name) != space.axes[name].default
        }

    def take_in(self, showing: Iterable[Case]) -> None:
        """Clear the features of cases that are known to show the bug. Their sizes may be equal by chance."""
        features = [change for _, change in self._changes() if change[0] not in SIZE_NAMES]
        needed = [change for change in self._needed.items() if change[0] not in SIZE_NAMES]
        for case in showing:
            if all(self._space.value(case, name) == value for name, value in needed):
                self.cleared.update(one for one in features if self._space.value(case, one[0]) == one[1])
                self.cases.append(case)

    def run(self, with_controls: bool = True) -> Screen:
        groups: list[list[Change]] = [[], []]
        for first, change in (one for one in self._changes() if one[1] not in self.cleared):
            fitting = (group for group in groups[first:] if self._fits([*group, change]))
            if (group := next(fitting, None)) is not None:
                group.append(change)
            elif self._fits([change]):
                groups.append([change])
        undoings = list(self._undoings()) if with_controls else []
        for number, group in enumerate(groups):
            self._try(group, number, undoings[number % len(undoings)] if undoings else None)
        return self

    def _changes(self) -> Iterator[tuple[int, Change]]:
        """Each with the first group that may take it. A needed or firm axis matters too often for one."""
        for axis in self._space.choices_around(self._case):
            if not (axis.firm or axis.name in self._needed):
                yield from ((0, (axis.name, value)) for value in axis.values[1 : 1 + MOST_VALUES])
        for name in SIZE_NAMES:
            (near, aligned), early = larger_sizes(self._case, name), COUNTS[name].aligned_first
            if name in self._needed:  # it stays as it is where its partner may become equal to it
                yield int(early), (name, aligned)
            else:
                yield from ((int(early), (name, near)), (int(not early), (name, aligned)))

    def _undoings(self) -> Iterator[Change]:
        """Changes that rid the minimal case of the bug. Reduction has tried them."""
        for name, value in self._needed.items():
            simpler = value - 1 if name in SIZE_NAMES else self._space.axes[name].default
            if self._shows(edited(self._case, self._space, **{name: simpler})) is False:
                yield name, simpler

    def _changed(self, changes: Sequence[Change], seed: int = 0) -> Case | None:
        return edited(self._case, self._space, **dict(changes), seed=self._case.seed + seed)

    def _fits(self, group: Sequence[Change]) -> bool:
        if len(dict(group)) < len(group) or not (case := self._changed(group)):
            return False
        singly = (self._changed([change]) or case for change in group)
        return (
            all(
                self._space.value(case, name) == value for name, value in (self._needed | dict(group)).items()
            )
            and self._is_telling(case)
            and unrolled_cells(case) <= _MOST_GROWTH * unrolled_cells(self._case)
            and nominal_seconds(case) <= sum(map(nominal_seconds, singly))
        )

    def _try(self, group: Sequence[Change], number: int, undoing: Change | None) -> None:
        """Another bug could pass for this one. It is ruled out by a control: the group without this bug."""
        if len(group) < _LEAST_GROUP - (undoing is None) or not (case := self._changed(group, number + 1)):
            return
        if undoing and self._shows(edited(case, self._space, **dict([undoing]))) is False:
            undoing = None
        if undoing is None and self._shows(case):
            self.cleared.update(group)
            self.cases.append(case)
            return
        for half in (group[: len(group) // 2], group[len(group) // 2 :]):
            self._try(half, number, undoing)
