"""The files of a finding that needs a piece of a user's model. They lie in a folder of their own."""

from __future__ import annotations

import hashlib
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from difftest.case.hashed import Arrays
from difftest.case.own import OwnCase, holding
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.errors import BackendError, InvalidInput
from difftest.files import check_format, naming, parse_json, read_text, write_bytes, write_json
from difftest.findings.attachment_folders import private_root
from difftest.findings.finding import Attachment, Finding
from difftest.findings.migrations import noise_by_number
from difftest.findings.privacy import withheld
from difftest.judging.verdict import Verdict
from difftest.judging.whole import NOISE_RUNS, Truth, judge_whole
from difftest.modelfiles.arrays import read_arrays
from difftest.modelfiles.keras_file import check_keras
from difftest.modelfiles.sample import Sample
from difftest.runtime.environments.cache import cache_dir
from difftest.runtime.runner import Runner

NUMBERS_FILE, CALLS_FILE = "numbers.npz", "calls.npz"
MODEL_FILES = {ONNX: "model.onnx", KERAS: "model.keras", PYTORCH: "state.npz"}
NUMBERS_FLAG = "--include-numbers"
# In format 1, each output had one tolerance, a module's state was a pickle, and a graph that was said to hold
# nothing private might hold much.
_FORMAT, _PICKLED_STATE = 2, "state.pt"
FILE_NAMES = (NUMBERS_FILE, CALLS_FILE, *MODEL_FILES.values(), _PICKLED_STATE)


def files_of(attachment: Attachment) -> list[str]:
    if not attachment.graph:
        return [NUMBERS_FILE]
    is_pickled = attachment.source == PYTORCH and not Path(attachment.folder, MODEL_FILES[PYTORCH]).exists()
    return [_PICKLED_STATE if is_pickled else MODEL_FILES[attachment.source], CALLS_FILE]


def is_screened(attachment: Attachment) -> bool:
    """Whether what it says of itself can be trusted: it is here, and was built from what is allowed."""
    if not (attachment.graph and is_here(attachment)):
        return not attachment.graph
    with naming(path := Path(attachment.folder, CALLS_FILE)):
        return "format" in read_arrays(path)


def is_public(attachment: Attachment) -> bool:
    return not attachment.private and is_screened(attachment)


def _write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    write_bytes(path, packed.getvalue())


def _folder_for(finding: Finding) -> Path:
    assert finding.attachment is not None
    return Path(finding.attachment.folder)


def save_numbers(finding: Finding, case: OwnCase) -> None:
    _write_arrays(_folder_for(finding) / NUMBERS_FILE, case.numbers)


def save_graph(finding: Finding, sample: Sample, truth: Truth) -> None:
    folder, noise = _folder_for(finding), truth.noise(NOISE_RUNS)
    arrays: dict[str, Any] = {"format": _FORMAT, "relative": truth.relative, "doubt": truth.doubt}
    for call, inputs in enumerate(sample.calls):
        arrays |= {f"inputs/{call}/{name}": array for name, array in inputs.items()}
        for kind, outputs in (("expected", truth.results[call]), ("noise", noise[call])):
            arrays |= {f"{kind}/{call}/{name}": one for name, one in zip(truth.names, outputs, strict=True)}
    _write_arrays(folder / CALLS_FILE, arrays | {f"carry/{name}": one for name, one in sample.carry.items()})
    write_bytes(folder / MODEL_FILES[sample.source], Path(sample.path).read_bytes())
    if sample.source == PYTORCH:
        recipe = {name: getattr(sample, name) for name in ("function", "part", "arguments")}
        write_json(_recipe(folder, private_root()), recipe)


def _recipe(folder: Path, root: Path) -> Path:
    """It names code to run, so it is never read from a folder that may have come from elsewhere."""
    return root / "parts" / f"{hashlib.sha256((folder / CALLS_FILE).read_bytes()).hexdigest()}.json"


def is_here(attachment: Attachment) -> bool:
    return bool(attachment.folder) and all(
        Path(attachment.folder, name).is_file() for name in files_of(attachment)
    )


def _folder(attachment: Attachment) -> Path:
    if not is_here(attachment):
        raise InvalidInput(
            "it needs a piece of the model that it was found in, and that is not here. "
            f"Replay it where `difftest shrink` ran, or export it there with {NUMBERS_FLAG}"
        )
    return Path(attachment.folder)


def own_case(finding: Finding, attachment: Attachment) -> OwnCase:
    with naming(path := _folder(attachment) / NUMBERS_FILE):
        return holding(finding.case, read_arrays(path))


def read_graph(finding: Finding, attachment: Attachment) -> tuple[Sample, Truth]:
    folder, recipe = _folder(attachment), {}
    model = folder / files_of(attachment)[0]
    if attachment.source == KERAS:
        with naming(model):
            check_keras(model)
    elif attachment.source == PYTORCH:
        paths = (_recipe(folder, root) for root in (private_root(), cache_dir()))  # the latter in format 1
        if not (path := next(filter(Path.exists, paths), None)):
            raise InvalidInput("it needs its author's own module. Run `difftest shrink` on that model again")
        recipe = parse_json(read_text(path))
    with naming(folder / CALLS_FILE):
        arrays = read_arrays(folder / CALLS_FILE)
        if "relative" not in arrays or not arrays.keys() & {"format", "noise"}:
            raise InvalidInput("This is not as difftest writes it. Export it again")
        check_format({"format": int(arrays.get("format", 1))}, _FORMAT, "A piece")

    def under(prefix: str) -> Arrays:
        return {name.removeprefix(prefix): one for name, one in arrays.items() if name.startswith(prefix)}

    calls = range(len({name.partition("/")[0] for name in under("expected/")}))
    names, relative = tuple(under("expected/0/")), float(arrays["relative"])
    inputs = tuple(under(f"inputs/{call}/") for call in calls)
    carry = {name: str(output) for name, output in under("carry/").items()}
    sample = Sample(attachment.source, str(model.absolute()), names, inputs, carry, finding.case, **recipe)
    results, noise = (
        [list(under(f"{kind}/{call}/").values()) for call in calls] for kind in ("expected", "noise")
    )
    if "format" not in arrays:
        noise = noise_by_number(arrays["noise"], results, relative)
    return sample, Truth(names, results, relative, lambda runs: noise, str(arrays.get("doubt", "")))


class AttachmentVerdict(NamedTuple):
    whole: Verdict  # only for a report to which the user attaches the piece
    public: Verdict


def attachment_verdict(finding: Finding, attachment: Attachment, runner: Runner) -> AttachmentVerdict:
    """From a new process."""
    sample = None
    if not attachment.graph:
        verdict = runner.fresh_verdict([own_case(finding, attachment)])
    elif runner.declaration.source != attachment.source:
        raise InvalidInput(f"it needs a backend whose source is {attachment.source}")
    else:
        sample, truth = read_graph(finding, attachment)
        if (outcome := runner.outcome_of(sample, fresh=True)).mistake:
            untold = f"{runner.name} cannot be given the piece of {finding.id}. `difftest compare` says why."
            raise BackendError(outcome.mistake if is_public(attachment) else untold)
        verdict = judge_whole(truth, outcome)
    return AttachmentVerdict(verdict, verdict if is_public(attachment) else withheld(verdict, sample))
