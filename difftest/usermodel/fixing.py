"""`Fixing`: rewrite a user's ONNX model until a runtime gives the original's outputs for it."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from difftest.case.hashed import Arrays
from difftest.case.sources import ONNX
from difftest.findings.finding import Finding
from difftest.judging.verdict import INCONCLUSIVE
from difftest.modelfiles.onnx_layers import layers_of
from difftest.runtime.runner import Runner
from difftest.usermodel.comparison import Comparison, run_whole, unfit_as_truth
from difftest.usermodel.known_bugs import hits_on
from difftest.usermodel.matching import Match
from difftest.usermodel.narrowing import Narrowing
from difftest.usermodel.onnx_original import OnnxOriginal
from difftest.usermodel.original import first_case
from difftest.usermodel.survey import Options
from difftest.usermodel.trial import Trial
from difftest.usermodel.trusted import Refused
from difftest.usermodel.workaround_search import Candidate, WorkaroundSearch
from difftest.usermodel.workloads import (
    Wanted,
    first_workload,
    redrawn_workloads,
    repadded_workloads,
    resized_workloads,
)
from difftest.usermodel.yardstick import Translated, Yardstick

_TIMED_CALLS, _TIMINGS = 10, 3


class OutOfTime(Exception):
    pass


class Timing(NamedTuple):
    backend: str
    before: float  # seconds for one call
    after: float


class Fixing:
    """Every file is run as it would ship: one conversion must serve all the sizes that it takes."""

    def __init__(self, original: OnnxOriginal, wanted: Wanted, narrowing: Narrowing) -> None:
        """Raises `Refused` if the trusted backend cannot say what is right."""
        self.original, self.narrowing, self._wanted = original, narrowing, wanted
        self._narrowed = narrowed = original.taking(narrowing.inputs(original.inputs))
        first = first_workload(narrowed, wanted, narrowing.completed)
        if problem := unfit_as_truth(narrowed, [first]):
            raise Refused(f"No rewrite could be verified, since {problem}.")
        workloads = [first, *resized_workloads(narrowed, first), *redrawn_workloads(narrowed, first)]
        workloads += repadded_workloads(narrowed, first, keeps_shapes=False)
        self._first_call, self.start = first.sample.calls[0], narrowing.applied(original.model)
        inputs = {one.name: one for one in narrowed.inputs if one.name not in narrowing.constants}
        match = Match(inputs, {name: name for name in original.whole.outputs})
        self._oracle = Translated(original.trusted, workloads, original.whole, match)
        self.workloads, self._is_valid = self._oracle.workloads, not original.flaw()
        self.tried = 0

    def further(self) -> Iterator[Fixing]:
        """With less of what the model takes. They show which flag would help."""
        for narrowing in self.narrowing.further(self._narrowed.inputs, self._first_call):
            yield Fixing(self.original, self._wanted, narrowing)

    def judged(self, model: Any, runner: Runner, option_sets: Sequence[Options]) -> Comparison:
        """The first comparison that does not pass, or else the one with the largest difference."""
        file, passed = self.original.sibling(model), []
        try:
            for options in option_sets:
                # A bug that damages memory may show only in one of two processes.
                for own in (runner, runner.scribbled()):
                    trial = Trial(file, own, options, 0, self.workloads, Yardstick(self._oracle))
                    for found in self._comparisons(trial, file):
                        if not found.verdict.passed:
                            return found
                        passed.append(found)
        finally:
            Path(file.whole.path).unlink()  # there may be dozens, each as large as the model
        return max(passed, key=lambda one: one.difference or 0)

    def cure(
        self, runner: Runner, option_sets: Sequence[Options], known: Sequence[Finding], deadline: float
    ) -> tuple[Candidate, Comparison] | None:
        passed: dict[tuple[str, ...], Comparison] = {}  # each holds a whole model

        def works(candidate: Candidate) -> bool:
            if time.monotonic() > deadline:
                raise OutOfTime
            self.tried += 1
            self.original.progress.command.begin("trying rewrites", ", ".join(candidate.names))
            found = self.judged(candidate.model, runner, option_sets)
            if not found.verdict.passed or (self._is_valid and found.trial.original.flaw()):
                return False
            passed[tuple(candidate.names)] = found
            return True

        cure = WorkaroundSearch(self.start, works, _counter_of(known, self.start)).fewest()
        return (cure, passed[tuple(cure.names)]) if cure else None

    def timing(self, model: Any, runner: Runner, options: Options) -> Timing | None:
        """On the trusted backend, if this one cannot run the original at all."""
        self.original.progress.begin("timing")
        trusted, first = self.original.trusted, self.workloads[0].sample.calls[0]
        sides = (self.original, self._first_call), (self.original.sibling(model), first)
        for own, own_options in ((runner, options), (trusted.runner, trusted.options)):
            rounds = [[self._seconds(*side, own, own_options) for side in sides] for _ in range(_TIMINGS)]
            if all(map(all, rounds)):
                return Timing(own.name, *map(min, zip(*rounds, strict=True)))
        return None

    def _seconds(self, file: OnnxOriginal, call: Arrays, runner: Runner, options: Options) -> float:
        """Of the quickest call, since the first may set things up. 0 if it does not run."""
        trial = Trial(file, runner, options, 0, (), Yardstick())
        sample = dataclasses.replace(
            file.whole, case=first_case(file.declared_layers()), calls=(call,) * _TIMED_CALLS
        )
        outcome = trial.outcome(sample, fresh=True)
        return min(outcome.seconds_by_call) if len(outcome.results) == _TIMED_CALLS else 0

    def _comparisons(self, trial: Trial, file: OnnxOriginal) -> Iterator[Comparison]:
        case = first_case(file.declared_layers())
        first, *others = (
            dataclasses.replace(one.sample, path=file.whole.path, case=case) for one in self.workloads
        )
        count = 2 if first.carry else len(first.calls)
        calls = (*first.calls[:count], *(call for one in others for call in one.calls[:2]), first.calls[0])
        every_size = dataclasses.replace(first, calls=calls, carry={})
        for sample in (every_size, *([first, *others] if first.carry else ())):
            found = run_whole(trial, sample, fresh=True)
            # Rounding alone may swamp a long or loud call. That is no failure, but the first must be clear.
            yield (
                run_whole(trial, first, fresh=True)
                if found.verdict.status == INCONCLUSIVE and sample is not first
                else found
            )


def _counter_of(known: Sequence[Finding], model: Any) -> Callable[[Any], int] | None:
    """It counts the known bugs that a graph meets. None if the model meets none."""

    def count(graph: Any) -> int:
        return len({hit.finding.id for layer in layers_of(graph, {}) for hit in hits_on(layer, ONNX, known)})

    return count if known and count(model) else None
