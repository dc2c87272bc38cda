"""`Trusted`: the backend that says what a user's model should give."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import Any

import numpy as np

from difftest.case.hashed import Array
from difftest.errors import InvalidInput
from difftest.judging.whole import Results, Truth, distances
from difftest.modelfiles.sample import Jitter, Sample
from difftest.runtime.runner import Runner
from difftest.worker.outcome import Outcome

_SEEDS = (1, 2, 3)
_JITTER_SHARE = 0.25  # of the relative tolerance: 20 roundings in float32, so that a near tie tips over
_REMEMBERED = 8


class Refused(InvalidInput):
    """The trusted backend cannot run this."""


class Trusted:
    def __init__(self, runner: Runner, options: dict[str, Any]) -> None:
        self.runner, self.name, self.options = runner, runner.name, options
        self.results = functools.lru_cache(_REMEMBERED)(self._results)
        self.noise = functools.lru_cache(_REMEMBERED)(self._noise)

    def answer(self, sample: Sample, *question: str) -> Any:
        return self._outcome(sample, *question).answer

    def truth(self, sample: Sample, relative: float) -> Truth:
        noise = functools.partial(self.noise, sample, relative * _JITTER_SHARE)
        return Truth(sample.outputs, self.results(sample), relative, noise)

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

    def _noise(self, sample: Sample, size: float) -> Array:
        """How far each output moves when every weight and input is moved by about `size`."""
        expected = self.results(sample)
        largest = np.zeros((len(expected), len(sample.outputs)))
        for seed in _SEEDS:
            with contextlib.suppress(Refused):  # a number that decides a shape must not move
                moved = self._results(dataclasses.replace(sample, jitter=Jitter(size, seed, True)))
                largest = np.maximum(largest, distances(moved, expected))
        return largest
