"""Tensors for a script: literals if they are small, or else entries of a file beside it."""

from __future__ import annotations

import textwrap

import numpy as np

from difftest.case.hashed import Array, Arrays

DATA_FILE = "data.npz"
MOST_LITERAL_NUMBERS = 600
_WIDTH = 110


class Literals:
    def __init__(self, inline: bool) -> None:
        self.inline = inline
        self.stored: Arrays = {}

    def array(self, array: Array) -> str:
        if not self.inline:
            key = f"a{len(self.stored)}"
            self.stored[key] = array
            return f'stored["{key}"]'
        if array.dtype.kind == "f":
            return f"np.{array.dtype}({_nested(array)})"
        return f"np.array({array.tolist()})"

    def assignment(self, name: str, arrays: Arrays) -> str:
        """`name = {...}`, on one line if it fits."""
        entries = [f'"{key}": {self.array(array)}' for key, array in arrays.items()]
        line = f"{name} = {{{', '.join(entries)}}}"
        if len(line) <= _WIDTH:
            return line
        wrapped = (
            textwrap.fill(
                f"{entry},", _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
            )
            for entry in entries
        )
        return "\n".join([f"{name} = {{", *wrapped, "}"])

    def tensors(self, name: str, arrays: Arrays) -> str:
        """`name = (...)`, a tuple of torch tensors."""
        entries = [f"torch.tensor({self.array(array)})" for array in arrays.values()]
        line = f"{name} = ({', '.join(entries)}{',' * (len(entries) == 1)})"
        return (
            line
            if len(line) <= _WIDTH
            else "\n".join([f"{name} = (", *(f"    {entry}," for entry in entries), ")"])
        )


def _nested(array: Array) -> str:
    """Each number with the fewest digits that give back exactly the same value."""
    return f"[{', '.join(map(_nested, array))}]" if np.ndim(array) else str(array)
