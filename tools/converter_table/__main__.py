"""Write the pages from docs/converters.json.

Arguments name what to measure first: runtimes of the table, backends for their conformance, or `all`.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from difftest.backends.catalogue import BUILT_IN
from difftest.errors import suggest
from difftest.export.exported_graphs import ExportedGraphs
from difftest.runtime.target import Limits
from tools.converter_table.measuring import column_of, conformance_of
from tools.converter_table.models import FROM_ONNX, FROM_THE_FRAMEWORK
from tools.converter_table.pages import conformance_page, html_page, models_page
from tools.report_index import ROOT, read_reports

MEASURED = ROOT / "docs/converters.json"
_RUNTIMES = {runtime.name: runtime for runtime in (*FROM_ONNX, *FROM_THE_FRAMEWORK)}


def pages() -> dict[Path, str]:
    measured, reports = json.loads(MEASURED.read_text()), read_reports()
    models, features = (
        models_page(measured["runtimes"], reports),
        conformance_page(measured["backends"], reports),
    )
    texts = {
        "converters.md": models,
        "conformance.md": features,
        "converters.html": html_page(models, features),
    }
    return {MEASURED.with_name(name): text for name, text in texts.items()}


def _keep(part: str, name: str, result: Any) -> None:
    """At once, since a column can take minutes. Each has one line, for a code review."""
    measured = json.loads(MEASURED.read_text())
    measured[part][name] = result
    parts = (
        f'"{key}": {{\n'
        + ",\n".join(f"{json.dumps(one)}: {json.dumps(own[one])}" for one in sorted(own))
        + "\n}"
        for key, own in measured.items()
    )
    MEASURED.write_text("{" + ", ".join(parts) + "}\n")


def main(names: list[str]) -> None:
    known = [*_RUNTIMES, *BUILT_IN]
    for name in set(names) - {"all", *known}:
        raise SystemExit(f"There is no runtime or backend {name!r}. {suggest(name, known)}")
    with ExportedGraphs(Limits()) as graphs:
        for name in known if "all" in names else names:
            if name in _RUNTIMES:
                _keep("runtimes", name, column_of(_RUNTIMES[name], graphs))
            elif counts := conformance_of(name):
                _keep("backends", name, counts)
    for path, text in pages().items():
        path.write_text(text)


if __name__ == "__main__":
    main(sys.argv[1:])
