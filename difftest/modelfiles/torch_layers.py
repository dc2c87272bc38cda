"""PyTorch's recurrent modules, as cases."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from difftest.case import Case, state_names
from difftest.case.hashed import Arrays
from difftest.modelfiles import lifting
from difftest.modelfiles.sample import Layer, Reach
from difftest.network.description import Network, from_layout

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Call(NamedTuple):
    module: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    @property
    def given(self) -> tuple[Any, list[Any]]:
        """The input, and the initial states."""
        named = dict(zip(("input", "hx"), self.arguments, strict=False)) | self.keywords
        states = named.get("hx")
        return named["input"], [] if states is None else [states] if torch.is_tensor(states) else list(states)


def is_recurrent(module: Any) -> bool:
    """PyTorch's quantised layers share no base class with the others."""
    return any(
        kind.__module__.startswith("torch.") and kind.__name__ in ("RNNBase", "RNNCellBase")
        for kind in type(module).__mro__
    )


def reach_of(calls_by_module: list[list[Call]]) -> Reach:
    """Without a recurrent layer, the submodule that is called most often counts the steps of a loop."""
    steps, rows, padded = [], [], False
    for calls in (own for own in calls_by_module if is_recurrent(own[0].module)):
        module, x = calls[0].module, calls[0].given[0]
        if isinstance(x, PackedSequence):
            count, batch = len(x.batch_sizes), int(x.batch_sizes[0])
            padded |= bool(x.batch_sizes[-1] < batch)
        elif not hasattr(module, "batch_first"):  # a cell
            count, batch = 1, len(x) if x.ndim == 2 else 1
        elif x.ndim == 2:
            count, batch = len(x), 1
        else:
            count, batch = x.shape[1::-1] if module.batch_first else x.shape[:2]
        steps.append(len(calls) if count == 1 else count)
        rows.append(batch)
    most_calls = max(map(len, calls_by_module), default=0)
    return Reach(steps or ([most_calls] if most_calls > 1 else []), rows, padded)


def layer_of(name: str, calls: list[Call], run: Callable[[], Any]) -> Layer:
    """`run` runs the whole model."""
    module = calls[0].module
    name, kind = name or "the model", type(module).__name__

    def lift() -> Layer:
        if not isinstance(module, (torch.nn.RNNBase, torch.nn.RNNCellBase)):
            raise lifting.CannotLift("quantised weights")
        if not type(module).forward.__module__.startswith("torch.nn."):
            raise lifting.CannotLift("a subclass with a forward of its own")
        lifting.known_dtype(str(next(module.parameters()).dtype).removeprefix("torch."))
        is_cell = isinstance(module, torch.nn.RNNCellBase)
        case, numbers = _stepped(calls) if is_cell else _fused(calls[0])
        used = case.output_names if is_cell else _used(module, case, run)
        states = [numbers[key] for key in ("h0", "c0") if key in numbers]
        case = dataclasses.replace(
            case, initial_state=lifting.state_kind(states), returns=lifting.returning(used)
        )
        numbers |= _weights(module, case, is_cell)
        return Layer(name, kind, case, "", used, lifting.as_floats(numbers), ("steps", "batch"))

    return lifting.lifted(name, kind, lift)


def _fused(call: Call) -> tuple[Case, Arrays]:
    (x, states), lengths = call.given, None
    if isinstance(x, PackedSequence):
        x, lengths = pad_packed_sequence(x, call.module.batch_first)
    case = Case.from_module(call.module, x, lengths)
    given = zip(("x", "h0", "c0"), (x, *states), strict=False)
    return case, {name: from_layout(case, name, tensor.detach().numpy()) for name, tensor in given}


def _stepped(calls: list[Call]) -> tuple[Case, Arrays]:
    """A cell that is called once per step."""
    cell, (first, states) = calls[0].module, calls[0].given
    frames = [call.given[0] for call in calls if call.given[0].shape == first.shape]
    x = np.stack([np.atleast_2d(frame.detach().numpy()) for frame in frames])
    kinds = {torch.nn.LSTMCell: "lstm", torch.nn.GRUCell: "gru"}
    case = Case(
        cell=next((kinds[kind] for kind in kinds if isinstance(cell, kind)), None)
        or f"rnn_{cell.nonlinearity}",
        form="loop",
        **dict(zip(("steps", "batch", "input_size"), x.shape, strict=True)),
        hidden_size=cell.hidden_size,
        bias=cell.bias,
        dtype=x.dtype.name,
    )
    given = zip(("h0", "c0"), states, strict=False)
    return case, {"x": x, **{name: np.atleast_2d(state.detach().numpy())[None] for name, state in given}}


def _weights(module: Any, case: Case, is_cell: bool) -> Arrays:
    network, named = Network(case), {}
    for scan in network.scans:
        for name in _WEIGHTS[: None if case.bias else 2]:
            array = getattr(module, name if is_cell else name + scan.suffix).detach().numpy()
            named[name + scan.suffix] = lifting.by_gate(array, network.gates, network.gates)
        if case.projection:
            named["weight_hr" + scan.suffix] = getattr(module, "weight_hr" + scan.suffix).detach().numpy()
    return named


def _used(module: Any, case: Case, run: Callable[[], Any]) -> tuple[str, ...]:
    """The outputs that reach the model's own. A converter's mistake in another cannot be the user's."""

    def matters(place: int) -> bool:
        def spoil(module: Any, arguments: Any, result: Any) -> Any:
            y, states = result
            own = [y, *(states if isinstance(states, tuple) else [states])]
            is_packed = isinstance(own[place], PackedSequence)
            own[place] = y._replace(data=0.5 - y.data) if is_packed else 0.5 - own[place]
            return own[0], tuple(own[1:]) if isinstance(states, tuple) else own[1]

        with module.register_forward_hook(spoil):
            return not all(map(torch.equal, run(), before))

    before, names = run(), ("y", *(f"{name}_n" for name in state_names(case)))
    return tuple(name for place, name in enumerate(names) if matters(place)) or names
