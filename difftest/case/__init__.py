"""`Case`: one recurrent network and its input, as a frozen value."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from difftest.case.axes import FIELDS, name_hint, show, whole_number
from difftest.errors import InvalidInput
from difftest.files import check_format, parse_json

FORMAT = 1
LOOP_FORMS = ("loop", "loop_append")
# Normalising one or two units leaves little but their sign, which hides faults.
MIN_LAYERNORM_SIZE = 3
# Data and the float64 reference are held in memory: these allow about 4 GB.
MAX_NUMBERS = 500_000_000
MAX_LAYERS = 1_000


class FrozenDict(dict[str, Any]):
    """A dict that a frozen, hashable `Case` can hold."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Case is frozen. Make a changed copy with dataclasses.replace.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@dataclass(frozen=True, init=False, repr=False)
class Case:
    """One configuration to convert and run. Every field is optional; docs/cases.md describes them."""

    cell: str = "lstm"
    form: str = "fused"
    direction: str = "forward"
    layers: int = 1
    input_size: int = 1
    hidden_size: int = 1
    steps: int = 1
    batch: int = 1
    proj_size: int = 0
    bias: bool = True
    layout: str = "time_major"
    lengths: tuple[int, ...] | None = None
    mask: tuple[tuple[int, ...], ...] | None = None
    initial_state: str = "none"
    returns: str = "all"
    dtype: str = "float32"
    traced_at: Mapping[str, int] | None = None
    weight_scale: float = 1.0
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=FrozenDict)

    def __init__(self, /, **fields: Any) -> None:
        for name in fields:
            if name not in _DEFAULTS:
                raise InvalidInput(f"A case has no field {name!r}. {name_hint(name, list(_DEFAULTS))}")
        values = {**_DEFAULTS, **fields}
        for axis in FIELDS:
            if axis.name in fields:
                values[axis.name] = axis.parse(fields[axis.name])
        steps, batch = values["steps"], values["batch"]
        values["lengths"] = _parse_lengths(values["lengths"], steps, batch)
        values["mask"] = _parse_mask(values["mask"], steps, batch)
        values["traced_at"] = _parse_traced_at(values["traced_at"], steps, batch)
        values["options"] = _parse_options(values["options"])
        self.__dict__.update(values)
        _check_combination(self)
        _check_size(self)

    def __repr__(self) -> str:
        return f"Case({', '.join(f'{name}={value!r}' for name, value in changed_fields(self).items())})"

    @property
    def masking(self) -> str:
        return "lengths" if self.lengths else "mask" if self.mask else "none"

    @property
    def short_rows(self) -> bool:
        """Whether no row fills `steps`."""
        if self.lengths:
            return max(self.lengths) < self.steps
        return self.mask is not None and not any(map(all, self.mask))

    @property
    def projection(self) -> bool:
        return self.proj_size > 0

    @property
    def dynamic_steps(self) -> bool:
        return self.traced_at is not None and self.traced_at["steps"] != self.steps

    @property
    def dynamic_batch(self) -> bool:
        return self.traced_at is not None and self.traced_at["batch"] != self.batch

    @property
    def input_names(self) -> tuple[str, ...]:
        """The keywords that the converted model is called with, in order."""
        masking = () if self.masking == "none" else (self.masking,)
        states = () if self.initial_state == "none" else tuple(f"{name}0" for name in state_names(self))
        return ("x", *masking, *states)

    @property
    def output_names(self) -> tuple[str, ...]:
        """What the converted model returns, in order."""
        sequence = () if self.returns == "state" else ("y",)
        states = () if self.returns == "sequence" else tuple(f"{name}_n" for name in state_names(self))
        return (*sequence, *states)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form: the format, and the fields that differ from their defaults."""
        return {"format": FORMAT, **changed_fields(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, document: Any) -> Case:
        fields = check_format(document, FORMAT, "A case")
        return cls(**{name: value for name, value in fields.items() if name != "format"})

    @classmethod
    def from_json(cls, text: str | bytes) -> Case:
        return cls.from_dict(parse_json(text))

    @classmethod
    def from_module(cls, lstm: Any, x: Any, lengths: Any = None) -> Case:
        """The configuration, not the weights, of a `torch.nn.LSTM`, `GRU` or `RNN` called on `x`."""
        if not hasattr(lstm, "mode") or not hasattr(lstm, "num_layers"):
            raise InvalidInput(f"Pass the torch.nn.LSTM, GRU or RNN itself, not a {type(lstm).__name__}.")
        shape = tuple(getattr(x, "shape", ()))
        if len(shape) not in (2, 3) or shape[-1] != lstm.input_size:
            raise InvalidInput(
                f"x must be a padded tensor with 2 or 3 axes, the last of size {lstm.input_size}; "
                f"got a {type(x).__name__} of shape {shape}."
            )
        if len(shape) == 2:
            layout, steps, batch = "unbatched", shape[0], 1
        elif lstm.batch_first:
            layout, steps, batch = "batch_first", shape[1], shape[0]
        else:
            layout, steps, batch = "time_major", shape[0], shape[1]
        return cls(
            cell=lstm.mode.lower(),
            direction="bidirectional" if lstm.bidirectional else "forward",
            layers=lstm.num_layers,
            input_size=lstm.input_size,
            hidden_size=lstm.hidden_size,
            proj_size=lstm.proj_size,
            bias=lstm.bias,
            dtype=str(next(lstm.parameters()).dtype).removeprefix("torch."),
            layout=layout,
            steps=steps,
            batch=batch,
            lengths=lengths,
        )


_DEFAULTS: dict[str, Any] = {
    spec.name: {} if spec.name == "options" else spec.default for spec in dataclasses.fields(Case)
}


def changed_fields(case: Case) -> dict[str, Any]:
    """The fields that differ from their defaults, as plain JSON values."""
    return {name: _plain(value) for name, value in vars(case).items() if value != _DEFAULTS[name]}


def describe(case: Case) -> str:
    words = [f"{name}={show(value)}" for name, value in changed_fields(case).items()]
    return ", ".join(words) or "the default case"


def state_names(case: Case) -> tuple[str, ...]:
    return ("h", "c") if case.cell.startswith("lstm") else ("h",)


def direction_count(case: Case) -> int:
    return 2 if case.direction == "bidirectional" else 1


def unrolled_cells(case: Case) -> int:
    """How many cell steps a converter that unrolls has to compile."""
    return case.steps * case.layers * direction_count(case)


def live_rows(case: Case) -> list[list[int]]:
    """One row of 0/1 per batch entry, whichever way the case is masked."""
    if case.mask:
        return [list(row) for row in case.mask]
    return [
        [1] * length + [0] * (case.steps - length) for length in case.lengths or [case.steps] * case.batch
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return dict(value) if isinstance(value, Mapping) else value


def _sized_list(name: str, value: Any, axis: str, size: int) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (str, bytes, Mapping)) or not isinstance(value, Iterable):
        raise InvalidInput(f"{name} must be a list, not {value!r}.")
    items = list(value)
    if len(items) != size:
        raise InvalidInput(f"{name} has {len(items)} entries, but {axis} is {size}. Make the two agree.")
    return items


def _parse_lengths(value: Any, steps: int, batch: int) -> tuple[int, ...] | None:
    if value is None:
        return None
    items = _sized_list("lengths", value, "batch", batch)
    lengths = tuple(whole_number("Each of lengths", item, 1) for item in items)
    if max(lengths) > steps:
        raise InvalidInput(
            f"lengths holds {max(lengths)}, but steps is {steps}. Raise steps or shorten the row."
        )
    return lengths


def _parse_mask(value: Any, steps: int, batch: int) -> tuple[tuple[int, ...], ...] | None:
    if value is None:
        return None
    rows = [
        _sized_list("A row of mask", row, "steps", steps)
        for row in _sized_list("mask", value, "batch", batch)
    ]
    if any(item not in (0, 1) for row in rows for item in row):
        raise InvalidInput("mask may hold only 0 (padding) and 1 (a live step).")
    return tuple(tuple(map(int, row)) for row in rows)


def _parse_traced_at(value: Any, steps: int, batch: int) -> FrozenDict | None:
    if value is None:
        return None
    if not isinstance(value, Mapping) or set(value) != {"steps", "batch"}:
        raise InvalidInput(f'traced_at must be null or like {{"steps": 3, "batch": 2}}, not {value!r}.')
    traced = {name: whole_number(f"traced_at {name}", value[name], 1) for name in ("steps", "batch")}
    for name, own in (("steps", steps), ("batch", batch)):
        if traced[name] != own and min(traced[name], own) < 2:
            raise InvalidInput(
                f"traced_at has {name} {traced[name]} and the case has {own}. "
                "Make them equal, or both 2 or more: exporters take a size of 1 as fixed."
            )
    return FrozenDict(traced)


def is_option_value(value: object) -> bool:
    return value is None or (isinstance(value, (bool, int, float, str)) and value == value)


def _parse_options(value: Any) -> FrozenDict:
    if not isinstance(value, Mapping) or not all(
        isinstance(name, str) and is_option_value(item) for name, item in value.items()
    ):
        raise InvalidInput(f"options must map names to booleans, numbers or strings, not {value!r}.")
    return FrozenDict(sorted(value.items()))


def _check_combination(case: Case) -> None:
    if case.lengths and case.mask:
        raise InvalidInput("A case has lengths or a mask, not both. Remove one.")
    if case.projection and case.cell != "lstm":
        raise InvalidInput(f"proj_size needs cell 'lstm', not {case.cell!r}. Remove it or change the cell.")
    if case.proj_size >= case.hidden_size:
        raise InvalidInput(f"proj_size ({case.proj_size}) must be below hidden_size ({case.hidden_size}).")
    if case.cell == "lstm_layernorm" and case.form not in LOOP_FORMS:
        raise InvalidInput("cell 'lstm_layernorm' needs form 'loop' or 'loop_append'.")
    if case.cell == "lstm_layernorm" and case.hidden_size < MIN_LAYERNORM_SIZE:
        raise InvalidInput(f"cell 'lstm_layernorm' needs hidden_size {MIN_LAYERNORM_SIZE} or more.")
    if case.form == "decoder" and case.direction != "forward":
        raise InvalidInput("form 'decoder' needs direction 'forward'.")
    if case.layout == "unbatched" and (case.batch != 1 or case.masking != "none"):
        raise InvalidInput("layout 'unbatched' needs batch 1, and no lengths or mask.")


def _check_size(case: Case) -> None:
    if case.layers > MAX_LAYERS:
        raise InvalidInput(f"layers is {case.layers}; the limit is {MAX_LAYERS}. Use fewer.")
    traced = case.traced_at or {"steps": 1, "batch": 1}
    width = direction_count(case) * case.hidden_size
    weights = 4 * width * (case.input_size + case.layers * (width + case.hidden_size))
    positions = max(case.steps * case.batch, traced["steps"] * traced["batch"])
    numbers = weights + positions * (case.input_size + width) + case.layers * case.batch * width
    if numbers > MAX_NUMBERS:
        raise InvalidInput(f"This case needs more than {MAX_NUMBERS:,} numbers, the limit. Lower its sizes.")
