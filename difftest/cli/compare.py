"""`difftest compare`, and how `shrink` goes on from there."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import (
    backend_options,
    call_options,
    json_option,
    named_backends,
)
from difftest.errors import BackendError, DifftestError

if TYPE_CHECKING:
    from difftest.campaign.result import RunResult
    from difftest.campaign.session import Session
    from difftest.reporting.console import Terminal
    from difftest.runtime.target import Target
    from difftest.usermodel.original import Original
    from difftest.usermodel.workloads import Workload


@click.command()
@click.argument("model")
@call_options
@backend_options
@json_option
def compare(
    model: str,
    inputs: Path | None,
    carry: tuple[str, ...],
    chunks: int | None,
    option: tuple[str, ...],
    against: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Run a whole model on backends, and name the first layer that goes wrong.

    MODEL is as for `inspect`. Exits 0 if it passes, 1 if it fails, and 2 if it could not be judged.
    """
    from difftest.cli.shared import complain, save_json, session_from
    from difftest.reporting.console import Terminal
    from difftest.reporting.models import calls_in_words, show_survey, survey_document
    from difftest.usermodel.opening import opened
    from difftest.usermodel.survey import surveyed
    from difftest.usermodel.workloads import workloads_of

    session, terminal = session_from(flags), Terminal()
    specs, status, documents = named_backends(session.settings), 0, []
    with opened(model, session, against) as original:
        workloads = list(workloads_of(original, inputs, carry, chunks))
        terminal.say(
            f"{model} against {original.trusted.name}, {calls_in_words(workloads, bool(inputs))}", "dim"
        )
        for spec in specs:
            try:
                with session.started(spec) as runner:
                    survey = surveyed(original, runner, workloads, option)
            except DifftestError as error:
                complain(str(error))
                status = 2
                continue
            show_survey(terminal, runner.name, survey)
            documents.append(survey_document(runner.name, survey))
            status = max(status, survey.found.verdict.exit_status)
    if any(one["cause"] == "bug" for one in documents):
        terminal.say("`difftest shrink`, with the same arguments, reduces a failure to a finding.")
    only = documents[0] if len(specs) == len(documents) == 1 else {}
    save_json(json_path, {"model": model, "against": original.trusted.name, **only, "verdicts": documents})
    sys.exit(status)


def shrink_model(
    model: str, session: Session, terminal: Terminal, against: str | None, option: Sequence[str], **calls: Any
) -> RunResult:
    """What it prints and returns may end in a log or an issue, so that holds nothing of the model's."""
    from difftest.campaign.result import BackendResult, RunResult
    from difftest.usermodel.opening import opened
    from difftest.usermodel.workloads import workloads_of

    result, began, specs = RunResult(0), time.monotonic(), named_backends(session.settings)
    with opened(model, session, against) as original:
        workloads = list(workloads_of(original, **calls))
        with session.store():  # one that cannot be used is refused before the work
            pass
        for spec in specs:
            try:
                own = _shrunk(original, workloads, option, session.target(spec), session, terminal)
            except DifftestError as error:
                own = RunResult(0, {spec: BackendResult(error=str(error))})
            result.backends |= own.backends
            result.findings += own.findings
            result.error, result.interrupted = result.error or own.error, own.interrupted
            if own.interrupted:
                break
    result.seconds = time.monotonic() - began
    return result


def _shrunk(
    original: Original,
    workloads: Sequence[Workload],
    options: Sequence[str],
    target: Target,
    session: Session,
    terminal: Terminal,
) -> RunResult:
    from difftest.campaign.result import BackendResult, RunResult
    from difftest.case import Case
    from difftest.cli.shared import run_campaign
    from difftest.usermodel import shrinking
    from difftest.usermodel.survey import surveyed
    from difftest.usermodel.trusted import Refused

    settings = session.settings
    with session.started(target) as runner:
        try:
            found = surveyed(original, runner, workloads, options, settings.max_time).found
            reached = shrinking.reduced(found, settings.state) if found.verdict.failed else None
        except (BackendError, Refused):  # its message may quote the model
            raise BackendError(
                f"{runner.name} could not be given this model. `difftest compare` says why."
            ) from None
    original.progress.begin("")
    if not isinstance(reached, Case):
        backends = {runner.name: BackendResult.of(runner.name, found.verdict)}
        return session.record(RunResult(0, backends, [reached] if reached else []), runner)
    terminal.say("It fails with generated numbers too, so none of yours go any further.", "dim")
    required = (*settings.require, *map(str, found.lifted.required if found.lifted else ()))
    left = settings.max_time and max(1.0, found.trial.deadline - time.monotonic())
    result = run_campaign(session.changed(require=required, max_time=left), [target], given_cases=(reached,))
    for backend in result.backends.values():
        if backend.counts.pop("passed", 0):
            backend.error = f"{runner.name} failed on this layer and then passed, so it is flaky. "
            backend.error += "`difftest run --like` measures how often."
    return result
