"""A few ONNX cases that hold every pair of features, in the layout of ONNX's own backend tests."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from difftest.case import Case, describe
from difftest.case.axes import axes_of
from difftest.case.calls import FIRST_CALL
from difftest.case.conditions import Condition, phrase
from difftest.case.kinds import Choice
from difftest.case.remaining import Remaining, after, allowed, remaining_in
from difftest.case.sources import ONNX
from difftest.case.space import Space, expressible
from difftest.errors import InvalidInput
from difftest.files import write_bytes, write_json
from difftest.judging.tolerance import Expectation, expectations
from difftest.network import data
from difftest.network.onnx_graph import OPERATORS, build_onnx
from difftest.network.terms import input_ports, output_ports

Feature = tuple[str, Any]
Pair = tuple[Feature, Feature]

_SIZES = {"steps": 4, "batch": 3, "input_size": 5, "hidden_size": 6}  # all differ, so that swapped axes show
_LAYERS = Condition("layers", "<=", 2)
_SCALES, _SEEDS = (
    (1.0, 0.5, 2.0, 0.25, 0.125, 0.03125),
    10,
)  # unbounded gates blow up unless weights are small
_TIGHT = 1e-4
_RELATIVE_TOLERANCE = 1e-3  # as in ONNX's own tests
_AMBIGUOUS = "_ambiguous"


def corpus_cases(where: Sequence[str] = ()) -> list[Case]:
    """Each feature by itself, so that a failure names it; and then all their pairs."""
    standard = Space.supporting({}, source=ONNX).narrowed([_LAYERS])
    conditions = standard.read_where(where)
    space = standard.overridden(conditions).narrowed(expressible(ONNX).conditions)
    names = ["layers", *(axis.name for axis in axes_of(Choice) if not axis.incidental)]
    if others := [one for one in conditions if one.axis not in names]:
        raise InvalidInput(
            f"The corpus has fixed sizes and data, so {phrase(others)} cannot be chosen. Leave it out."
        )
    sized = [*(Condition(name, "==", size) for name, size in _SIZES.items()), _LAYERS]
    start = remaining_in(space.narrowed(sized))
    features = [(name, value) for name in names for value in allowed(start, name)]
    chosen = [_filled(start, [feature], names, {}) for feature in features]
    # A runtime that refuses layout=1 should still meet every other pair.
    varied = [feature for feature in features if allowed(start, feature[0])[1:]]
    pairs = [pair for pair in combinations(varied, 2) if pair[0][0] != pair[1][0] and _fixed(start, pair)]
    for layout in allowed(start, "layout"):
        own = [("layout", layout)]
        held = {
            pair
            for values in chosen
            if own[0] in values or layout != "time_major"
            for pair in combinations(values, 2)
        }
        missing = dict.fromkeys(pair for pair in pairs if pair not in held and _fixed(start, [*own, *pair]))
        while missing:
            chosen.append(values := _filled(start, [*own, *next(iter(missing))], names, missing))
            for pair in combinations(values, 2):
                missing.pop(pair, None)
    return [_well_seeded(_case(dict(values))) for values in dict.fromkeys(chosen)]


def _fixed(start: Remaining, features: Sequence[Feature]) -> Remaining | None:
    remaining: Remaining | None = start
    for number, (name, value) in enumerate(features):
        if remaining is None or dict(features[:number]).get(name, value) != value:
            return None
        remaining = after(remaining, name, value)
    return remaining


def _filled(
    start: Remaining, first: Sequence[Feature], names: list[str], missing: dict[Pair, None]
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

        values[name] = max(allowed(remaining, name), key=gain)
        remaining = after(remaining, name, values[name])
    return tuple((name, values[name]) for name in names)


def _case(values: dict[str, Any]) -> Case:
    fields = {name: value for name, value in values.items() if name in vars(Case())}
    if values["masking"] == "lengths":
        fields["lengths"] = [2, _SIZES["steps"] - values["short_rows"], 1 - values["zero_lengths"]]
    if values["dynamic_steps"] or values["dynamic_batch"]:
        fields["traced_at"] = {
            name: 2 if values[f"dynamic_{name}"] else _SIZES[name] for name in ("steps", "batch")
        }
    return Case(**fields, **_SIZES)


def _expected(case: Case) -> tuple[Expectation, float | None, bool]:
    """The usual reading, the error to allow, and whether another reading is further off than that."""
    usual, *others = expectations(case, data.weights(case), FIRST_CALL, None)
    tolerances = [usual.tolerance(name) if usual.is_finite(name) else None for name in usual.outputs]
    if None in tolerances:
        return usual, None, False
    tolerance = max(filter(None, tolerances))
    distances = (
        np.abs(one.outputs[name] - array).max() for one in others for name, array in usual.outputs.items()
    )
    return usual, tolerance, not all(distance <= tolerance for distance in distances)


def _well_seeded(case: Case) -> Case:
    """With numbers that rounding moves little, and that leave no output all zero."""
    flaws = {}
    for scale, seed in product(_SCALES, range(_SEEDS)):
        usual, tolerance, _ = _expected(other := dataclasses.replace(case, seed=seed, weight_scale=scale))
        excess = max(0.0, (tolerance or math.inf) - _TIGHT)
        flaws[other] = excess, not all(array.any() for array in usual.outputs.values())
        if not any(flaws[other]):
            break
    return min(flaws, key=flaws.__getitem__)


def write_corpus(out: Path, where: Sequence[str] = ()) -> dict[str, str]:
    """Returns each folder's name, with its case in words."""
    if not find_spec("onnx"):
        raise InvalidInput("The corpus is written with the onnx package. Run: pip install onnx")
    from onnx import numpy_helper

    index = {}
    for case in corpus_cases(where):
        usual, tolerance, ambiguous = _expected(case)
        digest = hashlib.sha256(case.to_json().encode()).hexdigest()[:8]
        folder = out / f"test_{OPERATORS[case.cell].lower()}_{digest}{_AMBIGUOUS * ambiguous}"
        write_bytes(folder / "model.onnx", build_onnx(case).SerializeToString())
        write_json(folder / "case.json", case.to_dict())
        write_json(folder / "data.json", {"rtol": _RELATIVE_TOLERANCE, "atol": tolerance})
        outputs = {name: array.astype(case.dtype) for name, array in usual.outputs.items()}
        sides = {"input": input_ports(ONNX, case, usual.inputs), "output": output_ports(ONNX, case, outputs)}
        for side, ports in sides.items():
            for number, port in enumerate(ports):
                tensor = numpy_helper.from_array(port.array, port.name)
                write_bytes(folder / "test_data_set_0" / f"{side}_{number}.pb", tensor.SerializeToString())
        index[folder.name] = describe(case)
    write_json(out / "corpus.json", index)
    return index
