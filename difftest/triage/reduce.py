"""Reduce any failing case until no single simplification still fails."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, SIZE_NAMES, axes_of
from difftest.case.cost import is_large, nominal_seconds
from difftest.case.edits import edited
from difftest.case.kinds import Scale, Seed
from difftest.case.space import Space
from difftest.triage.moves import complexity, condensed, simplifications

# Thresholds in converters sit at or just past a power of two.
_LIKELY_SIZES = (4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257, 512, 513, 1024, 1025, 2048, 2049)
# They are reset by halves, so those that tend to matter together stand together.
_RARELY_MATTER = sorted(
    (name for name, axis in AXES.items() if axis.rarely_matters),
    key=lambda name: (AXES[name].incidental, name in SIZE_NAMES, not isinstance(AXES[name], Seed)),
)


def reduce(case: Case, fails: Callable[[Case], bool], space: Space) -> Case:
    """`fails` is asked only about cases simpler than the last for which it said yes, and should cache."""
    return _Reducer(case, fails, space).run()


class _Reducer:
    def __init__(self, case: Case, fails: Callable[[Case], bool], space: Space) -> None:
        self.best = case
        self._fails = fails
        self._space = space
        axes = [
            *space.choice_axes,
            *(axis for axis in COUNTS.values() if not axis.switch),
            *axes_of(Seed),
            *axes_of(Scale),
        ]
        self._defaults = {axis.name: axis.default for axis in axes}

    def run(self) -> Case:
        # Bold moves first: most bugs need few features and tiny sizes, and small cases convert quickly.
        if not self._reset(self._changed()):
            self._shrink_sizes()
            self._reset_in_groups([name for name in _RARELY_MATTER if name in self._changed()])
            self._reset_in_groups(
                [name for name in self._changed() if name not in _RARELY_MATTER], skip_whole=True
            )
        while True:
            for name in SIZE_NAMES:
                self._search_size(name)
            if not any(map(self._try, simplifications(self.best, self._space))):
                return self.best

    def _try(self, candidate: Case | None) -> bool:
        if candidate is None or complexity(candidate, self._space) >= complexity(self.best, self._space):
            return False
        if not self._fails(candidate):
            return False
        self.best = candidate
        return True

    def _changed(self) -> list[str]:
        return [
            name for name, default in self._defaults.items() if self._space.value(self.best, name) != default
        ]

    def _reset(self, names: Sequence[str]) -> bool:
        return self._try(self._changed_to({name: self._defaults[name] for name in names}))

    def _changed_to(self, values: Mapping[str, Any]) -> Case:
        case = self.best
        for name, value in values.items():
            case = edited(case, self._space, **{name: value}) or case
        return case

    def _reset_in_groups(self, names: Sequence[str], skip_whole: bool = False) -> None:
        """Halve a group that cannot be reset at once: a few calls find the few axes that matter."""
        if not names or ((len(names) == 1 or not skip_whole) and self._reset(names)) or len(names) == 1:
            return
        middle = len(names) // 2
        self._reset_in_groups(names[:middle])
        self._reset_in_groups(names[middle:])

    def _shrink_sizes(self) -> None:
        """All but the fewest that the bug needs, since each later call pays for every size that is left."""

        def tiny_but(*kept: str) -> dict[str, int]:
            return {name: min(2, getattr(self.best, name)) for name in SIZE_NAMES if name not in kept}

        plain = {name: self._defaults[name] for name in _RARELY_MATTER}
        if self._try(self._changed_to(tiny_but() | plain)) or self._try(self._changed_to(tiny_but())):
            return
        if self.best.masking != "none":
            self._try(condensed(self.best))
        for count in range(1, len(SIZE_NAMES) if is_large(self.best) else 1):
            cases = (self._changed_to(tiny_but(*kept)) for kept in combinations(SIZE_NAMES, count))
            if any(map(self._try, sorted(cases, key=nominal_seconds))):
                return

    def _search_size(self, name: str) -> None:
        def resized(size: int) -> bool:
            return self._try(edited(self.best, self._space, **{name: size}))

        if any(resized(size) for size in range(COUNTS[name].default, 4) if size < getattr(self.best, name)):
            return
        passing = 3
        while likely := [size for size in _LIKELY_SIZES if passing < size < getattr(self.best, name)]:
            middle = likely[(len(likely) - 1) // 2]
            passing = passing if resized(middle) else middle
        if getattr(self.best, name) in _LIKELY_SIZES and not resized(getattr(self.best, name) - 1):
            return
        while passing + 1 < getattr(self.best, name):
            middle = (passing + getattr(self.best, name)) // 2
            passing = passing if resized(middle) else middle
