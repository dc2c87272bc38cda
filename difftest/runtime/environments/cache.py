"""The per-user cache. A folder in it is either whole or absent."""

from __future__ import annotations

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from difftest.errors import DifftestError

Notify = Callable[[str], None]


def cache_dir() -> Path:
    chosen = os.environ.get("DIFFTEST_CACHE_DIR")
    return Path(os.path.expanduser(chosen)).absolute() if chosen else platformdirs.user_cache_path("difftest")


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def build_once(folder: Path, fill: Callable[[Path], None], notify: Notify) -> Path:
    """Unless `folder` exists, have `fill` make it under another name, and rename it once complete."""
    if folder.is_dir():
        return folder
    with _locked(folder, notify):
        if not folder.is_dir():
            draft = _fresh_draft(folder)
            try:
                draft.mkdir()
                fill(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def discard(folder: Path, notify: Notify) -> None:
    with _locked(folder, notify):
        draft = _fresh_draft(folder)
        if folder.is_dir():
            folder.rename(draft)  # first, so that an interrupted removal leaves no half in use
            shutil.rmtree(draft)


def _fresh_draft(folder: Path) -> Path:
    """A new name each time, since the installer of a killed process may still write to the last one."""
    for abandoned in folder.parent.glob(f".{folder.name}.draft-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    return folder.with_name(f".{folder.name}.draft-{uuid.uuid4().hex[:8]}")


@contextmanager
def _locked(folder: Path, notify: Notify) -> Iterator[None]:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            notify(f"Waiting for another difftest that is working on {folder}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise DifftestError(
            f"Cannot write {folder}: {error.strerror or error}. Set DIFFTEST_CACHE_DIR to another folder."
        ) from None
