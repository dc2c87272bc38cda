"""`check --keep`: write what each stage made, in the form that its own tools read."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any


def keeper(folder: Path) -> Callable[[str, object], None]:
    """The files are numbered in the order in which the stages first end."""
    order: dict[str, int] = {}

    def keep(name: str, made: object) -> None:
        if made is None or isinstance(made, FunctionType):  # such as the function that runs the model
            return
        number = order.setdefault(name, len(order) + 1)
        stem = folder / f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')}"
        try:
            _write(stem, made)
        except Exception as error:  # it must not be taken for the converter's
            print(f"difftest could not keep what {name} made: {error}", file=sys.stderr)

    return keep


def _write(stem: Path, made: Any) -> None:
    made = getattr(made, "exported_program", made)  # of an ONNXProgram, whose graph the next stage gives
    library = type(made).__module__.partition(".")[0]
    if hasattr(made, "SerializeToString"):
        made = made.SerializeToString()
    if isinstance(made, (bytes, bytearray)):
        # A TFLite file names its format, and an ONNX model begins with the field for its version.
        suffix = ".tflite" if made[4:8] == b"TFL3" else ".onnx" if made[:1] == b"\x08" else ".bin"
        stem.with_suffix(suffix).write_bytes(made)
    elif isinstance(made, Path) and made.is_dir():
        shutil.copytree(made, stem, dirs_exist_ok=True)
    elif isinstance(made, Path):
        shutil.copy(made, stem.with_suffix(made.suffix))
    elif library == "openvino" and type(made).__name__ == "Model":
        sys.modules["openvino"].save_model(made, stem.with_suffix(".xml"), compress_to_fp16=False)
    elif library in ("torch", "keras") and hasattr(made, "save"):
        made.save(str(stem.with_suffix(".pt" if library == "torch" else ".keras")))
    else:
        stem.with_suffix(".txt").write_text(str(made), encoding="utf-8")
