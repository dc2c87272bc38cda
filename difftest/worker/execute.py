"""Convert one case and call the result, in this process."""

from __future__ import annotations

import inspect
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from difftest import data
from difftest.adapter import Backend, Model, Run
from difftest.case import Case
from difftest.errors import BackendError, Unsupported
from difftest.worker.causes import explain, raised_by_difftest
from difftest.worker.outcome import Outcome


def execute(
    backend: Backend,
    case: Case,
    calls: Sequence[str],
    on_call: Callable[[int], None] = lambda number: None,
    on_error: Callable[[BaseException], None] = lambda error: None,
) -> Outcome:
    """Call the converted model once per set of inputs in `calls`. A mistake in the adapter raises."""
    outcome, stage = Outcome(), "convert"
    started = time.perf_counter()
    try:
        run = backend(Model(case, backend.declaration.space.option_defaults))
        if not callable(run):
            raise _mistake(backend, f"returned {_a(run)}. Return a function that runs the converted model.")
        stage = "run"
        for number, which in enumerate(calls):
            on_call(number)
            outcome.results.append(_arrays(backend, case, _call(backend, run, data.inputs(case, which))))
    except Unsupported as refusal:
        outcome.declined = str(refusal) or "declined by the adapter"
    except BackendError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError):
            raise _mistake(
                backend, f"cannot import {error.name!r}. Install it in its environment."
            ) from error
        if raised_by_difftest(error):
            raise _mistake(backend, f"could not be given {case}: {type(error).__name__}: {error}") from error
        outcome.fault = explain(error, stage)
        outcome.calls_made = len(outcome.results) + 1
        outcome.log = "".join(traceback.format_exception(error))
        on_error(error)
    outcome.seconds = time.perf_counter() - started
    return outcome


def _a(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _mistake(backend: Backend, what: str) -> BackendError:
    code = getattr(inspect.unwrap(backend.convert), "__code__", None)
    place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
    return BackendError(f"{place}the adapter of {backend.name} {what}")


def _call(backend: Backend, run: Run, inputs: data.Arrays) -> Any:
    try:
        return run(**inputs)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        # No frame was entered, so the call itself did not fit.
        raise _mistake(
            backend,
            f"returned a function that does not take the keywords {', '.join(inputs)} ({error}). "
            "Accept **inputs, or narrow `supports`.",
        ) from None


def _arrays(backend: Backend, case: Case, result: Any) -> list[data.Array]:
    outputs = result if isinstance(result, (tuple, list)) else [result]
    arrays = []
    for output in outputs:
        array = _to_numpy(output)
        if array is None or array.dtype.kind not in "fiubc":
            raise _mistake(
                backend,
                f"gave {_a(output)} where a numeric array belongs. "
                f"Return a flat tuple of arrays: ({', '.join(case.output_names)}).",
            )
        arrays.append(np.array(array))  # a copy, since a runtime may reuse its buffer in the next call
    return arrays


def _to_numpy(output: Any) -> data.Array | None:
    if isinstance(output, (np.ndarray, np.generic)):
        return np.asarray(output)
    if hasattr(output, "detach") and hasattr(output, "cpu"):
        output = output.detach().cpu()
    if hasattr(output, "numpy"):
        return np.asarray(output.numpy())
    if hasattr(output, "__dlpack__"):
        return np.from_dlpack(output)
    return np.asarray(output) if hasattr(output, "__array__") else None
