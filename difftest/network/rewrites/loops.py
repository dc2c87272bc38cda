"""A recurrent node as its cell in plain operators: in a `Scan`, in a `Loop`, or once for each step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from difftest.network.onnx_nodes import Subgraph, Value
from difftest.network.rewrites.cell import Cell
from difftest.network.rewrites.site import Site

_MOST_UNROLLED = 1000  # steps. Each takes about 20 nodes


class _Direction:
    """`sequences` are time-major: X, and if rows have lengths, whether each position is live."""

    def __init__(self, site: Site, number: int, sequences: list[str]) -> None:
        self.site, self.sequences, self.backward = site, sequences, site.backward[number]
        self._cell = Cell(site, number)
        self.initial = [self._initial(slot, number) for slot in site.state_slots]
        self.gives_y = bool(site.outputs[0])

    def step(self, states: list[str], x: str, live: str = "") -> list[str]:
        """The new states; and then this step of Y, if the node gives that."""
        add, new = self.site.add, self._cell.step(x, states)
        if live:
            new = [add("Where", live, after, before) for after, before in zip(new, states, strict=True)]
        if not self.gives_y:
            return new
        # A subgraph's outputs must all differ.
        return [*new, add("Where", live, new[0], self.site.number(0)) if live else add("Identity", new[0])]

    def at(self, step: str) -> list[str]:
        return [self.site.add("Gather", sequence, step) for sequence in self.sequences]

    def state(self, name: str) -> Value:
        return Value(name, self.site.sizes.dtype, [self.site.sizes.batch, self.site.sizes.hidden])

    def new_states(self) -> list[str]:
        return [self.site.name(stem) for stem, _ in zip("hc", self.initial, strict=False)]

    def _initial(self, slot: str, number: int) -> str:
        site, sizes = self.site, self.site.sizes
        if site.inputs.get(slot):
            return site.add("Gather", site.inputs[slot], site.integers(number), axis=site.layout)
        if sizes.batch is None:
            return site.zeros([], [sizes.hidden])
        return site.constant("zeros", np.zeros((sizes.batch, sizes.hidden), sizes.dtype))


def write_as_scan(site: Site) -> None:
    def scan(one: _Direction) -> list[str]:
        states, batch = one.new_states(), site.sizes.batch
        frame = [Value(site.name("x"), site.sizes.dtype, [batch, None])]
        frame += [Value(site.name("live"), "bool", [batch, 1]) for _ in one.sequences[1:]]
        with site.subgraph() as nodes:
            results = one.step(states, *(value.name for value in frame))
        body = Subgraph(nodes, [*map(one.state, states), *frame], [*map(one.state, results)])
        backward = {"scan_input_directions": [1] * len(frame), "scan_output_directions": [1] * one.gives_y}
        attributes = {name: value for name, value in backward.items() if value and one.backward}
        inputs = (*one.initial, *one.sequences)
        return site.add_many(
            len(results), "Scan", *inputs, body=body, num_scan_inputs=len(frame), **attributes
        )

    _write_out(site, scan)


def write_as_loop(site: Site) -> None:
    def loop(one: _Direction) -> list[str]:
        states, count, go_on = one.new_states(), site.name("count"), site.name("go_on")
        steps = site.integers(site.sizes.steps) if site.sizes.steps else site.steps_in_x()
        last = site.add("Sub", steps, site.integers(1)) if one.backward else ""
        with site.subgraph() as nodes:
            results = one.step(states, *one.at(site.add("Sub", last, count) if one.backward else count))
            again = site.add("Identity", go_on)
        inputs = [Value(count, "int64", []), Value(go_on, "bool", []), *map(one.state, states)]
        body = Subgraph(nodes, inputs, [Value(again, "bool", []), *map(one.state, results)])
        always = site.constant("true", np.array(True))
        results = site.add_many(len(results), "Loop", steps, always, *one.initial, body=body)
        if one.backward and one.gives_y:
            results[-1] = site.flipped(results[-1])
        return results

    _write_out(site, loop)


def unroll(site: Site) -> None:
    """It needs a fixed number of steps."""

    def each_step(one: _Direction) -> list[str]:
        states, ys, order = one.initial, list[str](), -1 if one.backward else 1
        for step in range(site.sizes.steps or 0)[::order]:
            results = one.step(states, *one.at(site.integers(step)))
            states = results[: len(states)]
            ys += results[len(states) :]
        return [*states, _stacked(site, ys[::order], 0)] if ys else states

    if site.sizes.steps and site.sizes.steps <= _MOST_UNROLLED:
        _write_out(site, each_step)


def _write_out(site: Site, run: Callable[[_Direction], list[str]]) -> None:
    """`run` gives the final states of one direction, and then its sequence if the node has Y."""
    x = site.add("Transpose", site.inputs["X"], perm=[1, 0, 2]) if site.layout else site.inputs["X"]
    sequences = [x, _live_positions(site)] if site.inputs.get("sequence_lens") else [x]
    results = [run(_Direction(site, number, sequences)) for number in range(len(site.backward))]
    for place, name in enumerate(site.outputs, -1):
        if name:
            is_y = place == -1
            stacked = _stacked(site, [own[place] for own in results], 1 if is_y else site.layout)
            if is_y and site.layout:
                site.add("Transpose", stacked, perm=[2, 0, 1, 3])
            site.call_last(name)
    site.is_replaced = True


def _stacked(site: Site, parts: list[str], axis: int) -> str:
    parts = [site.add("Unsqueeze", part, site.integers([axis])) for part in parts]
    return site.add("Concat", *parts, axis=axis) if parts[1:] else parts[0]


def _live_positions(site: Site) -> str:
    """Booleans of shape (steps, batch, 1)."""
    return site.add("Less", site.positions(), site.add("Unsqueeze", site.lengths(), site.integers([1])))
