"""`Yardstick`: what a file's outputs are held against, where that is not the trusted backend's run of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from difftest.case.hashed import Arrays
from difftest.judging.loss import MOST_LOSS
from difftest.judging.whole import Results, Truth
from difftest.modelfiles.sample import Sample, Storage
from difftest.usermodel.matching import Match
from difftest.usermodel.workloads import Workload


class Oracle(Protocol):
    """The trusted backend is one, and so is a record."""

    name: str

    def truth(self, sample: Sample, relative: float, doubt: str = "") -> Truth: ...

    def int8_reach(self, sample: Sample) -> Results:
        """How far quantising moves each number."""


class Yardstick(NamedTuple):
    oracle: Oracle | None = None
    lowered: Storage = Storage()  # of the file, if it is less precise than the oracle's model
    most_loss: float = MOST_LOSS
    has_real_inputs: bool = False


class Translated:
    """An original's oracle and workloads, in the names and the order of a file that was made from it."""

    def __init__(self, oracle: Oracle, workloads: Sequence[Workload], file: Sample, match: Match) -> None:
        self.name, self._oracle, self._match = oracle.name, oracle, match
        self._original, self._names = workloads[0].sample, file.outputs
        self._places = [self._original.outputs.index(match.outputs[name]) for name in file.outputs]
        # Calls are known by identity: the file may lack the one input in which two of them differ.
        self._calls: dict[int, Arrays] = {}
        self._samples: dict[tuple[int | bool, ...], Sample] = {}
        self._truths: dict[tuple[Sample, float], Truth] = {}
        self.workloads = [one._replace(sample=self._translated(one.sample, file)) for one in workloads]

    def _translated(self, sample: Sample, file: Sample) -> Sample:
        calls = tuple(map(self._match.inputs_from, sample.calls))
        self._calls |= dict(zip(map(id, calls), sample.calls, strict=True))
        return dataclasses.replace(file, calls=calls, carry=self._match.carry_from(sample.carry))

    def original_of(self, sample: Sample) -> Sample:
        """Always the same object, since the trusted backend remembers results by it."""
        calls = tuple(self._calls[id(call)] for call in sample.calls)
        own = dataclasses.replace(
            self._original, calls=calls, carry=self._original.carry if sample.carry else {}
        )
        return self._samples.setdefault((bool(sample.carry), *map(id, calls)), own)

    def _ordered(self, results: Results) -> Results:
        return [[outputs[place] for place in self._places] for outputs in results]

    def truth(self, sample: Sample, relative: float, doubt: str = "") -> Truth:
        if (key := (self.original_of(sample), relative)) not in self._truths:
            self._truths[key] = self._oracle.truth(*key)
        own = self._truths[key]

        def noise(runs: int) -> Results:
            return self._ordered(own.noise(runs))

        return Truth(self._names, self._ordered(own.results), relative, noise, doubt or own.doubt)

    def int8_reach(self, sample: Sample) -> Results:
        return self._ordered(self._oracle.int8_reach(self.original_of(sample)))
