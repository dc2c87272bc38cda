"""`Refusal`: a combination of features that a converter does not take, as `declines` states it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from difftest.case.conditions import Condition
from difftest.case.space import Space
from difftest.errors import InvalidInput

Declines = Mapping[str, str | None]


class Refusal(NamedTuple):
    conditions: tuple[Condition, ...]
    reason: str | None  # without one the adapter is called, and says for itself


def read_refusals(declines: Declines, space: Space) -> tuple[Refusal, ...]:
    if not isinstance(declines, Mapping) or not all(
        isinstance(where, str) and (reason is None or (isinstance(reason, str) and reason))
        for where, reason in declines.items()
    ):
        raise InvalidInput(
            "declines must map conditions to a reason, such as "
            f"{{'cell = gru and not bias': 'its GRU needs a bias'}}; got {declines!r}."
        )
    return tuple(Refusal(tuple(space.read_where([where])), reason) for where, reason in declines.items())
