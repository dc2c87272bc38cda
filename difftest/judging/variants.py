"""Wrong versions of the reference: the ways in which converters tend to go wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from difftest.case import Case, direction_count, gives_every_step
from difftest.case.hashed import Array, Arrays
from difftest.case.rows import live_rows
from difftest.judging import wrong_recurrences as wrong
from difftest.judging.formats import FORMATS
from difftest.judging.variant_texts import DESCRIPTIONS, EFFECTS
from difftest.judging.wording import listed
from difftest.network.activations import FUNCTIONS
from difftest.network.data import EARLIER_X
from difftest.network.description import GATES, Network, to_layout
from difftest.network.readings import Reading
from difftest.network.reference import Reference, returned


class Call(NamedTuple):
    """What the reference is given."""

    case: Case
    weights: Arrays
    inputs: Arrays
    reading: Reading
    dtype: str = "float64"

    def everything(self, kind: type[Reference] = Reference) -> Arrays:
        return kind(self.case, self.weights, self.dtype, self.reading).everything(self.inputs)

    def outputs(self, kind: type[Reference] = Reference) -> Arrays:
        return returned(self.case, self.everything(kind))


Compute = Callable[[Call], Arrays]


@dataclass(frozen=True)
class Variant:
    name: str  # stored with findings and baselines, so never changed
    description: str
    effect: str
    compute: Compute
    other_ways: tuple[Compute, ...] = ()  # to make the same mistake. Most cases cannot tell them apart

    @property
    def ways(self) -> list[Variant]:
        others = enumerate(self.other_ways, start=2)
        return [self, *(replace(self, name=f"{self.name} {number}", compute=one) for number, one in others)]


def _subclass(kind: type[Reference]) -> Compute:
    return lambda call: call.outputs(kind)


def _with_weights(change: Callable[[Case, str, Array, Arrays], Array]) -> Compute:
    return lambda call: call._replace(
        weights={name: change(call.case, name, array, call.weights) for name, array in call.weights.items()}
    ).outputs()


def _with_inputs(change: Callable[[Case, Arrays], Arrays]) -> Compute:
    return lambda call: call._replace(inputs=change(call.case, call.inputs)).outputs()


def _with_case(change: Callable[[Case], dict[str, Any]]) -> Compute:
    """`change` gives the fields of another case, which is run on the same numbers."""
    return lambda call: call._replace(case=replace(call.case, **change(call.case))).outputs()


def _with_outputs(change: Callable[[Case, Arrays], Arrays]) -> Compute:
    """`change` gets every output, time-major, and returns those that it replaces."""

    def compute(call: Call) -> Arrays:
        outputs = call.everything()
        return returned(call.case, outputs | change(call.case, outputs))

    return compute


def _default_activations(case: Case) -> dict[str, Any]:
    defaults = {name: value for name, value in vars(Case()).items() if name.startswith("activation")}
    return {**defaults, "cell": case.cell.replace("relu", "tanh")}


def _default_parameters(case: Case) -> dict[str, Any]:
    has_defaults = case.activations in FUNCTIONS and FUNCTIONS[case.activations].omitted
    return {"activation_parameters": "omitted"} if has_defaults else {}


def _forward_activations(case: Case) -> dict[str, Any]:
    return (
        _default_activations(case)
        if case.activation_direction == "backward"
        else {"activation_direction": "both"}
    )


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
                f"gates-{''.join(order)}",
                description,
                "mixes up the order of its gates",
                _with_weights(partial(reorder, gates, order)),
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
        if {"h0", "c0"} <= inputs.keys() and not case.projection
        else inputs
    )


def _first_initial_state(case: Case, inputs: Arrays) -> Arrays:
    return {
        name: array[[0] * len(array)] if name in ("h0", "c0") else array for name, array in inputs.items()
    }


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
    if case.head != "none":
        return {}
    return {"y": np.roll(outputs["y"], Network(case).output_size * (direction_count(case) - 1), axis=-1)}


def _repeat_into_padding(case: Case, outputs: Arrays) -> Arrays:
    if not gives_every_step(case):
        return {}
    live = np.array(live_rows(case)).T
    latest = np.maximum.accumulate(np.arange(case.steps)[:, None] * live, axis=0)
    return {"y": outputs["y"][latest, np.arange(case.batch)]}


def _sequence_for_states(call: Call) -> Arrays:
    return dict.fromkeys(call.case.output_names, to_layout(call.case, "y", call.everything()["y"]))


def _rounded(cast: Callable[[Array], Array], parts: tuple[str, ...], call: Call) -> Arrays:
    def apply(part: str, arrays: Arrays) -> Arrays:
        return {
            name: cast(item) if part in parts and item.dtype.kind == "f" else item
            for name, item in arrays.items()
        }

    rounded = call._replace(weights=apply("weights", call.weights), inputs=apply("inputs", call.inputs))
    return apply("outputs", rounded.outputs())


def _reduced_precisions() -> Iterator[Variant]:
    choices = (
        ("weights",),
        ("inputs",),
        ("outputs",),
        ("weights", "inputs"),
        ("weights", "inputs", "outputs"),
    )
    for precision, half in FORMATS.items():
        for parts in choices:
            description = f"reduced precision: {' and '.join(parts)} are rounded to {precision}{half.remedy}"
            yield Variant(
                "-".join((precision, *parts)),
                description,
                f"rounds its {listed(parts)} to {precision}",
                partial(_rounded, half.cast, parts),
            )


def _reset_without_bias(call: Call) -> Arrays:
    if call.case.cell != "gru":
        return call.outputs()
    weights = dict(call.weights)
    for name in (name for name in call.weights if name.startswith("bias_hh")):
        outside = name.replace("hh", "ih")
        weights[outside], weights[name] = (
            weights[outside].astype(np.float64) + weights[name],
            0 * weights[name],
        )
    return call._replace(case=replace(call.case, gru_reset="after"), weights=weights).outputs()


def _states_batch_first(call: Call) -> Arrays:
    outputs = call.outputs()
    return {name: array if name == "y" else array.swapaxes(0, 1) for name, array in outputs.items()}


def _without_projection(call: Call) -> Arrays:
    case = call.case
    # Past the first step, the recurrent weights would no longer fit.
    if (
        not case.projection
        or case.steps * case.layers > 1
        or case.initial_state != "none"
        or case.form == "decoder"
        or case.head != "none"
    ):
        return call.outputs()
    hidden = case.hidden_size
    fitted = {
        name: np.zeros((len(array), hidden)) if "weight_hh" in name else array
        for name, array in call.weights.items()
    }
    return call._replace(case=replace(case, proj_size=0), weights=fitted).outputs()


_COMPUTES: dict[str, Compute] = {
    "no-bias": _zeroed("bias"),
    "no-bias-ih": _zeroed("bias_ih"),
    "no-bias-hh": _zeroed("bias_hh"),
    "forget-bias": _with_weights(_forget_bias),
    "swapped-weights": _with_weights(
        lambda case, name, array, every: every.get(_other_direction(name), array)
    ),
    "shared-weights": _with_weights(lambda case, name, array, every: every[name.removesuffix("_reverse")]),
    "no-projection": _without_projection,
    "gru-reset": _with_case(lambda case: {"gru_reset": "before"} if case.cell == "gru" else {}),
    "gru-reset-after": _with_case(lambda case: {"gru_reset": "after"}),
    "gru-reset-mixed": _reset_without_bias,
    "no-clip": _with_case(lambda case: {"clip": 0}),
    "no-peepholes": _with_case(lambda case: {"peepholes": False}),
    "no-coupled-gates": _with_case(lambda case: {"coupled_gates": False}),
    "no-activations": _with_case(_default_activations),
    "no-activation-parameters": _with_case(_default_parameters),
    "zero-activation-parameters": _subclass(wrong.ZeroParameters),
    "shared-activations": _with_case(_forward_activations),
    "zeroed-padding": _with_case(lambda case: {"zero_output_for_mask": True}),
    "no-padding-value": _with_case(lambda case: {"padding_value": 0}),
    "no-stateful": _without(EARLIER_X),
    "no-initial-state": _without("h0", "c0"),
    "no-h0": _without("h0"),
    "no-c0": _without("c0"),
    "swapped-initial": _with_inputs(_swap_initial_states),
    "first-initial": _with_inputs(_first_initial_state),
    "no-lengths": _without("lengths", "mask"),
    "masked-once": _subclass(wrong.MaskedOnce),
    "state-runs-on": _subclass(wrong.StateRunsOn),
    "backward-padding": _subclass(wrong.BackwardFromPadding),
    "repeated-padding": _with_outputs(_repeat_into_padding),
    "no-direction": _subclass(wrong.AlwaysForward),
    "not-flipped": _subclass(wrong.NotFlippedBack),
    "state-first-step": _subclass(wrong.StateAfter),
    "state-early": _subclass(wrong.StateBeforeLast),
    "state-unchanged": _subclass(wrong.StateUnchanged),
    "h-wrong-end": _subclass(wrong.HiddenFromLastPosition),
    "h-from-padding": _subclass(wrong.HiddenFromPadding),
    "swapped-final": _with_outputs(_swap_final_states),
    "sequence-for-states": _sequence_for_states,
    "swapped-halves": _with_outputs(_swap_halves),
    "swapped-directions": _states(lambda state: state[:, ::-1]),
    "swapped-layers": _states(lambda state: state[::-1]),
    "direction-major": _states(lambda state: state.swapaxes(0, 1)),
    "states-batch-first": _states_batch_first,
}
_OTHER_WAYS = {"not-flipped": (_subclass(wrong.RowsNotFlippedBack),)}


@cache
def variants() -> dict[str, Variant]:
    named = (
        Variant(name, DESCRIPTIONS[name], EFFECTS[name], compute, _OTHER_WAYS.get(name, ()))
        for name, compute in _COMPUTES.items()
    )
    return {variant.name: variant for variant in (*named, *_gate_orders(), *_reduced_precisions())}
