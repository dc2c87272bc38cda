"""Look into a `.keras` archive before Keras does, and refuse one that would run code."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from difftest.errors import InvalidInput
from difftest.modelfiles.arrays import check_unpacked_size

# Each calls a function that the file names, or loads another program.
_RUN_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
# Keras writes a plain activation as a function of `builtins`, and looks it up among its own.
_FUNCTION_HOMES = (
    "builtins",
    "keras.activations",
    "keras.src.activations.activations",
    "keras.ops",
    "keras.src.ops.nn",
)


def check_keras(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(archive)
            objects = list(_objects(json.loads(archive.read("config.json"))))
    except InvalidInput:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError):
        raise InvalidInput(
            "This is no whole Keras 3 model. If it was cut short or is of an older Keras, "
            'save it again with model.save("model.keras").'
        ) from None
    for one in objects:
        name, module = one["class_name"], one.get("module")
        is_foreign = module is not None and str(module).partition(".")[0] != "keras"
        if name in _RUN_CODE or (module not in _FUNCTION_HOMES if name == "function" else is_foreign):
            raise InvalidInput(
                f"It holds {one['config'] if name == 'function' else name!r}, which would run code, and a "
                "model file never may. Use Keras's own layers in its place, or export the model to ONNX."
            )


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """What Keras would make an object of. How the model was compiled is never loaded."""
    if isinstance(value, dict):
        if "class_name" in value:
            yield {"config": None, **value}
        value = [item for key, item in value.items() if key != "compile_config"]
    for item in value if isinstance(value, list) else ():
        yield from _objects(item)
