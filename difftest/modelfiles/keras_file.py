"""Copy of a `.keras` archive only what is known to run no code, whichever release of Keras then loads it."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from difftest.errors import InvalidInput
from difftest.modelfiles.arrays import check_unpacked_size

WEIGHTS = "model.weights.h5"
_CONFIG = "config.json"
_MEMBERS = re.compile(rf"metadata\.json|{re.escape(WEIGHTS)}|assets(/\w[\w.-]*)+")
_CLASS_HOMES = re.compile(
    r"keras(\.src(\.legacy)?)?"
    r"(\.(layers|models|ops|activations|initializers|regularizers|constraints|dtype_policies|quantizers)(\.\w+)*)?"
)
# Older releases call a function that stands where a class should, and all of Keras's are in lower case.
_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*")
_PLAIN_VALUES = (
    *("__keras_tensor__", "__tuple__", "__slice__", "__ellipsis__", "__numpy__", "__tensor__", "__bytes__"),
)
# Each calls a function that the file names, or loads another program.
_RUN_CODE = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
# Keras looks for a function of `builtins` among its own. Older releases go on to Python's `eval`.
_FUNCTION_HOMES = (
    *("builtins", "keras.activations", "keras.src.activations.activations", "keras.ops", "keras.src.ops.nn"),
)
_FUNCTIONS = (
    *("celu", "elu", "exponential", "gelu", "glu", "hard_shrink", "hard_sigmoid", "hard_silu", "hard_swish"),
    *("hard_tanh", "leaky_relu", "linear", "log_sigmoid", "log_softmax", "mish", "relu", "relu6", "selu"),
    *("sigmoid", "silu", "soft_shrink", "softmax", "softplus", "softsign", "sparse_plus", "sparse_sigmoid"),
    *("sparsemax", "squareplus", "swish", "tanh", "tanh_shrink", "threshold"),
    *("abs", "absolute", "cos", "erf", "exp", "log", "log1p", "sign", "sin", "sqrt", "square"),
)


def check_keras(path: Path) -> None:
    with _opened(path):
        pass


def copy_keras(path: Path, copy: Path, input_shapes: Sequence[tuple[int, ...]] = ()) -> None:
    """With `input_shapes`, in the order of the model's inputs, it has no free axes."""
    with _opened(path) as (archive, config), zipfile.ZipFile(copy, "w") as written:
        if input_shapes:
            _fix_inputs(config["config"], input_shapes)
        written.writestr(_CONFIG, json.dumps(config))
        for name in filter(_MEMBERS.fullmatch, dict.fromkeys(archive.namelist())):
            with archive.open(name) as member, written.open(name, "w") as target:
                shutil.copyfileobj(member, target)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, Any]]:
    """The archive, and its checked configuration."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(archive)
            config = json.loads(archive.read(_CONFIG), object_hook=_uncompiled)
            if "model.weights.npz" in archive.namelist():
                raise InvalidInput(
                    "Its weights are in model.weights.npz, which Keras may unpickle. That would run code, "
                    'and a model file never may. Save it again with model.save("model.keras").'
                )
            _check_objects(config)
            archive.getinfo(WEIGHTS)
            yield archive, config
    except InvalidInput:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
        raise InvalidInput(
            "This is no whole Keras 3 model. If it was cut short or is of an older Keras, "
            'save it again with model.save("model.keras").'
        ) from None


def _uncompiled(entries: dict[str, Any]) -> dict[str, Any]:
    """How a model was compiled names losses and optimisers, and Keras loads that of a nested one unasked."""
    return {key: value for key, value in entries.items() if key != "compile_config"}


def _check_objects(value: Any) -> None:
    if isinstance(value, dict):
        if "class_name" in value and (name := _code_in(value)) is not None:
            raise InvalidInput(
                f"It holds {name!r}, which would run code, and a model file never may. "
                "Use Keras's own layers in its place, or export the model to ONNX."
            )
        if isinstance(value.get("vocabulary"), str):
            raise InvalidInput(
                "It would read a vocabulary from another file. Give that layer the words themselves."
            )
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _check_objects(item)


def _code_in(entry: dict[str, Any]) -> str | None:
    """The name of what Keras would make of it, unless that is known to be harmless."""
    name, module, alias = entry["class_name"], entry.get("module"), entry.get("registered_name")
    if name == "function":
        function = entry.get("config")
        is_known = module in _FUNCTION_HOMES and function in _FUNCTIONS and alias in (None, name, function)
        return None if is_known else str(function)
    if name in _PLAIN_VALUES and not (module or alias):
        return None
    is_keras = _CLASS_NAME.fullmatch(str(name)) and (module is None or _CLASS_HOMES.fullmatch(str(module)))
    return None if is_keras and name not in _RUN_CODE and alias in (None, name) else str(alias or name)


def _fix_inputs(model: dict[str, Any], shapes: Sequence[tuple[int, ...]]) -> None:
    inputs = [layer["config"] for layer in model["layers"] if layer["class_name"] == "InputLayer"]
    if "input_layers" in model:  # a Sequential has none
        by_name = {one["name"]: one for one in inputs}
        inputs = [by_name[name] for name in _input_names(model["input_layers"])]
    for layer, shape in zip(inputs, shapes, strict=True):
        layer["batch_shape"] = shape
    if "build_input_shape" in model:
        model["build_input_shape"] = shapes[0]


def _input_names(nested: Any) -> list[str]:
    """In the order in which Keras flattens them."""
    if isinstance(nested, dict):
        nested = [nested[key] for key in sorted(nested)]
    return (
        [nested[0]] if isinstance(nested[0], str) else [name for one in nested for name in _input_names(one)]
    )
