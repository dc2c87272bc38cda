"""`difftest fix`."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, baseline_option, call_options, json_option, named_backends
from difftest.errors import InvalidInput

if TYPE_CHECKING:
    from difftest.campaign.session import Session
    from difftest.findings.finding import Finding
    from difftest.usermodel.fixing import Fixing
    from difftest.usermodel.workloads import Wanted

_SECOND_TO_TRUST = "onnx-to-reference"


@click.command()
@click.argument("model", metavar="MODEL.onnx")
@click.option(
    "--out", metavar="FIXED.onnx", required=True, type=click.Path(path_type=Path), help="A new file."
)
@click.option("--shape", metavar="NAME=DIMS", multiple=True, help="Fix an input's sizes, as in audio=1,576.")
@click.option("--constant", metavar="NAME=VALUE", multiple=True, help="Make an input a constant.")
@call_options
@click.option("--max-time", metavar="TIME", help="Give up after this long, such as 10m.")
@baseline_option
@backend_options
@json_option
def fix(
    model: str,
    out: Path,
    shape: tuple[str, ...],
    constant: tuple[str, ...],
    inputs: Path | None,
    carry: tuple[str, ...],
    chunks: int | None,
    option: tuple[str, ...],
    against: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Rewrite an ONNX model so that a runtime gets it right, and verify the result.

    Exits 0 if it wrote a verified file or the model needs none, 1 if it found no cure, and 2 for bad input.
    """
    from difftest.case.sources import ONNX
    from difftest.cli.shared import check_apart, save_json, session_from
    from difftest.files import check_is_new, write_new
    from difftest.reporting.console import Terminal
    from difftest.reporting.fixes import fix_document, show_fix
    from difftest.usermodel.survey import option_sets
    from difftest.usermodel.workloads import Wanted

    session = session_from(flags)
    spec, *more = named_backends(session.settings)
    if more:
        raise click.UsageError("`fix` cures a model for one runtime. Name one with -b.")
    if Path(model).suffix.lower() != ".onnx":
        raise InvalidInput(f"{model}: `fix` rewrites .onnx files. Export the model, and name that file.")
    check_is_new(out)
    check_apart(json_path, model, out, inputs)
    # A settings file's limit is meant for fuzzing.
    deadline = time.monotonic() + ((flags["max_time"] and session.settings.max_time) or math.inf)
    with (
        _prepared(model, session, against, Wanted(inputs, carry, chunks), shape, constant) as fixing,
        session.started(spec) as runner,
    ):
        from difftest.usermodel.fix_result import fixed

        if runner.declaration.source != ONNX:
            raise InvalidInput(f"{runner.name} does not start from ONNX. Name a backend that does.")
        known = _known_findings(session, runner.name)
        result = fixed(fixing, runner, option_sets(option, runner.declaration), known, deadline)
        if result.cure:
            write_new(out, result.cure.model.SerializeToString())
    show_fix(Terminal(), result, out)
    save_json(json_path, {"model": model, **fix_document(result, out)})
    sys.exit(0 if result.cure or result.is_needless else 1)


@contextlib.contextmanager
def _prepared(
    model: str,
    session: Session,
    against: str | None,
    wanted: Wanted,
    shapes: Sequence[str],
    constants: Sequence[str],
) -> Iterator[Fixing]:
    """ONNX Runtime may be the very runtime that cannot run the model, or that gets it wrong."""
    from difftest.usermodel.opening import opened
    from difftest.usermodel.trusted import Refused

    refusals = []
    for name in [against] if against else [None, _SECOND_TO_TRUST]:
        with opened(model, session, name) as original:
            from difftest.usermodel.fixing import Fixing
            from difftest.usermodel.narrowing import read_narrowing
            from difftest.usermodel.onnx_original import OnnxOriginal

            assert isinstance(original, OnnxOriginal)
            try:
                fixing = Fixing(original, wanted, read_narrowing(shapes, constants, original.inputs))
            except Refused as refusal:
                refusals.append(refusal)
                continue
            yield fixing
            return
    raise refusals[0]


def _known_findings(session: Session, backend: str) -> list[Finding]:
    """Those of the baseline, and of the store if there is one."""
    from difftest.cli.shared import named_ways
    from difftest.findings.baseline import read_baseline

    known = [way for bug in read_baseline(session.settings.baseline) for way in bug.ways]
    with contextlib.suppress(InvalidInput):
        known += [way for way, _ in named_ways((), session.settings)]
    return [finding for finding in known if finding.backend == backend]
