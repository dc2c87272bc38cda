"""`UnseenPairs`: works the pairs of features that no case has had into the next ones, many at a time."""

from __future__ import annotations

import contextlib
import operator
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import combinations, islice

from difftest.case import Case, unrolled_cells
from difftest.case.axes import INCIDENTAL, MOST_UNROLLED_CELLS, axes_of
from difftest.case.conditions import one_of
from difftest.case.edits import edited
from difftest.case.kinds import Scale
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.judging.coverage import UNSEEN, Coverage, Pair

_TRIES = 12  # pairs, for each case
# At each of these cases, a pair that has not passed is due again. The first round is for the layer's own
# features, since unusual data may hide a bug.
_ROUNDS = (0, 50, 150, 250, 350, 450)
_LAST_CASE = 600
_STRIDE = 61
_LONG = 8
_MOST_MISFITS = 4  # before a pair is taken for one that no edit gives
_FIRST_DRAW = 100  # for such a pair. A draw costs as much as many edits, and chance may bring the pair first
_LOOKS = 20


class UnseenPairs:
    def __init__(
        self,
        coverage: Coverage,
        space: Space,
        is_declined: Callable[[Case], bool],
        draw: Callable[[Space], Iterator[Case]],
    ) -> None:
        self._coverage, self._space, self._is_declined, self._draw = coverage, space, is_declined, draw
        self._ends = coverage.ends_of_bands(space)
        self._unseen: set[Pair] = set()
        self._queue: deque[Pair] = deque()
        self._misfits: Counter[Pair] = Counter()
        self._drawn_for: set[Pair] = set()
        self._cases = 0

    def added_to(self, case: Case, flaws: Callable[[Case], tuple[bool, ...]]) -> Case:
        """`case`, changed wherever that gives it more such pairs and no further flaw."""
        if self._cases >= _LAST_CASE:
            return case
        if self._cases in _ROUNDS:
            self._begin_round()
        self._cases += 1
        if self._cases > _FIRST_DRAW:
            case = self._drawn(flaws) or case
        gain, before = self._unseen & self._coverage.pairs_of(case), flaws(case)
        for _ in range(_TRIES):
            if not (pair := self._next_pair()):
                break
            other = None if pair in gain else self._having(case, pair)
            if other and all(map(operator.le, flaws(other), before)):
                own = self._unseen & self._coverage.pairs_of(other)
                case, gain = (other, own) if len(own) > len(gain) else (case, gain)
        self._unseen -= gain
        return case

    def _begin_round(self) -> None:
        aside = () if self._cases else (*INCIDENTAL, *(axis.name for axis in axes_of(Scale)))
        bands = [band for band in self._ends if band[0] not in aside]
        pairs = (pair for pair in combinations(bands, 2) if pair[0][0] != pair[1][0])
        due = [pair for pair in pairs if not self._coverage.has_passed(pair)]
        # Neighbours in the list share a value, and would crowd each other out of a case.
        self._queue = deque(pair for start in range(_STRIDE) for pair in due[start::_STRIDE])
        self._unseen = set(due)
        self._drawn_for.clear()  # a pair that only long cases have may fit the budget by now

    def _next_pair(self) -> Pair | None:
        while self._queue:
            pair = self._queue.popleft()
            if pair in self._unseen and self._misfits[pair] < _MOST_MISFITS:
                self._queue.append(pair)
                return pair
        return None

    def _drawn(self, flaws: Callable[[Case], tuple[bool, ...]]) -> Case | None:
        """A flawless case with one of the pairs that edits have not reached."""
        given_up = (pair for pair, count in self._misfits.items() if count >= _MOST_MISFITS)
        for pair in (pair for pair in given_up if pair in self._unseen and pair not in self._drawn_for):
            self._drawn_for.add(pair)
            if self._coverage.status_unseen(pair) == UNSEEN:
                values = self._coverage.values_of(pair)
                part = self._space.narrowed([one_of(name, [value]) for name, value in values.items()])
                with contextlib.suppress(InvalidInput):  # the focus may rule it out
                    return next(
                        (one for one in islice(self._draw(part), _LOOKS) if not any(flaws(one))), None
                    )
        return None

    def _having(self, case: Case, pair: Pair) -> Case | None:
        """The largest size of a band lies past the most limits, and the smallest fits the most cases."""
        end = -(self._cases % 3 > 0)
        values = {band[0]: self._ends[band][end] for band in pair}
        if any(values.get(name, 0) >= _LONG for name in ("steps", "layers")):  # they multiply the cost
            case = edited(case, self._space, layers=1, steps=min(2, case.steps), calls=2) or case
        other = edited(case, self._space, **values)
        if not (other and self._space.admits(other)) or self._is_declined(other):
            self._misfits[pair] += 1
            return None
        return other if other.calls * unrolled_cells(other) <= 2 * MOST_UNROLLED_CELLS else None
