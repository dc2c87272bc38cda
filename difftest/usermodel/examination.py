"""`Examination`: a user's model, the calls to make to it, and what its outputs are held against."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from difftest.errors import InvalidInput
from difftest.judging.int8 import INT8
from difftest.judging.verdict import INCONCLUSIVE
from difftest.modelfiles.sample import Input, Storage, port_of
from difftest.runtime.runner import Runner
from difftest.usermodel.matching import Match, Names, Pairing, read_told
from difftest.usermodel.original import Original
from difftest.usermodel.record import Record, digest_of, write_record
from difftest.usermodel.survey import RUNTIME, Survey, surveyed
from difftest.usermodel.workloads import Workload
from difftest.usermodel.yardstick import Translated, Yardstick


class Examination:
    """Against the trusted backend's run of the same model."""

    def __init__(self, model: Original, workloads: Sequence[Workload], yardstick: Yardstick) -> None:
        self.model, self.workloads, self.yardstick = model, workloads, yardstick
        self.against = self.trusted_name = (yardstick.oracle or model.trusted).name
        self.of_the_export: Survey | None = None  # whether the file itself is right, if it has an original
        self.notes: list[str] = []
        if model.storage.precision == INT8 and not yardstick.oracle:
            self.notes.append(
                "The file is quantised, and is held only against itself. "
                "`difftest compare FLOAT QUANTISED` says what quantising has cost."
            )

    def survey(self, runner: Runner, options: Sequence[str]) -> Survey:
        return surveyed(self.model, runner, self.workloads, options, yardstick=self.yardstick)

    def record(self, path: Path) -> Sequence[Workload]:
        digests = [digest_of(self.model)]
        return write_record(path, self.model, self.workloads, digests, self.yardstick.has_real_inputs)


def lowered(file: Storage, original: Storage) -> Storage:
    return file if file.precision != original.precision else Storage()


class AgainstRecord(Examination):
    def __init__(
        self, model: Original, path: Path, record: Record, told: Sequence[str], most_loss: float
    ) -> None:
        match = _match_of(model, record, told)
        fitting = [
            workload
            for workload in record.workloads
            if all(one.takes(workload.sample.calls[0][name].shape) for name, one in match.inputs.items())
        ]
        if not fitting:
            raise InvalidInput(f"It takes none of the sizes that {path} has. Record it again with --record.")
        oracle = Translated(record, fitting, model.whole, match)
        storage = lowered(model.storage, record.storage)
        super().__init__(
            model, oracle.workloads, Yardstick(oracle, storage, most_loss, record.has_real_inputs)
        )
        self.against = f"{path} (recorded with {record.name})"
        is_of_the_same_kind = (model.whole.source, model.storage.precision) == (
            record.source,
            record.storage.precision,
        )
        self._is_unknown = digest_of(model) not in record.digests
        self._may_be_another_model = self._is_unknown and is_of_the_same_kind
        if unchecked := [name for name in fitting[0].sample.outputs if name not in match.outputs.values()]:
            self.notes.append(f"It lacks these outputs of the record: {', '.join(unchecked)}.")

    def survey(self, runner: Runner, options: Sequence[str]) -> Survey:
        survey = super().survey(runner, options)
        found = survey.found
        if found.verdict.mismatches and self._may_be_another_model:
            found.withdraw(
                INCONCLUSIVE,
                "its outputs differ from the record, but that was made from another model. If the model was "
                "changed on purpose, delete the record and write it again with --record",
            )
        elif found.verdict.failed and self._is_unknown:
            found.remarks.append("The record was made from another file, so the export may be at fault.")
        elif found.verdict.failed and not found.losses:
            return dataclasses.replace(survey, at_fault=RUNTIME)
        return survey


def _match_of(model: Original, record: Record, texts: Sequence[str]) -> Match:
    first = record.workloads[0].sample
    results = record.truth(first, 0).results[0]
    recorded = [port_of(name, array) for name, array in zip(first.outputs, results, strict=True)]
    gives = model.gives or [Input(name, "", None) for name in model.whole.outputs]
    if model.whole.outputs == first.outputs:  # a file may declare sizes that it does not keep to
        gives = recorded
    told = read_told(
        texts, Names.of(model.inputs, model.whole.outputs), Names.of(record.inputs, first.outputs)
    )
    inputs = Pairing("input", model.inputs, record.inputs, told).pairs
    return Match(
        {inputs[one.name]: one for one in model.inputs}, Pairing("output", gives, recorded, told).pairs
    )
