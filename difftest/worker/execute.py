"""Convert one case and call the result, in this process."""

from __future__ import annotations

import inspect
import time
import traceback
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from difftest.backends import adapter
from difftest.backends.adapter import Backend, Model, Run
from difftest.backends.catalogue import remedy_for_module
from difftest.backends.stages import LISTENER
from difftest.case import Case
from difftest.case.calls import is_reset_before
from difftest.case.hashed import Array, Arrays
from difftest.errors import BackendError, Unsupported, suggest
from difftest.network.terms import feeds, positions, streamed_feeds
from difftest.worker.causes import explain, raised_by_difftest
from difftest.worker.exports import first_export, flaw_of
from difftest.worker.key_line import without_dumps
from difftest.worker.outcome import OVERWRITTEN, Fault, Outcome


class Calls(NamedTuple):
    inputs: Callable[[Sequence[Sequence[Array]]], Arrays | None]  # of the next, given the results so far
    output_names: Callable[[], Iterable[str]]
    resets: Container[int] = ()  # the calls before which the converted model's states are reset


def execute(
    backend: Backend,
    case: Case,
    calls: Sequence[str],
    on_call: Callable[[int], None] = lambda number: None,
    on_error: Callable[[BaseException], None] = lambda error: None,
    on_stage: Callable[[str, bool], None] | None = None,
) -> Outcome:
    """Call the converted model once per set of inputs in `calls`. A mistake in the adapter raises."""
    source = backend.declaration.source

    def inputs(results: Sequence[Sequence[Array]]) -> Arrays | None:
        if len(results) == len(calls):
            return None
        if results and case.later_calls == "streamed":  # None if the call before is wrong already
            return streamed_feeds(source, case, calls[len(results)], results[-1])
        return feeds(source, case, calls[len(results)])

    model = Model(case, backend.declaration.space.option_defaults, source)
    resets = [number for number, which in enumerate(calls) if is_reset_before(case, which)]
    own = Calls(inputs, lambda: (port.name for port in positions(source, case)), resets)
    with first_export(source) as exported:
        outcome = convert_and_call(backend, model, own, on_call, on_error, on_stage)
    # Last, so that a runtime's own error on such a graph is what a finding shows.
    if outcome.results and not outcome.fault:
        for name, graph in exported.items():
            if flaw := flaw_of(graph):
                (on_stage or outcome.note_stage)(name, False)
                outcome.fault = flaw
    return outcome


def convert_and_call(
    backend: Backend,
    model: Model,
    calls: Calls,
    on_call: Callable[[int], None],
    on_error: Callable[[BaseException], None] = lambda error: None,
    on_stage: Callable[[str, bool], None] | None = None,
) -> Outcome:
    outcome, stage = Outcome(), "convert"
    started, listening = time.perf_counter(), LISTENER.set(on_stage or outcome.note_stage)
    try:
        if reason := backend.declaration.reason_to_decline(model.case):
            raise Unsupported(reason)
        run = backend.convert(model)
        if not callable(run):
            raise _mistake(backend, f"returned {_a(run)}. Return a function that runs the converted model.")
        stage = "run"
        _make_calls(backend, run, calls, outcome, on_call)
    except Unsupported as refusal:
        outcome.declined = without_dumps(str(refusal)) or "declined by the adapter"
    except BackendError:
        raise
    except (Exception, SystemExit) as error:
        if what := _adapters_fault(backend, model.case, error):
            raise _mistake(backend, what, error) from error
        outcome.fault = explain(error, stage)
        outcome.calls_made = len(outcome.results) + 1
        outcome.log = "" if outcome.fault.program else "".join(traceback.format_exception(error))
        on_error(error)
    finally:
        LISTENER.reset(listening)
    outcome.seconds = time.perf_counter() - started
    return outcome


def _make_calls(
    backend: Backend, run: Run, calls: Calls, outcome: Outcome, on_call: Callable[[int], None]
) -> None:
    while (inputs := calls.inputs(outcome.results)) is not None:
        on_call(len(outcome.results))
        outcome.unended.clear()
        if len(outcome.results) in calls.resets:
            _reset(backend, run)
        copies = {name: array.copy() for name, array in inputs.items()}
        began = time.perf_counter()
        outcome.results.append(_arrays(backend, calls, _call(backend, run, copies)))
        outcome.seconds_by_call.append(time.perf_counter() - began)
        changed = [name for name, array in inputs.items() if array.tobytes() != copies[name].tobytes()]
        if changed and not outcome.fault:
            outcome.fault = Fault("overwrite", "run", f"{OVERWRITTEN} {', '.join(changed)}.")
            outcome.calls_made = len(outcome.results)


