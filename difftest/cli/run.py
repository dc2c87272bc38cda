"""`difftest run` and `difftest shrink`: the commands that make findings."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from difftest.cli.compare import shrink_model
from difftest.cli.inspect import cases_like
from difftest.cli.options import (
    backend_options,
    baseline_option,
    call_options,
    json_option,
    named_backends,
    read_case,
    require_option,
)
from difftest.errors import DifftestError

DEFAULT_SECONDS = 110.0
max_time_option = click.option("--max-time", metavar="TIME", help="Such as 90s or 10m, reduction included.")


@click.command()
@click.option("--max-cases", metavar="N", help="Generated cases per backend. Lifts the default time limit.")
@max_time_option
@click.option("--seed", metavar="N", help="Repeat an earlier run.  [default: a new one each time]")
@click.option("--workers", metavar="N", help="Cases to run at once.  [default: from cores and memory]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster. --workers is then per task.")
@click.option(
    "--where", metavar="CONDITION", multiple=True, help="Generate only such cases, as in 'layers>=2'."
)
@click.option("--like", metavar="MODEL", help="Generate cases around the recurrent layers of your model.")
@require_option
@click.option(
    "--fail-on", metavar="any|new", help="With `new`, findings of the last run do not make it exit 1."
)
@baseline_option
@backend_options
@json_option
def run(like: str | None, json_path: Path | None, **flags: Any) -> None:
    """Fuzz backends, and reduce each bug to a minimal case.

    With no options, tests every installed backend for about two minutes.
    """
    from difftest.backends.catalogue import remedy_for_module
    from difftest.cli.backends import installed_backends
    from difftest.cli.shared import (
        path_flags,
        record_commands,
        run_campaign,
        save_json,
        session_from,
        show_errors,
    )
    from difftest.reporting.console import Terminal
    from difftest.reporting.ending import show_result

    session, terminal = session_from(flags), Terminal()
    if unlimited := session.settings.max_time is None and session.settings.max_cases is None:
        session = session.changed(max_time=DEFAULT_SECONDS)
    session = session.changed(seed=session.settings.seed_or_random())
    settings = session.settings
    specs, missing = (settings.backend, []) if settings.backend else installed_backends(settings)
    if not specs:
        raise DifftestError(
            "No built-in backend is installed. Name yours with -b or --command, or see `difftest backends`. "
            f"For ONNX Runtime and onnx.reference: {remedy_for_module('onnx')}"
        )
    layers, fitting = cases_like(like, session) if like else ((), None)
    if fitting and not settings.backend:
        specs, missing = (
            tuple(name for name in specs if name in fitting),
            [one for one in missing if one in fitting],
        )
    terminal.say(
        f"difftest run: {len(specs)} backend{'s' if len(specs) != 1 else ''}, seed {settings.seed}", "bold"
    )
    # Among all installed backends, some are bound to have no case within a focus.
    skip_unfitting = not settings.backend and bool(settings.where or settings.require or like)
    result = run_campaign(session, specs, lenient_time=unlimited, skip_unfitting=skip_unfitting, like=layers)
    if missing:
        terminal.say(f"Not installed: {', '.join(missing)}. `difftest backends` says how to get them.", "dim")
    try:
        save_json(json_path, result.to_dict())
    finally:  # neither may cost the other
        show_result(terminal, result, path_flags(settings), record_commands(specs, result, settings))
    show_errors(result)
    sys.exit(result.exit_status(only_new=settings.fail_on == "new"))


@click.command()
@click.argument("case_path", metavar="CASE.json|MODEL", type=click.Path(path_type=Path))
@call_options
@max_time_option
@require_option
@baseline_option
@backend_options
@json_option
def shrink(case_path: Path, json_path: Path | None, **flags: Any) -> None:
    """Reduce a failing case, or a model of your own, to a finding.

    MODEL is as for `inspect`. Its numbers are swapped for generated ones wherever the failure allows.
    """
    from difftest.cli.shared import path_flags, run_campaign, save_json, session_from, show_errors
    from difftest.reporting.console import Terminal
    from difftest.usermodel.opening import names_a_model

    of_a_model = {name: flags.pop(name) for name in ("inputs", "carry", "chunks", "option", "against")}
    case, terminal = None if names_a_model(case_path) else read_case(case_path), Terminal()
    if case and (given := [name for name, value in of_a_model.items() if value]):
        raise click.UsageError(f"--{given[0]} is for a model, and {case_path} is a case. Leave it out.")
    session = session_from(flags).changed(where=(), seed=0, scheduler=None)
    if flags["max_time"] is None:  # a settings file's limit is meant for fuzzing
        session = session.changed(max_time=None)
    if case:
        result = run_campaign(session, named_backends(session.settings), given_cases=(case,))
    else:
        result = shrink_model(str(case_path), session, terminal, **of_a_model)
    # On the way, reduction may meet bugs that this case does not have. They stay in the store.
    result.findings = [finding for finding in result.findings if finding.failures or not finding.complete]
    for finding in result.findings:
        terminal.show_finding(finding, path_flags(session.settings))
    for name, backend in result.backends.items():
        if backend.counts["passed"]:
            terminal.say(
                f"{name} passes this {'case' if case else 'model'}, so there is nothing to reduce.", "green"
            )
    show_errors(result)
    save_json(json_path, result.to_dict())
    sys.exit(result.exit_status())
