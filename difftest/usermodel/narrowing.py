"""`Narrowing`: what a user allows `fix` to take away from an ONNX model's inputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from difftest.case.hashed import Array, Arrays
from difftest.errors import InvalidInput, suggest
from difftest.modelfiles import onnx_cuts as cuts
from difftest.modelfiles.onnx_file import graphs_in
from difftest.modelfiles.sample import Input
from difftest.usermodel.inputs import is_affordable

_FREE = ("?", "-1", "none")
_WORDS = {"true": "1", "false": "0"}

Shape = tuple[int | str, ...]


class Narrowing(NamedTuple):
    shapes: Mapping[str, Shape]  # of every input that it changes
    asked: Sequence[str]  # those of them that a flag names. The others have axes of the same names
    constants: Arrays

    @property
    def flags(self) -> list[str]:
        dims = {
            name: ",".join(str(one) if isinstance(one, int) else "?" for one in own)
            for name, own in self.shapes.items()
            if name in self.asked
        }
        return [
            *(word for name, text in dims.items() for word in ("--shape", f"{name}={text}")),
            *(
                word
                for name, one in self.constants.items()
                for word in ("--constant", f"{name}={one.flat[0]}")
            ),
        ]

    def inputs(self, inputs: Sequence[Input]) -> list[Input]:
        """Constants stay among them, since the original still takes those."""
        shaped = (one._replace(shape=self.shapes.get(one.name, one.shape)) for one in inputs)
        return [
            one._replace(role="constant", value=self.constants[one.name].flat[0].item())
            if one.name in self.constants
            else one
            for one in shaped
        ]

    def completed(self, arrays: Arrays) -> Arrays:
        """Those of the user's file, which may leave the constants out."""
        for name, value in self.constants.items():
            if name in arrays and (arrays[name] != value.flat[0]).any():
                raise InvalidInput(
                    f"{name} is not {value.flat[0]} there, as --constant says. Change one of the two."
                )
        return self.constants | arrays

    def applied(self, model: Any) -> Any:
        narrowed, sizes = cuts.copy_of(model), dict[str, int]()
        graph = narrowed.graph
        for value in (one for one in graph.input if one.name in self.shapes):
            shape, dims = self.shapes[value.name], value.type.tensor_type.shape.dim
            while len(dims) < len(shape):
                dims.add()
            for dim, size in zip(dims, shape, strict=True):
                if isinstance(size, int):
                    sizes |= {dim.dim_param: size} if dim.dim_param else {}
                    dim.dim_value = size
        declared = (value for one in graphs_in(graph) for value in (*one.output, *one.value_info))
        for dim in (dim for value in declared for dim in value.type.tensor_type.shape.dim):
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
        graph.initializer.extend(numpy_helper.from_array(one, name) for name, one in self.constants.items())
        cuts.replace_all(graph.input, [one for one in graph.input if one.name not in self.constants])
        if self.constants:
            cuts.drop_unused(narrowed)
        return narrowed

    def further(self, inputs: Sequence[Input], call: Arrays) -> Iterator[Narrowing]:
        """Those that would take the sizes, or the switches, or both, from this call."""
        shapes = {one.name: call[one.name].shape for one in inputs if one.shape != call[one.name].shape}
        needed, named = [], set[int | str]()
        for one in (one for one in inputs if one.name in shapes):
            free = {size for size in one.shape or ("",) if isinstance(size, str)}
            needed += [one.name] if "" in free or free - named else []
            named |= free
        asked = list(dict.fromkeys([*self.asked, *needed]))
        switches = {one.name: call[one.name] for one in inputs if one.role == "switch"}
        if switches:
            yield Narrowing(self.shapes, self.asked, self.constants | switches)
        if shapes:
            yield Narrowing({**self.shapes, **shapes}, asked, self.constants)
        if shapes and switches:
            yield Narrowing({**self.shapes, **shapes}, asked, self.constants | switches)


def read_narrowing(shapes: Sequence[str], constants: Sequence[str], inputs: Sequence[Input]) -> Narrowing:
    asked = {one.name: _shape(one, text) for one, text in _named("--shape", "1,576", shapes, inputs)}
    sizes: dict[str, int] = {}  # of the axes that have a name, and so may belong to other inputs too
    for one in inputs:
        for name, size in zip(one.shape or (), asked.get(one.name, ()), strict=False):
            if (
                name
                and isinstance(name, str)
                and isinstance(size, int)
                and sizes.setdefault(name, size) != size
            ):
                raise InvalidInput(
                    f"--shape makes the axis {name} both {sizes[name]} and {size}. Give it one size."
                )
    fixed = {
        one.name: shape
        for one in inputs
        if (shape := tuple(sizes.get(str(size), size) for size in asked.get(one.name, one.shape or ())))
        != (one.shape or ())
    }
    if not is_affordable(
        {name: tuple(one if isinstance(one, int) else 1 for one in own) for name, own in fixed.items()}
    ):
        raise InvalidInput("--shape asks for inputs of more than 5 million numbers. Give smaller sizes.")
    values = {
        one.name: _constant(one._replace(shape=fixed.get(one.name, one.shape)), text)
        for one, text in _named("--constant", "16000", constants, inputs)
    }
    if len(values) == len(inputs):
        raise InvalidInput("--constant leaves the model no input. Keep one.")
    return Narrowing(fixed, [name for name in asked if name in fixed], values)


def _named(flag: str, example: str, texts: Sequence[str], inputs: Sequence[Input]) -> list[tuple[Input, str]]:
    by_name, found = {one.name: one for one in inputs}, dict[str, str]()
    for text in texts:
        name, equals, value = (part.strip() for part in text.rpartition("="))
        if not equals:
            raise InvalidInput(
                f"{flag} takes an input's name and a value, as in NAME={example}, not {text!r}."
            )
        if name not in by_name:
            raise InvalidInput(f"{flag} {text}: the model has no input {name!r}. {suggest(name, by_name)}")
        if found.setdefault(name, value) != value:
            raise InvalidInput(f"{flag} gives {name} two values. Keep one.")
    return [(by_name[name], value) for name, value in found.items()]


def _shape(one: Input, text: str) -> Shape:
    words = re.sub(r"(?<=[\d?])x(?=[\d?-])|,", " ", text.strip("[]()")).split()
    declared = ("",) * len(words) if one.shape is None else one.shape
    shape: list[int | str] = []
    for word, own in zip(words, declared, strict=False):
        if re.fullmatch("[1-9][0-9]{0,8}", word):
            shape.append(int(word))
        elif word.lower() in _FREE or word == own:
            shape.append(own)
    if len(shape) != len(words) or len(words) != len(declared) or not one.takes(shape):
        raise InvalidInput(
            f"--shape {one.name}={text} does not fit {one}. Give each axis its size, or ? to leave it free."
        )
    return tuple(shape)


def _constant(one: Input, text: str) -> Array:
    sizes = [size for size in one.shape or () if isinstance(size, int)]
    if len(sizes) < len(one.shape or ()):
        raise InvalidInput(f"--constant cannot fill {one}, which has a free axis. Fix that with --shape.")
    try:
        word = _WORDS.get(text.lower(), text)
        value = float(word) if one.dtype.startswith("float") else int(word)
        with np.errstate(over="ignore"):
            array = np.full(sizes, value, one.dtype)
        if np.isclose(array.flat[0], value, rtol=0.01):
            return array
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(f"--constant {one.name}={text}: give one number that {one.dtype} can hold.")
