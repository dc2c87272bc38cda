"""References whose loop or cell is wrong in one way, for diagnosis."""

from __future__ import annotations

import numpy as np

from difftest.case.hashed import Array
from difftest.network.description import Scan
from difftest.network.reference import Reference, State


class ZeroParameters(Reference):
    def function(self, name: str, values: Array, parameters: tuple[float, ...]) -> Array:
        return super().function(name, values, (0.0,) * len(parameters))


class AlwaysForward(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        return super().scan(x, live, state, suffix, False)


class NotFlippedBack(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live, state, suffix, backward)
        return y[::-1] if backward else y, state


class RowsNotFlippedBack(Reference):
    """The padding stays in place, as where each row was reversed within its own length."""

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live, state, suffix, backward)
        for row in range(y.shape[1] if backward else 0):
            steps = np.flatnonzero(live[:, row, 0])
            y[steps, row] = y[steps[::-1], row]
        return y, state


class BackwardFromPadding(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live | backward, state, suffix, backward)
        return y * live, state


class StateRunsOn(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live | True, state, suffix, backward)
        return y * live, state


class MaskedOnce(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        is_upper = all(suffix != first.suffix for first in self.network.layers[0])
        return super().scan(x, live | is_upper, state, suffix, backward)

    def output(self, y: Array, live: Array, initial: Array, scan: Scan) -> Array:
        return super().output(y, live | bool(scan.layer), initial, scan)


class StateAfter(Reference):
    """The final state is the one after the first live step, or else the one before the last."""

    first = True

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        done = np.cumsum(live[::-1], axis=0)[::-1] if backward else np.cumsum(live, axis=0)
        early = live & (done == 1 if self.first else done < live.sum(axis=0))
        return super().scan(x, live, state, suffix, backward)[0], super().scan(
            x, early, state, suffix, backward
        )[1]


class StateBeforeLast(StateAfter):
    first = False


class StateUnchanged(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        return super().scan(x, live, state, suffix, backward)[0], state


class HiddenFromLastPosition(Reference):
    """h_n of the backward direction, or else of the forward one, is read from the end of the sequence."""

    of_backward = True

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live, state, suffix, backward)
        last = len(y) - 1 - np.argmax(live[::-1, :, 0], axis=0) if backward else -1
        return y, (y[last, np.arange(y.shape[1])], *state[1:]) if backward == self.of_backward else state


class HiddenFromPadding(HiddenFromLastPosition):
    of_backward = False
