"""What the HTML report draws: the feature grid, heat maps of errors, and the trend."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from difftest.campaign.result import BackendResult
from difftest.case import Case, direction_count
from difftest.judging.compare import block_starts
from difftest.judging.verdict import FAILED, PASSED, STATUSES, UNSUPPORTED, Mismatch
from difftest.reporting.digest import TREND_STATUSES, Night

_SHADES = 5
_DECADES_SHADED = 2  # below the worst error; anything smaller that is wrong gets the lightest shade


class Cell(NamedTuple):
    state: str
    text: str
    hint: str


@dataclass(frozen=True)
class Grid:
    columns: Mapping[str, list[str]]  # the values of each axis
    rows: Mapping[str, list[Cell]]


@dataclass(frozen=True)
class HeatMap:
    output: str
    columns: Mapping[str, list[str]]  # the units of each batch row
    rows: Mapping[str, list[Cell]]
    worst: str
    tolerance: str


class Bar(NamedTuple):
    night: Night
    parts: list[tuple[str, int, float]]  # status, count, and percent of the tallest bar
    cases_percent: float


def feature_grid(backends: Mapping[str, BackendResult]) -> Grid:
    coverages = {name: backend.coverage.get("values", {}) for name, backend in backends.items()}
    columns: dict[str, list[str]] = {}
    for coverage in coverages.values():
        for axis, values in coverage.items():
            columns[axis] = list(dict.fromkeys([*columns.get(axis, ()), *values]))
    rows = {
        name: [
            _feature(f"{name}, {axis} = {value}", coverage.get(axis, {}).get(value), bool(coverage))
            for axis, values in columns.items()
            for value in values
        ]
        for name, coverage in coverages.items()
    }
    return Grid(columns, rows)


def _feature(where: str, counts: Mapping[str, Any] | None, started: bool) -> Cell:
    if counts is None:
        if started:
            return Cell("unsupported", "\N{EN DASH}", f"{where}: another backend's option")
        return Cell("untested", "?", f"{where}: untested")
    seen = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
    if counts[FAILED] and not counts[PASSED]:
        return Cell("fail", "\N{MULTIPLICATION X}", f"{where}: {seen}")
    if counts[FAILED]:
        return Cell("mixed", "!", f"{where}: {seen}")
    if counts[PASSED]:
        return Cell("pass", "\N{CHECK MARK}", f"{where}: {seen}")
    if counts[UNSUPPORTED] or not counts["supported"]:
        return Cell("unsupported", "\N{EN DASH}", f"{where}: {seen or 'unsupported'}")
    return Cell("untested", "?", f"{where}: {seen or 'untested'}")


def heat_map(case: Case, mismatch: Mismatch) -> HeatMap | None:
    """None for a wrong shape, which has no error per position."""
    if not mismatch.error_map:
        return None
    shape, errors = mismatch.error_map["shape"], mismatch.error_map["errors"]
    firsts, rows, units = map(_spans, shape, (len(errors), len(errors[0]), len(errors[0][0])))
    tolerance = mismatch.tolerance or 0.0
    flat = [error for plane in errors for row in plane for error in row]
    worst = max(filter(None, flat), default=0.0)
    cells = {}
    for span, plane in zip(firsts, errors, strict=True):
        label = f"step {_name(span)}" if mismatch.output == "y" else _state_name(case, span)
        cells[label] = [
            _error(f"{label}, row {_name(row)}, unit {_name(unit)}", error, tolerance, worst)
            for row, line in zip(rows, plane, strict=True)
            for unit, error in zip(units, line, strict=True)
        ]
    columns = {f"row {_name(row)}": list(map(_name, units)) for row in rows}
    largest = "not finite" if None in flat else f"{worst:.3g}"
    return HeatMap(mismatch.output, columns, cells, largest, f"{tolerance:.2g}")


def _spans(size: int, blocks: int) -> list[range]:
    starts = block_starts(size, blocks)
    return list(map(range, starts, [*starts[1:], size]))


def _name(span: range) -> str:
    return f"{span[0]}" if len(span) == 1 else f"{span[0]}-{span[-1]}"


def _state_name(case: Case, span: range) -> str:
    directions = direction_count(case)
    if directions == 1 or len(span) > 1:
        return f"{'layer' if directions == 1 else 'state'} {_name(span)}"
    return f"layer {span[0] // 2}, {('forward', 'reverse')[span[0] % 2]}"


def _error(where: str, error: float | None, tolerance: float, worst: float) -> Cell:
    if error is None:
        return Cell("nonfinite", "NaN", f"{where}: NaN or infinity")
    if error <= tolerance:
        return Cell("right", "", f"{where}: right")
    shade = _SHADES - min(_SHADES - 1, int(math.log10(worst / error) * _SHADES / _DECADES_SHADED))
    return Cell(f"wrong shade-{shade}", f"{error:.2g}", f"{where}: off by {error:.3g}")


def trend(nights: Sequence[Night]) -> list[Bar]:
    tallest = max((len(night.statuses) for night in nights), default=0) or 1
    most_cases = max((night.cases for night in nights), default=0) or 1
    return [
        Bar(
            night,
            [
                (status, count, round(100 * count / tallest, 1))
                for status in TREND_STATUSES
                if (count := night.counts[status])
            ],
            round(100 * night.cases / most_cases, 1),
        )
        for night in nights
    ]
