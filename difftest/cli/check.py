"""`difftest check`."""

from __future__ import annotations

import dataclasses
import re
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
@click.option(
    "--keep",
    metavar="DIR",
    type=click.Path(path_type=Path, file_okay=False),
    help="Keep the inputs, the outputs and what each stage made.",
)
@click.option("--pdb", "debug", is_flag=True, help="Run in this process, and stop in pdb where it fails.")
@require_option
@backend_options
@json_option
def check(case_path: Path, keep: Path | None, debug: bool, json_path: Path | None, **flags: Any) -> None:
    """Judge one case as it stands.

    Exits 0 if it passes, 1 if it fails, and 2 if it is unsupported or too sensitive to judge.
    With --verbose, it also shows all that the converter prints.
    """
    from difftest.backends.specs import label_of
    from difftest.case import changed_fields
    from difftest.cli import debugging
    from difftest.cli.shared import save_json, session_from, show_verdict
    from difftest.findings.documents import document_of
    from difftest.reporting.console import Terminal

    verbose = flags["verbose"]
    session = session_from(
        flags, shows_progress=not (verbose or debug)
    )  # these need the terminal to themselves
    case, terminal = read_case(case_path), Terminal()
    specs = named_backends(session.settings)
    verdicts = {}
    for spec in specs:
        folder = keep and debugging.made_folder(
            keep / re.sub(r"[^\w.+-]", "_", label_of(spec)) if len(specs) > 1 else keep
        )
        target = dataclasses.replace(
            session.target(spec),
            echo=terminal.echo if verbose else None,
            keep=str(folder) if folder else None,
        )
        if debug:
            declaration, verdict = debugging.in_this_process(target, case, session.settings.require)
        else:
            with session.started(target) as runner:
                declaration, verdict = runner.declaration, runner.final_verdict(case)
        verdicts[declaration.name] = verdict
        show_verdict(terminal, declaration.name, case, verdict)
        if folder:
            debugging.keep_tensors(folder, case, verdict, declaration.source)
            terminal.say(
                f"  kept in {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}", "dim"
            )
    documents = [{"backend": name, **document_of(verdict)} for name, verdict in verdicts.items()]
    # The usual single verdict stands at the top level too.
    save_json(
        json_path,
        {"case": changed_fields(case), **(documents[0] if len(specs) == 1 else {}), "verdicts": documents},
    )
    sys.exit(max(verdict.exit_status for verdict in verdicts.values()))
