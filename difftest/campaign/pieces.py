"""The files of a finding that needs a piece of a user's model. They lie in a folder of their own."""

from __future__ import annotations

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from difftest.case.hashed import Arrays
from difftest.case.own import OwnCase, holding
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.errors import BackendError, InvalidInput
from difftest.files import naming, parse_json, read_text, write_bytes, write_json, write_text
from difftest.findings.finding import Finding, Piece
from difftest.findings.privacy import withheld
from difftest.judging.verdict import Verdict
from difftest.judging.whole import Truth, judge_whole
from difftest.modelfiles.arrays import read_arrays
from difftest.modelfiles.keras_file import check_keras
from difftest.modelfiles.sample import Sample
from difftest.runtime.environments.cache import cache_dir
from difftest.runtime.runner import Runner

NUMBERS_FILE, CALLS_FILE = "numbers.npz", "calls.npz"
MODEL_FILES = {ONNX: "model.onnx", KERAS: "model.keras", PYTORCH: "state.pt"}
NUMBERS_FLAG = "--include-numbers"


def files_of(piece: Piece) -> list[str]:
    return [MODEL_FILES[piece.source], CALLS_FILE] if piece.graph else [NUMBERS_FILE]


def _write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    write_text(path.with_name(".gitignore"), "*\n")  # the state folder may be one that is committed
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    write_bytes(path, packed.getvalue())


def save_numbers(folder: Path, case: OwnCase) -> None:
    _write_arrays(folder / NUMBERS_FILE, case.numbers)


def save_graph(folder: Path, sample: Sample, truth: Truth) -> None:
    arrays: dict[str, Any] = {"noise": truth.noise(), "relative": truth.relative}
    for call, (inputs, outputs) in enumerate(zip(sample.calls, truth.results, strict=True)):
        arrays |= {f"inputs/{call}/{name}": array for name, array in inputs.items()}
        arrays |= {f"expected/{call}/{name}": one for name, one in zip(truth.names, outputs, strict=True)}
    _write_arrays(folder / CALLS_FILE, arrays | {f"carry/{name}": one for name, one in sample.carry.items()})
    write_bytes(folder / MODEL_FILES[sample.source], Path(sample.path).read_bytes())
    if sample.source == PYTORCH:
        write_json(
            _recipe(folder), {name: getattr(sample, name) for name in ("function", "part", "arguments")}
        )


def _recipe(folder: Path) -> Path:
    """It names code to run, so it is kept in the user's own cache."""
    return cache_dir() / "parts" / f"{hashlib.sha256((folder / CALLS_FILE).read_bytes()).hexdigest()}.json"


def is_here(piece: Piece) -> bool:
    return bool(piece.folder) and all(Path(piece.folder, name).is_file() for name in files_of(piece))


def _folder(piece: Piece) -> Path:
    if not is_here(piece):
        raise InvalidInput(
            "it needs a piece of the model that it was found in, and that is not here. "
            f"Replay it where `difftest shrink` ran, or export it there with {NUMBERS_FLAG}"
        )
    return Path(piece.folder)


def own_case(finding: Finding, piece: Piece) -> OwnCase:
    with naming(path := _folder(piece) / NUMBERS_FILE):
        return holding(finding.case, read_arrays(path))


def read_graph(finding: Finding, piece: Piece) -> tuple[Sample, Truth]:
    folder, recipe = _folder(piece), {}
    model = folder / MODEL_FILES[piece.source]
    if piece.source == KERAS:
        with naming(model):
            check_keras(model)
    elif piece.source == PYTORCH:
        if not _recipe(folder).exists():
            raise InvalidInput("it needs its author's own module. Run `difftest shrink` on that model again")
        recipe = parse_json(read_text(_recipe(folder)))
    with naming(folder / CALLS_FILE):
        arrays = read_arrays(folder / CALLS_FILE)
        if not {"noise", "relative"} <= arrays.keys():
            raise InvalidInput("This is not as difftest writes it. Export it again")

    def under(prefix: str) -> Arrays:
        return {name.removeprefix(prefix): one for name, one in arrays.items() if name.startswith(prefix)}

    calls, names = range(len(arrays["noise"])), tuple(under("expected/0/"))
    inputs = tuple(under(f"inputs/{call}/") for call in calls)
    carry = {name: str(output) for name, output in under("carry/").items()}
    sample = Sample(piece.source, str(model.absolute()), names, inputs, carry, finding.case, **recipe)
    results = [list(under(f"expected/{call}/").values()) for call in calls]
    return sample, Truth(names, results, float(arrays["relative"]), lambda: arrays["noise"])


def piece_verdict(finding: Finding, piece: Piece, runner: Runner) -> Verdict:
    """From a new process, and fit to be stored."""
    if not piece.graph:
        verdict = runner.fresh_verdict([own_case(finding, piece)])
    elif runner.declaration.source != piece.source:
        raise InvalidInput(f"it needs a backend whose source is {piece.source}")
    else:
        sample, truth = read_graph(finding, piece)
        if (outcome := runner.outcome_of(sample, fresh=True)).mistake:
            raise BackendError(outcome.mistake)
        verdict = judge_whole(truth, outcome)
    return withheld(verdict) if piece.private else verdict
