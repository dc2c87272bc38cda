"""The valid combinations of the axes that constrain each other, so that no drawn case is ever filtered."""

from __future__ import annotations

from itertools import product
from typing import Any, NamedTuple

from difftest.case import LOOP_FORMS, MIN_LAYERNORM_SIZE
from difftest.case.conditions import phrase
from difftest.case.space import Space
from difftest.errors import InvalidInput


class Skeleton(NamedTuple):
    cell: str
    form: str
    direction: str
    projection: bool
    layout: str
    masking: str
    short_rows: bool
    dynamic_steps: bool
    dynamic_batch: bool

    def smallest(self, size: str, least_projection: int) -> int:
        """The least value that this combination allows for a size."""
        if size == "hidden_size":
            if self.cell == "lstm_layernorm":
                return MIN_LAYERNORM_SIZE
            return least_projection + 1 if self.projection else 1
        if size == "steps":
            return 2 if self.dynamic_steps or (self.short_rows and self.masking == "lengths") else 1
        return 2 if size == "batch" and self.dynamic_batch else 1


def skeletons(space: Space, values: dict[str, list[Any]]) -> list[Skeleton]:
    """Every combination that has a case in `space`, simplest first."""
    for name, allowed in values.items():
        if not allowed:
            conflict = phrase(condition for condition in space.conditions if condition.axis == name)
            raise InvalidInput(f"No case has {conflict}. Allow more values of {name}.")
    combinations = map(Skeleton._make, product(*(values[name] for name in Skeleton._fields)))
    obstacles = {skeleton: _obstacle(skeleton, values) for skeleton in combinations}
    valid = [skeleton for skeleton, obstacle in obstacles.items() if obstacle is None]
    if not valid:
        raise InvalidInput(
            f"No case meets all the conditions: {next(iter(obstacles.values()))}. Allow that too."
        )
    return valid


def least_projection(values: dict[str, list[Any]]) -> int:
    return int(next((size for size in values["proj_size"] if size), 0))


def _obstacle(skeleton: Skeleton, values: dict[str, list[Any]]) -> str | None:
    if skeleton.cell == "lstm_layernorm" and skeleton.form not in LOOP_FORMS:
        return "cell lstm_layernorm needs form loop or loop_append"
    if skeleton.form == "decoder" and skeleton.direction != "forward":
        return "form decoder needs direction forward"
    if skeleton.projection and (skeleton.cell != "lstm" or not least_projection(values)):
        return "projection needs cell lstm and a proj_size above 0"
    if not skeleton.projection and values["proj_size"][0] != 0:
        return "a proj_size above 0 needs projection"
    if skeleton.short_rows and skeleton.masking == "none":
        return "short_rows needs masking lengths or mask"
    if skeleton.layout == "unbatched" and (
        skeleton.masking != "none" or skeleton.dynamic_batch or values["batch"][0] != 1
    ):
        return "layout unbatched needs a fixed batch of 1 and masking none"
    for size in ("hidden_size", "steps", "batch"):
        needed = skeleton.smallest(size, least_projection(values))
        if values[size][-1] < needed:
            return f"they need {size} {needed} or more"
    return None
