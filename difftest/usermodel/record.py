"""`Record`: a model's calls, trusted outputs and tolerances in one `.npz` file."""

from __future__ import annotations

import dataclasses
import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from difftest.case.hashed import Array, Arrays
from difftest.errors import InvalidInput
from difftest.files import check_format, naming, parse_json, write_new
from difftest.judging.whole import NOISE_MARGIN, RELATIVE_TOLERANCE, Results, Truth
from difftest.modelfiles.arrays import read_arrays
from difftest.modelfiles.sample import MAX_MODEL_BYTES, Reach, Sample, Storage, read_port
from difftest.usermodel.comparison import unfit_as_truth
from difftest.usermodel.original import Original
from difftest.usermodel.workloads import Workload

_FORMAT = 1
_DESCRIPTION = "difftest_record"
_LARGEST = np.finfo(np.float32).max
_KINDS = ("expected", "tolerance", "int8_error")  # of each output


def digest_of(model: Original) -> str:
    """Of what an archive holds, since the archive itself has the time at which it was written."""
    path = Path(model.whole.path)
    if path.suffix not in (".keras", ".npz"):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    with zipfile.ZipFile(path) as archive:
        return hashlib.sha256(b"".join(map(archive.read, sorted(archive.namelist())))).hexdigest()


def write_record(
    path: Path,
    original: Original,
    workloads: Sequence[Workload],
    digests: Sequence[str],
    has_real_inputs: bool,
) -> Sequence[Workload]:
    """Returns the workloads that it holds. `digests` are those of the files that agree with it."""
    original.progress.begin("recording")
    if problem := unfit_as_truth(original, workloads):
        raise InvalidInput(f"Nothing was recorded, since {problem}.")
    if _keeps_a_state(original, workloads[0].sample):  # its outputs then hold for one order of calls alone
        workloads = workloads[:1]
    description = {
        "format": _FORMAT,
        "trusted": original.trusted.name,
        "versions": original.trusted.runner.versions,
        "source": original.whole.source,
        "precision": original.storage.precision,
        "digests": digests,
        "has_real_inputs": has_real_inputs,
        "inputs": original.inputs,
        "outputs": original.whole.outputs,
        "carry": workloads[0].sample.carry,
        "workloads": [{"calls": len(one.sample.calls), **one.reach._asdict()} for one in workloads],
    }
    arrays: dict[str, Any] = {_DESCRIPTION: np.frombuffer(json.dumps(description).encode(), np.uint8)}
    for number, workload in enumerate(workloads):
        arrays |= {f"{number}/{key}": array for key, array in _arrays_of(original, workload.sample)}
    if sum(array.nbytes for array in arrays.values()) > MAX_MODEL_BYTES:
        raise InvalidInput(
            f"The record would be over the limit of {MAX_MODEL_BYTES // 2**30} GB. Give fewer inputs."
        )
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    write_new(path, packed.getvalue())
    return workloads


def _arrays_of(original: Original, sample: Sample) -> Iterator[tuple[str, Array]]:
    truth, int8 = original.trusted.truth(sample, RELATIVE_TOLERANCE), original.trusted.int8_reach(sample)
    for call, inputs in enumerate(sample.calls):
        yield from ((f"{call}/inputs/{name}", array) for name, array in inputs.items())
        for place, name in enumerate(sample.outputs):
            # Where rounding can make a number infinite, its bound is the largest that the file holds.
            bounds = (
                np.fmin(one, _LARGEST).astype(np.float32)
                for one in (truth.tolerance(call, place), int8[call][place])
            )
            for kind, array in zip(_KINDS, (truth.results[call][place], *bounds), strict=True):
                yield f"{call}/{kind}/{name}", array


def _keeps_a_state(original: Original, sample: Sample) -> bool:
    first, second = original.trusted.results(
        dataclasses.replace(sample, calls=sample.calls[:1] * 2, carry={})
    )
    return not all(map(np.array_equal, first, second))


class Record:
    def __init__(self, path: Path) -> None:
        self._outputs: dict[int, dict[str, list[Array]]] = {}  # by the identity of the call
        with naming(path):
            arrays = read_arrays(path, remedy="Take it from version control, or write it again with --record")
            if _DESCRIPTION not in arrays:
                raise InvalidInput(
                    "This is no record. Write one with --record, or pass inputs with --inputs."
                )
            try:
                self._read(
                    check_format(parse_json(arrays[_DESCRIPTION].tobytes()), _FORMAT, "A record"), arrays
                )
            except InvalidInput:
                raise
            except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
                raise InvalidInput(
                    f"This record is damaged ({error!r}). Write it again with --record."
                ) from None

    def _read(self, description: Any, arrays: Arrays) -> None:
        self.name, self.versions = str(description["trusted"]), dict(description["versions"])
        self.digests, self.has_real_inputs = (
            list(description["digests"]),
            bool(description["has_real_inputs"]),
        )
        self.source, self.storage = str(description["source"]), Storage(description["precision"])
        self.inputs = list(map(read_port, description["inputs"]))
        whole = Sample(self.source, "", tuple(description["outputs"]), carry=dict(description["carry"]))
        self.workloads = []
        for number, own in enumerate(description["workloads"]):
            calls = tuple(
                self._call(arrays, f"{number}/{call}", whole.outputs) for call in range(own.pop("calls"))
            )
            self.workloads.append(Workload(dataclasses.replace(whole, calls=calls), Reach(**own)))
        if not (self.workloads and whole.outputs and all(one.sample.calls for one in self.workloads)):
            raise ValueError("it has no calls")

    def _call(self, arrays: Arrays, prefix: str, outputs: Sequence[str]) -> Arrays:
        call = {one.name: arrays[f"{prefix}/inputs/{one.name}"] for one in self.inputs}
        own = self._outputs[id(call)] = {
            kind: [arrays[f"{prefix}/{kind}/{name}"] for name in outputs] for kind in _KINDS
        }
        for expected, *bounds in zip(*own.values(), strict=True):
            if not all(one.shape == expected.shape and ((one >= 0) & (one < np.inf)).all() for one in bounds):
                raise ValueError(f"the tolerances of call {prefix} do not fit its outputs")
        return call

    def _of(self, kind: str, sample: Sample) -> Results:
        return [self._outputs[id(call)][kind] for call in sample.calls]

    def truth(self, sample: Sample, relative: float, doubt: str = "") -> Truth:
        """A backend that declares a lower precision gets that much more."""
        share = relative / RELATIVE_TOLERANCE / NOISE_MARGIN
        noise = [[share * one.astype(np.float64) for one in own] for own in self._of("tolerance", sample)]
        return Truth(sample.outputs, self._of("expected", sample), relative, lambda runs: noise, doubt)

    def int8_reach(self, sample: Sample) -> Results:
        return self._of("int8_error", sample)
