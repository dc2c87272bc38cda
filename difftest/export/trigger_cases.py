"""`FreshCases`: random cases inside a finding's triggers and just outside them. Nothing is run here."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from difftest.case import Case
from difftest.case.remaining import has_cases
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.findings.finding import Trigger
from difftest.judging.coverage import Band, Coverage
from difftest.runtime.generator import Generator
from difftest.search.shortening import shortened

_MOST_REJECTED = 120  # draws in a row, before a region is taken to lie wholly in a blind spot
# Cases that cannot tell, before a region is given up. Each that can tell buys as many again.
_PATIENCE_INSIDE, _PATIENCE_OUTSIDE = 16, 3


@dataclass(eq=False)
class Region:
    drawn: Iterator[Case]
    patience: int
    told: int = 0
    untold: int = 0
    candidates: list[Case] = field(default_factory=list)
    features: Counter[Band] = field(default_factory=Counter)  # of the cases taken from it

    @property
    def is_given_up(self) -> bool:
        return self.untold >= self.patience * (1 + self.told)


class FreshCases:
    def __init__(
        self,
        space: Space,
        generator: Generator,
        seed: int,
        is_useless: Callable[[Case], bool],
        most_cells: Sequence[int],
        choose_among: int,
    ) -> None:
        """The drawn cases take the limits in `most_cells` in turn."""
        self._space, self._generator, self._seeds = space, generator, itertools.count(seed)
        self._is_useless, self._most_cells, self._choose_among = is_useless, most_cells, choose_among
        self._features_of = Coverage(space).features
        self._regions: dict[tuple[Trigger, bool], Region] = {}
        self._origins: dict[Case, Region] = {}
        self._telling: Counter[Band] = Counter()
        self._untelling: Counter[Band] = Counter()

    def take(self, triggers: Sequence[Trigger], inside: bool, count: int) -> list[Case]:
        """Each from the region that has given fewest. Fewer, if the regions run out."""

        def is_wanted(case: Case) -> bool:
            return side_of(case, triggers, self._space) == inside and not self._is_useless(case)

        regions = [self._region(one, inside) for one in (triggers if inside else _beside(triggers))]
        given = {region: region.told for region in regions if not region.is_given_up}
        taken: list[Case] = []
        while given and len(taken) < count:
            region = min(given, key=given.__getitem__)
            if case := self._next_of(region, is_wanted):
                taken.append(case)
                self._origins[case] = region
                given[region] += 1
            else:
                del given[region]
        return taken

    def note(self, case: Case, could_tell: bool) -> None:
        region = self._origins[case]
        if could_tell:
            region.told += 1
            self._telling.update(self._features_of(case))
        else:
            region.untold += 1
            self._untelling.update(self._features_of(case))

    def _next_of(self, region: Region, is_wanted: Callable[[Case], bool]) -> Case | None:
        """The candidate with the rarest features, so that a few cases hold every value of every axis."""
        candidates = region.candidates = list(filter(is_wanted, region.candidates))
        if len(candidates) <= self._choose_among // 2:
            wanted = filter(is_wanted, itertools.islice(region.drawn, _MOST_REJECTED))
            candidates += itertools.islice(wanted, self._choose_among)
        if not candidates:
            region.drawn = iter(())
            return None

        def merit(case: Case) -> tuple[bool, float]:
            features = self._features_of(case)
            # A feature that has mostly come in cases that could not tell probably brings another bug.
            blinds = any(self._untelling[one] > 1 + 2 * self._telling[one] for one in features)
            return not blinds, sum(4.0 ** -region.features[one] for one in features)

        candidates.remove(chosen := max(candidates, key=merit))
        region.features.update(self._features_of(chosen))
        return chosen

    def _region(self, conditions: Trigger, inside: bool) -> Region:
        if (conditions, inside) not in self._regions:
            drawn = self._drawn(self._space.narrowed(conditions), next(self._seeds))
            self._regions[conditions, inside] = Region(
                drawn, _PATIENCE_INSIDE if inside else _PATIENCE_OUTSIDE
            )
        return self._regions[conditions, inside]

    def _drawn(self, space: Space, seed: int) -> Iterator[Case]:
        with contextlib.suppress(InvalidInput):  # its conditions on the rows cannot all hold
            cases = self._generator.cases(space, seed) if has_cases(space) else ()
            for case, most_cells in zip(cases, itertools.cycle(self._most_cells)):
                yield shortened(case, space, most_cells)


def side_of(case: Case, triggers: Sequence[Trigger], space: Space) -> bool | None:
    """True inside a trigger, False if it misses one by a single condition, and otherwise None."""
    fewest = min(sum(not space.meets(case, [condition]) for condition in trigger) for trigger in triggers)
    return None if fewest > 1 else not fewest


def _beside(triggers: Sequence[Trigger]) -> list[Trigger]:
    return [
        (*trigger[:index], condition.negated(), *trigger[index + 1 :])
        for trigger in triggers
        for index, condition in enumerate(trigger)
    ]
