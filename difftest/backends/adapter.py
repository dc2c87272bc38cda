"""What the author of a backend sees: the `backend` decorator and the `Model` that it is given."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

from difftest.backends.keras_network import build_keras
from difftest.backends.refusals import Declines, Refusal, read_refusals
from difftest.backends.specs import check_name
from difftest.backends.stages import KERAS_MODEL, ONNX_MODEL, stage
from difftest.case import Case
from difftest.case.axes import AXES
from difftest.case.calls import EXAMPLE
from difftest.case.conditions import one_of, phrase
from difftest.case.hashed import Arrays
from difftest.case.kinds import known_value, positive_number
from difftest.case.rules import read_rules
from difftest.case.sources import KERAS, ONNX, PYTORCH, SOURCES
from difftest.case.space import Space, expressible, stored_condition
from difftest.errors import BackendError, InvalidInput, suggest
from difftest.network import data
from difftest.network.description import Network
from difftest.network.keras_model import LAYERS_ONLY
from difftest.network.onnx_graph import OPSET, build_onnx
from difftest.network.pytorch import build_module
from difftest.network.terms import feeds, input_ports

Run = Callable[..., Any]
Convert = Callable[["Model"], Run]
Versions = Mapping[str, str] | Callable[[], Mapping[str, str]]

_PADDINGS = ("zeros", "unspecified")


class Model:
    """The network to convert, in whichever form the converter takes. Each form is built on first use."""

    def __init__(
        self, case: Case, option_defaults: Mapping[str, Any] | None = None, source: str = PYTORCH
    ) -> None:
        self.case = case
        self._source = source
        self.options: dict[str, Any] = {**(option_defaults or {}), **case.options}

    @functools.cached_property
    def weights(self) -> Arrays:
        """NumPy arrays under PyTorch's names."""
        return data.weights(self.case)

    @property
    def layers(self) -> list[dict[str, bool]]:
        """For each layer and direction, the ending of its weights' names, and whether it runs backward."""
        return [{scan.suffix: scan.backward for scan in layer} for layer in Network(self.case).layers]

    @functools.cached_property
    def module(self) -> Any:
        """An equivalent `torch.nn.Module`: frozen, in eval mode, returning a flat tuple."""
        return build_module(self._case_for(PYTORCH), data.weights(self.case))

    @functools.cached_property
    @stage(ONNX_MODEL)
    def onnx(self) -> Any:
        """An `onnx.ModelProto` with one recurrent node per layer. It follows an option named `opset`."""
        return build_onnx(self._case_for(ONNX), self.options.get("opset", OPSET))

    @functools.cached_property
    @stage(KERAS_MODEL)
    def keras(self) -> Any:
        """A functional `keras.Model`. It follows an option named `unroll`."""
        return build_keras(self._case_for(KERAS), bool(self.options.get("unroll")))

    @functools.cached_property
    def example_inputs(self) -> Arrays:
        """Inputs to trace with: other data than the run gets, and no padding."""
        return feeds(self._source, self.case, EXAMPLE)

    @functools.cached_property
    def example_args(self) -> tuple[Any, ...]:
        """`example_inputs` as tensors, in order."""
        import torch

        return tuple(torch.tensor(array) for array in self.example_inputs.values())

    @property
    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        """For each input with dynamic axes, their positions and names, as `torch.onnx.export` takes them."""
        ports = input_ports(self._source, self.case, data.inputs(self.case))
        return {port.name: axes for port in ports if (axes := port.dynamic_axes(self.case))}

    def _case_for(self, source: str) -> Case:
        if limits := expressible(source).violations(self.case):
            raise BackendError(
                f"A model in {SOURCES[source].title} can express only {phrase(limits)}. "
                "Leave the other values out of `supports` and --require, or declare another source=."
            )
        return self.case


@dataclass(frozen=True)
class Declaration:
    """What a backend says of itself. A worker sends it, since the coordinator never imports an adapter."""

    name: str
    space: Space
    padding: str = "zeros"
    tolerance: float | None = None
    standalone: bool = False
    source: str = PYTORCH
    refusals: tuple[Refusal, ...] = ()
    library_defaults: Mapping[str, Any] = field(default_factory=dict)

    def reason_to_decline(self, case: Case) -> str | None:
        met = (
            reason for conditions, reason in self.refusals if reason and self.space.meets(case, conditions)
        )
        return next(met, None)

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "space": self.space.to_dict()}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Declaration:
        return cls(
            **{
                **document,
                "space": Space.from_dict(document["space"]),
                "refusals": tuple(
                    Refusal(tuple(map(stored_condition, conditions)), reason)
                    for conditions, reason in document.get("refusals", ())
                ),
            }
        )


