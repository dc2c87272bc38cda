"""Hold a value that was read from a file against its type annotations."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any, Union, get_args, get_origin, get_type_hints

from difftest.case import Case

_hints: Callable[[type], dict[str, Any]] = functools.cache(get_type_hints)


def misfit(record: Any) -> str | None:
    """The name of the first field of a dataclass or named tuple whose value has another type."""
    wrong = (name for name, hint in _hints(type(record)).items() if not _fits(getattr(record, name), hint))
    return next(wrong, None)


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if origin in (Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    classes: Any = origin or ((int, float) if hint is float else hint)
    if not isinstance(value, classes):
        return False
    if origin is None:
        is_record = dataclasses.is_dataclass(value) or isinstance(value, tuple)
        return hint is Case or not is_record or misfit(value) is None  # a case checks itself
    if isinstance(value, Mapping):
        return all(_fits(item, parts[1]) for item in value.values())
    if origin is tuple and ... not in parts:
        return len(value) == len(parts) and all(map(_fits, value, parts))
    return all(_fits(item, parts[0]) for item in value)
