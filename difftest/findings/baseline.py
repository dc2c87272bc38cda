"""The baseline: a committed list of known bugs. It holds data only, and never names code to run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit

from difftest.errors import InvalidInput
from difftest.files import check_format, locked, naming, read_text, read_toml, write_text
from difftest.findings.entry import NOTES, Entry, read_entry, table_text

FORMAT = 1
_HEADER = f"""\
# Known bugs: difftest expects these failures, and still reports any other.
# `difftest baseline add` and `difftest baseline prune` keep this file, and keep your comments.
format = {FORMAT}"""
_HEADING = re.compile(r"(?m)^((?:[ \t]*#.*\n)*[ \t]*\[\[\s*bug\s*(?:\.\s*also\s*)?\]\].*\n)")
_LOOSE_END = re.compile(r"(?m)^[ \t]*\n(?:[ \t]*(?:#.*)?\n)*\Z")


def read_baseline(path: Path) -> tuple[Entry, ...]:
    """The entries of `path`; none if there is no such file."""
    if not path.exists():
        return ()
    with naming(path):
        document = check_format(read_toml(path), FORMAT, "A baseline")
        entries = document.get("bug", [])
        if stray := sorted(set(document) - {"format", "bug"}):
            raise InvalidInput(f"A baseline has no key {stray[0]!r}. Start each entry with [[bug]].")
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InvalidInput("Start each entry with the line [[bug]].")
        bugs, names = [], set()
        for number, table in enumerate(entries, start=1):
            with naming(f"entry {table.get('id', number)}"):
                bugs.append(bug := read_entry(table))
                for way in bug.ways:
                    if way.id in names:
                        raise InvalidInput(f"{way.id} appears twice. Keep one.")
                    names.add(way.id)
    return tuple(bugs)


@dataclass
class _Section:
    """One table as text, since a TOML parser takes the comment above a table as part of the one before."""

    way: str  # its id
    heading: str  # with the comments that touch it
    body: str
    loose: str = "\n"  # the blank lines and comments after it, which belong to no table

    def __str__(self) -> str:
        return self.heading + self.body + self.loose


def add_to_baseline(path: Path, bugs: Iterable[Entry]) -> None:
    """Append entries. One that is there takes their notes, and its ways become theirs."""
    with locked(path):
        start, entries = _sections_of(path)
        for bug in bugs:
            old = {section.way: section for section in entries.get(bug.id, ())}
            sections = [_rewritten(old.pop(fields["id"], None), bug.id, fields) for fields in bug.tables()]
            sections[-1].loose += _loose_comments(old.values())
            entries[bug.id] = sections
        _write(path, [start, *(section for sections in entries.values() for section in sections)])


def remove_from_baseline(path: Path, identifiers: Collection[str]) -> None:
    """An entry takes with it the comments inside it and those that touch its first line."""
    with locked(path):
        start, entries = _sections_of(path)
        left = (
            _loose_comments(sections) if name in identifiers else "".join(map(str, sections))
            for name, sections in entries.items()
        )
        _write(path, [start, *left])


def _sections_of(path: Path) -> tuple[str, dict[str, list[_Section]]]:
    """The text before the first entry, and each entry's sections."""
    ways = [(bug.id, way.id) for bug in read_baseline(path) for way in bug.ways]  # it refuses a damaged file
    text = read_text(path).replace("\r\n", "\n").rstrip() if path.exists() else ""
    start, *parts = _HEADING.split(f"{text or _HEADER}\n\n")
    if len(parts) != 2 * len(ways):
        raise InvalidInput(
            f"{path} is laid out in a way that cannot be edited. Start each entry with the line [[bug]], "
            "and put no such line in a text."
        )
    entries: dict[str, list[_Section]] = {}
    for (entry, way), heading, rest in zip(ways, parts[::2], parts[1::2], strict=True):
        body = _LOOSE_END.sub("", rest)
        entries.setdefault(entry, []).append(_Section(way, heading, body, rest[len(body) :] or "\n"))
    return start, entries


def _rewritten(section: _Section | None, entry: str, fields: Mapping[str, Any]) -> _Section:
    """Only the values that change are touched, so that comments stay."""
    if section is None:
        heading = "[[bug]]\n" if fields["id"] == entry else "[[bug.also]]\n"
        return _Section(fields["id"], heading, table_text(fields))
    table, fresh = tomlkit.parse(section.body), tomlkit.parse(table_text(fields))
    for key in table.keys() - {*fields, *NOTES, "excuses"}:
        del table[key]
    for key, value in fields.items():
        if table.get(key) != value and (value or key not in NOTES):
            table[key] = fresh.item(key)
    return replace(section, body=table.as_string())


def _loose_comments(sections: Iterable[_Section]) -> str:
    return "".join(section.loose.lstrip("\n") for section in sections)


def _write(path: Path, parts: Iterable[object]) -> None:
    write_text(path, "".join(map(str, parts)).rstrip() + "\n")
