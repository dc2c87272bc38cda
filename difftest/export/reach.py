"""Who would meet a bug: does a framework's own call reach it, or an exporter, or only a hand-built graph?"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from difftest.backends.specs import EXPORTERS, split_via
from difftest.backends.stages import ONNX_MODEL
from difftest.case import Case
from difftest.case.axes import AXES
from difftest.case.conditions import OPTION_PREFIX
from difftest.case.edits import edited
from difftest.case.sources import WRITTEN_OUT
from difftest.case.space import Space
from difftest.export.exported_graphs import ExportedGraphs
from difftest.export.harm import LARGER, enlarged
from difftest.findings.finding import Finding
from difftest.findings.known import KnownBugs
from difftest.judging.prediction import Prediction
from difftest.judging.variants import variants
from difftest.runtime.runner import Runner
from difftest.triage.moves import undoings

FRAMEWORK, EXPORTER, HAND_BUILT, UNKNOWN = "framework", "exporter", "hand-built graph", "not tried"
# The stage in which each exporter writes its graph.
_WRITES_IN = {"ONNX Script": "dynamo", "torch.onnx.export": "torchscript", "Keras ONNX export": "tf2onnx"}


class Reach(NamedTuple):
    by: str
    exporters: tuple[str, ...] = ()  # the one that reaches it, or else those that were tried
    case: Case | None = None  # which that exporter was given
    is_another_way: bool = False  # in which the cause shows, than the one that the report is about


NOT_TRIED = Reach(UNKNOWN)


def evident_reach(findings: Sequence[Finding]) -> Reach | None:
    """Of a cause that has been seen on a route that starts from a framework's model."""
    for finding in (one for one in findings if ONNX_MODEL not in one.verdict.route and not one.attachment):
        stages = (stage for stage in finding.verdict.route if stage in _WRITES_IN)
        exporter = split_via(finding.adapter)[1] or _WRITES_IN.get(next(stages, ""))
        if exporter and not (
            finding.blame and (finding.blame.wrong_model or finding.blame.stage in _WRITES_IN)
        ):
            return Reach(EXPORTER, (exporter,), finding.case, _differs(finding, findings[0]))
        return Reach(FRAMEWORK)
    return None


def _differs(finding: Finding, lead: Finding) -> bool:
    return bool(finding.verdict.fault) != bool(lead.verdict.fault)


def reach_of(ways: Sequence[Finding], subject: Runner, others: KnownBugs, graphs: ExportedGraphs) -> Reach:
    """`ways` are those of one cause on `subject`, which starts from ONNX."""
    for way, name in itertools.product(ways, EXPORTERS):
        if exporter := graphs.runner(name):
            trial = _Trial(way, subject, others, graphs, exporter)
            if case := next(filter(trial.reaches, dict.fromkeys(trial.cases())), None):
                return Reach(EXPORTER, (name,), case, way is not ways[0])
    tried = tuple(filter(graphs.runner, EXPORTERS))
    return Reach(HAND_BUILT if tried else UNKNOWN, tried)


@dataclasses.dataclass
class _Trial:
    finding: Finding
    subject: Runner
    others: KnownBugs
    graphs: ExportedGraphs
    exporter: Runner

    def cases(self) -> Iterator[Case]:
        """The finding's network at a more usual size, as near as the exporter's framework can write it."""
        space = self.exporter.space
        own = dataclasses.replace(
            enlarged(self.finding.case, self.finding, self.subject, LARGER[0]), options={}
        )
        plain = _within(own, space)
        others: list[dict[str, object]] = [{}]
        if own.form in WRITTEN_OUT:
            others = [
                {},
                {"form": "loop"},
                {"form": "loop", OPTION_PREFIX + "scripted": own.form != "unrolled"},
            ]
        if own.final_states != "both" or own.returns == "state":  # an exporter may drop the unused outputs
            others.append({"returns": "sequence", "head": "final_states"})
        for changes in others if plain else ():
            case = edited(plain, space, **changes) if plain and changes.keys() <= space.axes.keys() else None
            if case and space.admits(case):
                yield case

    def reaches(self, case: Case) -> bool:
        signature = self.finding.signature
        if variant := variants().get(signature.variant or ""):
            prediction = Prediction(case, self.exporter.declaration, self.finding.verdict.calls[-1])
            return bool(prediction.predicted_symptoms(variant) and self._shows(case))
        if not self._shows(case):
            return False
        # A signal or a wrong number may be any bug's, so it must go with something that this one needs.
        space = self.exporter.space
        needs = (one for one in self.finding.trigger or () if one.axis in AXES and space.meets(case, [one]))
        undone = (next(filter(space.admits, undoings(case, one, space)), None) for one in needs)
        return bool(signature.message) or any(one and self._shows(one) is False for one in undone)

    def _shows(self, case: Case) -> bool | None:
        file, on_trusted = self.graphs.graph(self.exporter, case)
        if not (file and on_trusted.passed):  # the exporter would be at fault
            return None
        runner = self.subject.given(file, self.exporter.declaration.source)
        own = self.finding.case  # the backend sets these, and not the exporter
        case = dataclasses.replace(case, options=own.options, precision=own.precision)
        return self.others.on(runner.declaration).shows(self.finding, case, runner.fresh_verdict([case]))


def _within(case: Case, space: Space) -> Case | None:
    """With the default for each axis whose value `space` lacks."""
    for _ in AXES:
        if not (lacking := [one.axis for one in space.violations(case) if one.axis in AXES]):
            return case if space.admits(case) else None
        case = edited(case, space, **{lacking[0]: AXES[lacking[0]].default}) or case
    return None
