"""Where the files of a piece lie. People upload state folders and caches, so a private one is in neither."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

import platformdirs

from difftest.errors import InvalidInput
from difftest.files import read_text, write_text

_PUBLIC = "pieces"
_OF_THE_FIRST_RELEASE = "private"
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
    parents = [state / _PUBLIC, state / _OF_THE_FIRST_RELEASE]
    if (state / _LINK_FILE).is_file():
        parents.append(private_root() / _plain(read_text(state / _LINK_FILE).strip()))
    return [parent / _plain(identifier) for parent in parents]


def piece_folder(state: Path, identifier: str) -> Path:
    places = _places(state, identifier)
    return next(filter(Path.is_dir, places), places[-1])


def _private_folder(state: Path, identifier: str) -> Path:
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


def new_piece_folder(state: Path, identifier: str, is_private: bool) -> Path:
    """For a finding that replaces any earlier one with this id."""
    folder = _private_folder(state, identifier) if is_private else _places(state, identifier)[0]
    for other in _places(state, identifier):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    return folder


def move_private_files_out(state: Path, notify: Callable[[str], None]) -> None:
    """The first release kept them in the state folder. What cannot be moved is still found there."""
    old = state / _OF_THE_FIRST_RELEASE
    for folder in sorted(old.glob("*")):
        if not (re.fullmatch("[0-9a-f]{8}", folder.name) and folder.is_dir()) or folder.is_symlink():
            continue
        try:
            shutil.copytree(
                folder, moved := _private_folder(state, folder.name), symlinks=True, dirs_exist_ok=True
            )
            shutil.rmtree(folder)
        except (OSError, InvalidInput) as error:
            notify(f"{folder} is private, and could not be moved out of the state folder: {error}")
            continue
        notify(f"{folder} is private, so it was moved to {moved}.")
        if not any(old.iterdir()):
            old.rmdir()
