"""`Case`: one recurrent network and its input, as a frozen value."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from difftest.case import rows
from difftest.case.axes import AXES, Fields, first_broken_rule
from difftest.case.conditions import OPTION_PREFIX, is_option_value
from difftest.case.grammar import name_hint
from difftest.case.kinds import Choice, show
from difftest.errors import InvalidInput
from difftest.files import check_format, parse_json

FORMAT = 1
# Data and the float64 reference are held in memory: these allow about 4 GB.
MAX_NUMBERS = 500_000_000
MAX_LAYERS = 1_000
MAX_CALLS = 1_000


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
class Case(Fields):
    """One configuration to convert and run. Every field is optional; docs/cases.md describes them."""

    def __init__(self, /, **fields: Any) -> None:
        values = dict(_DEFAULTS)
        for name, value in fields.items():
            if name not in values:
                raise InvalidInput(f"A case has no field {name!r}. {name_hint(name, AXES, list(values))}")
            values[name] = value if value is values[name] or name not in AXES else AXES[name].parse(value)
        shape = values["steps"], values["batch"]
        values["lengths"] = rows.parse_lengths(values["lengths"], *shape)
        values["mask"] = rows.parse_mask(values["mask"], *shape)
        traced_at = rows.parse_traced_at(values["traced_at"], *shape)
        values["traced_at"] = traced_at and FrozenDict(traced_at)
        values["options"] = _parse_options(values["options"])
        self.__dict__.update(values)
        _check_combination(self)
        _check_size(self)

    def __repr__(self) -> str:
        return f"Case({', '.join(f'{name}={value!r}' for name, value in changed_fields(self).items())})"

    @property
    def input_names(self) -> tuple[str, ...]:
        """The keywords that a converted PyTorch model is called with, in order."""
        masking = () if self.masking == "none" else (self.masking,)
        states = () if self.initial_state == "none" else state_names(self, self.given_states)
        return ("x", *masking, *(f"{name}0" for name in states))

    @property
    def output_names(self) -> tuple[str, ...]:
        """What a converted PyTorch model returns, in order. Findings use these names for every source."""
        sequence = () if self.returns == "state" else ("y",)
        states = state_names(self, self.final_states) if self.returns in ("all", "state") else ()
        return (*sequence, *(f"{name}_n" for name in states))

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


_DEFAULTS = vars(Fields())


def changed_fields(case: Case) -> dict[str, Any]:
    """The fields that differ from their defaults, as plain JSON values."""
    return {name: _plain(value) for name, value in vars(case).items() if value != _DEFAULTS[name]}


def describe(case: Case) -> str:
    words = [f"{name}={show(value)}" for name, value in changed_fields(case).items()]
    return ", ".join(words) or "the default case"


def state_names(case: Case, which: str = "both") -> tuple[str, ...]:
    if which != "both":
        return (which,)
    return ("h", "c") if case.cell.startswith("lstm") else ("h",)


def direction_count(case: Case) -> int:
    return 2 if case.direction == "bidirectional" else 1


def unrolled_cells(case: Case) -> int:
    """How many cell steps a converter that unrolls has to compile."""
    return case.steps * case.layers * direction_count(case)


def weight_count(case: Case) -> int:
    """Roughly: that of an LSTM with these sizes."""
    width = direction_count(case) * case.hidden_size
    convolution = 3 * case.input_size**2 * (case.front == "convolution")
    return 4 * width * (case.input_size + case.layers * (width + case.hidden_size) - width) + convolution


def switched_on(case: Case) -> set[tuple[str, Any]]:
    """Each feature and option that is not at its default, with its value. Sizes and rows are no features."""
    features = (axis for axis in AXES.values() if isinstance(axis, Choice) and not axis.follows_rows)
    values = {
        (axis.name, getattr(case, axis.name)) for axis in features if getattr(case, axis.name) != axis.default
    }
    return values | {(OPTION_PREFIX + name, value) for name, value in case.options.items()}


def is_in_a_graph(case: Case) -> bool:
    return (case.front, case.head, case.wiring) != ("none", "none", "plain")


def gives_every_step(case: Case) -> bool:
    """Whether `y` has the steps of the input, and not just one."""
    return case.returns != "last" and case.head in ("none", "per_step")


def has_extreme_numbers(case: Case) -> bool:
    return case.weight_scale > 1 or case.frames == "loud" or case.weight_spread == "trained"


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return dict(value) if isinstance(value, Mapping) else value


def _parse_options(value: Any) -> FrozenDict:
    if not isinstance(value, Mapping) or not all(
        isinstance(name, str) and is_option_value(item) for name, item in value.items()
    ):
        raise InvalidInput(f"options must map names to booleans, numbers or strings, not {value!r}.")
    return FrozenDict(sorted(value.items()))


def _check_combination(case: Case) -> None:
    if case.lengths and case.mask:
        raise InvalidInput("A case has lengths or a mask, not both. Remove one.")
    if rule := first_broken_rule(case):
        has = " and ".join(f"{name} {show(getattr(case, name))}" for name in rule.axes)
        raise InvalidInput(f"This case has {has}, but {rule}. Change one of them.")


def _check_size(case: Case) -> None:
    for name, limit in (("layers", MAX_LAYERS), ("calls", MAX_CALLS)):
        if getattr(case, name) > limit:
            raise InvalidInput(f"{name} is {getattr(case, name)}; the limit is {limit}. Use fewer.")
    traced = case.traced_at or {"steps": 1, "batch": 1}
    width = direction_count(case) * case.hidden_size
    positions = max(case.steps * case.batch, traced["steps"] * traced["batch"]) * (case.calls // 2)
    numbers = weight_count(case) + positions * (case.input_size + width) + case.layers * case.batch * width
    if numbers > MAX_NUMBERS:
        raise InvalidInput(f"This case needs more than {MAX_NUMBERS:,} numbers, the limit. Lower its sizes.")
