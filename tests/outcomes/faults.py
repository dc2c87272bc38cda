"""Faults of a NumPy port, which can be combined in one adapter."""

import numpy as np

import difftest
from benchmarks.port import Port

BOTH = "bidirectional"


def port(*faults):
    kind = type("Faulty", faults or (Port,), {})
    return lambda model: kind(model)


class CellClipped(Port):
    def memory(self, c):
        return np.clip(c, -3, 3)


class WeightsClipped(Port):
    def dot(self, values, matrix):
        return values @ np.clip(matrix, -7.9, 7.9)


class BackwardSquashed(Port):
    def direction(self, unit, x, lengths, h, c, backward):
        y, h, c = super().direction(unit, x, lengths, h, c, backward)
        return (np.tanh(y), np.tanh(h), np.tanh(c)) if backward else (y, h, c)


class UpperBackwardLayersHalved(Port):
    def load(self, layer, side):
        unit = super().load(layer, side)
        return {**unit, "w": unit["w"] / 2} if layer and side else unit


class BiasLessIsBent(Port):
    def finish(self, y, h, c, lengths):
        return super().finish(y if self.case.bias else np.sin(2 * y), h, c, lengths)


def refusing(is_refused, adapter=None, reason="the weights have another shape"):
    def convert(model):
        if is_refused(model.case):
            raise difftest.Unsupported(reason)
        return (adapter or port())(model)

    return convert


def is_two_way(case):
    return case.direction == BOTH
