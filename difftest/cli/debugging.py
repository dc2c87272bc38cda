"""What `check --keep` and `check --pdb` add to judging a case."""

from __future__ import annotations

import os
import pdb
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from difftest.backends.adapter import Backend, Declaration, Model
from difftest.backends.stages import KEEPER
from difftest.case import Case
from difftest.case.calls import EXAMPLE
from difftest.case.sources import PYTORCH
from difftest.case.space import expressible
from difftest.errors import InvalidInput
from difftest.files import write_json, write_text
from difftest.judging.assertion import judge_here
from difftest.judging.verdict import Verdict
from difftest.judging.wording import account, symptom
from difftest.network import data
from difftest.network.pytorch import module_source
from difftest.network.reference import Reference
from difftest.network.terms import arrays_of, feeds, output_ports
from difftest.runtime.target import Target, worker_variables
from difftest.worker.keeping import keeper
from difftest.worker.loader import load_backend


def made_folder(folder: Path) -> Path:
    write_text(folder / "log.txt", "")
    return folder.resolve()


def keep_tensors(folder: Path, case: Case, verdict: Verdict, source: str) -> None:
    """The inputs are those of the call that failed, or else of the first."""
    weights, inputs = data.weights(case), data.inputs(case, verdict.calls[-1])
    write_json(folder / "case.json", case.to_dict())
    if source == PYTORCH and expressible(PYTORCH).admits(case):
        write_text(folder / "module.py", f"import torch\n\n\n{module_source(case)}")
    write_text(folder / "log.txt", verdict.log)
    actual = (
        verdict.actual if verdict.kind == "shape" else arrays_of(output_ports(source, case, verdict.actual))
    )
    for name, arrays in {
        "weights": weights,
        "example_inputs": feeds(source, case, EXAMPLE),
        "inputs": feeds(source, case, verdict.calls[-1]),
        "expected": arrays_of(output_ports(source, case, Reference(case, weights)(inputs))),
        "actual": actual,
    }.items():
        (folder / f"{name}.npz").unlink(missing_ok=True)
        if arrays:
            np.savez(folder / f"{name}.npz", **arrays)  # type: ignore[arg-type]


def in_this_process(target: Target, case: Case, require: Sequence[str]) -> tuple[Declaration, Verdict]:
    """Judge `case` where `breakpoint()` works, and stop in pdb if it fails. No limit applies."""
    environment = target.environment
    if environment.name:
        raise InvalidInput(
            f"--pdb runs in this Python, and {target.spec} needs the environment {environment.name}. "
            f"Export the finding, and run: {environment.python} -m pdb repro.py"
        )
    os.environ.update(worker_variables(environment))
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    sys.path[:0] = [*environment.overlays, *target.paths, *([os.getcwd()] if ":" in target.spec else [])]
    backend = load_backend(target.spec)
    errors: list[BaseException] = []
    if target.keep:
        KEEPER.set(keeper(Path(target.keep)))
    verdict = judge_here(backend, case, errors, require)
    if verdict.failed:
        print(symptom(verdict), *account(case, verdict), sep="\n  ")
        try:
            if errors:
                raise errors[0]
            _raise_at_the_comparison(backend, case, verdict)
        except BaseException as error:
            pdb.post_mortem(error.__traceback__)
    return backend.declaration, verdict


def _raise_at_the_comparison(backend: Backend, case: Case, verdict: Verdict) -> None:
    source = backend.declaration.source
    model = Model(case, backend.declaration.space.option_defaults, source)
    inputs, actual = feeds(source, case, verdict.calls[-1]), verdict.actual  # noqa: F841
    expected = Reference(case, model.weights)(data.inputs(case, verdict.calls[-1]))
    print("In scope: case, model, inputs, expected, actual. To step in: debug backend(model)(**inputs)")
    raise AssertionError(expected, actual)
