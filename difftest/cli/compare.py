"""`difftest compare`, and how `shrink` goes on from there."""

from __future__ import annotations

import shlex
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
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
    from difftest.usermodel.examination import Examination
    from difftest.usermodel.original import Original
    from difftest.usermodel.request import Request
    from difftest.usermodel.survey import Survey
    from difftest.usermodel.workloads import Workload


@click.command()
@click.argument("model")
@click.argument("exported", required=False)
@call_options
@click.option(
    "--match", metavar="ORIGINAL=EXPORTED", multiple=True, help="Pair an input or output with the export's."
)
@click.option("--max-loss", metavar="SHARE", help="What quantising may cost an output.  [default: 10%]")
@click.option(
    "--record",
    metavar="FILE.npz",
    type=click.Path(path_type=Path),
    help="Write the inputs and the trusted outputs to a new file.",
)
@click.option(
    "--expected",
    metavar="FILE.npz",
    type=click.Path(path_type=Path),
    help="Hold the model against such a record, and trust no backend.",
)
@backend_options
@json_option
def compare(
    model: str,
    exported: str | None,
    inputs: Path | None,
    carry: tuple[str, ...],
    chunks: int | None,
    option: tuple[str, ...],
    against: str | None,
    match: tuple[str, ...],
    max_loss: str | None,
    record: Path | None,
    expected: Path | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Run a whole model on backends, and name the first layer that goes wrong.

    MODEL is as for `inspect`. EXPORTED is an .onnx or .tflite file that was made from it: the backends then
    get that file. Without -b, every installed backend of the format is tried.

    Exits 0 if it passes, 1 if it fails, and 2 if it could not be judged.
    """
    from difftest.cli.shared import check_apart, save_json, session_from
    from difftest.files import check_is_new
    from difftest.reporting.console import Terminal
    from difftest.reporting.models import show_examination, show_survey, show_table, survey_document
    from difftest.usermodel.request import Request
    from difftest.usermodel.workloads import Wanted

    session, terminal = session_from(flags), Terminal()
    request = Request(model, exported, expected, Wanted(inputs, carry, chunks), against, match, max_loss)
    request.check()
    check_apart(json_path, model, exported, inputs, record, expected)
    if record and expected:
        raise click.UsageError("--record writes a record, and --expected reads one. Leave one out.")
    if record:
        check_is_new(record)
    named = session.settings.backend
    specs = [] if record and not named else request.backends(named, session.settings)
    is_a_table, surveys, statuses = not named and len(specs) > 1, dict[str, "Survey"](), []
    if option and is_a_table:
        raise click.UsageError("--option sets an option of one backend. Name that with -b.")
    with request.examination(session) as examination:
        show_examination(terminal, request.tested, examination, in_full=is_a_table or not specs)
        if record:
            calls = sum(len(one.sample.calls) for one in examination.record(record))
            terminal.say(f"Wrote {record}, with {calls} calls. It holds your inputs and the model's outputs.")
        for name, survey in _surveys(examination, session, specs, option):
            if survey and not is_a_table:
                show_survey(terminal, name, survey, examination.of_the_export)
            surveys |= {name: survey} if survey else {}
            if not (survey and is_a_table and survey.found.verdict.status == "unsupported"):
                statuses.append(survey.found.verdict.exit_status if survey else 2)
    if is_a_table:
        show_table(terminal, surveys)
    own = examination.of_the_export
    statuses = [*(statuses or ([2] if specs else [0])), *([1] if own and own.at_fault else [])]
    if advice := _advice(request, surveys, is_a_table):
        terminal.say(advice)
    documents = [survey_document(name, survey) for name, survey in surveys.items()]
    only = documents[0] if len(specs) == len(documents) == 1 else {}
    export = own and {"path": exported, **survey_document(own.found.trial.runner.name, own)}
    result = {
        "model": model,
        "against": examination.trusted_name,
        **only,
        "export": export,
        "verdicts": documents,
    }
    save_json(json_path, result)
    sys.exit(max(statuses))


def _surveys(
    examination: Examination,
    session: Session,
    specs: Sequence[str],
    options: Sequence[str],
) -> Iterator[tuple[str, Survey | None]]:
    """None for a backend that could not be started."""
    from difftest.cli.shared import complain

    for spec in specs:
        try:
            with session.started(spec) as runner:
                yield runner.name, examination.survey(runner, options)
        except DifftestError as error:
            complain(str(error))
            yield spec, None


def _advice(request: Request, surveys: Mapping[str, Survey], is_a_table: bool) -> str:
    is_onnx, failed = (
        request.tested.lower().endswith(".onnx"),
        [one for one in surveys.values() if one.found.verdict.failed],
    )
    bugs = [
        one for one in failed if one.at_fault != "export" and not (one.found.precision or one.found.losses)
    ]
    sentences = ["-b BACKEND gives a verdict in full."] if is_a_table else []
    if bugs and not (request.exported or request.expected):
        sentences.append("`difftest shrink`, with the same arguments, reduces a failure to a finding.")
    if bugs and is_onnx:
        command = shlex.join(["difftest", "fix", request.tested, "-b", "BACKEND", "--out", "FIXED.onnx"])
        sentences.append(f"`{command}` looks for a workaround.")
    return " ".join(sentences)


def shrink_model(
    model: str, session: Session, terminal: Terminal, against: str | None, option: Sequence[str], **calls: Any
) -> RunResult:
    """What it prints and returns may end in a log or an issue, so that holds nothing of the model's."""
    from difftest.campaign.result import BackendResult, RunResult
    from difftest.usermodel.opening import check_not_tflite, opened
    from difftest.usermodel.workloads import Wanted, workloads_of

    check_not_tflite(model)
    result, began, specs = RunResult(0), time.monotonic(), named_backends(session.settings)
    with opened(model, session, against) as original:
        workloads = list(workloads_of(original, Wanted(**calls)))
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
            if found.verdict.failed and found.losses and not found.lifted:
                raise DifftestError(
                    f"{runner.name} loses too much in quantising this model, but gets no layer wrong, "
                    "so there is nothing to report. `difftest compare` gives the loss of each output."
                )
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
