"""`difftest inspect` and `difftest compare`, and what `shrink` and `run --like` do with a user's model."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, baseline_option, combined, json_option, named_backends
from difftest.errors import DifftestError, InvalidInput

if TYPE_CHECKING:
    from difftest.campaign.result import RunResult
    from difftest.campaign.session import Session
    from difftest.case import Case
    from difftest.inquiry.original import Original
    from difftest.modelfiles.sample import Layer
    from difftest.reporting.console import Terminal

inputs_option = click.option(
    "--inputs",
    metavar="FILE.npz",
    type=click.Path(path_type=Path),
    help="Arrays under the model's input names.  [default: generated]",
)
against_option = click.option(
    "--against",
    metavar="BACKEND",
    help="The backend to trust.  [default: ONNX Runtime without optimisation, or the model's own framework]",
)
call_options = combined(
    inputs_option,
    click.option(
        "--carry", metavar="OUT=IN", multiple=True, help="Give each call an output of the one before."
    ),
    click.option(
        "--chunks",
        metavar="N",
        type=click.IntRange(1, 100_000),
        help="How many calls to make.  [default: 2, or 100 with --carry]",
    ),
    against_option,
)


@click.command()
@click.argument("model")
@inputs_option
@click.option(
    "--reports",
    metavar="DIR",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="Exported reports, to look through besides the baseline.",
)
@baseline_option
@against_option
@json_option
def inspect(
    model: str,
    inputs: Path | None,
    reports: tuple[str, ...],
    against: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """List a model's recurrent layers as cases, and the known bugs that would hit them.

    MODEL is an .onnx or .keras file, or file.py:function that returns a PyTorch module and its inputs.
    No converter runs.
    """
    from difftest.cli.shared import named_findings, save_json, session_from
    from difftest.findings.baseline import read_baseline
    from difftest.findings.facts import title
    from difftest.inquiry.known_bugs import hits_on
    from difftest.inquiry.opening import opened
    from difftest.reporting.console import Terminal
    from difftest.reporting.models import layer_document, show_layer

    session, terminal = session_from(flags), Terminal()
    baseline = read_baseline(session.settings.baseline)
    known = {found.id: found for found, _ in (named_findings(reports, session.settings) if reports else ())}
    titles = {name: title(found).partition(": ")[2] for name, found in known.items()}
    known |= {bug.id: bug.as_finding() for bug in baseline}
    titles |= {bug.id: bug.title for bug in baseline}
    with opened(model, session, against) as original:
        layers = _layers(original, inputs)
    terminal.say(f"{model} takes {', '.join(map(str, original.inputs))}")
    terminal.say(f"and gives {', '.join(original.whole.outputs)}.")
    documents = []
    for layer in layers:
        hits = list(hits_on(layer, original.whole.source, known.values()))
        show_layer(terminal, layer, hits, titles)
        documents.append(layer_document(layer, hits, titles))
    if not layers:
        terminal.say("\nNo recurrent layer was found. A cell may be written out in plain operators.")
    held = (
        f"The triggers of {len(known)} known findings were"
        if known
        else "There is no baseline or --reports to be"
    )
    terminal.say(
        f"\n{held} held against the cases. `difftest compare` runs the whole model on a backend."
        if any(layer.case for layer in layers)
        else "\nWithout a case, no known finding can be ruled out. `difftest compare` runs the whole model.",
        "dim",
    )
    ports = [{"name": one.name, "dtype": one.dtype, "shape": one.shape} for one in original.inputs]
    save_json(
        json_path, {"model": model, "inputs": ports, "outputs": original.whole.outputs, "layers": documents}
    )


def _layers(original: Original, inputs: Path | None) -> list[Layer]:
    """An ONNX graph that cannot be run still declares its layers."""
    from difftest.case.sources import ONNX
    from difftest.inquiry.opening import with_calls
    from difftest.inquiry.trusted import Refused

    try:
        return original.layers(with_calls(original, inputs))
    except Refused:
        if inputs or original.whole.source != ONNX:
            raise
        return original.layers(original.whole)


def cases_like(model: str, session: Session) -> tuple[tuple[Case, ...], tuple[str, ...]]:
    """Its layers, and the built-in backends that start from its format."""
    from difftest.backends.catalogue import starting_from
    from difftest.inquiry.opening import opened

    with opened(model, session) as original:
        layers = _layers(original, None)
    if not (cases := tuple(layer.case for layer in layers if layer.case)):
        why = (
            f"{layers[0].name} has none, since {layers[0].problem}"
            if layers
            else "no recurrent layer was found"
        )
        raise InvalidInput(f"{model} gives no case to start from: {why}. Use `difftest compare`, or --where.")
    return cases, starting_from(original.whole.source)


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
            status = max(status, 0 if found.verdict.passed else 1 if found.verdict.failed else 2)
    if any(one["cause"] == "bug" for one in documents):
        terminal.say("`difftest shrink`, with the same arguments, reduces a failure to a finding.")
    only = documents[0] if len(targets) == len(documents) == 1 else {}
    save_json(json_path, {"model": model, "against": original.trusted.name, **only, "verdicts": documents})
    sys.exit(status)


def shrink_model(
    model: str, session: Session, terminal: Terminal, against: str | None, **calls: Any
) -> RunResult:
    import time

    from difftest.campaign.result import BackendResult, RunResult
    from difftest.case import Case
    from difftest.cli.shared import run_campaign
    from difftest.findings.store import Store
    from difftest.inquiry import shrinking
    from difftest.inquiry.comparison import compared
    from difftest.inquiry.opening import opened, with_calls
    from difftest.inquiry.trial import Trial
    from difftest.reporting.models import show_comparison

    settings, result, began = session.settings, RunResult(0), time.monotonic()
    targets = [session.target(spec) for spec in named_backends(settings)]
    with opened(model, session, against) as original, Store(settings.state):
        whole = with_calls(original, **calls)
        for target in targets:
            with session.started(target) as runner:
                found = compared(trial := Trial(original, runner, settings.max_time), whole)
                show_comparison(terminal, runner.name, found)
                reached = shrinking.reduced(trial, found, settings.state) if found.verdict.failed else None
            if isinstance(reached, Case):
                terminal.say("It fails with generated numbers too, so none of yours go any further.", "dim")
                required = (*settings.require, *map(str, found.lifted.required if found.lifted else ()))
                left = settings.max_time and max(1.0, trial.deadline - time.monotonic())
                own = session.changed(require=required, max_time=left)
                part = run_campaign(own, [target], terminal, given_cases=(reached,))
            else:
                part = RunResult(
                    0,
                    {runner.name: BackendResult.of(runner.name, found.verdict)},
                    [reached] if reached else [],
                )
                part = session.record(part, runner)
            result.backends |= part.backends
            result.findings += part.findings
            result.error = result.error or part.error
            if part.interrupted:
                result.interrupted = True
                break
    result.seconds = time.monotonic() - began
    return result
