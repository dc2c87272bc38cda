"""Change one axis of a case, and as little else as keeps it valid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from difftest.case import LOOP_FORMS, MIN_LAYERNORM_SIZE, Case, live_rows
from difftest.case.axes import OPTION_PREFIX
from difftest.case.conditions import ROW_TRAITS
from difftest.case.space import Space
from difftest.errors import InvalidInput

Rows = list[list[int]]
Fields = dict[str, Any]


def edited(case: Case, space: Space, **changes: Any) -> Case | None:
    """`case` with each axis set in turn, or None if there is no such case. Row traits can only be removed."""
    try:
        for axis, value in changes.items():
            if space.value(case, axis) != value:
                case = space.normalized(Case(**{**vars(case), **_fields_for(case, axis, value)}))
    except InvalidInput:
        return None
    return case if all(space.value(case, axis) == value for axis, value in changes.items()) else None


def with_rows(case: Case, rows: Rows) -> Case | None:
    """`case` with these live positions, and the steps and batch that they have."""
    try:
        return Case(**{**vars(case), **_row_fields(case, rows, case.masking)})
    except InvalidInput:
        return None


def _fields_for(case: Case, axis: str, value: Any) -> Fields:
    if axis.startswith(OPTION_PREFIX):
        return {"options": {**case.options, axis.removeprefix(OPTION_PREFIX): value}}
    if axis in ROW_TRAITS:
        return _row_fields(case, _WITHOUT_TRAIT[axis](live_rows(case)), case.masking)
    return _SETTERS[axis](case, value) if axis in _SETTERS else {axis: value}


def _row_fields(case: Case, rows: Rows, masking: str) -> Fields:
    shape = {"steps": len(rows[0]), "batch": len(rows)}
    return {
        **_shape_fields(case, shape),
        "lengths": [max(1, sum(row)) for row in rows] if masking == "lengths" else None,
        "mask": rows if masking == "mask" else None,
        "layout": "time_major" if case.layout == "unbatched" and masking != "none" else case.layout,
    }


def _shape_fields(case: Case, shape: dict[str, int], **dynamic: bool) -> Fields:
    """The fields for a new shape. Dynamic axes stay dynamic, unless they drop to size 1."""
    traced = {}
    for name, size in shape.items():
        if dynamic.get(name, getattr(case, f"dynamic_{name}")) and size > 1:
            before = case.traced_at[name] if case.traced_at and getattr(case, f"dynamic_{name}") else size
            traced[name] = before if before != size else 3 if size == 2 else 2
    fields: Fields = {**shape, "traced_at": {**shape, **traced} if traced else None}
    if case.layout == "unbatched" and shape["batch"] > 1:
        fields["layout"] = "time_major"
    return fields


def _varied(items: Sequence[Any], count: int, first: Sequence[int] = ()) -> list[Any]:
    """`count` items in their order. Those that differ from their neighbour are the last to go."""
    changes = [index for index in range(len(items)) if index == 0 or items[index] != items[index - 1]]
    kept = sorted(list(dict.fromkeys([*first, *changes, *range(len(items))]))[:count])
    return [items[index] for index in kept] + [items[-1]] * (count - len(kept))


def _set_steps(case: Case, steps: int) -> Fields:
    if case.masking == "none":
        return _shape_fields(case, {"steps": steps, "batch": case.batch})
    if case.lengths:
        lengths = [steps if length == case.steps else min(length, steps - 1) for length in case.lengths]
        return _row_fields(case, [[1] * length + [0] * (steps - length) for length in lengths], "lengths")
    columns = _varied(list(zip(*live_rows(case), strict=True)), steps)
    return _row_fields(case, [list(row) for row in zip(*columns, strict=True)], "mask")


def _set_batch(case: Case, batch: int) -> Fields:
    if case.masking == "none":
        return _shape_fields(case, {"steps": case.steps, "batch": batch})
    rows = live_rows(case)
    extremes = [rows.index(min(rows, key=sum)), rows.index(max(rows, key=sum))]
    return _row_fields(case, _varied(rows, batch, extremes), case.masking)


def _set_short_rows(case: Case, short: bool) -> Fields:
    rows = live_rows(case)
    rows = [[*row, 0] for row in rows] if short else [[1] * case.steps, *rows]
    return _row_fields(case, rows, case.masking)


def _set_dynamic(name: str) -> Callable[[Case, bool], Fields]:
    def setter(case: Case, dynamic: bool) -> Fields:
        if dynamic and getattr(case, name) == 1:
            case = Case(**{**vars(case), **_SETTERS[name](case, 2)})
        return {
            **vars(case),
            **_shape_fields(case, {"steps": case.steps, "batch": case.batch}, **{name: dynamic}),
        }

    return setter


def _set_cell(case: Case, cell: str) -> Fields:
    fields: Fields = {"cell": cell, "proj_size": 0}
    if cell == "lstm_layernorm":
        fields["form"] = case.form if case.form in LOOP_FORMS else LOOP_FORMS[0]
        fields["hidden_size"] = max(case.hidden_size, MIN_LAYERNORM_SIZE)
    return fields


def _set_layout(case: Case, layout: str) -> Fields:
    if layout != "unbatched":
        return {"layout": layout}
    return {
        **_shape_fields(case, {"steps": case.steps, "batch": 1}),
        "layout": layout,
        "lengths": None,
        "mask": None,
    }


_SETTERS: dict[str, Callable[[Case, Any], Fields]] = {
    "cell": _set_cell,
    "form": lambda case, form: {
        "form": form,
        "direction": "forward" if form == "decoder" else case.direction,
    },
    "layout": _set_layout,
    "steps": _set_steps,
    "batch": _set_batch,
    "hidden_size": lambda case, size: {"hidden_size": size, "proj_size": min(case.proj_size, size - 1)},
    "proj_size": lambda case, size: {"proj_size": size, "hidden_size": max(case.hidden_size, size + 1)},
    "projection": lambda case, on: {"proj_size": int(on), "hidden_size": max(case.hidden_size, 1 + on)},
    "masking": lambda case, masking: _row_fields(case, live_rows(case), masking),
    "short_rows": _set_short_rows,
    "dynamic_steps": _set_dynamic("steps"),
    "dynamic_batch": _set_dynamic("batch"),
}

_WITHOUT_TRAIT: dict[str, Callable[[Rows], Rows]] = {
    "padded": lambda rows: [[1] * len(row) for row in rows],
    "ragged": lambda rows: [min(rows, key=sum)] * len(rows),
    "unsorted": lambda rows: sorted(rows, key=sum, reverse=True),
    "gaps": lambda rows: [sorted(row, reverse=True) for row in rows],
    "empty_rows": lambda rows: [row if any(row) else [1, *row[1:]] for row in rows],
}
