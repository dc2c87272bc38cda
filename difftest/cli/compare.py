"""`difftest compare`, and how `shrink` goes on from there."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import (
    backend_options,
    call_options,
    json_option,
    named_backends,
)
from difftest.errors import DifftestError

if TYPE_CHECKING:
    from difftest.campaign.result import RunResult
    from difftest.campaign.session import Session
    from difftest.inquiry.original import Original
    from difftest.modelfiles.sample import Sample
    from difftest.reporting.console import Terminal
    from difftest.runtime.target import Target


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
    against: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Run a whole model on backends, and name the first layer that goes wrong.

    MODEL is as for `inspect`. Exits 0 if it passes, 1 if it fails, and 2 if it could not be judged.
    """
    from difftest.cli.shared import complain, save_json, session_from
    from difftest.inquiry.comparison import compared
    from difftest.inquiry.opening import opened, with_calls
    from difftest.inquiry.trial import Trial
    from difftest.reporting.console import Terminal
    from difftest.reporting.models import calls_in_words, comparison_document, show_comparison

    session, terminal = session_from(flags), Terminal()
    targets = [session.target(spec) for spec in named_backends(session.settings)]
    status, documents = 0, []
    with opened(model, session, against) as original:
        whole = with_calls(original, inputs, carry, chunks)
        terminal.say(f"{model} against {original.trusted.name}, {calls_in_words(whole, bool(inputs))}", "dim")
        for target in targets:
            try:
                with session.started(target) as runner:
                    found = compared(Trial(original, runner), whole)
            except DifftestError as error:
                complain(str(error))
                status = 2
                continue
            show_comparison(terminal, runner.name, found)
            documents.append(comparison_document(runner.name, found))
            status = max(status, found.verdict.exit_status)
    if any(one["cause"] == "bug" for one in documents):
        terminal.say("`difftest shrink`, with the same arguments, reduces a failure to a finding.")
    only = documents[0] if len(targets) == len(documents) == 1 else {}
    save_json(json_path, {"model": model, "against": original.trusted.name, **only, "verdicts": documents})
    sys.exit(status)


def shrink_model(
    model: str, session: Session, terminal: Terminal, against: str | None, **calls: Any
) -> RunResult:
    from difftest.campaign.result import BackendResult, RunResult
    from difftest.findings.store import Store
    from difftest.inquiry.opening import opened, with_calls

    result, began = RunResult(0), time.monotonic()
    targets = [session.target(spec) for spec in named_backends(session.settings)]
    with opened(model, session, against) as original:
        whole = with_calls(original, **calls)
        with Store(session.settings.state):  # one that cannot be used is refused before the work
            pass
        for target in targets:
            try:
                own = _shrunk(original, whole, target, session, terminal)
            except DifftestError as error:
                own = RunResult(0, {target.spec: BackendResult(error=str(error))})
            result.backends |= own.backends
            result.findings += own.findings
            result.error, result.interrupted = result.error or own.error, own.interrupted
            if own.interrupted:
                break
    result.seconds = time.monotonic() - began
    return result


def _shrunk(
    original: Original, whole: Sample, target: Target, session: Session, terminal: Terminal
) -> RunResult:
    from difftest.campaign.result import BackendResult, RunResult
    from difftest.case import Case
    from difftest.cli.shared import run_campaign
    from difftest.inquiry import shrinking
    from difftest.inquiry.comparison import compared
    from difftest.inquiry.trial import Trial
    from difftest.reporting.models import show_comparison

    settings = session.settings
    with session.started(target) as runner:
        found = compared(trial := Trial(original, runner, settings.max_time), whole)
        show_comparison(terminal, runner.name, found)
        reached = shrinking.reduced(trial, found, settings.state) if found.verdict.failed else None
    if not isinstance(reached, Case):
        backends = {runner.name: BackendResult.of(runner.name, found.verdict)}
        return session.record(RunResult(0, backends, [reached] if reached else []), runner)
    terminal.say("It fails with generated numbers too, so none of yours go any further.", "dim")
    required = (*settings.require, *map(str, found.lifted.required if found.lifted else ()))
    left = settings.max_time and max(1.0, trial.deadline - time.monotonic())
    result = run_campaign(
        session.changed(require=required, max_time=left), [target], terminal, given_cases=(reached,)
    )
    for backend in result.backends.values():
        if backend.counts.pop("passed", 0):
            backend.error = f"{runner.name} failed on this layer and then passed, so it is flaky. "
            backend.error += "`difftest run --like` measures how often."
    return result
