"""`Store`: runs and findings, in one SQLite file in the state folder. It holds JSON and text, never code."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import sqlite3
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from difftest.backends.adapter import Declaration
from difftest.errors import DifftestError, InvalidInput, suggest
from difftest.findings.finding import UNREPORTED, Finding
from difftest.findings.history import History, Record, Sighting, StoredRun, now
from difftest.findings.piece_folders import piece_folder

FORMAT = 1
FILE_NAME = "store.sqlite"
_WAIT_FOR_LOCK_SECONDS = 60
_TABLES = {
    "runs": "id TEXT PRIMARY KEY, started TEXT NOT NULL, seed TEXT NOT NULL, result TEXT",
    "findings": "id TEXT PRIMARY KEY, first_run TEXT NOT NULL, last_run TEXT NOT NULL,"
    " document TEXT NOT NULL, log TEXT NOT NULL",
    "sightings": "run TEXT NOT NULL, finding TEXT NOT NULL, status TEXT NOT NULL, PRIMARY KEY (run, finding)",
    # Reductions under way. Apart from findings, since two runs at once pass through the same ids.
    "drafts": "run TEXT NOT NULL, backend TEXT NOT NULL, id TEXT NOT NULL, document TEXT NOT NULL,"
    " PRIMARY KEY (run, backend)",
    "aliases": "id TEXT PRIMARY KEY, finding TEXT NOT NULL",
    "backends": "name TEXT PRIMARY KEY, declaration TEXT NOT NULL",
}


class StoreError(DifftestError):
    """The store cannot be read or written."""


class Store:
    """Each change is one transaction, so a kill, a full disk or a second run leaves it whole."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.path = folder / FILE_NAME
        with self._errors():
            if not create and not self.path.exists():
                raise InvalidInput(
                    f"There is no run stored in {folder}. Run `difftest run` first, or name another folder."
                )
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                (folder / ".gitignore").write_text("*\n")
            self._database = sqlite3.connect(self.path, timeout=_WAIT_FOR_LOCK_SECONDS, isolation_level=None)
        try:
            self._prepare()
        except DifftestError:
            self._database.close()
            raise

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    @contextlib.contextmanager
    def transaction(self, writing: bool = True) -> Iterator[None]:
        """Everything inside happens whole or not at all. May be nested."""
        if self._database.in_transaction:
            yield
            return
        with self._errors(), self._database:
            self._execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield

    def begin_run(self, seed: int) -> StoredRun:
        run = StoredRun(uuid.uuid4().hex, now(), seed, None)
        self.put_run(run)
        return run

    def put_run(self, run: StoredRun) -> None:
        result = None if run.result is None else json.dumps(run.result)
        self._execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", run.id, run.started, str(run.seed), result)

    def declare(self, declaration: Declaration) -> None:
        self._execute(
            "REPLACE INTO backends VALUES (?, ?)", declaration.name, json.dumps(declaration.to_dict())
        )

    def save(self, run: str, finding: Finding) -> None:
        """Note what `run` has seen of a finding."""
        with self.transaction():
            identifier = self.aliases().get(finding.id, finding.id)
            stored = self._record(identifier)
            # A run at the same time may have got further with it.
            account = (
                stored.finding if stored and stored.finding.complete and not finding.complete else finding
            )
            account = dataclasses.replace(account, id=identifier, status=finding.status)
            self.put(Record(account, stored.first_run if stored else run, run))
            self.sight(Sighting(run, identifier, finding.status))

    def amend(self, finding: Finding) -> None:
        """Change a finding's details, but not when it was last seen."""
        with self.transaction():
            if (stored := self._record(finding.id)) and stored.finding.status == finding.status:
                self.put(dataclasses.replace(stored, finding=finding))

    def put(self, record: Record) -> None:
        finding = record.finding
        with self.transaction():
            self._execute(
                "INSERT INTO findings VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
                " first_run = excluded.first_run, last_run = excluded.last_run, document = excluded.document,"
                " log = CASE excluded.log WHEN '' THEN log ELSE excluded.log END",
                finding.id,
                record.first_run,
                record.last_run,
                json.dumps(finding.to_dict()),
                finding.verdict.log.encode(errors="replace").decode(),
            )
            self._execute("DELETE FROM drafts WHERE id = ?", finding.id)

    def sight(self, sighting: Sighting) -> None:
        self._execute("REPLACE INTO sightings VALUES (?, ?, ?)", *sighting)

    def save_draft(self, run: str, backend: str, draft: Finding | None) -> None:
        """Keep the state of a reduction for the next run, in case this one is killed. None ends it."""
        if draft is None:
            self._execute("DELETE FROM drafts WHERE run = ? AND backend = ?", run, backend)
        elif (stored := self._record(draft.id)) and not stored.finding.complete:  # it has been resumed
            self.amend(dataclasses.replace(draft, status=stored.finding.status))
        else:
            document = json.dumps(dataclasses.replace(draft, status=UNREPORTED).to_dict())
            self._execute("REPLACE INTO drafts VALUES (?, ?, ?, ?)", run, backend, draft.id, document)

    def withdraw(self, identifier: str, same_as: str | None = None) -> None:
        """Drop a finding that is `same_as`, which then answers to both ids; or else an unfinished one."""
        with self.transaction():
            self._execute("DELETE FROM drafts WHERE id = ?", identifier)
            same_as = same_as and self.aliases().get(same_as, same_as)
            stored = self._record(identifier)
            if same_as == identifier or (not same_as and stored and stored.finding.complete):
                return
            if same_as:
                self._execute("UPDATE aliases SET finding = ? WHERE finding = ?", same_as, identifier)
                self._execute("REPLACE INTO aliases VALUES (?, ?)", identifier, same_as)
                self._execute(
                    "UPDATE OR IGNORE sightings SET finding = ? WHERE finding = ?", same_as, identifier
                )
            self._execute("DELETE FROM aliases WHERE finding = ?", identifier)
            self._execute("DELETE FROM sightings WHERE finding = ?", identifier)
            self._execute("DELETE FROM findings WHERE id = ?", identifier)

    def history(self) -> History:
        with self.transaction(writing=False), self._parsing():
            runs = self._execute("SELECT id, started, seed, result FROM runs ORDER BY started, id")
            backends = self._execute("SELECT name, declaration FROM backends ORDER BY name")
            sightings = self._execute("SELECT run, finding, status FROM sightings")
            return History(
                {
                    run: StoredRun(run, started, int(seed), result and dict(json.loads(result)))
                    for run, started, seed, result in runs
                },
                self.records(),
                frozenset(Sighting(*row) for row in sightings),
                self.aliases(),
                {name: Declaration.from_dict(json.loads(document)) for name, document in backends},
            )

    def records(self) -> dict[str, Record]:
        """Every finding by id, fixed and unfinished ones too, oldest first."""
        with self.transaction(writing=False):
            rows = [
                *self._execute("SELECT document, log, first_run, last_run FROM findings ORDER BY rowid"),
                *self._execute(
                    "SELECT document, '', run, run FROM drafts WHERE id NOT IN"
                    " (SELECT id FROM findings UNION SELECT id FROM aliases) ORDER BY rowid"
                ),
            ]
        return {record.finding.id: record for record in map(self._parse, rows)}

    def aliases(self) -> Mapping[str, str]:
        return dict(self._execute("SELECT id, finding FROM aliases"))

    def findings(self) -> list[Finding]:
        return [record.finding for record in self.records().values()]

    def finding(self, identifier: str) -> Finding:
        """By any id that it has had, or by a start of that which only one has."""
        if exact := self._record(identifier):  # without reading all the others
            return exact.finding
        records = self.records()
        names = {**self.aliases(), **{name: name for name in records}}
        matches = sorted({names[name] for name in names if name.startswith(identifier.lower())} & {*records})
        if len(matches) != 1:
            problem = "several findings that start with" if matches else "no finding"
            hint = suggest(identifier, matches or records)
            raise InvalidInput(f"{self.path} has {problem} {identifier!r}. {hint}")
        return records[matches[0]].finding

    def _prepare(self) -> None:
        self._execute("PRAGMA trusted_schema = OFF")  # a store may come from another machine
        with self.transaction(writing=False):
            ((found,),) = self._execute("PRAGMA user_version")
            tables = {name for (name,) in self._execute("SELECT name FROM sqlite_master")}
        if found > FORMAT:
            raise InvalidInput(
                f"{self.path} is format {found}, and this difftest reads up to {FORMAT}. Upgrade difftest."
            )
        if tables and not (found and "findings" in tables):
            raise InvalidInput(f"{self.path} is another program's database. Name another state folder.")
        if not tables >= set(_TABLES):
            with self.transaction():
                for name, columns in _TABLES.items():
                    self._execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
                self._execute(f"PRAGMA user_version = {FORMAT}")

    def _record(self, identifier: str) -> Record | None:
        query = "SELECT document, log, first_run, last_run FROM findings WHERE id = ?"
        return next(map(self._parse, self._execute(query, identifier)), None)

    def _parse(self, row: tuple[str, str, str, str]) -> Record:
        document, log, first_run, last_run = row
        with self._parsing():
            finding = Finding.from_dict(json.loads(document))
        if finding.piece:
            finding = finding.with_files_in(piece_folder(self.path.parent, finding.id))
        verdict = dataclasses.replace(finding.verdict, log=log)
        return Record(dataclasses.replace(finding, verdict=verdict), first_run, last_run)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._errors():
            return self._database.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"Cannot use {self.path}: {error}. Check that its disk has room "
                "and that it is a difftest store, or name another state folder."
            ) from None

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise StoreError(
                f"{self.path} holds something that this difftest cannot read ({error}). "
                "Upgrade difftest, or name another state folder."
            ) from None
