"""Make a failing ONNX subgraph small, and take the user's names and numbers out of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from difftest.case.hashed import Array, Arrays, signed
from difftest.judging.wording import listed
from difftest.modelfiles.onnx_public import KEPT, NAMINGS, has_custom_operators, operators_of, rebuilt
from difftest.usermodel.halving import fewest
from difftest.usermodel.own_numbers import count_of, counted, thinned
from difftest.usermodel.subgraph_features import Fails, without_needless_features
from difftest.usermodel.subgraph_sizes import Tensors, with_smaller_sizes

_MOST_SWAPS = 30


class Minimized(NamedTuple):
    model: Any
    calls: Sequence[Arrays]
    private: str  # words for what is still the user's own in them
    kind: str  # its operators and the features that the failure needs, in public words


def minimized(model: Any, calls: Sequence[Arrays], fails: Fails) -> Minimized:
    """It is public only if it has been built anew, and then has no number left but generated ones."""
    for naming in NAMINGS:
        public = rebuilt(model, naming)
        names = {old.name: new.name for old, new in zip(model.graph.input, public.graph.input, strict=True)}
        renamed = [{names[name]: array for name, array in call.items()} for call in calls]
        if fails(public, renamed):
            break
    else:
        return Minimized(model, calls, "its names, weights, inputs and metadata", operators_of(model))
    simpler, simpler_calls, needed = without_needless_features(public, renamed, fails)
    tensors, left = _with_generated_numbers(
        with_smaller_sizes(Tensors.of(simpler, simpler_calls), fails), fails
    )
    private = {
        counted(left): left,
        "its names": naming == KEPT,
        "its custom operators": has_custom_operators(simpler),
    }
    kind = operators_of(simpler) + (f" with {listed(needed)}" if needed else "")
    return Minimized(*tensors.built(), listed([words for words, holds in private.items() if holds]), kind)


def _with_generated_numbers(tensors: Tensors, fails: Fails) -> tuple[Tensors, int]:
    """Wherever the failure allows; and how many of the user's are left."""
    own = {key: array for key, array in tensors.arrays.items() if key not in tensors.settings}
    keys, made = list(own), {key: _generated(place, own[key]) for place, key in enumerate(own)}

    def keeping(numbers: Arrays) -> Tensors:
        """In `numbers`, NaN stands for a generated number, and anything but 0 for the user's."""
        arrays = tensors.arrays | made
        for key, kept in numbers.items():
            arrays[key] = np.where(
                np.isnan(kept), made[key], np.where(kept, own[key], np.zeros_like(own[key]))
            )
        return tensors._replace(arrays=arrays)

    def only(places: Array) -> Arrays:
        return {keys[place]: (own[keys[place]] != 0).astype(np.float32) for place in places}

    def fails_with(numbers: Arrays) -> bool:
        return bool(fails(*keeping(numbers).built()))

    kept = only(fewest(len(keys), lambda places: fails_with(only(places)), _MOST_SWAPS))
    kept = thinned(kept, fails_with, zeroing=True)
    return keeping(kept), count_of(kept)


def _generated(number: int, own: Array) -> Array:
    """Of `own`, only the type, the sign and the order of magnitude are kept."""
    if not own.size:
        return own
    values, real = signed(0, f"tensor {number}", (own.size,)).reshape(own.shape), own.real.astype(np.float64)
    if own.dtype.kind == "b":
        return np.asarray(values > 0)
    finite = np.abs(real[np.isfinite(real)])
    values = np.abs(values) if (real >= 0).all() else values
    if "int" in own.dtype.name:
        top = 2.0 ** math.floor(math.log2(finite.max(initial=1)))
        return np.asarray(np.sign(values) * (np.abs(values) * 2 - 1) * top).astype(own.dtype)
    scale = 2.0 ** round(math.log2(finite.mean())) if finite.any() else 0.0
    return np.asarray(values * scale).astype(own.dtype)
