"""A plain model of which bugs a converter has, and the converter that has them."""

import itertools
import random
from collections import Counter

import numpy as np

import difftest
from difftest import Case
from tests.trust.inline import right

# Each bug's cases: all of them, and then what one or another half fix leaves.
REGIONS = {
    "raises": (lambda c: c.layout == "batch_first", lambda c: c.layout == "batch_first" and c.batch >= 2),
    "raises too": (
        lambda c: c.initial_state == "random",
        lambda c: c.initial_state == "random" and c.hidden_size >= 2,
    ),
    "zeroed": (lambda c: c.layers >= 3 and not c.bias, lambda c: c.layers == 3 and not c.bias),
    "negated": (lambda c: c.layers >= 2, lambda c: c.layers == 2, lambda c: c.layers >= 3),
    "rounding": (lambda c: True, lambda c: c.steps >= 2),
    "scrambled": (
        lambda c: c.direction == "bidirectional",
        lambda c: c.direction == "bidirectional" and c.steps >= 2,
        lambda c: c.direction == "bidirectional" and c.batch == 1,
    ),
    "flaky": (lambda c: not c.bias, lambda c: not c.bias and c.layers >= 2),
}
# Where bugs meet in one output, the first has it.
SPOILERS = {
    "zeroed": ("y", lambda y: y * 0),
    "negated": ("y", lambda y: -y),
    "rounding": ("y", lambda y: y + np.float32(5e-5)),
    "scrambled": ("c_n", lambda c: c + np.float32(0.3) * np.cos(9 * c) ** 2 + np.float32(0.1)),
    "flaky": ("h_n", lambda h: h + np.float32(0.5)),
}
_AXES = {
    "layers": (1, 2, 3, 4),
    **dict.fromkeys(("steps", "batch", "hidden_size"), (1, 2)),
    "bias": (True, False),
    "direction": ("forward", "bidirectional"),
    "layout": ("time_major", "batch_first"),
    "initial_state": ("none", "random"),
}
_GRID = [Case(**dict(zip(_AXES, values, strict=True))) for values in itertools.product(*_AXES.values())]


class World:
    def __init__(self):
        self.bugs = {}  # each with the number of its region
        self.declined = set()
        self.twisted = False  # a second mistake wholly inside "scrambled", which looks just like it
        self.refuses_zeros = False  # a feature that no bug needs
        self.shown = set()  # the bugs that have spoilt a call
        self._calls = Counter()

    def culprits(self, case):
        """The bug behind each thing that is wrong with `case`: an output, or "error"."""
        if self.refuses(case):
            return {}
        culprits = {}
        for name in REGIONS:
            if name in self.bugs and REGIONS[name][self.bugs[name]](case):
                culprits.setdefault(SPOILERS[name][0] if name in SPOILERS else "error", name)
        return {"error": culprits["error"]} if "error" in culprits else culprits

    def refuses(self, case):
        is_given_up = any(REGIONS[name][0](case) for name in self.declined)
        return is_given_up or (self.refuses_zeros and case.initial_state == "zeros")

    def behaviour(self, case):
        """All that is amiss with `case`."""
        if self.refuses(case):
            return {"refused"}
        amiss = set(self.culprits(case).values())
        return amiss | ({"twisted"} if self.twisted and "scrambled" in amiss and case.batch >= 2 else set())

    def reach(self, name):
        """The cases in which it can be seen."""
        return {case for case in _GRID if name in self.culprits(case).values()}

    def convert(self, model):
        case = model.case
        if self.refuses(case):
            raise difftest.Unsupported("not any more")
        culprits = self.culprits(case)
        self._calls[case] += 1
        if random.Random(f"{case.to_json()} {self._calls[case]}").random() > 0.4:
            culprits.pop("h_n", None)
        self.shown.update(culprits.values())
        if culprits.get("error") == "raises":
            raise ValueError("cannot transpose the input")
        if culprits.get("error") == "raises too":
            raise ValueError("h0 must be zero")
        spoilers = dict(SPOILERS[name] for name in culprits.values())
        if "twisted" in self.behaviour(case):
            spoilers["c_n"] = lambda c: SPOILERS["scrambled"][1](c + np.float32(0.05))
        return right(model, **spoilers)
