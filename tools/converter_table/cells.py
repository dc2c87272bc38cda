"""Run one model on one runtime: what happens, which stage answers for it, its known bug, and a workaround."""

from __future__ import annotations

import dataclasses
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from difftest import Case
from difftest.backends.projects import owner_of
from difftest.backends.specs import with_via
from difftest.case.axes import AXES
from difftest.case.sources import KERAS, ONNX
from difftest.case.space import Space
from difftest.export.blame import blame_of
from difftest.export.exported_graphs import TRUSTED, ExportedGraphs
from difftest.export.machine import without_folders
from difftest.findings.finding import ALWAYS, Blame, Finding
from difftest.findings.known import KnownBugs
from difftest.findings.signature import Signature
from difftest.judging.symptoms import WRONG_NUMBERS, symptoms_in
from difftest.judging.verdict import UNSUPPORTED, Verdict
from difftest.judging.wording import is_refusal, listed, refusal_in, symptom
from difftest.modelfiles.onnx_layers import layers_of
from difftest.network.rewrites import WORKAROUNDS
from difftest.runtime.runner import Runner
from difftest.usermodel.known_bugs import hits_on
from difftest.usermodel.workaround_search import Candidate, WorkaroundSearch
from difftest.worker.second_opinion import CONVERTER
from tools.converter_table.models import NamedModel
from tools.report_index import Report

WORKS, WRONG, CRASHES, REFUSED, UNCLEAR = "works", "wrong", "crashes", "refused", "unclear"
_QUANTIZING = "onnx-to-onnxruntime-int8"
_OTHER_EXPORTER = {"dynamo": ("torchscript", "`dynamo=False`"), "torchscript": ("dynamo", "`dynamo=True`")}
_LOG_PREFIX = re.compile(r"^\[[\d:]+\][\d: ]*")
_SEARCH_SECONDS = 60.0


class Cell(NamedTuple):
    word: str
    detail: str = ""
    at_fault: str = ""  # an earlier stage than the runtime
    entry: str = ""  # of the baseline
    workaround: str = ""


class _Run(NamedTuple):
    verdict: Verdict
    runner: Runner  # which gave it
    earlier: Blame | None = None  # if the verdict is that of a stage before the runtime
    graph: Path | None = None


