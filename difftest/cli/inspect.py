"""`difftest inspect`, and the cases that `run --like` starts from."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import (
    against_option,
    baseline_option,
    inputs_option,
    json_option,
)
from difftest.errors import InvalidInput

if TYPE_CHECKING:
    from difftest.campaign.session import Session
    from difftest.case import Case
    from difftest.modelfiles.sample import Layer
    from difftest.usermodel.original import Original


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
    from difftest.cli.shared import named_ways, save_json, session_from
    from difftest.findings.baseline import read_baseline
    from difftest.findings.facts import headline
    from difftest.reporting.console import Terminal
    from difftest.reporting.models import layer_document, show_layer
    from difftest.usermodel.known_bugs import hits_on
    from difftest.usermodel.opening import check_not_tflite, opened

    session, terminal = session_from(flags), Terminal()
    baseline = read_baseline(session.settings.baseline)
    known = {found.id: found for found, _ in (named_ways(reports, session.settings) if reports else ())}
    titles = {name: headline(found) for name, found in known.items()}
    known |= {way.id: way for bug in baseline for way in bug.ways}
    titles |= {way.id: bug.title for bug in baseline for way in bug.ways}
    check_not_tflite(model)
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
    checked = (
        f"The layers were checked against {len(known)} known findings."
        if known
        else "No known bug was checked, since there is no baseline here. --reports DIR adds exported reports."
    )
    terminal.say(
        f"\n{checked} `difftest compare` runs the whole model on a backend."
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
    from difftest.usermodel.trusted import Refused
    from difftest.usermodel.workloads import Wanted, first_workload

    try:
        return original.layers(first_workload(original, Wanted(inputs)).sample)
    except Refused:
        if inputs or original.whole.source != ONNX:
            raise
        return original.declared_layers()


def cases_like(model: str, session: Session) -> tuple[tuple[Case, ...], tuple[str, ...]]:
    """Its layers, and the built-in backends that start from its format."""
    from difftest.backends.catalogue import starting_from
    from difftest.usermodel.opening import check_not_tflite, opened

    check_not_tflite(model)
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
