"""`AgainstOriginal`: a user's own export, held against the model that it was made from."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from difftest.backends.catalogue import BUILT_IN
from difftest.campaign.session import Session
from difftest.case.kinds import show
from difftest.case.sources import ONNX
from difftest.errors import InvalidInput
from difftest.judging.verdict import PASSED, UNSUPPORTED
from difftest.runtime.runner import Runner
from difftest.usermodel.examination import Examination, lowered
from difftest.usermodel.export_ports import ExportPorts
from difftest.usermodel.matching import Match
from difftest.usermodel.opening import LITERT, as_installed
from difftest.usermodel.original import Original
from difftest.usermodel.record import digest_of, write_record
from difftest.usermodel.survey import BOTH, EXPORT, RUNTIME, Survey, surveyed
from difftest.usermodel.trusted import Refused
from difftest.usermodel.workloads import Workload
from difftest.usermodel.yardstick import Translated, Yardstick

_SECOND_OPINIONS = ("onnx-to-reference", "onnx-to-openvino")


class AgainstOriginal(Examination):
    def __init__(self, ports: ExportPorts, export: Original, yardstick: Yardstick, session: Session) -> None:
        self._ports, self._session = ports, session
        original, match = ports.original, ports.match
        oracle = Translated(original.trusted, ports.workloads, export.whole, match)
        own = yardstick._replace(oracle=oracle, lowered=lowered(export.storage, original.storage))
        super().__init__(export, oracle.workloads, own)
        self.against = f"its original on {original.trusted.name}"
        pairs = [*((one.name, name) for name, one in match.inputs.items()), *match.outputs.items()]
        if renamed := [f"{theirs}={name}" for name, theirs in pairs if name != theirs]:
            self.notes.append(f"The original's names are matched with the export's as {', '.join(renamed)}.")
        names = (*(one.name for one in original.inputs), *original.whole.outputs)
        if lacking := [name for name in names if name not in (*match.inputs, *match.outputs.values())]:
            self.notes.append(f"The export lacks the original's {', '.join(lacking)}.")
        self.of_the_export = self._judge_the_export()

    def _judge_the_export(self) -> Survey | None:
        """On the runtime that is trusted with such files; None if that is not installed."""
        if not self.model.trusted.name:
            return None
        survey = self._on_the_trusted(self._ports.match)
        if not survey.found.verdict.failed:
            return survey
        for match in self._ports.other_matches():
            if self._on_the_trusted(match).found.verdict.passed:
                raise InvalidInput(self._question(match))
        others = list(self._second_opinions())
        if right := next((one for one in others if one.found.verdict.passed), None):
            wrong = self.model.trusted.name
            right.found.remarks.append(
                f"{wrong} gets this file wrong, so {right.found.trial.runner.name} was asked."
            )
            return right
        if not any(one.found.verdict.failed for one in others):
            survey.found.remarks.append("No second runtime could confirm that.")
        return dataclasses.replace(survey, at_fault=EXPORT)

    def survey(self, runner: Runner, options: Sequence[str]) -> Survey:
        survey, own = super().survey(runner, options), self.of_the_export
        if survey.found.verdict.status in (PASSED, UNSUPPORTED):
            return survey
        if not (own and (own.at_fault or own.found.verdict.passed)):
            if survey.found.verdict.failed:
                survey.found.remarks.append(
                    "No other runtime has judged the export, so either may be at fault."
                )
            return survey
        if self.model.whole.source != ONNX or own.found.trial.runner.name != self.model.trusted.name:
            return _blaming(survey, own.at_fault or RUNTIME)
        yardstick = Yardstick(most_loss=self.yardstick.most_loss)
        try:
            by_itself = surveyed(self.model, runner, self.workloads, options, yardstick=yardstick)
        except Refused:  # the export raises on the trusted backend too
            return _blaming(survey, own.at_fault or RUNTIME)
        if own.at_fault and by_itself.found.verdict.failed:
            survey.found.remarks.append("`difftest compare` with the export alone shows the runtime's part.")
            return _blaming(survey, BOTH)
        if own.at_fault:
            return _blaming(survey, EXPORT)
        # A right export stands for its original, and can be taken apart to find the first wrong layer.
        stands_in = by_itself.found.verdict.failed or not survey.found.losses
        return _blaming(by_itself if stands_in else survey, RUNTIME)

    def record(self, path: Path) -> Sequence[Workload]:
        original, own = self._ports.original, self.of_the_export
        agreeing = [original, *([self.model] if own and own.found.verdict.passed else [])]
        digests = list(map(digest_of, agreeing))
        return write_record(path, original, self._ports.workloads, digests, self.yardstick.has_real_inputs)

    def _on_the_trusted(self, match: Match) -> Survey:
        trusted = self.model.trusted
        oracle = self.yardstick.oracle if match is self._ports.match else None
        if not isinstance(oracle, Translated):
            oracle = Translated(self._ports.original.trusted, self._ports.workloads, self.model.whole, match)
        options = [f"{name}={show(value)}" for name, value in trusted.options.items()]
        yardstick = self.yardstick._replace(oracle=oracle)
        return surveyed(self.model, trusted.runner, oracle.workloads, options, yardstick=yardstick)

    def _second_opinions(self) -> Iterator[Survey]:
        """A runtime that gets a layer wrong has no say: it may overlook just what the export adds."""
        installed = [name for name in _SECOND_OPINIONS if BUILT_IN[name].is_importable]
        for name in installed if self.model.whole.source == ONNX else [LITERT]:
            with as_installed(self._session).started(name) as runner:
                survey = super().survey(runner, ())
                trial = survey.found.trial
                layers = [one for one in trial.layers_run(self.workloads[0].sample) if one.numbers]
                if not (survey.found.verdict.passed and trial.wrong_layer(layers)):
                    yield survey
            if survey.found.verdict.failed:
                return

    def _question(self, match: Match) -> str:
        before = self._ports.match
        pairs = [(name, one.name) for name, one in match.inputs.items() if before.inputs.get(name) != one]
        pairs += [(theirs, name) for name, theirs in match.outputs.items() if before.outputs[name] != theirs]
        flags = " ".join(f"--match {theirs}={name}" for theirs, name in pairs)
        return (
            "Names and shapes do not say which is which. In their order the export is wrong, but it is right "
            f"with {flags}. Add that if it is what you meant, or else the pairs that you did mean."
        )


def _blaming(survey: Survey, who: str) -> Survey:
    return dataclasses.replace(survey, at_fault=who) if survey.found.verdict.failed else survey
