"""Findings and verdicts to and from JSON, by their type annotations."""

import json
from typing import Any, TypeVar

import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from difftest.case import Case, changed_fields
from difftest.case.conditions import Condition
from difftest.case.space import stored_condition
from difftest.errors import InvalidInput
from difftest.judging.verdict import Verdict

T = TypeVar("T")


def _exactly(value: Any, kind: type) -> Any:
    """cattrs would make a text or a boolean of anything."""
    if not isinstance(value, (int, float) if kind is float else kind):
        raise TypeError
    return value


_CONVERTER = cattrs.Converter(unstruct_collection_overrides={frozenset: sorted})
for _kind in (str, bool, int, float):
    _CONVERTER.register_structure_hook(_kind, _exactly)
_CONVERTER.register_structure_hook(Case, lambda fields, _: Case.from_dict(fields))
_CONVERTER.register_unstructure_hook(Case, changed_fields)
_CONVERTER.register_structure_hook_func(
    lambda kind: kind is Condition, lambda parts, _: stored_condition(parts)
)

_UNSTORED: dict[str, Any] = dict.fromkeys(("seconds", "log", "history", "actual"), override(omit=True))
_verdict_fields = make_dict_unstructure_fn(Verdict, _CONVERTER, **_UNSTORED)
_CONVERTER.register_unstructure_hook(Verdict, lambda one: {**_verdict_fields(one), "outputs": one.outputs})
_CONVERTER.register_structure_hook(Verdict, make_dict_structure_fn(Verdict, _CONVERTER, **_UNSTORED))


def document_of(value: object) -> dict[str, Any]:
    return dict(json.loads(json.dumps(_CONVERTER.unstructure(value))))  # with lists in place of tuples


def read_document(document: Any, kind: type[T], remedy: str = "Export it again") -> T:
    try:
        return _CONVERTER.structure(document, kind)
    except cattrs.BaseValidationError as error:
        problem = cattrs.transform_error(error, format_exception=_in_words)[0]
        raise InvalidInput(f"This is not as difftest writes it: {problem}. {remedy}.") from None


def _in_words(error: BaseException, kind: type | None) -> str:
    if isinstance(error, InvalidInput):
        return str(error).rstrip(".")
    return "a key is missing" if isinstance(error, KeyError) else "a value has the wrong type"
