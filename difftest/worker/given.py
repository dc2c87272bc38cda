"""Give an adapter a user's own model, or answer a question about that model."""

from __future__ import annotations

import functools
import importlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from difftest.backends.adapter import Backend, Model
from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.case.sources import KERAS, ONNX, PYTORCH, SOURCES
from difftest.errors import BackendError, InvalidInput, Unsupported, suggest
from difftest.modelfiles.sample import TFLITE, Sample
from difftest.worker.causes import explain
from difftest.worker.execute import Calls, convert_and_call
from difftest.worker.loader import import_file
from difftest.worker.outcome import Outcome


class _Standing(Case):
    """The case of the model's first layer, with the names of the whole model's inputs and outputs."""

    __slots__ = ("input_names", "output_names")


class _Given(Model):
    def __init__(self, sample: Sample, backend: Backend) -> None:
        case = _Standing(**vars(sample.case))
        object.__setattr__(case, "input_names", tuple(sample.calls[0]))
        object.__setattr__(case, "output_names", tuple(sample.outputs))
        super().__init__(case, backend.declaration.space.option_defaults, sample.source)
        self.example_inputs = {name: array.copy() for name, array in sample.calls[0].items()}
        with _blaming(sample):
            form = {PYTORCH: "module", ONNX: "onnx", KERAS: "keras", TFLITE: "tflite"}[sample.source]
            setattr(self, form, _onnx(sample) if sample.source == ONNX else _asked(sample, "built"))
            if sample.source == KERAS and self.options.get("unroll"):
                importlib.import_module("difftest.modelfiles.keras_network").unroll(self.keras)

    @property
    def weights(self) -> Arrays:
        raise Unsupported("its adapter builds the layer from model.weights")

    @property
    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        return {}  # a module is converted at the shapes of its example, and a file says for itself

    def _case_for(self, source: str) -> Case:
        raise Unsupported(f"its adapter asks for a model in {SOURCES[source].title}")


def execute_sample(
    backend: Backend, sample: Sample, on_call: Callable[[int], None], on_stage: Callable[[str, bool], None]
) -> Outcome:
    def inputs(results: Sequence[Sequence[Array]]) -> Arrays | None:
        if len(results) == len(sample.calls):
            return None
        jitter, own = sample.jitter, dict(sample.calls[len(results)])
        own = {name: jitter.of(array) for name, array in own.items()} if jitter else own
        for name, output in sample.carry.items() if results else ():
            state = dict(zip(sample.outputs, results[-1], strict=False)).get(output)
            if state is None or state.shape != own[name].shape:
                return None  # the call before is wrong already
            own[name] = (jitter.of_state(state, sample.case.steps) if jitter else state).astype(
                own[name].dtype
            )
        return own

    model = _Given(sample, backend)
    return convert_and_call(backend, model, Calls(inputs, lambda: sample.outputs), on_call, on_stage=on_stage)


def answer(sample: Sample, question: Sequence[str]) -> Any:
    with _blaming(sample):
        return _asked(sample, *question)


def _onnx(sample: Sample) -> Any:
    from difftest.modelfiles.onnx_file import read_onnx
    from difftest.modelfiles.onnx_jitter import jittered

    model = read_onnx(Path(sample.path))
    return jittered(model, sample.jitter) if sample.jitter else model


def _asked(sample: Sample, name: str, *arguments: str) -> Any:
    """The three modules have functions of the same names."""
    if module := {KERAS: "keras_network", TFLITE: "tflite_file"}.get(sample.source):
        return getattr(importlib.import_module(f"difftest.modelfiles.{module}"), name)(sample, *arguments)
    ask = getattr(importlib.import_module("difftest.modelfiles.torch_module"), name)
    return ask(sample, *arguments, _function(sample.function))


@functools.cache
def _function(spec: str) -> Any:
    file, _, name = spec.rpartition(":")
    functions = {key: value for key, value in vars(import_file(Path(file))).items() if callable(value)}
    if name not in functions:
        raise InvalidInput(f"It has no function {name!r}. {suggest(name, functions)}")
    return functions[name]


@contextmanager
def _blaming(sample: Sample) -> Iterator[None]:
    """No converter has had a part in it yet."""
    try:
        yield
    except (InvalidInput, BackendError) as error:
        raise BackendError(str(error)) from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [one for one in frames if sample.function.startswith(f"{one.filename}:")]
        place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        cause = explain(error, "convert")
        raise BackendError(f"It raises {cause.exception}{place}: {cause.key_line}") from error
