"""`Store`: runs and findings, in one SQLite file in the state folder."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import sqlite3
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from difftest.errors import DifftestError, InvalidInput, suggest
from difftest.finding import Finding

FORMAT = 1
FILE_NAME = "store.sqlite"
_WAIT_FOR_LOCK_SECONDS = 60
_SCHEMA = (
    # `result` is the JSON result without its findings; NULL if the run was killed or is still going.
    "CREATE TABLE runs (id TEXT PRIMARY KEY, started TEXT NOT NULL, seed TEXT NOT NULL, result TEXT)",
    "CREATE TABLE findings (id TEXT PRIMARY KEY, first_run TEXT NOT NULL, last_run TEXT NOT NULL,"
    " document TEXT NOT NULL, log TEXT NOT NULL)",
    "CREATE TABLE sightings (run TEXT NOT NULL, finding TEXT NOT NULL, status TEXT NOT NULL,"
    " PRIMARY KEY (run, finding))",
)


class Store:
    """Each change is one transaction, so a kill, a full disk or a second run leaves it whole."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.path = folder / FILE_NAME
        if not create and not self.path.exists():
            raise InvalidInput(
                f"There is no run stored in {folder}. Run `difftest run` first, or pass --state."
            )
        with self._errors():
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                (folder / ".gitignore").write_text("*\n")
            self._database = sqlite3.connect(self.path, timeout=_WAIT_FOR_LOCK_SECONDS, isolation_level=None)
            if not self._format():
                with self._transaction():
                    if not self._format():  # another run may have come first
                        for statement in (*_SCHEMA, f"PRAGMA user_version = {FORMAT}"):
                            self._database.execute(statement)
            if (found := self._format()) > FORMAT:
                self._database.close()
                raise InvalidInput(
                    f"{self.path} is format {found}, and this difftest reads up to {FORMAT}. Upgrade difftest."
                )

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def begin_run(self, seed: int) -> str:
        run, now = uuid.uuid4().hex, datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        with self._transaction():
            self._database.execute("INSERT INTO runs VALUES (?, ?, ?, NULL)", (run, now, str(seed)))
        return run

    def finish_run(self, run: str, result: Mapping[str, Any]) -> None:
        with self._transaction():
            self._database.execute("UPDATE runs SET result = ? WHERE id = ?", (json.dumps(result), run))

    def save(self, run: str, finding: Finding, replacing: str | None = None) -> None:
        log = finding.verdict.log.encode(errors="replace").decode()
        with self._transaction():
            if replacing:
                self._delete(replacing)
            self._database.execute(
                "INSERT INTO findings VALUES (:id, :run, :run, :document, :log) ON CONFLICT (id) DO UPDATE"
                " SET last_run = :run, document = :document, log = CASE :log WHEN '' THEN log ELSE :log END",
                {"id": finding.id, "run": run, "document": json.dumps(finding.to_dict()), "log": log},
            )
            self._database.execute(
                "INSERT OR REPLACE INTO sightings VALUES (?, ?, ?)", (run, finding.id, finding.status)
            )

    def remove(self, identifier: str) -> None:
        with self._transaction():
            self._delete(identifier)

    def findings(self) -> list[Finding]:
        """Every finding, fixed ones too, oldest first."""
        with self._errors():
            rows = self._database.execute("SELECT document, log FROM findings ORDER BY rowid").fetchall()
            findings = [(Finding.from_dict(json.loads(document)), log) for document, log in rows]
        return [
            dataclasses.replace(found, verdict=dataclasses.replace(found.verdict, log=log))
            for found, log in findings
        ]

    def finding(self, identifier: str) -> Finding:
        """By its id, or by a start of it that only one has."""
        findings = self.findings()
        matches = [finding for finding in findings if finding.id.startswith(identifier.lower())]
        if len(matches) != 1:
            problem = "several findings that start with" if matches else "no finding"
            known = [finding.id for finding in matches or findings]
            raise InvalidInput(f"{self.path} has {problem} {identifier!r}. {suggest(identifier, known)}")
        return matches[0]

    def _delete(self, identifier: str) -> None:
        self._database.execute("DELETE FROM findings WHERE id = ?", (identifier,))
        self._database.execute("DELETE FROM sightings WHERE finding = ?", (identifier,))

    def _format(self) -> int:
        return int(self._database.execute("PRAGMA user_version").fetchone()[0])

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._errors(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
            raise DifftestError(
                f"Cannot use {self.path}: {error}. Check that its disk has room and that it is a difftest store, "
                "or pass another --state."
            ) from None
