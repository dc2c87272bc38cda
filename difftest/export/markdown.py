"""Text from users and converters, made safe for Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from difftest.findings.facts import printable

_MARKUP = re.compile(r"[\\`*\[\]<&|~#@$]|(?<!\w)_+|_+(?!\w)")


def escaped(text: str) -> str:
    """Text that Markdown shows as it is, on one line. An underscore inside a word needs nothing."""
    return _MARKUP.sub(_escape, " ".join(printable(text).split()))


def prose(text: str) -> str:
    """`escaped`, but what stands between backticks stays code."""
    pieces = re.split(r"(`[^`]+`)", " ".join(printable(text).split()))
    return "".join(piece if index % 2 else _MARKUP.sub(_escape, piece) for index, piece in enumerate(pieces))


def _escape(markup: re.Match[str]) -> str:
    return "".join(f"\\{char}" for char in markup[0])


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def table(headings: tuple[str, ...], rows: Iterable[Sequence[str]]) -> str:
    return table_of_markup(headings, (map(escaped, row) for row in rows))


def table_of_markup(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Its cells are Markdown already."""
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *rows))