def _reset(backend: Backend, run: Run) -> None:
    if not callable(reset := getattr(run, "reset", None)):
        raise _mistake(
            backend,
            "asks for stateful_with = reset, but its function has no reset(). "
            "Set `run.reset` to a function that resets the states, or leave that value out of `supports`.",
        )
    reset()


def _a(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _code(backend: Backend) -> CodeType | None:
    return getattr(inspect.unwrap(backend.convert), "__code__", None)


def _own_lines(backend: Backend, error: BaseException) -> list[int | None]:
    """For each frame that `error` passed, its line if it lies in the adapter's file."""
    code, frames = _code(backend), traceback.extract_tb(error.__traceback__)
    return [frame.lineno if code and frame.filename == code.co_filename else None for frame in frames]


def place_of(backend: Backend, error: BaseException | None = None) -> str:
    """The file and line to put before a message: where the adapter met `error`, or else where it begins."""
    if (code := _code(backend)) is None:
        return ""
    *_, line = filter(None, [code.co_firstlineno, *(_own_lines(backend, error) if error else ())])
    return f"{code.co_filename}:{line}: "


def _mistake(backend: Backend, what: str, error: BaseException | None = None) -> BackendError:
    return BackendError(f"{place_of(backend, error)}the adapter of {backend.name} {what}")


def _adapters_fault(backend: Backend, case: Case, error: BaseException) -> str | None:
    """What is wrong, if `error` cannot be the converter's doing."""
    if isinstance(error, ModuleNotFoundError):
        return f"cannot import {error.name!r}. {remedy_for_module(error.name)}"
    if isinstance(error, ImportError) and _own_lines(backend, error)[-1]:
        return f"has an import that fails: {error}. Correct it, or install a release that has it."
    if isinstance(error, AttributeError) and isinstance(error.obj, (Model, Case)):
        names = [name for name in dir(error.obj) if not name.startswith("_")]
        return f"asks a {type(error.obj).__name__} for {error.name!r}. {suggest(error.name, names)}"
    if isinstance(error, AttributeError) and _is_missing_api(backend, error):
        return f"uses what this release lacks: {error}. Correct it, or install a release that has it."
    if isinstance(error, TypeError) and _entered_no_frame(error):
        return f"cannot be called with a model ({error}). Give it exactly one parameter."
    if raised_by_difftest(error):
        return f"could not be given {case}: {type(error).__name__}: {error}"
    return None


def _is_missing_api(backend: Backend, error: AttributeError) -> bool:
    """A user's adapter may hold their converter too, so there only what a module lacks counts."""
    *_, last = (
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.name.endswith(("__getattr__", "_getattr", "__getattribute__"))
    )
    if Path(last.filename).parent == Path(adapter.__file__).parent:
        return error.obj is not None  # None is what a converter gave in place of a result
    code = _code(backend)
    return isinstance(error.obj, ModuleType) and bool(code and last.filename == code.co_filename)


def _entered_no_frame(error: TypeError) -> bool:
    """Then the call itself did not fit."""
    return error.__traceback__ is not None and error.__traceback__.tb_next is None


def _call(backend: Backend, run: Run, inputs: Arrays) -> Any:
    try:
        return run(**inputs)
    except TypeError as error:
        if not _entered_no_frame(error):
            raise
        raise _mistake(
            backend,
            f"returned a function that does not take the keywords {', '.join(inputs)} ({error}). "
            "Accept **inputs, or narrow `supports`.",
        ) from None


def _arrays(backend: Backend, calls: Calls, result: Any) -> list[Array]:
    outputs = result if isinstance(result, (tuple, list)) else [result]
    arrays = []
    for output in outputs:
        array = _to_numpy(output)
        if (
            array is not None and array.dtype.name == "bfloat16"
        ):  # of ml_dtypes, which the coordinator may lack
            array = array.astype(np.float32)
        if array is None or array.dtype.kind not in "fiubc":
            raise _mistake(
                backend,
                f"gave {_a(output)} where a numeric array belongs. "
                f"Return a flat tuple of arrays: ({', '.join(calls.output_names())}).",
            )
        arrays.append(np.array(array))  # a copy, since a runtime may reuse its buffer in the next call
    return arrays


def _to_numpy(output: Any) -> Array | None:
    if isinstance(output, (np.ndarray, np.generic)):
        return np.asarray(output)
    if hasattr(output, "detach") and hasattr(output, "cpu"):
        output = output.detach().cpu()
        output = output.float() if str(output.dtype) == "torch.bfloat16" else output  # NumPy lacks the type
    if hasattr(output, "numpy"):
        return np.asarray(output.numpy())
    if hasattr(output, "__dlpack__"):
        return np.from_dlpack(output)
    return np.asarray(output) if hasattr(output, "__array__") else None
