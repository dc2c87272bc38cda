"""`--via`: the route from a real exporter into a backend that starts from ONNX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from difftest.backends.adapter import Backend, Declaration, Model, Run
from difftest.backends.refusals import Declines, read_refusals
from difftest.case.axes import AXES
from difftest.case.conditions import OPTION_PREFIX, Condition, one_of
from difftest.case.kinds import Choice
from difftest.case.sources import ONNX, SOURCES
from difftest.case.space import Space, expressible
from difftest.errors import BackendError

_OPSET = OPTION_PREFIX + "opset"
# An exporter decides these for itself. It transposes, for one, where our graph has layout=1.
_UP_TO_THE_EXPORTER = ("layout", "form", _OPSET)


class Exporter(NamedTuple):
    export: Callable[[Model], bytes]
    source: str
    supports: dict[str, Any]
    options: dict[str, Any]
    declines: Declines
    written_out: tuple[Condition, ...]  # in each of these cases it writes the cell in plain operators
    warm_up: Callable[[], object] | None = None


def routed(name: str, exporter: Exporter, target: Backend) -> Backend:
    """It takes the cases that the exporter takes, less those whose graphs `target` says it does not."""
    from difftest.backends.exported import run_exported

    own = target.declaration
    if own.source != ONNX:
        raise BackendError(
            f"--via {name} hands over an ONNX graph, and {own.name} starts from {SOURCES[own.source].title}. "
            'Name a backend whose source is "onnx", or leave out --via.'
        )
    options = {key: values for key, values in own.space.options.items() if key != "opset"} | exporter.options
    supports = {**exporter.supports, "precision": own.space.values("precision")}
    space = Space.supporting(supports, options, exporter.source).narrowed(_limits(own.space))
    if own.space.values("form") == ["fused"]:
        space = space.narrowed(condition.negated() for condition in exporter.written_out)
    kept = (
        one for one in own.refusals if not any(part.axis in ("layout", _OPSET) for part in one.conditions)
    )

    @functools.wraps(target.convert)
    def convert(model: Model) -> Run:
        return run_exported(
            target, model, exporter.export(model), **(own.space.option_defaults | model.options)
        )

    def warm_up() -> None:
        for step in filter(None, (target.warm_up, exporter.warm_up)):
            step()

    declaration = replace(
        own,
        name=f"{own.name}+{name}",
        space=replace(space, rules=(*space.rules, *own.space.rules)),
        source=exporter.source,
        refusals=(*read_refusals(exporter.declines, space), *kept),
        standalone=False,
    )
    return Backend(convert, declaration, warm_up, target.forkable, target.versions)


def on_any_graph(own: Declaration, source: str) -> Declaration:
    """That of a backend which is handed a graph that was exported from `source`, whatever it claims."""
    return replace(own, source=source, space=Space(options=own.space.options), refusals=())


def _limits(target: Space) -> Iterator[Condition]:
    """A backend says nothing of a value that only the exporter's source has, such as a mask."""
    for condition in target.conditions:
        if condition.axis in _UP_TO_THE_EXPORTER:
            continue
        if isinstance(axis := AXES.get(condition.axis), Choice):
            known = expressible(ONNX).values(axis.name)
            yield one_of(
                axis.name, [one for one in axis.values if condition.accepts(one) or one not in known]
            )
        else:
            yield condition
