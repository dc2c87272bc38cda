"""Hypothesis strategies for recurrent networks, imported as `difftest.strategies`."""

from __future__ import annotations

from typing import Any

from hypothesis.strategies import SearchStrategy

from difftest.backends.adapter import Backend
from difftest.case import Case
from difftest.case.kinds import known_value
from difftest.case.sources import PYTORCH, SOURCES
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.strategies.building import cases_in
from difftest.worker.loader import load_backend

__all__ = ["cases"]


def cases(
    backend: Backend | str | None = None, *, source: str | None = None, **axes: Any
) -> SearchStrategy[Case]:
    """Valid cases that shrink towards `Case()`.

    Each keyword is an axis with its allowed value, list or range, as in `supports`. With a backend, they
    narrow what it supports; without one, an axis left out takes the standard values of `source`.
    """
    if backend is None:
        source = known_value("source", source or PYTORCH, tuple(SOURCES))
        supported = Space.supporting(axes, axes.get("options"), source)
    elif source:
        raise InvalidInput("A backend declares its own source. Pass one of the two.")
    else:
        supported = load_backend(backend).declaration.space
    return cases_in(supported.narrowed(supported.read_supports(axes)))
