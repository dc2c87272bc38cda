"""Where the files of a piece lie. People upload state folders and caches, so a private one is in neither."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from pathlib import Path

import platformdirs

from difftest.errors import InvalidInput
from difftest.files import read_text, write_text

_PUBLIC = "pieces"
OLD_PRIVATE_FOLDER = "private"
_LINK_FILE = "piece-folder.txt"  # names this state's private folder, and holds if the state is moved


def private_root() -> Path:
    chosen = os.environ.get("DIFFTEST_PRIVATE_DIR")
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else platformdirs.user_data_path("difftest") / "private"
    )


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _places(state: Path, identifier: str) -> list[Path]:
    parents = [state / _PUBLIC, state / OLD_PRIVATE_FOLDER]
    if (state / _LINK_FILE).is_file():
        parents.append(private_root() / _plain(read_text(state / _LINK_FILE).strip()))
    return [parent / _plain(identifier) for parent in parents]


def attachment_folder(state: Path, identifier: str) -> Path:
    places = _places(state, identifier)
    return next(filter(Path.is_dir, places), places[-1])


def private_folder(state: Path, identifier: str) -> Path:
    """It is not made, but its parent is."""
    if not (state / _LINK_FILE).is_file():
        write_text(state / _LINK_FILE, uuid.uuid4().hex + "\n")
    folder = _places(state, identifier)[-1]
    try:
        private_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InvalidInput(
            f"Cannot write {folder.parent}: {error.strerror}. Set DIFFTEST_PRIVATE_DIR to another folder."
        ) from None
    return folder


def new_attachment_folder(state: Path, identifier: str, is_private: bool) -> Path:
    """For a finding that replaces any earlier one with this id."""
    folder = private_folder(state, identifier) if is_private else _places(state, identifier)[0]
    for other in _places(state, identifier):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    return folder
