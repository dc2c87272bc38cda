"""Pair an export's inputs and outputs with its original's, and choose calls that both take."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from difftest.case.hashed import Arrays
from difftest.errors import InvalidInput
from difftest.files import naming
from difftest.modelfiles.sample import Input, Sample, port_of
from difftest.usermodel.inputs import Style, calls_at, with_roles_from
from difftest.usermodel.matching import Match, Names, Pairing, Pairs, read_told
from difftest.usermodel.original import Original
from difftest.usermodel.trusted import Refused
from difftest.usermodel.workloads import (
    Wanted,
    Workload,
    first_workload,
    repadded_workloads,
    resized_workloads,
)


class ExportPorts:
    def __init__(
        self, original: Original, export: Original, spec: str, wanted: Wanted, texts: Sequence[str]
    ) -> None:
        """`spec` is the export's path, for messages."""
        self._export = export
        names = (Names.of(model.inputs, model.whole.outputs) for model in (export, original))
        told = read_told(texts, *names)
        with naming(spec):
            self._inputs = _input_pairing(original, export, told)
        self._own = {self._inputs.pairs[one.name]: one for one in export.inputs}
        self.original = _narrowed(original, self._own)  # it takes only what the export takes
        first = self._first_call(wanted)
        with naming(spec):
            self._outputs = self._output_pairing(first, told)
        self.match = Match(self._own, self._outputs.pairs)
        carry = [self._in_the_original_s_names(text) for text in wanted.carry]
        workload = first_workload(self.original, wanted._replace(carry=carry), self._adapted)
        self.workloads: list[Workload] = [workload, *resized_workloads(self.original, workload)]
        self.workloads += repadded_workloads(self.original, workload, keeps_shapes=True)

    def other_matches(self) -> Iterator[Match]:
        """Those that names and shapes allow as well."""
        for outputs in self._outputs.swaps():
            yield self.match._replace(outputs=outputs)
        for inputs in self._inputs.swaps():
            own = {inputs[one.name]: one for one in self._export.inputs}
            yield from (Match(own, outputs) for outputs in (self._outputs.pairs, *self._outputs.swaps()))

    def _adapted(self, arrays: Arrays) -> Arrays:
        """The user's file may be meant for either side."""
        if not arrays.keys() <= self._inputs.pairs.keys() or arrays.keys() >= {
            one.name for one in self.original.inputs
        }:
            names: Pairs = {name: name for name in arrays}
        else:
            names = self._inputs.pairs
        dtypes = {
            (name, one.dtype): next(own.dtype for own in self.original.inputs if own.name == name)
            for name, one in self._own.items()
        }
        return {
            names[key]: array.astype(dtypes.get((names[key], array.dtype.name), array.dtype), copy=False)
            for key, array in arrays.items()
        }

    def _in_the_original_s_names(self, carry: str) -> str:
        output, equals, name = (part.strip() for part in carry.partition("="))
        return self._outputs.pairs.get(output, output) + equals + self._inputs.pairs.get(name, name)

    def _first_call(self, wanted: Wanted) -> Sample:
        """It carries nothing, since the outputs are not paired yet."""
        states = (text.partition("=")[2].strip() for text in wanted.carry)
        anything = [f"{self.original.whole.outputs[0]}={self._inputs.pairs.get(one, one)}" for one in states]
        return first_workload(self.original, Wanted(wanted.inputs, anything, 1), self._adapted).sample

    def _output_pairing(self, first: Sample, told: Sequence[tuple[str, str]]) -> Pairing:
        """By the shapes that the export gives; or if those are wrong, by those that it declares."""
        originals = list(map(port_of, first.outputs, self.original.trusted.results(first)[0]))
        sample = dataclasses.replace(
            self._export.whole, calls=(Match(self._own, {}).inputs_from(first.calls[0]),)
        )
        with contextlib.suppress(Refused, InvalidInput):
            gives = list(map(port_of, sample.outputs, self._export.trusted.results(sample)[0]))
            return Pairing("output", gives, originals, told)
        return Pairing("output", self._export.gives, originals, told)


def _input_pairing(original: Original, export: Original, told: Sequence[tuple[str, str]]) -> Pairing:
    """A module declares no sizes, and may have been exported at others than those of its example."""
    if examples := original.examples:
        with contextlib.suppress(InvalidInput):
            return Pairing("input", export.inputs, [port_of(*one) for one in examples.items()], told)
    return Pairing("input", export.inputs, original.inputs, told)


def _narrowed(original: Original, exported: dict[str, Input]) -> Original:
    if not (examples := original.examples):
        return original.taking([_merged(one, exported.get(one.name)) for one in original.inputs])
    # An exporter drops an input that it has turned into a constant. Its axes follow those of equal size.
    by_size: dict[int, int | str] = {
        size: own
        for name, one in exported.items()
        for size, own in zip(examples[name].shape, one.shape or (), strict=False)
    }

    def described(one: Input) -> Input:
        followed = one._replace(
            shape=tuple(by_size.get(int(size), int(size)) for size in examples[one.name].shape)
        )
        return _merged(one, exported[one.name]) if one.name in exported else followed

    narrowed = original.taking(inputs := with_roles_from(list(map(described, original.inputs)), examples))
    if not all(one.takes(examples[one.name].shape) for one in inputs):
        shapes = {
            one.name: tuple(
                own if isinstance(own, int) else size
                for own, size in zip(one.shape or (), examples[one.name].shape, strict=True)
            )
            for one in inputs
        }
        (narrowed.examples,) = calls_at(inputs, shapes, {}, 1, Style(rows="tight"))
    return narrowed


def _merged(own: Input, exported: Input | None) -> Input:
    """An axis is free only if it is so on both sides."""
    if exported is None:
        return own
    shape = own.shape or exported.shape
    if own.shape and exported.shape:
        pairs = zip(own.shape, exported.shape, strict=True)
        shape = tuple(theirs if isinstance(theirs, int) else ours or theirs for ours, theirs in pairs)
    return Input(own.name, own.dtype, shape, *(own if own.role else exported)[3:])