class Backend:
    """A decorated adapter. Calling it calls the adapter."""

    def __init__(
        self,
        convert: Convert,
        declaration: Declaration,
        warm_up: Callable[[], object] | None,
        forkable: bool,
        versions: Versions | None = None,
    ) -> None:
        functools.update_wrapper(self, convert, updated=())
        self.convert = convert
        self.declaration = declaration
        self.warm_up = warm_up
        self.forkable = forkable
        self.versions = versions or {}

    @property
    def name(self) -> str:
        return self.declaration.name

    def __call__(self, model: Model) -> Run:
        return self.convert(model)

    def __repr__(self) -> str:
        return f"<difftest backend {self.name!r}>"


def _check_expressible(space: Space, source: str) -> None:
    for limit in expressible(source).conditions:
        if beyond := [value for value in space.values(limit.axis) if not limit.accepts(value)]:
            raise InvalidInput(
                f"supports asks for {one_of(limit.axis, beyond)}, but {SOURCES[source].title} can express "
                f"only {limit}. Leave the others out."
            )


def _read_library_defaults(given: Mapping[str, Any], space: Space) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"library_defaults must be a dict such as {{'simplify': True}}, not {given!r}.")
    for name in given:
        if name not in space.options:
            raise InvalidInput(
                f"library_defaults names {name!r}, which is no option. {suggest(name, space.options)}"
            )
    return {name: known_value(name, value, space.options[name]) for name, value in given.items()}


@overload
def backend(convert: Convert, /) -> Backend: ...
@overload
def backend(
    *,
    name: str | None = ...,
    source: str = ...,
    supports: Mapping[str, Any] | None = ...,
    options: Mapping[str, Sequence[Any]] | None = ...,
    library_defaults: Mapping[str, Any] | None = ...,
    declines: Declines | None = ...,
    layers_only: bool = ...,
    padding: str = ...,
    tolerance: float | None = ...,
    warm_up: Callable[[], object] | None = ...,
    forkable: bool = ...,
    standalone: bool = ...,
    versions: Versions | None = ...,
) -> Callable[[Convert], Backend]: ...
def backend(
    convert: Convert | None = None,
    /,
    *,
    name: str | None = None,
    source: str = PYTORCH,
    supports: Mapping[str, Any] | None = None,
    options: Mapping[str, Sequence[Any]] | None = None,
    library_defaults: Mapping[str, Any] | None = None,
    declines: Declines | None = None,
    layers_only: bool = False,
    padding: str = "zeros",
    tolerance: float | None = None,
    warm_up: Callable[[], object] | None = None,
    forkable: bool = False,
    standalone: bool = False,
    versions: Versions | None = None,
) -> Backend | Callable[[Convert], Backend]:
    """Declare a function from a `Model` to a converted, callable model as a backend.

    name: how reports call it; the function's name by default.
    source: the format that the converter starts from: "pytorch", "onnx" or "keras".
    supports: allowed values per axis, as a list or range. An axis left out takes the source's standard ones.
    options: the backend's own switches and their values, default first.
    library_defaults: the options whose value differs when the library is called without them.
    declines: conditions that the converter refuses, each with the reason. Such cases are only probed.
    layers_only: a Keras converter gets no model with an operation outside a layer, such as `keras.ops.flip`.
    padding: "unspecified" if the converter promises nothing about padded positions of `y`.
    tolerance: the relative error allowed, for a converter that reduces precision on purpose.
    warm_up: slow one-time work, run in each worker outside the time limit of any case.
    forkable: a warm worker holds nothing that a fork breaks, such as a connection or a child process.
    standalone: exported scripts hold the adapter's own source, and need no difftest.
    versions: those of what the adapter does not import, by name; or a function that a worker calls for them.
    """
    if padding not in _PADDINGS:
        raise InvalidInput(f"padding cannot be {padding!r}. {suggest(padding, _PADDINGS)}")
    if tolerance is not None:
        tolerance = positive_number("tolerance", tolerance)
    if name is not None:
        check_name(name)
    source = known_value("source", source, tuple(SOURCES))
    space = Space.supporting({} if supports is None else supports, options, source)
    if source != PYTORCH:  # any other may work from `weights` alone
        _check_expressible(space, source)
    if layers_only:
        if source != KERAS:
            raise InvalidInput('layers_only is for a converter of Keras models. Add source="keras".')
        space = replace(space, rules=(*space.rules, *read_rules(AXES, LAYERS_ONLY)))
    refusals = read_refusals({} if declines is None else declines, space)
    theirs = _read_library_defaults({} if library_defaults is None else library_defaults, space)

    def decorate(function: Convert) -> Backend:
        if not callable(function):
            raise InvalidInput(f"Pass the name by keyword: @difftest.backend(name={function!r}).")
        own_name = getattr(function, "__name__", type(function).__name__).strip("<>")
        return Backend(
            function,
            Declaration(name or own_name, space, padding, tolerance, standalone, source, refusals, theirs),
            warm_up,
            forkable,
            versions,
        )

    return decorate if convert is None else decorate(convert)
