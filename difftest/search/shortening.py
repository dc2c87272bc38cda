"""Keep most cases short, and let long ones come more often as a run goes on.

Nearly every real bug shows within two steps and two layers, and a converter that unrolls pays for each cell.
"""

from __future__ import annotations

from difftest.case import Case, unrolled_cells
from difftest.case.edits import edited
from difftest.case.space import Space

# A case's seed picks one. Steps and layers seldom both fit, and a short run must still see three of each.
_CUTS = (
    (("steps", 4), ("layers", 3), ("steps", 3), ("steps", 2), ("steps", 1), ("layers", 2)),
    (("steps", 4), ("layers", 3), ("steps", 3), ("layers", 2), ("steps", 2), ("layers", 1)),
)
# By this case, long cases may have as many cells as short ones. Their share grows with the square.
_LEVEL_AT = 110


class CellBudget:
    """A long case is half paid for in advance, and the cases after it are short until the rest is."""

    def __init__(self, space: Space) -> None:
        self.short = short_cells(space)
        self._cases, self._credit = 0, 0.0

    def forbids(self, case: Case) -> bool:
        return self._excess(case) > max(0, 2 * self._credit)

    def spend(self, case: Case) -> None:
        self._cases += 1
        self._credit += self.short * (self._cases / _LEVEL_AT) ** 2 - self._excess(case)

    def _excess(self, case: Case) -> int:
        return max(0, unrolled_cells(case) - self.short)


def short_cells(space: Space) -> int:
    """Those of two steps and two layers, or of the fewest that `space` allows."""
    return int(max(2, space.values("steps")[0]) * max(2, space.values("layers")[0]))


def shortened(case: Case, space: Space, most_cells: int) -> Case:
    """With the same features, and with fewer steps and layers as far as `space` allows."""
    for name, most in _CUTS[case.seed % 2]:
        if unrolled_cells(case) > most_cells and getattr(case, name) > most:
            shorter = edited(case, space, **{name: max(most, space.values(name)[0])})
            case = shorter if shorter and space.admits(shorter) else case
    return case
