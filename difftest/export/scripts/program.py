"""`Program`: the parts of a script. A writer makes one from a `Brief`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from difftest.backends.adapter import Declaration, Model
from difftest.case import Case, gives_every_step
from difftest.case.calls import as_called
from difftest.case.hashed import Array, Arrays
from difftest.case.rows import live_rows
from difftest.case.space import Space
from difftest.findings.signature import GROSSER, SLIGHT_ERROR
from difftest.judging.tolerance import Expectation
from difftest.judging.verdict import Verdict
from difftest.network import data
from difftest.network.description import Port, to_layout
from difftest.network.onnx_graph import Graph, graph_of
from difftest.network.readings import readings_of
from difftest.network.reference import Reference
from difftest.network.terms import given, input_ports, output_ports
from difftest.network.text import enclosed

DATA_FILE = "data.npz"
MOST_LITERAL_NUMBERS = 100  # of one array


@dataclass
class Program:
    words: str  # whose names it uses for things: pytorch, onnx, keras or returnn
    setup: list[str]  # the model and its inputs
    conversion: list[str]
    call: list[str]
    actual: Mapping[str, str] = field(default_factory=dict)  # an expression for each output
    expected: Mapping[str, str | Array] = field(default_factory=dict)  # an expression, or the values
    truth: list[str] = field(default_factory=list)  # the lines that those expressions need
    oracle: str = "a float64 NumPy implementation of the same equations"
    # `setup` binds the first call's inputs, and these each later call's. Without them, all are the same.
    later_inputs: list[list[str]] = field(default_factory=list)
    given: str = ""  # an expression for the arrays that a call is given
    imports: dict[str, str] = field(default_factory=dict)  # by name, beyond the usual ones
    before_imports: list[str] = field(default_factory=list)
    warm_up: list[str] = field(default_factory=list)  # which a time limit does not count
    files: dict[str, bytes] = field(default_factory=dict)
    other_readings: list[Arrays] = field(default_factory=list)  # values that are right too
    has_layer: bool = True


class Brief:
    """One case. Unless `exact`, its numbers are plain: ones, or whatever the framework draws."""

    def __init__(
        self, case: Case, verdict: Verdict, declaration: Declaration, exact: bool, stored: Arrays
    ) -> None:
        self.case, self.verdict, self.declaration, self.exact = case, verdict, declaration, exact
        self.model = Model(case, declaration.space.option_defaults, declaration.source)
        self.options = self.model.options
        self._stored = stored

    def about(self, case: Case, source: str) -> Brief:
        declaration = replace(self.declaration, source=source, space=Space())
        return Brief(replace(case, options={}), self.verdict, declaration, self.exact, self._stored)

    @property
    def ends_in_conversion(self) -> bool:
        return bool(self.verdict.fault) and self.verdict.stage == "convert"

    @cached_property
    def weights(self) -> Arrays:
        """Where a framework has one bias, the plain ones add up to 1."""
        return {
            name: array if self.exact else np.full_like(array, "bias_hh" not in name)
            for name, array in data.weights(self.case).items()
        }

    @property
    def calls(self) -> tuple[str, ...]:
        """Those whose inputs the script holds. With plain numbers, calls that are alike are all the same."""
        calls = self.verdict.calls
        differ = self.exact or self.case.later_calls != "alike" or self.case.stateful_with == "reset"
        return calls if differ else calls[-1:]

    @cached_property
    def inputs(self) -> Arrays:
        """The reference's, for the call that fails."""
        last = self.verdict.calls[-1]
        return self._plain(data.inputs(self.case, last)) if self.verdict.calls[1:] else self.given(last)

    @property
    def graph(self) -> Graph:
        return graph_of(self.case, self.weights, self._plain(data.inputs(self.case)))

    @cached_property
    def example(self) -> Arrays:
        return self._plain(self.model.example_inputs)

    def given(self, which: str) -> Arrays:
        return self._plain(given(self.case, which))

    def _plain(self, arrays: Arrays) -> Arrays:
        return {
            name: array if self.exact or array.dtype.kind != "f" else (array != 0).astype(array.dtype)
            for name, array in arrays.items()
        }

    def input_ports(self, source: str, which: str | None = None) -> list[Port]:
        """By default, those of the script's first call."""
        return input_ports(source, self.case, self.given(which or self.calls[0]), self.weights)

    def feeds(
        self, source: str, outputs: list[str], write: Callable[[Array], str] | None = None
    ) -> Iterator[dict[str, str]]:
        """For each of `calls`, its inputs as source. A streamed call takes its states from `outputs`."""
        for number, which in enumerate(self.calls):
            ports = self.input_ports(source, which)
            streams = number and self.case.later_calls == "streamed"
            states = [port.name for port in ports if streams and port.origin in ("h0", "c0")]
            carried = dict(zip(states, outputs[-len(states) :], strict=False))
            yield {port.name: carried.get(port.name) or (write or self.array)(port.array) for port in ports}

    @cached_property
    def outputs(self) -> Arrays:
        return Reference(self.case, self.weights)(self.inputs)

    def expecting(self, program: Program, source: str, expressions: list[str]) -> Program:
        """`program`, held against the reference. `expressions` give the outputs in the source's terms."""
        results = (
            Reference(self.case, self.weights, reading=one)(self.inputs) for one in readings_of(self.case)
        )
        readings = [output_ports(source, self.case, outputs) for outputs in results]
        program.actual = by_origin(readings[0], expressions)
        program.expected, *program.other_readings = map(_stacked, readings)
        return program

    def tolerance(self, name: str) -> float:
        """The judge's, rounded up to one digit. Plain numbers must show an error near the finding's own."""
        expectation = Expectation(
            self.case, data.weights(self.case), self.verdict.calls[-1], self.declaration.tolerance
        )
        tolerance = expectation.tolerance(name) or expectation.base_tolerance(name)
        if not self.exact and (error := self.verdict.error_in([name]) or 0) < SLIGHT_ERROR:
            tolerance = max(tolerance, error / GROSSER)
        unit = 10.0 ** math.floor(math.log10(tolerance))
        return float(f"{math.ceil(round(tolerance / unit, 6)) * unit:.0e}")

    def judged_positions(self, name: str) -> Array | None:
        """Of an output whose padding may hold anything."""
        live = np.array(live_rows(as_called(self.case, self.verdict.calls[-1])), bool)
        has_padding = name == "y" and gives_every_step(self.case) and not live.all()
        if not has_padding or self.declaration.padding != "unspecified":
            return None
        return to_layout(self.case, "y", live.T[..., None])[..., 0]

    def array(self, array: Array) -> str:
        floating = array.dtype.kind == "f"
        if floating and array.size and (array == array.flat[0]).all() and array.flat[0] in (0, 1):
            return f'np.{"ones" if array.flat[0] else "zeros"}({array.shape}, "{array.dtype}")'
        if array.size > MOST_LITERAL_NUMBERS:
            self._stored[key := f"a{len(self._stored)}"] = array
            return f'stored["{key}"]'
        return f"np.{'array' if array.dtype == bool else array.dtype}({_nested(array)})"

    def arrays(self, name: str, arrays: Mapping[str, Array]) -> list[str]:
        return bound_dict(name, {key: self.array(one) for key, one in arrays.items()})

    def values(self, array: Array) -> str:
        """Flat, and with no more digits than the comparison needs."""
        if array.size > MOST_LITERAL_NUMBERS:
            return self.array(array.ravel())
        digits = 16 if self.case.dtype == "float64" else 6
        return str([round(float(value), digits) + 0.0 for value in array.flat])


