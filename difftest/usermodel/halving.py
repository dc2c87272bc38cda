"""Find the few items that a failure needs."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from difftest.case.hashed import Array

_HOPELESS_PARTS, _MANY = 8, 1000


def fewest(count: int, fails: Callable[[Array], bool], most_calls: int) -> Array:
    """The positions to keep, of `count` that fail together. A single one takes two calls per halving.

    Of very many, each call is costly. So it gives up where not even an eighth of them can go.
    """
    kept, size, calls = np.arange(count), count, 0
    while size and kept.size:
        start, before = 0, len(kept)
        while start < len(kept) and calls < most_calls:
            rest = np.delete(kept, slice(start, start + size))
            is_known = not rest.size and len(kept) < count  # none at all was the first thing tried
            calls += not is_known
            kept, start = (rest, start) if not is_known and fails(rest) else (kept, start + size)
        if len(kept) == before and _MANY < size <= math.ceil(before / _HOPELESS_PARTS):
            break
        size = (min(size, len(kept)) + 1) // 2 if size > 1 else 0
    return kept


def boundary(passing: int, failing: int, fails: Callable[[int], bool]) -> int:
    """A number that fails, next to one that does not."""
    while abs(failing - passing) > 1:
        middle = (passing + failing) // 2
        passing, failing = (passing, middle) if fails(middle) else (middle, failing)
    return failing
