"""`difftest corpus`."""

from __future__ import annotations

from pathlib import Path

import click


@click.command()
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder to write to.",
)
@click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    help="Choose an axis's values, as in 'cell in [lstm, gru]'.",
)
def corpus(out: Path, where: tuple[str, ...]) -> None:
    """Write ONNX test cases for a runtime that has no Python API.

    They hold every pair of features, with expected outputs, in the layout of ONNX's backend tests.
    """
    from difftest.export.corpus import write_corpus
    from difftest.reporting.console import Terminal

    index = write_corpus(out, where)
    Terminal().say(f"Wrote {len(index)} cases to {out}. {out / 'corpus.json'} says what each holds.")
