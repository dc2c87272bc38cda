"""Wrong versions of the reference: the ways in which converters tend to go wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import permutations

import numpy as np

from difftest.case import Case, direction_count
from difftest.case.hashed import Array, Arrays
from difftest.case.rows import live_rows
from difftest.judging import wrong_recurrences as wrong
from difftest.judging.variant_texts import DESCRIPTIONS, EFFECTS
from difftest.judging.wording import listed
from difftest.network.description import GATES, Network, from_layout, to_layout
from difftest.network.reference import Reference

Compute = Callable[[Case, Arrays, Arrays], Arrays]  # case, weights, inputs
IF_INTENDED = ". If that is intended, give @difftest.backend a tolerance="


@dataclass(frozen=True)
class Variant:
    name: str  # stored with findings and baselines, so never changed
    description: str
    effect: str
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
        if "c0" in inputs and not case.projection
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
    return {"y": np.roll(outputs["y"], Network(case).output_size * (direction_count(case) - 1), axis=-1)}


def _repeat_into_padding(case: Case, outputs: Arrays) -> Arrays:
    live = np.array(live_rows(case)).T
    latest = np.maximum.accumulate(np.arange(case.steps)[:, None] * live, axis=0)
    return {"y": outputs["y"][latest, np.arange(case.batch)]}


def _sequence_for_states(case: Case, weights: Arrays, inputs: Arrays) -> Arrays:
    return dict.fromkeys(case.output_names, _reference(replace(case, returns="all"), weights, inputs)["y"])


def to_float16(array: Array) -> Array:
    return array.astype(np.float16).astype(np.float64)


def to_bfloat16(array: Array) -> Array:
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
    for precision, cast in (("float16", to_float16), ("bfloat16", to_bfloat16)):
        for parts in choices:
            description = f"reduced precision: {' and '.join(parts)} are rounded to {precision}{IF_INTENDED}"
            yield Variant(
                "-".join((precision, *parts)),
                description,
                f"rounds its {listed(parts)} to {precision}",
                partial(_rounded, cast, parts),
            )


def _states_batch_first(case: Case, weights: Arrays, inputs: Arrays) -> Arrays:
    outputs = _reference(case, weights, inputs)
    return {name: array if name == "y" else array.swapaxes(0, 1) for name, array in outputs.items()}


def _without_projection(case: Case, weights: Arrays, inputs: Arrays) -> Arrays:
    # Past the first step, the recurrent weights would no longer fit.
    if (
        not case.projection
        or case.steps * case.layers > 1
        or case.initial_state != "none"
        or case.form == "decoder"
    ):
        return _reference(case, weights, inputs)
    hidden = case.hidden_size
    fitted = {
        name: np.zeros((len(array), hidden)) if "weight_hh" in name else array
        for name, array in weights.items()
    }
    return _reference(replace(case, proj_size=0), fitted, inputs)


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
    "gru-reset": _subclass(wrong.ResetBeforeProduct),
    "no-initial-state": _without("h0", "c0"),
    "no-h0": _without("h0"),
    "no-c0": _without("c0"),
    "swapped-initial": _with_inputs(_swap_initial_states),
    "first-initial": _with_inputs(_first_initial_state),
    "no-lengths": _without("lengths", "mask"),
    "state-runs-on": _subclass(wrong.StateRunsOn),
    "backward-padding": _subclass(wrong.BackwardFromPadding),
    "repeated-padding": _with_outputs(_repeat_into_padding),
    "no-direction": _subclass(wrong.AlwaysForward),
    "not-flipped": _subclass(wrong.NotFlippedBack),
    "state-first-step": _subclass(wrong.StateAfter),
    "state-early": _subclass(wrong.StateBeforeLast),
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


@cache
def variants() -> dict[str, Variant]:
    named = (Variant(name, DESCRIPTIONS[name], EFFECTS[name], compute) for name, compute in _COMPUTES.items())
    return {variant.name: variant for variant in (*named, *_gate_orders(), *_reduced_precisions())}
