"""Fixed sets of small cases that between them have every feature. Nothing here is drawn by Hypothesis."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, SIZE_NAMES
from difftest.case.conditions import OPTION_PREFIX, Condition
from difftest.case.kinds import Choice
from difftest.case.remaining import Remaining, after, allowed, has_cases, remaining_in
from difftest.case.rules import Rule, axes_in
from difftest.case.sources import BEYOND_PYTORCH
from difftest.case.space import Space
from difftest.errors import InvalidInput

Feature = tuple[str, Any]
Pair = tuple[Feature, Feature]
Region = Sequence[Condition]

SIZES = {"steps": 4, "batch": 3, "input_size": 5, "hidden_size": 6}  # all differ, so that swapped axes show
_ONES, _EQUAL = (dict.fromkeys(SIZES, size) for size in (1, 3))
_ALIGNED = {"steps": 2, "batch": 8, "input_size": 16, "hidden_size": 32}
_ODD = {"steps": 3, "batch": 17, "input_size": 33, "hidden_size": 65}  # each lies past the usual tiles
_LONGEST = {"steps": 66, "batch": 2, "input_size": 2, "hidden_size": 3}
_LONG = {"steps": 17, "batch": 4, "input_size": 2, "hidden_size": 16}  # a state has time to grow
_SHARE_SWITCHED_ON = 0.3


def standard_cases(space: Space, refused: Iterable[Region] = ()) -> list[Case]:
    """Each feature, each pair of them outside what is `refused`, each kind of data, and a few other sizes."""
    taken = outside(space, refused)
    start, scales = remaining_in(taken), AXES["weight_scale"].values
    incidental = [name for name, axis in space.live_axes.items() if axis.incidental and name not in COUNTS]
    data = [{name: value} for name in incidental for value in space.values(name)[1:]]
    data += [{"weight_scale": scale} for scale in scales]
    data += [{"weight_scale": scale, **_LONG} for scale in scales if scale >= 1]
    data += [
        {"weight_scale": max(scales), **one} for one in ({"frames": "loud"}, {"weight_spread": "trained"})
    ]
    sizes = [_ONES, _EQUAL, _ALIGNED, _ODD, {"layers": 3}, {"layers": 8, "steps": 2}, {"calls": 5}]
    cells = space.values("cell")[:2]  # further cells are simpler ones
    wishes = [{"cell": cell, **one} for cell in cells for one in (*data, *sizes)]
    others = (_case_near(taken, start, one) for one in (*wishes, _LONGEST))  # only one: it is slow to unroll
    return list(dict.fromkeys([*feature_cases(space, taken), *filter(None, others)]))


def feature_cases(space: Space, for_pairs: Space | None = None) -> list[Case]:
    """Each feature of a layer by itself, so that a failure names it; and then all their pairs."""
    names, start = feature_names(space), remaining_in(space)
    features = [(name, value) for name in names for value in _values(start, name)]
    chosen = [_filled(start, [feature], names, {}) for feature in features]
    start = remaining_in(for_pairs or space)
    varied = [feature for feature in features if _values(start, feature[0])[1:]]
    pairs = [pair for pair in itertools.combinations(varied, 2) if pair[0][0] != pair[1][0]]
    layouts = allowed(start, "layout")
    for layout in layouts:  # a runtime that refuses all but the first should still meet every other pair
        own = ("layout", layout)
        counted = (values for values in chosen if own in values or layout != layouts[0])
        held = {pair for values in counted for pair in itertools.combinations(values, 2)}
        missing = dict.fromkeys(pair for pair in pairs if pair not in held and _fixed(start, [own, *pair]))
        while missing:
            chosen.append(values := _filled(start, [own, *next(iter(missing))], names, missing))
            for pair in itertools.combinations(values, 2):
                missing.pop(pair, None)
    whole = remaining_in(space)
    return list(dict.fromkeys(filter(None, (_case_near(space, whole, dict(one)) for one in chosen))))


def varied_cases(space: Space, count: int) -> list[Case]:
    """Up to `count` that differ much from each other. The first four give each common feature both ways."""
    if not has_cases(space):
        return []
    start, names = remaining_in(space), [name for name in feature_names(space) if name != "layers"]
    common = [name for name in names if name not in BEYOND_PYTORCH and space.values(name)[1:]]

    def switched_on(some: Iterable[str]) -> dict[str, Any]:
        return {name: space.values(name)[-1] for name in some}

    def mixed(number: int) -> dict[str, Any]:
        dice = random.Random(number)
        some = (name for name in names if dice.random() < _SHARE_SWITCHED_ON)
        values = {name: dice.choice(space.values(name)) for name in some}
        return {**values, "layers": 1 + number % 2, **(_ALIGNED, _EQUAL, _ODD, SIZES)[number % 4]}

    some, rest = switched_on(common[::2]), switched_on(common[1::2])
    first = [{}, {"layers": 2, **some}, {"layers": 3, **rest, **_ODD}, _ONES]
    further = [{**some, **_ODD}, {**rest, **_LONG}, {"frames": "loud", "weight_spread": "trained"}]
    wishes: Iterator[dict[str, Any]] = itertools.chain(first, further, map(mixed, itertools.count()))
    cases = (_case_near(space, start, wish) for wish in itertools.islice(wishes, count))
    return list(dict.fromkeys(filter(None, cases)))


def feature_names(space: Space) -> list[str]:
    choices = (name for name, axis in space.axes.items() if isinstance(axis, Choice) and not axis.incidental)
    return ["layers", *choices]


def outside(space: Space, regions: Iterable[Region]) -> Space:
    """Less each region that rules can state, as far as that leaves any case."""
    for region in regions:
        if region and all(axes_in(condition, AXES) for condition in region):
            rule = Rule.of(tuple(region[:-1]), region[-1].negated(), AXES)
            smaller = dataclasses.replace(space, rules=(*space.rules, rule))
            space = smaller if has_cases(smaller) else space
    return space


def _values(remaining: Remaining, name: str) -> list[Any]:
    """Of a count, the two smallest."""
    return allowed(remaining, name)[: 2 if name in COUNTS else None]


def _fixed(start: Remaining, features: Sequence[Feature]) -> Remaining | None:
    remaining: Remaining | None = start
    for number, (name, value) in enumerate(features):
        if remaining is None or dict(features[:number]).get(name, value) != value:
            return None
        remaining = after(remaining, name, value)
    return remaining


def _filled(
    start: Remaining, first: Sequence[Feature], names: list[str], missing: Container[Pair]
) -> tuple[Feature, ...]:
    """Each other axis takes the value that completes the most `missing` pairs, or else its simplest."""
    values, remaining = dict(first), _fixed(start, first)
    for name in (name for name in names if name not in values):
        assert remaining is not None

        def gain(value: Any, name: str = name) -> int:
            return sum(
                ((name, value), other) in missing or (other, (name, value)) in missing
                for other in values.items()
            )

        values[name] = max(_values(remaining, name), key=gain)
        remaining = after(remaining, name, values[name])
    return tuple((name, values[name]) for name in names)


def _case_near(space: Space, start: Remaining, wanted: Mapping[str, Any]) -> Case | None:
    """With each wanted value that is possible, the nearest sizes, and otherwise the simplest values."""
    wished, remaining, values = {**SIZES, "proj_size": 2, **wanted}, start, {}
    for name in sorted(dict.fromkeys([*wanted, *SIZE_NAMES, *space.axes]), key=lambda one: one in COUNTS):
        wish, own = wished.get(name, remaining.values[name][0]), remaining.values[name]
        nearest = sorted(own, key=lambda value: abs(value - wish) if name in COUNTS else value != wish)
        options = ((value, after(remaining, name, value)) for value in nearest)
        if not (choice := next(((value, left) for value, left in options if left), None)):
            return None
        values[name], remaining = choice
    try:
        case = space.normalized(_case(values))
    except InvalidInput:  # it would be too large
        return None
    return case if space.admits(case) else None


def _case(values: Mapping[str, Any]) -> Case:
    fields = {name: value for name, value in values.items() if name in vars(Case())}
    options = (name for name in values if name.startswith(OPTION_PREFIX))
    fields["options"] = {name.removeprefix(OPTION_PREFIX): values[name] for name in options}
    if values["masking"] == "lengths":
        fields["lengths"] = _lengths(values)
    elif values["masking"] == "mask":
        first, *rest = (
            [int(step < length) for step in range(values["steps"])] for length in _lengths(values)
        )
        fields["mask"] = [first[::-1], *rest]  # so that a live step follows padding
    if values["dynamic_steps"] or values["dynamic_batch"]:
        fields["traced_at"] = {
            name: 2 + (values[name] == 2) if values[f"dynamic_{name}"] else values[name]
            for name in ("steps", "batch")
        } | ({"batch": 1} if values["from_batch_one"] else {})
    return Case(**fields)


def _lengths(values: Mapping[str, Any]) -> list[int]:
    """Ragged and unsorted, as far as the sizes allow."""
    longest, batch = values["steps"] - values["short_rows"], values["batch"]
    pattern = ((longest + 1) // 2, longest, min(1, longest)) if batch > 1 else (longest,)
    lengths = list(itertools.islice(itertools.cycle(pattern), batch))
    if values["zero_lengths"]:
        lengths[2 if batch > 2 else 0] = 0
    return lengths
