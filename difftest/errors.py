"""The errors that users see. Each message names its remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CHOICES = 35


class DifftestError(Exception):
    """Something asked for could not be done. Never a finding."""


class InvalidInput(DifftestError, ValueError):
    """A case, condition, file or setting is not valid."""


class BackendError(DifftestError):
    """A backend cannot start, or its adapter breaks the contract."""


class Unsupported(Exception):
    """Raised by an adapter to decline one case, with the reason."""


def suggest(word: object, known: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the likely spelling, or else the choices."""
    choices = list(known)
    close = get_close_matches(str(word).lower(), choices, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    more = f" and {len(choices) - _MOST_CHOICES} more" if len(choices) > _MOST_CHOICES else ""
    return (
        f"Choose from: {', '.join(choices[:_MOST_CHOICES])}{more}."
        if choices
        else "There are none to choose from."
    )