@dataclasses.dataclass
class Column:
    runner: Runner
    graphs: ExportedGraphs
    reports: Sequence[Report]

    def cell(self, model: NamedModel) -> Cell:
        run = self._run(model)
        if run.verdict.passed:
            return Cell(WORKS)
        owner = owner_of(run.earlier.stage) if run.earlier else None
        word, detail = self._outcome(model.case, run.verdict)
        entry = self._known_bug(model, run) if run.verdict.failed else ""
        is_told = entry and run.verdict.kind != "shape"  # a wrong shape may be harmless, so the cell gives it
        detail = "" if is_told else _LOG_PREFIX.sub("", without_folders(detail))
        return Cell(word, detail, owner.api if owner else "", entry, self._workaround(model, run))

    def _outcome(self, case: Case, verdict: Verdict) -> tuple[str, str]:
        """The cell's word, and the runtime's own words or else the symptom."""
        if not verdict.failed:
            return REFUSED if verdict.status == UNSUPPORTED else UNCLEAR, verdict.reason
        declared = self.runner.declaration.reason_to_decline(case)
        if not (fault := verdict.fault):
            return WRONG, symptom(verdict) if verdict.kind == "shape" else declared or symptom(verdict)
        printed = verdict.log.partition("Traceback (")[0] if fault.stage == "convert" else ""
        said = fault.key_line if is_refusal(fault) else refusal_in(f"{fault.message}\n{printed}")
        if self.runner.declaration.source != ONNX and (limits := self.runner.space.violations(case)):
            said = said or f"not when {_clause(limits[0].axis, case)}"
        if fault.kind == "exception" and (refusal := declared or said):
            return REFUSED, refusal
        return CRASHES, fault.key_line or symptom(verdict)

    def _run(self, model: NamedModel) -> _Run:
        return (
            self._on_its_graph(model)
            if self.runner.declaration.source == ONNX
            else self._converted(model.case)
        )

    def _verdict(self, subject: Runner, case: Case) -> Verdict:
        """With the converter's own defaults, which a backend may leave for quicker ones."""
        options = self.runner.declaration.library_defaults
        return subject.fresh_verdict([dataclasses.replace(case, options=options)])

    def _converted(self, case: Case) -> _Run:
        """The converter gets the model even if its backend would decline it."""
        subject = self.runner.asking(CONVERTER)
        subject.space = Space(options=self.runner.space.options)
        verdict = self._verdict(subject, case)
        blame = _blame(case, verdict, subject) if verdict.failed else None
        is_earlier = blame and (blame.wrong_model or blame.stage in ("torch.export", "TorchScript"))
        return _Run(verdict, self.runner, blame if is_earlier else None)

    def _on_its_graph(self, model: NamedModel) -> _Run:
        exporter = self.graphs.runner(
            model.exporter, _QUANTIZING if model.case.precision == "int8" else TRUSTED
        )
        if not exporter:
            raise SystemExit(f"The exporter {model.exporter} is not installed. Run ./dev tests first.")
        graph, on_trusted = self.graphs.graph(exporter, model.case)
        subject = self.runner.given(graph, model.source) if graph else None
        verdict = self._verdict(subject, model.case) if subject else on_trusted
        # Wrong numbers on ONNX Runtime are no reason for another runtime not to run the file.
        may_be_inherited = not verdict.passed and (not on_trusted.mismatches or verdict.mismatches)
        blame = (
            _blame(model.case, on_trusted, exporter) if may_be_inherited and not on_trusted.passed else None
        )
        if not subject or (blame and blame.project != "ONNX Runtime"):
            return _Run(on_trusted, exporter, blame)
        return _Run(verdict, subject, graph=graph)

    def _known_bug(self, model: NamedModel, run: _Run) -> str:
        """One that the failure looks like, and whose trigger the model meets, or a layer of its graph."""
        layers = layers_of(onnx.load(run.graph), {}) if run.graph else []
        alone = KnownBugs({}, run.runner.declaration)
        for report in self.reports:
            for entry in report.entries:
                if run.earlier:
                    is_its = report.project == run.earlier.project
                else:
                    is_its = entry.backend in (self.runner.name, with_via(self.runner.name, model.exporter))
                for way in entry.ways if is_its else ():
                    if entry.backend == self.runner.name and run.graph:
                        is_met = any(not hit.provided for one in layers for hit in hits_on(one, ONNX, [way]))
                    else:
                        is_met = any(
                            all(one.holds(model.case, way.options) for one in own) for own in way.triggers
                        )
                    if is_met and (
                        alone.shows(way, model.case, run.verdict) or _is_garbage_alike(way, run.verdict)
                    ):
                        return entry.id
        return ""

    def _workaround(self, model: NamedModel, run: _Run) -> str:
        if other := next((text for text, one in self._alternatives(model) if self._works(one)), ""):
            return other
        names = self._rewrites(model, run.graph) if run.graph else []
        return listed([WORKAROUNDS[name].words for name in names], "and then")

    def _works(self, model: NamedModel) -> bool:
        return self._run(model).verdict.passed

    def _alternatives(self, model: NamedModel) -> Iterator[tuple[str, NamedModel]]:
        case = model.case

        def changed(**fields: Any) -> NamedModel:
            return model._replace(case=dataclasses.replace(case, **fields))

        if case.traced_at:
            yield "export with fixed shapes", changed(traced_at=None)
        if case.mask_from != "argument":
            yield "pass `mask=` to each layer", changed(mask_from="argument")
        if self.runner.declaration.source == ONNX and model.source != KERAS:
            exporter, flag = _OTHER_EXPORTER[model.exporter]
            yield f"export with {flag}", model._replace(exporter=exporter)
        if case.head == "last_step":
            yield "read `h_n` in place of the last step", changed(head="final_states")
        if case.batch > 1 and not (case.lengths or case.traced_at):
            yield "export and run one row at a time", changed(batch=1)

    def _rewrites(self, model: NamedModel, graph: Path) -> list[str]:
        deadline = time.monotonic() + _SEARCH_SECONDS
        with tempfile.TemporaryDirectory() as folder:

            def works(candidate: Candidate) -> bool:
                (file := Path(folder, "model.onnx")).write_bytes(candidate.model.SerializeToString())
                subject = self.runner.given(file, model.source)
                return time.monotonic() < deadline and self._verdict(subject, model.case).passed

            found = WorkaroundSearch(onnx.load(graph), works).fewest()
        return found.names if found else []


def _is_garbage_alike(way: Finding, verdict: Verdict) -> bool:
    """What is read from outside a tensor is NaN on one run, and a number of any size on the next."""
    return "nonfinite" in way.signature.kinds and verdict.kind in WRONG_NUMBERS


def _clause(axis: str, case: Case) -> str:
    value = getattr(case, axis)
    return str(getattr(AXES[axis], "words", {}).get(value, f"{axis} is {value}"))


def _blame(case: Case, verdict: Verdict, runner: Runner) -> Blame:
    signature = Signature(symptoms_in(verdict) if verdict.failed else frozenset())
    finding = Finding(
        "", runner.name, case, verdict, signature, reproduces=ALWAYS, adapter=runner.target.spec
    )
    return blame_of(finding, runner)
