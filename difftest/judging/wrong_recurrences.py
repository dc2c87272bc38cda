"""References whose loop or cell is wrong in one way, for diagnosis."""

from __future__ import annotations

import numpy as np

from difftest.case.hashed import Array
from difftest.network.reference import Reference, State, split_gates


class AlwaysForward(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        return super().scan(x, live, state, suffix, False)


class NotFlippedBack(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live, state, suffix, backward)
        return y[::-1] if backward else y, state


class BackwardFromPadding(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live | backward, state, suffix, backward)
        return y * live, state


class StateRunsOn(Reference):
    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live | True, state, suffix, backward)
        return y * live, state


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


class HiddenFromLastPosition(Reference):
    """h_n of the backward direction, or else of the forward one, is read from the end of the sequence."""

    of_backward = True

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        y, state = super().scan(x, live, state, suffix, backward)
        last = len(y) - 1 - np.argmax(live[::-1, :, 0], axis=0) if backward else -1
        return y, (y[last, np.arange(y.shape[1])], *state[1:]) if backward == self.of_backward else state


class HiddenFromPadding(HiddenFromLastPosition):
    of_backward = False


class ResetBeforeProduct(Reference):
    def gru(self, x: Array, h: Array, suffix: str) -> Array:
        x_r, x_z, x_n = split_gates(self.affine(x, "ih" + suffix), 3)
        h_r, h_z, _ = split_gates(self.affine(h, "hh" + suffix), 3)
        h_n = split_gates(self.affine(self.sigmoid(x_r + h_r) * h, "hh" + suffix), 3)[2]
        z = self.sigmoid(x_z + h_z)
        return np.asarray((1 - z) * self.tanh(x_n + h_n) + z * h)
