"""Move the weights and inner values of a Keras model, and find what is random in it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from difftest.modelfiles.jitter import Jitter, is_half

# As in onnx_jitter.py: the names of activations, layers and operations, in lower case and without "_".
_APPROXIMATED = (
    *("sigmoid", "tanh", "erf", "gelu", "elu", "selu", "celu", "softplus", "mish", "silu", "glu"),
    *("log", "log1p", "expm1", "logsoftmax", "logsigmoid", "logsumexp", "sin", "cos"),
)


def jitter_in_place(operations: Sequence[Any], weights: Sequence[Any], jitter: Jitter) -> None:
    """`operations` are those that hold no others."""
    computing = [one for one in operations if not _only_looks_up(one)]
    dtypes = {id(weight): one.compute_dtype for one in computing for weight in getattr(one, "weights", ())}
    for weight in weights:
        own = jitter.within(dtypes.get(id(weight))) if jitter.approximates else jitter
        weight.assign(own.of(np.asarray(keras.ops.convert_to_numpy(weight))))
    for number, operation in enumerate(computing if jitter.approximates else ()):
        _move_results(operation, jitter, number, operation is computing[-1])


def _only_looks_up(operation: Any) -> bool:
    is_table = isinstance(operation, keras.layers.Embedding)
    return is_table and operation.variable_dtype == operation.compute_dtype


def _move_results(operation: Any, jitter: Jitter, number: int, is_last: bool) -> None:
    names = (type(operation).__name__, getattr(getattr(operation, "activation", None), "__name__", ""))
    is_approximated = isinstance(operation, keras.layers.RNN) or any(
        name.lower().replace("_", "") in _APPROXIMATED for name in names
    )

    def moved(result: Any) -> Any:
        dtype = keras.backend.standardize_dtype(result.dtype) if keras.ops.is_tensor(result) else ""
        if is_approximated and "float" in dtype:
            result = result + jitter.error_of("".join(names), number, dtype).shift
        if jitter.levels and "float" in dtype and not is_last:
            step = keras.ops.max(keras.ops.abs(result)) / jitter.levels + np.finfo(np.float16).tiny
            result = keras.ops.round(result / step) * step
        if is_half(dtype):
            factors = jitter.within(dtype).factors(tuple(size or 1 for size in result.shape), number)
            result = keras.ops.cast(keras.ops.cast(result, "float32") * factors.astype(np.float32), dtype)
        return result

    @functools.wraps(call := operation.call)
    def moving(*arguments: Any, **keywords: Any) -> Any:
        return keras.tree.map_structure(moved, call(*arguments, **keywords))

    operation.call = moving


def random_operator(layers: Sequence[Any], run: Callable[[], Any]) -> str | None:
    """A layer that draws moves its seed on. Most do so only in training."""

    def seeds(layer: Any) -> list[Any]:
        own = (one for one in layer.variables if one.name == "seed_generator_state")
        return [keras.ops.convert_to_numpy(one).tolist() for one in own]

    before = list(map(seeds, layers))
    run()
    return next(
        (type(one).__name__ for one, old in zip(layers, before, strict=True) if seeds(one) != old), None
    )
