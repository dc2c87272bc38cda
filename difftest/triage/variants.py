"""Wrong versions of the reference: the ways in which converters tend to go wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import permutations

import numpy as np

from difftest.case import Case, direction_count, live_rows
from difftest.data import GATES, Array, Arrays, from_layout, state_size, to_layout
from difftest.reference import Reference, State, split_gates

Compute = Callable[[Case, Arrays, Arrays], Arrays]  # case, weights, inputs


@dataclass(frozen=True)
class Variant:
    name: str  # stored with findings and baselines, so never changed
    description: str
    compute: Compute


def _reference(case: Case, weights: Arrays, inputs: Arrays) -> Arrays:
    return Reference(case, weights)(inputs)


def _subclass(kind: type[Reference]) -> Compute:
    return lambda case, weights, inputs: kind(case, weights)(inputs)


def _with_weights(change: Callable[[Case, str, Array, Arrays], Array]) -> Compute:
    return lambda case, weights, inputs: _reference(
        case, {name: change(case, name, array, weights) for name, array in weights.items()}, inputs
    )


def _with_inputs(change: Callable[[Case, Arrays], Arrays]) -> Compute:
    return lambda case, weights, inputs: _reference(case, weights, change(case, inputs))


def _with_outputs(change: Callable[[Case, Arrays], Arrays]) -> Compute:
    """`change` gets every output, time-major, and returns those that it replaces."""

    def compute(case: Case, weights: Arrays, inputs: Arrays) -> Arrays:
        whole = _reference(replace(case, returns="all"), weights, inputs)
        outputs = {name: from_layout(case, name, array) for name, array in whole.items()}
        outputs.update(change(case, outputs))
        return {name: to_layout(case, name, outputs[name]) for name in case.output_names}

    return compute


def _gate_orders() -> Iterator[Variant]:
    def reorder(gates: str, order: tuple[str, ...], case: Case, name: str, array: Array, _: Arrays) -> Array:
        if GATES[case.cell] != gates or not ("_ih_" in name or "_hh_" in name):
            return array
        blocks = dict(zip(gates, np.split(array, len(gates)), strict=True))
        return np.concatenate([blocks[gate] for gate in order])

    for gates in (GATES["lstm"], GATES["gru"]):
        for order in list(permutations(gates))[1:]:
            own, used = (
                ", ".join(names).replace("g", "g" if "i" in gates else "n") for names in (gates, order)
            )
            description = f"gate order: the gates {own} get the weights of {used}"
            yield Variant(
                f"gates-{''.join(order)}", description, _with_weights(partial(reorder, gates, order))
            )


def _zeroed(*prefixes: str) -> Compute:
    return _with_weights(
        lambda case, name, array, _: array * (not name.removeprefix("ln_").startswith(prefixes))
    )


def _forget_bias(case: Case, name: str, array: Array, _: Arrays) -> Array:
    is_forget = np.repeat([gate == "f" for gate in GATES[case.cell]], case.hidden_size)
    return array + is_forget if name.startswith("bias_ih") else array


def _other_direction(name: str) -> str:
    return name.removesuffix("_reverse") if name.endswith("_reverse") else name + "_reverse"


def _without(*names: str) -> Compute:
    return _with_inputs(
        lambda case, inputs: {name: array for name, array in inputs.items() if name not in names}
    )


def _swap_initial_states(case: Case, inputs: Arrays) -> Arrays:
    return (
        {**inputs, "h0": inputs["c0"], "c0": inputs["h0"]}
        if "c0" in inputs and not case.projection
        else inputs
    )


def _first_initial_state(case: Case, inputs: Arrays) -> Arrays:
    return {
        name: array[[0] * len(array)] if name in ("h0", "c0") else array for name, array in inputs.items()
    }


class _AlwaysForward(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        return super().scan(x, live, state, suffix, False)


class _NotFlippedBack(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live, state, suffix, backward)
        return y[::-1] if backward else y, state


class _BackwardFromPadding(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live | backward, state, suffix, backward)
        return y * live, state


class _StateRunsOn(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live | True, state, suffix, backward)
        return y * live, state


class _StateAfter(Reference):
    """The final state is the one after the first live step, or else the one before the last."""

    first = True

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        done = np.cumsum(live[::-1], axis=0)[::-1] if backward else np.cumsum(live, axis=0)
        early = live & (done == 1 if self.first else done < live.sum(axis=0))
        return super().scan(x, live, state, suffix, backward)[0], super().scan(
            x, early, state, suffix, backward
        )[1]


class _StateBeforeLast(_StateAfter):
    first = False


class _HiddenFromLastPosition(Reference):
    """h_n of the backward direction, or else of the forward one, is read from the end of the sequence."""

    of_backward = True

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live, state, suffix, backward)
        last = len(y) - 1 - np.argmax(live[::-1, :, 0], axis=0) if backward else -1
        return y, (y[last, np.arange(y.shape[1])], *state[1:]) if backward == self.of_backward else state


class _HiddenFromPadding(_HiddenFromLastPosition):
    of_backward = False


class _ResetBeforeProduct(Reference):
    def gru(self, x: Array, h: Array, suffix: str) -> Array:
        x_r, x_z, x_n = split_gates(self.affine(x, "ih" + suffix), 3)
        h_r, h_z, _ = split_gates(self.affine(h, "hh" + suffix), 3)
        h_n = split_gates(self.affine(self.sigmoid(x_r + h_r) * h, "hh" + suffix), 3)[2]
        z = self.sigmoid(x_z + h_z)
        return np.asarray((1 - z) * self.tanh(x_n + h_n) + z * h)


def _states(rearrange: Callable[[Array], Array]) -> Compute:
    """`rearrange` gets each final state as (layers, directions, batch, units)."""
    return _with_outputs(
        lambda case, outputs: {
            name: rearrange(array.reshape(case.layers, direction_count(case), *array.shape[1:])).reshape(
                array.shape
            )
            for name, array in outputs.items()
            if name != "y"
        }
    )


def _swap_final_states(case: Case, outputs: Arrays) -> Arrays:
    return {"h_n": outputs["c_n"], "c_n": outputs["h_n"]} if "c_n" in outputs else {}


def _swap_halves(case: Case, outputs: Arrays) -> Arrays:
    return {"y": np.roll(outputs["y"], state_size(case, "h") * (direction_count(case) - 1), axis=-1)}


def _repeat_into_padding(case: Case, outputs: Arrays) -> Arrays:
    live = np.array(live_rows(case)).T
    latest = np.maximum.accumulate(np.arange(case.steps)[:, None] * live, axis=0)
    return {"y": outputs["y"][latest, np.arange(case.batch)]}


def _sequence_for_states(case: Case, weights: Arrays, inputs: Arrays) -> Arrays:
    return dict.fromkeys(case.output_names, _reference(replace(case, returns="all"), weights, inputs)["y"])


def _float16(array: Array) -> Array:
    return array.astype(np.float16).astype(np.float64)


def _bfloat16(array: Array) -> Array:
    fraction, exponent = np.frexp(array.astype(np.float64))
    return np.asarray(np.ldexp(np.rint(fraction * 256) / 256, exponent))


def _rounded(
    cast: Callable[[Array], Array], parts: tuple[str, ...], case: Case, weights: Arrays, inputs: Arrays
) -> Arrays:
    def apply(part: str, arrays: Arrays) -> Arrays:
        return {
            name: cast(item) if part in parts and item.dtype.kind == "f" else item
            for name, item in arrays.items()
        }

    return apply("outputs", _reference(case, apply("weights", weights), apply("inputs", inputs)))


def _reduced_precisions() -> Iterator[Variant]:
    choices = (
        ("weights",),
        ("inputs",),
        ("outputs",),
        ("weights", "inputs"),
        ("weights", "inputs", "outputs"),
    )
    for precision, cast in (("float16", _float16), ("bfloat16", _bfloat16)):
        for parts in choices:
            description = f"reduced precision: {' and '.join(parts)} are rounded to {precision}"
            yield Variant("-".join((precision, *parts)), description, partial(_rounded, cast, parts))


@cache
def variants() -> dict[str, Variant]:
    table: list[tuple[str, str, Compute]] = [
        ("no-bias", "both biases are dropped", _zeroed("bias")),
        ("no-bias-ih", "the input bias (bias_ih) is dropped", _zeroed("bias_ih")),
        ("no-bias-hh", "the recurrent bias (bias_hh) is dropped", _zeroed("bias_hh")),
        ("forget-bias", "1 is added to the forget gate's bias", _with_weights(_forget_bias)),
        ("no-initial-state", "the initial state is dropped", _without("h0", "c0")),
        ("no-h0", "the initial state h0 is dropped", _without("h0")),
        ("no-c0", "the initial cell state c0 is dropped", _without("c0")),
        ("swapped-initial", "the initial states h0 and c0 are swapped", _with_inputs(_swap_initial_states)),
        ("first-initial", "every layer and direction starts from the first one's initial state", _with_inputs(_first_initial_state)),
        ("no-lengths", "the lengths or mask are ignored", _without("lengths", "mask")),
        ("state-runs-on", "the lengths or mask are ignored by the state, which runs on through padding", _subclass(_StateRunsOn)),
        ("backward-padding", "the backward direction ignores the lengths and starts in the padding", _subclass(_BackwardFromPadding)),
        ("repeated-padding", "padded positions of y repeat the last live output", _with_outputs(_repeat_into_padding)),
        ("no-direction", "the direction is ignored: what should run backward runs forward", _subclass(_AlwaysForward)),
        ("not-flipped", "the backward direction's outputs are left in reversed order", _subclass(_NotFlippedBack)),
        ("state-first-step", "the final state comes from the wrong step: the first", _subclass(_StateAfter)),
        ("state-early", "the final state comes from the wrong step: one too early", _subclass(_StateBeforeLast)),
        ("h-wrong-end", "h_n of the backward direction comes from the wrong step: the other end of the sequence", _subclass(_HiddenFromLastPosition)),
        ("h-from-padding", "h_n of a short row is zero, as if it came from the wrong step: the padded last one", _subclass(_HiddenFromPadding)),
        ("swapped-final", "the final states h_n and c_n are swapped", _with_outputs(_swap_final_states)),
        ("sequence-for-states", "the sequence output y is returned in place of the final states", _sequence_for_states),
        ("swapped-halves", "the two directions are swapped in y", _with_outputs(_swap_halves)),
        ("swapped-directions", "the two directions are swapped in the final states", _states(lambda state: state[:, ::-1])),
        ("swapped-layers", "the layers are swapped in the final states: last first", _states(lambda state: state[::-1])),
        ("direction-major", "the final states are ordered by direction first, not by layer", _states(lambda state: state.swapaxes(0, 1))),
        ("swapped-weights", "the weights of the two directions are swapped", _with_weights(lambda case, name, array, weights: weights.get(_other_direction(name), array))),
        ("shared-weights", "the backward direction uses the forward direction's weights", _with_weights(lambda case, name, array, weights: weights[name.removesuffix("_reverse")])),
        ("gru-reset", "the other GRU variant: reset is applied before the recurrent product, not after", _subclass(_ResetBeforeProduct)),
    ]  # fmt: skip
    every = [*(Variant(*row) for row in table), *_gate_orders(), *_reduced_precisions()]
    return {variant.name: variant for variant in every}
