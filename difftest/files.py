"""Reading and writing users' files: any common encoding in, whole files out."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from difftest.errors import InvalidInput

MAX_FILE_BYTES = 32 * 2**20
MAX_NESTING = 32
_TOO_DEEP = f"This is nested too deeply to be difftest's: the limit is {MAX_NESTING} levels. Check the path."


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file or flag that is at fault in front of any input error."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{source}: {error}") from None


def decode(raw: bytes) -> str:
    try:
        return raw.decode(json.detect_encoding(raw))  # PowerShell writes UTF-16, and Notepad byte-order marks
    except UnicodeDecodeError:
        raise InvalidInput("This is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{error.strerror}. Check the path.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InvalidInput(f"The file is over the limit of {MAX_FILE_BYTES // 2**20} MB. Check the path.")
    return decode(raw)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document:
            raise InvalidInput(f"The key {key!r} appears twice. Keep one.")
        document[key] = value
    return document


def _within_nesting_limit(document: Any) -> Any:
    """Whatever prints or compares a deeper value might run out of stack."""
    level = [document]
    for _ in range(MAX_NESTING + 1):
        containers = [value for value in level if isinstance(value, (dict, list))]
        if not containers:
            return document
        level = [
            item for value in containers for item in (value.values() if isinstance(value, dict) else value)
        ]
    raise InvalidInput(_TOO_DEEP)


def parse_json(text: str | bytes) -> Any:
    text = decode(text) if isinstance(text, bytes) else text.removeprefix("\ufeff")
    try:
        return _within_nesting_limit(json.loads(text, object_pairs_hook=_without_repeats))
    except InvalidInput:
        raise
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    except ValueError as error:
        raise InvalidInput(f"Not valid JSON ({error}). Correct it there.") from None


def read_toml(path: Path) -> dict[str, Any]:
    import tomlkit  # not at the top: workers import this module, and have only NumPy

    text = read_text(path)
    try:
        return dict(_within_nesting_limit(tomlkit.parse(text).unwrap()))
    except (tomlkit.exceptions.TOMLKitError, RecursionError) as error:
        raise InvalidInput(f"Not valid TOML ({error}). Correct it there.") from None


def check_format(document: Any, newest: int, what: str) -> Mapping[str, Any]:
    """`document`, once it is known to be an object in a format that this release reads."""
    if not isinstance(document, Mapping):
        raise InvalidInput(f"{what} must be a JSON object, {{...}}, not a {type(document).__name__}.")
    found = document.get("format", newest)
    if isinstance(found, bool) or not isinstance(found, (int, float)) or found < 1 or found % 1:
        raise InvalidInput(f"format must be a whole number such as {newest}, not {found!r}.")
    if found > newest:
        raise InvalidInput(
            f"This is format {found}, and this difftest reads up to {newest}. Upgrade difftest."
        )
    return document


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: Path, content: bytes) -> None:
    """Write all of `content` or leave the old file, whenever the process dies."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(content)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def check_is_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InvalidInput(f"{path} exists, and was left as it is. Choose another path, or delete it first.")
    folder = next(one for one in path.absolute().parents if one.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InvalidInput(
            f"Cannot write {path}: {folder} is no folder that takes files. Choose another path."
        )


def write_new(path: Path, content: bytes) -> None:
    check_is_new(path)
    write_bytes(path, content)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other commands from editing `path`. The lock is on its folder, since writing replaces the file."""
    try:
        (folder := path.resolve().parent).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_json(path: Path, document: Any) -> None:
    write_text(path, json.dumps(document, indent=2) + "\n")
