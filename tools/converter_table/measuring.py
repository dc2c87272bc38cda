"""Measure what the pages show. The results are plain values, which docs/converters.json keeps."""

from __future__ import annotations

import datetime
from typing import Any

from difftest.backends.catalogue import BUILT_IN
from difftest.campaign.outcomes.recording import cases_to_record
from difftest.campaign.session import Session
from difftest.export.exported_graphs import ExportedGraphs
from difftest.findings.finding import converter_versions
from difftest.findings.outcome import REFUSED
from difftest.findings.outcome_record import OutcomeRecords
from difftest.judging.coverage import Coverage
from difftest.judging.verdict import FAILED, PASSED, UNSUPPORTED
from difftest.reporting.support_matrix import tallies_of
from difftest.settings import Settings
from tools.converter_table.cells import Column
from tools.converter_table.models import MODELS, Runtime
from tools.report_index import BASELINE, read_reports

_SESSION = Session(Settings(), print)
_STATUSES = {PASSED: PASSED, FAILED: FAILED, REFUSED: UNSUPPORTED}


def column_of(runtime: Runtime, graphs: ExportedGraphs) -> dict[str, Any]:
    cells, versions, reports = {}, dict[str, str](), read_reports()
    for backend in dict.fromkeys(filter(None, map(runtime.backend_for, MODELS))):
        with _SESSION.started(backend) as runner:
            for model in (one for one in MODELS if runtime.backend_for(one) == backend):
                cell = Column(runner, graphs, reports).cell(model)
                print(f"{runtime.name}, {model.name}: {'; '.join(filter(None, cell))}", flush=True)
                cells[model.name] = {name: text for name, text in cell._asdict().items() if text}
            versions |= {name: runner.versions[name] for name in runtime.packages if name in runner.versions}
    return {"versions": versions, "date": str(datetime.date.today()), "cells": cells}


def conformance_of(backend: str) -> dict[str, Any] | None:
    """By feature, the recorded outcomes of its standard cases. None if it has no record."""
    if backend not in BUILT_IN or not (record := OutcomeRecords(BASELINE).of(backend)):
        return None
    with _SESSION.started(backend) as runner:
        coverage, outcomes = Coverage(runner.space), record.for_space(runner.space).outcomes
        standard = [case for case in cases_to_record(runner, [], with_standard=True) if case in outcomes]
    for case in standard:
        if status := _STATUSES.get(outcomes[case].outcome):
            coverage.record(case, status)
    features = {name: dict(counts) for name, counts in tallies_of(coverage.to_dict()).items()}
    return {
        "versions": dict(converter_versions(record.versions)),
        "cases": len(standard),
        "features": features,
    }
