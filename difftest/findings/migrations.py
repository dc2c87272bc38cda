"""Bring what earlier releases stored into today's form. Each is applied when its file is opened."""

from __future__ import annotations

import json
import re
import shutil
import sqlite3
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from difftest.backends.catalogue import BUILT_IN
from difftest.case.hashed import Array
from difftest.errors import InvalidInput
from difftest.findings.attachment_folders import OLD_PRIVATE_FOLDER, private_folder
from difftest.findings.finding import ALWAYS, NEW, UNREPORTED, Finding, converter_versions
from difftest.findings.log import SAME_AS, Observation
from difftest.judging.whole import NOISE_MARGIN, Results, largest_of

Append = Callable[[Observation, str, str], None]  # with the document of its account, and the converter's log


def read_finding(document: Any) -> Finding:
    """The first release recorded neither the size of the error nor the versions. Its verdict has both."""
    finding = Finding.from_dict(document)
    if "checked_with" in document["pattern"]:
        return finding
    error = finding.verdict.error_in(finding.signature.outputs) if finding.reproduces == ALWAYS else None
    return replace(
        finding,
        signature=replace(finding.signature, error=error),
        checked_with=converter_versions(finding.verdict.versions),
    )


def migrate_store(database: sqlite3.Connection, append: Append) -> None:
    """Format 1 kept each finding's last account, and the status that each run gave it.

    The observations follow from those alone, so two copies of a store give the same ones.
    """
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}

    def taken(table: str, columns: str) -> list[Any]:
        if table not in tables:
            return []
        rows = database.execute(f"SELECT {columns} FROM {table} ORDER BY rowid").fetchall()
        database.execute(f"DROP TABLE {table}")
        return rows

    started = dict(database.execute("SELECT id, started FROM runs"))
    sightings, drafts = (
        taken("sightings", "run, finding, status"),
        taken("drafts", "run, backend, id, document"),
    )
    findings = taken("findings", "id, first_run, last_run, document, log")
    for number, (name, first_run, last_run, document, log) in enumerate(findings):
        last = json.loads(document)
        statuses = {first_run: NEW} | {run: status for run, one, status in sightings if one == name}
        statuses.pop(last_run, None)
        for run, status in statuses.items():
            if status != UNREPORTED:
                append(Observation(started.get(run, ""), run, number, name, status), "", "")
        # The run that gave the status comes last, even if another had started later.
        time = max([started.get(last_run, ""), *(started.get(run, "") + "+" for run in statuses)])
        append(
            Observation(time, last_run, number, name, last["status"], "", name, last["failures"]),
            document,
            log,
        )
    for run, backend, name, document in drafts:
        append(
            Observation(started.get(run, "") + "+", run, 0, name, UNREPORTED, backend=backend), document, ""
        )
    for name, same_as in taken("aliases", "id, finding"):
        append(Observation("", "", 0, name, SAME_AS, same_as), "", "")
    for name, text in database.execute("SELECT name, declaration FROM backends").fetchall():
        # At first only built-in backends had scripts that stand alone.
        declaration = json.dumps({"standalone": name in BUILT_IN, **json.loads(text)})
        database.execute("UPDATE backends SET declaration = ? WHERE name = ?", (declaration, name))


def noise_by_number(by_output: Array, results: Results, relative: float) -> list[list[Array]]:
    """Format 1 of an attachment had one tolerance for each output. This gives it to each of its numbers."""

    def noise(call: int, place: int, expected: Array) -> Array:
        scale = max(0.1, largest_of(expected)) if expected.dtype.kind == "f" else 1
        return np.full(
            expected.shape, max(relative * scale / NOISE_MARGIN, by_output[: call + 1, place].max())
        )

    return [[noise(call, *output) for output in enumerate(outputs)] for call, outputs in enumerate(results)]


def move_private_files_out(state: Path, notify: Callable[[str], None]) -> None:
    """Earlier releases kept them in the state folder. What cannot be moved is still found there."""
    old = state / OLD_PRIVATE_FOLDER
    for folder in sorted(old.glob("*")):
        if not (re.fullmatch("[0-9a-f]{8}", folder.name) and folder.is_dir()) or folder.is_symlink():
            continue
        try:
            shutil.copytree(
                folder, moved := private_folder(state, folder.name), symlinks=True, dirs_exist_ok=True
            )
            shutil.rmtree(folder)
        except (OSError, InvalidInput) as error:
            notify(f"{folder} is private, and could not be moved out of the state folder: {error}")
            continue
        notify(f"{folder} is private, so it was moved to {moved}.")
        if not any(old.iterdir()):
            old.rmdir()
