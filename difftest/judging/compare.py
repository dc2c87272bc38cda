"""Compare one output with its expectation, and say where it first differs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from difftest.case import Case, gives_every_step
from difftest.case.hashed import Array
from difftest.case.rows import live_rows
from difftest.judging.tolerance import Expectation
from difftest.judging.verdict import Mismatch
from difftest.network.description import Network, from_layout, to_layout

_EXCERPT_VALUES = 8
_MAP_BLOCKS = (12, 4, 8)  # at most, along steps or states, rows and units


class CannotJudge(Exception):
    """The case is too sensitive to rounding for this output to tell anything."""


def judged_part(expectation: Expectation, name: str, actual: Array, padding: str) -> Array:
    """`actual`, with the reference's values where the converter makes no promise."""
    case, expected = expectation.case, expectation.outputs[name]
    has_padding = name == "y" and case.masking != "none" and gives_every_step(case)
    if not has_padding or padding != "unspecified" or actual.ndim != 3:
        return actual
    live = np.array(live_rows(case), bool).T
    sequence, right = (from_layout(case, name, array) for array in (actual, expected))
    if len(sequence) == max(np.flatnonzero(live.any(axis=1)), default=-1) + 1:  # trimmed to the longest row
        sequence = np.pad(sequence, [(0, case.steps - len(sequence)), (0, 0), (0, 0)])
    if sequence.shape != right.shape:
        return actual
    return to_layout(case, name, np.where(live[..., None], sequence, right.astype(sequence.dtype)))


def compare(expectation: Expectation, name: str, actual: Array) -> Mismatch | None:
    case, expected = expectation.case, expectation.outputs[name]
    if actual.shape != expected.shape or actual.dtype != case.dtype:
        if actual.shape != expected.shape:
            detail = f"has shape {actual.shape} instead of {expected.shape}"
        else:
            detail = f"has dtype {actual.dtype} instead of {case.dtype}"
        return Mismatch(name, "shape", detail, excerpt(expected), excerpt(actual))
    if not expectation.is_finite(name):
        raise CannotJudge(f"the reference's {name} is not finite")
    errors = actual - expected
    np.abs(errors, out=errors)
    if expectation.is_clearly_right(name, actual, float(errors.max())):
        return None
    tolerance = expectation.tolerance(name) or expectation.reach_of_rounding(name)
    if tolerance is None or errors.max() <= tolerance:
        raise CannotJudge(f"rounding alone moves {name} too far")
    wrong = ~(errors <= tolerance)
    finite = bool(np.isfinite(actual).all())
    worst = float(errors.max()) if finite else None
    detail = f"is off by up to {worst:.3g} (tolerance {tolerance:.2g})" if finite else "holds NaN or infinity"
    start = int(np.flatnonzero(wrong)[0]) if wrong.size > _EXCERPT_VALUES else 0
    # A float64 fault may lie beyond the digits that float32 has.
    digits = 6 if worst is None or worst > 5e-6 else 15
    return Mismatch(
        output=name,
        kind="value" if finite else "nonfinite",
        detail=detail,
        expected=excerpt(expected, start, digits),
        actual=excerpt(actual, start, digits),
        place=_first_difference(case, name, wrong),
        error=worst,
        tolerance=tolerance,
        error_map=_error_map(from_layout(case, name, errors)),
        relative_error=worst and expectation.relative(worst, tolerance),
    )


def block_starts(size: int, blocks: int) -> list[int]:
    return [size * block // blocks for block in range(blocks)]


def _error_map(errors: Array) -> dict[str, Any]:
    shape = errors.shape
    with np.errstate(invalid="ignore"):
        for axis, (size, most) in enumerate(zip(shape, _MAP_BLOCKS, strict=True)):
            errors = np.maximum.reduceat(errors, block_starts(size, min(size, most)), axis)
    rounded = [
        [[float(f"{error:.3g}") if math.isfinite(error) else None for error in row] for row in plane]
        for plane in errors.tolist()
    ]
    return {"shape": list(shape), "errors": rounded}


def excerpt(array: Array, start: int = 0, digits: int = 6) -> str:
    """A small array whole, or a few values of a large one from the flat index `start` on."""
    style: Any = {"float_kind": lambda value: f"{value:.{digits}g}"}
    if array.size <= _EXCERPT_VALUES:
        return " ".join(np.array2string(array, separator=", ", formatter=style).split())
    values = np.array2string(array.ravel()[start : start + _EXCERPT_VALUES], separator=", ", formatter=style)
    index = [int(position) for position in np.unravel_index(start, array.shape)]
    return f"{' '.join(values[1:-1].split())} ... (from index {index} of shape {array.shape})"


def _first_difference(case: Case, name: str, wrong: Array) -> dict[str, Any]:
    first, row, unit = (int(index) for index in np.argwhere(from_layout(case, name, wrong))[0])
    network = Network(case)
    scan = network.scans[first] if name != "y" else network.layers[-1][-(unit >= network.output_size)]
    mixed = name == "y" and case.head != "none"  # a head reads both directions
    return {
        "layer": scan.layer,
        **({} if mixed else {"direction": "reverse" if scan.backward else "forward"}),
        "row": row,
        **({"step": first} if name == "y" and gives_every_step(case) else {}),
    }
