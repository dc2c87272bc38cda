"""`difftest check`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from difftest.cli.options import (
    backend_options,
    case_argument,
    json_option,
    named_backends,
    read_case,
    require_option,
)


@click.command()
@case_argument
@require_option
@backend_options
@json_option
def check(case_path: Path, json_path: Path | None, **flags: Any) -> None:
    """Judge one case as it stands.

    Exits 0 if it passes, 1 if it fails, and 2 if it is unsupported or too sensitive to judge.
    """
    from difftest.case import changed_fields
    from difftest.cli.shared import save_json, session_from, show_verdict
    from difftest.findings.documents import document_of
    from difftest.reporting.console import Terminal

    session, case, terminal = session_from(flags), read_case(case_path), Terminal()
    specs = named_backends(session.settings)
    verdicts = {}
    for spec in specs:
        with session.started(spec) as runner:
            verdicts[runner.name] = runner.verdict(case)
        show_verdict(terminal, runner.name, case, verdicts[runner.name])
    documents = [{"backend": name, **document_of(verdict)} for name, verdict in verdicts.items()]
    # The usual single verdict stands at the top level too.
    save_json(
        json_path,
        {"case": changed_fields(case), **(documents[0] if len(specs) == 1 else {}), "verdicts": documents},
    )
    sys.exit(max(0 if verdict.passed else 1 if verdict.failed else 2 for verdict in verdicts.values()))
