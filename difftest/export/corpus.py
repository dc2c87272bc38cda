"""A few ONNX cases that hold every pair of features, in the layout of ONNX's own backend tests."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np

from difftest.case import Case, describe
from difftest.case.calls import FIRST_CALL
from difftest.case.conditions import Condition, phrase
from difftest.case.covering import SIZES, feature_cases, feature_names
from difftest.case.sources import ONNX
from difftest.case.space import Space, expressible
from difftest.errors import InvalidInput
from difftest.files import write_bytes, write_json
from difftest.judging.tolerance import Expectation, expectations
from difftest.network import data
from difftest.network.onnx_graph import OPERATORS, build_onnx
from difftest.network.terms import input_ports, output_ports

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
    if others := [one for one in conditions if one.axis not in feature_names(space)]:
        raise InvalidInput(
            f"The corpus has fixed sizes and data, so {phrase(others)} cannot be chosen. Leave it out."
        )
    sized = [*(Condition(name, "==", size) for name, size in SIZES.items()), _LAYERS]
    return list(map(_well_seeded, feature_cases(space.narrowed(sized))))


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
