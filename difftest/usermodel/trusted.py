"""`Trusted`: the backend that says what a user's model should give."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from difftest.case.sources import ONNX
from difftest.errors import InvalidInput
from difftest.judging.whole import Results, Truth, differences
from difftest.modelfiles.jitter import Jitter
from difftest.modelfiles.sample import Sample
from difftest.runtime.runner import Runner
from difftest.worker.outcome import Outcome

_JITTER_SHARE = 0.25  # of the relative tolerance: 10 roundings in float32, so that a near tie tips over
_RUNS_WITH_CLOSED_LAYERS = 8  # the others are slower, and seldom needed
_REMEMBERED = 32
# Steps on each side of zero. The coarsest scheme in use has 63, and the finest 127. See `judging/int8.py`.
_GRIDS = (52, 58, 64, 70, 76, 90, 110, 127)


class Refused(InvalidInput):
    """The trusted backend cannot run this."""


class Trusted:
    def __init__(self, runner: Runner | None, options: dict[str, Any]) -> None:
        """Without a runner it refuses everything."""
        self._runner, self.name, self.options = runner, runner.name if runner else "", options
        self._int8_reach_of = functools.lru_cache(_REMEMBERED)(self._int8_reach)
        self.results = functools.lru_cache(_REMEMBERED)(self._results)
        self._noise_of = functools.lru_cache(_REMEMBERED)(self._noise)

    @property
    def runner(self) -> Runner:
        if not self._runner:
            raise Refused("No backend is trusted")
        return self._runner

    def answer(self, sample: Sample, *question: str) -> Any:
        return self._outcome(sample, *question).answer

    def truth(self, sample: Sample, relative: float, doubt: str = "") -> Truth:
        return Truth(sample.outputs, self.results(sample), relative, self._noise_of(sample, relative), doubt)

    def int8_reach(self, sample: Sample) -> Results:
        return self._int8_reach_of(sample)

    def _outcome(self, sample: Sample, *question: str) -> Outcome:
        case = dataclasses.replace(sample.case, options=self.options)
        outcome = self.runner.outcome_of(dataclasses.replace(sample, case=case), *question)
        if outcome.mistake:
            raise Refused(outcome.mistake)
        if fault := outcome.fault:
            raise Refused(f"{self.name} cannot run it: {fault.key_line or fault.message}")
        if outcome.declined:
            raise Refused(f"{self.name} declines it: {outcome.declined}")
        return outcome

    def _results(self, sample: Sample) -> Results:
        results = self._outcome(sample).results
        if any(len(outputs) != len(sample.outputs) for outputs in results):
            raise Refused(
                f"{self.name} gives {len(results[0])} outputs, and the model has {len(sample.outputs)}"
            )
        if len(results) < len(sample.calls):
            shapes = {name: one.shape for name, one in zip(sample.outputs, results[-1], strict=True)}
            raise Refused(
                "; ".join(
                    f"--carry {output}={name} joins the shapes "
                    f"{shapes[output]} and {sample.calls[0][name].shape}"
                    for name, output in sample.carry.items()
                    if shapes[output] != sample.calls[0][name].shape
                )
            )
        return results

    def _noise(self, sample: Sample, relative: float) -> Callable[[int], Results]:
        expected, seeds = self.results(sample), list[int]()
        largest = _zeros(expected)

        @functools.cache
        def opened() -> Results:
            """The same layers in plain operators, which may differ from these by more than rounding."""
            return self._moved(sample, Jitter(0, 0, opens_layers=True))

        def after(runs: int) -> Results:
            while len(seeds) < runs:
                seeds.append(seed := len(seeds) + 1)
                opens = sample.source == ONNX and seed > _RUNS_WITH_CLOSED_LAYERS and bool(opened())
                moved = self._moved(sample, Jitter(relative * _JITTER_SHARE, seed, opens_layers=opens))
                _widen(largest, moved, opened() if opens else expected)
            return largest

        return after

    def _int8_reach(self, sample: Sample) -> Results:
        largest = _zeros(expected := self.results(sample))
        for levels in _GRIDS:
            _widen(largest, self._moved(sample, Jitter(0, 0, levels=levels)), expected)
        return largest

    def _moved(self, sample: Sample, jitter: Jitter) -> Results:
        """A number that decides a shape must not move, so less is moved where a run fails."""
        for approximates in (True, False):
            with contextlib.suppress(Refused):
                return self._results(
                    dataclasses.replace(sample, jitter=jitter._replace(approximates=approximates))
                )
        return []


def _zeros(results: Results) -> Results:
    return [[np.zeros(array.shape) for array in outputs] for outputs in results]


def _widen(largest: Results, moved: Results, expected: Results) -> None:
    for call, outputs in enumerate(moved):
        for array, right, most in zip(outputs, expected[call], largest[call], strict=True):
            if array.shape == right.shape:
                np.maximum(most, np.abs(differences(array, right)), out=most)
