"""`Trusted`: the backend that says what a user's model should give."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from difftest.errors import InvalidInput
from difftest.judging.whole import Results, Truth, differences
from difftest.modelfiles.jitter import Jitter
from difftest.modelfiles.sample import Sample
from difftest.runtime.runner import Runner
from difftest.worker.outcome import Outcome

_JITTER_SHARE = 0.25  # of the relative tolerance: 10 roundings in float32, so that a near tie tips over
_REMEMBERED = 8


class Refused(InvalidInput):
    """The trusted backend cannot run this."""


class Trusted:
    def __init__(self, runner: Runner, options: dict[str, Any]) -> None:
        self.runner, self.name, self.options = runner, runner.name, options
        self.results = functools.lru_cache(_REMEMBERED)(self._results)
        self._noise_of = functools.lru_cache(_REMEMBERED)(self._noise)

    def answer(self, sample: Sample, *question: str) -> Any:
        return self._outcome(sample, *question).answer

    def truth(self, sample: Sample, relative: float, doubt: str = "") -> Truth:
        return Truth(sample.outputs, self.results(sample), relative, self._noise_of(sample, relative), doubt)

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
        largest = [[np.zeros(array.shape) for array in outputs] for outputs in expected]

        def after(runs: int) -> Results:
            while len(seeds) < runs:
                seeds.append(len(seeds) + 1)
                for call, outputs in enumerate(
                    self._moved(sample, Jitter(relative * _JITTER_SHARE, seeds[-1]))
                ):
                    for moved, right, most in zip(outputs, expected[call], largest[call], strict=True):
                        if moved.shape == right.shape:
                            np.maximum(most, np.abs(differences(moved, right)), out=most)
            return largest

        return after

    def _moved(self, sample: Sample, jitter: Jitter) -> Results:
        """A number that decides a shape must not move, so less is moved where a run fails."""
        for approximates in (True, False):
            with contextlib.suppress(Refused):
                return self._results(
                    dataclasses.replace(sample, jitter=jitter._replace(approximates=approximates))
                )
        return []
