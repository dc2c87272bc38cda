"""A workaround for a bug of an ONNX runtime, tried on its minimal case and on larger ones that fail alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from difftest.backends.adapter import Model
from difftest.backends.catalogue import find_module
from difftest.campaign.recheck import as_found
from difftest.case import Case
from difftest.case.sources import ONNX
from difftest.export.harm import LARGER, enlarged
from difftest.export.trigger_check import can_be_tried
from difftest.findings.finding import ALWAYS, Finding
from difftest.judging.wording import listed
from difftest.network.rewrites import WORKAROUNDS
from difftest.runtime.runner import Runner
from difftest.triage.moves import reseeded
from difftest.worker.second_opinion import REWRITTEN


class Workaround(NamedTuple):
    names: list[str]
    models: int  # which fail without it, and pass with it

    @property
    def text(self) -> str:
        steps = listed([WORKAROUNDS[name].words for name in self.names], "and then")
        return (
            f"Workaround: {steps}. That cured this model and {self.models - 1} others that fail without it."
        )


def workaround_for(finding: Finding, runner: Runner) -> Workaround | None:
    is_steady = can_be_tried(finding) and finding.reproduces == ALWAYS and not finding.attachment
    if not (is_steady and runner.declaration.source == ONNX and find_module("onnx")):
        return None
    from difftest.usermodel.workaround_search import Candidate, WorkaroundSearch

    subject = as_found(finding, runner)
    with runner.activity.during("looking for a workaround"):
        cases = [one for one in dict.fromkeys(_like(finding, subject)) if subject.fresh_verdict([one]).failed]

        def works(candidate: Candidate) -> bool:
            rewritten = subject.asking(REWRITTEN + ",".join(candidate.names))
            return all(rewritten.fresh_verdict([case]).passed for case in cases)

        if not (cases[1:] and cases[0] == finding.case):
            return None
        graph = Model(finding.case, subject.space.option_defaults, ONNX).onnx
        found = WorkaroundSearch(graph, works).fewest()
    return Workaround(found.names, len(cases)) if found else None


def _like(finding: Finding, runner: Runner) -> Iterator[Case]:
    """Its own case, and larger ones: a cure for one unit and one step may be no cure at all."""
    yield finding.case
    for sizes, case in zip(LARGER, reseeded(finding.case, len(LARGER)), strict=False):
        yield enlarged(case, finding, runner, sizes)