Writer = Callable[[Brief], Program | None]  # None for a case that it cannot write


def bound_dict(name: str, expressions: Mapping[str, str]) -> list[str]:
    return enclosed(f"{name} = {{", [f'"{key}": {one}' for key, one in expressions.items()], "}")


def copies(expressions: list[str]) -> list[str]:
    """Of outputs that are fed back, since a runtime may reuse its buffers."""
    return [f"np.asarray({one}).copy()" for one in expressions]


def literal(value: Any) -> str:
    """`value` as source, with double quotes like the code around it."""
    text = repr(value)
    return text.replace("'", '"') if '"' not in text and "\\" not in text else text


def by_origin(ports: list[Port], expressions: list[str]) -> dict[str, str]:
    """For each of the case's outputs, the expression of its one port, or a list of those of several."""
    grouped: dict[str, list[str]] = {}
    for port, expression in zip(ports, expressions, strict=True):
        grouped.setdefault(port.origin, []).append(expression)
    return {name: f"[{', '.join(own)}]" if own[1:] else own[0] for name, own in grouped.items()}


def _stacked(ports: list[Port]) -> Arrays:
    grouped = {port.origin: [other.array for other in ports if other.origin == port.origin] for port in ports}
    return {name: np.stack(own) if own[1:] else own[0] for name, own in grouped.items()}


def by_position(case: Case, sequence: str = "actual") -> dict[str, str]:
    return {name: f"{sequence}[{index}]" for index, name in enumerate(case.output_names)}


def _nested(array: Array) -> str:
    """Each number with the fewest digits that give back exactly the same value."""
    return f"[{', '.join(map(_nested, array))}]" if np.ndim(array) else str(array)
