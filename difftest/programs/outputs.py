"""Read the `.npy` files that a program has written, whatever state it has left them in."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from difftest.case.hashed import Array

_SPARE_BYTES, _BYTES_PER_VALUE = 2**24, 64  # room enough for a wrong shape, which tells more than a size
_MOST_BYTES = 2**31  # where the graph leaves a size open


class BadOutput(Exception):
    def __init__(self, flaw: str, detail: str) -> None:
        self.flaw, self.detail = flaw, detail


def most_bytes(ports: Sequence[Any]) -> int:
    """For all the outputs of a graph together."""
    shapes = [[axis.dim_value for axis in port.type.tensor_type.shape.dim] for port in ports]
    if not all(shape and all(size > 0 for size in shape) for shape in shapes):
        return _MOST_BYTES
    return _SPARE_BYTES + _BYTES_PER_VALUE * sum(map(math.prod, shapes))


def check_size(folder: Path, limit: int) -> None:
    """Also while the program is writing, so that it cannot fill the disk."""
    with contextlib.suppress(FileNotFoundError):  # it has just renamed one
        if sum(path.stat().st_size for path in folder.iterdir()) > limit:
            raise BadOutput("oversized", f"the outputs take more than {limit // 2**20} MB")


def read_outputs(folder: Path, count: int) -> list[Array]:
    """Further files are read too, so that the judge sees a wrong number of outputs."""
    while (folder / f"{count}.npy").exists():
        count += 1
    return [_read(folder / f"{number}.npy") for number in range(count)]


def _read(path: Path) -> Array:
    if not path.is_file():
        present = ", ".join(sorted(one.name for one in path.parent.glob("*"))[:5])
        raise BadOutput("missing", f"{path.name} is missing" + (f" (it wrote {present})" if present else ""))
    shape, dtype, start = _header(path)
    wanted, size = math.prod(shape) * dtype.itemsize, path.stat().st_size - start
    if size != wanted:
        flaw, side = ("truncated", "shorter") if size < wanted else ("oversized", "longer")
        raise BadOutput(
            flaw, f"{path.name} is {side} than its header says: {size} bytes in place of {wanted}"
        )
    array: Array = np.load(path)
    return array.astype(dtype.newbyteorder("="))


def _header(path: Path) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """The shape, the type, and where the data starts."""
    with path.open("rb") as file:
        try:
            major, _ = np.lib.format.read_magic(file)
            read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
            shape, _, dtype = read(file)
        except Exception as error:  # NumPy passes on whatever Python's parser makes of a header
            if str(error).startswith("EOF: reading"):
                raise BadOutput("truncated", f"{path.name} ends within its header") from None
            raise BadOutput("unreadable", f"{path.name} is no .npy file") from None
        if dtype.kind not in "fiubc" or min(shape, default=0) < 0:
            raise BadOutput("unreadable", f"{path.name} holds no array of numbers")
        return shape, dtype, file.tell()
