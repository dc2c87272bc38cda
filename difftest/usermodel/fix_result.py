"""`FixResult`: what `difftest fix` comes to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from difftest.findings.finding import Finding
from difftest.modelfiles.onnx_file import node_count
from difftest.modelfiles.onnx_rewriting import opset_of
from difftest.runtime.runner import Runner
from difftest.usermodel.comparison import Comparison
from difftest.usermodel.fixing import Fixing, OutOfTime, Timing
from difftest.usermodel.narrowing import Narrowing
from difftest.usermodel.survey import Options
from difftest.usermodel.workaround_search import Candidate


@dataclass
class FixResult:
    fixing: Fixing
    backend: str
    before: Comparison  # of the model as it is, but for what the user has narrowed
    cure: Candidate | None = None
    after: Comparison | None = None
    timing: Timing | None = None
    would_help: Narrowing | None = None
    ran_out_of_time: bool = False

    @property
    def is_needless(self) -> bool:
        return self.before.verdict.passed and not self.cure

    @property
    def node_counts(self) -> list[int]:
        """Before and after, at any depth."""
        return list(map(node_count, self._models))

    @property
    def opsets(self) -> list[int]:
        return list(map(opset_of, self._models))

    @property
    def _models(self) -> list[Any]:
        return [self.fixing.original.model, self.cure.model] if self.cure else []


def fixed(
    fixing: Fixing, runner: Runner, option_sets: Sequence[Options], known: Sequence[Finding], deadline: float
) -> FixResult:
    def cure_within(own: Fixing, before: Comparison) -> tuple[Candidate, Comparison] | None:
        if before.verdict.passed:
            return Candidate(own.start, []), before
        return own.cure(runner, option_sets, known, deadline)

    progress = fixing.original.progress
    progress.begin(f"running the model on {runner.name}")
    result = FixResult(fixing, runner.name, fixing.judged(fixing.start, runner, option_sets))
    if result.before.verdict.passed and not fixing.narrowing.flags:
        return result
    try:
        if found := cure_within(fixing, result.before):
            result.cure, result.after = found
            result.timing = fixing.timing(result.cure.model, runner, option_sets[0])
            return result
        progress.begin("looking for a flag that would help")
        helping = (
            one for one in fixing.further() if cure_within(one, one.judged(one.start, runner, option_sets))
        )
        result.would_help = next((one.narrowing for one in helping), None)
    except OutOfTime:
        result.ran_out_of_time = True
    return result
