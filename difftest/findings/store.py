"""`Store`: runs and the log of observations, in one SQLite file. It holds JSON and text, never code."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from difftest.backends.adapter import Declaration
from difftest.errors import DifftestError, InvalidInput, suggest
from difftest.findings.attachment_folders import attachment_folder
from difftest.findings.finding import FIXED, NEW, UNREPORTED, Finding
from difftest.findings.grouping import grouped
from difftest.findings.history import History, StoredRun, now
from difftest.findings.log import NOTED, PART_OF, Observation, aliases_in, records_in
from difftest.findings.migrations import migrate_store, read_finding

FORMAT = 2
FILE_NAME = "store.sqlite"
_WAIT_FOR_LOCK_SECONDS = 60
_TABLES = {
    "runs": "id TEXT PRIMARY KEY, started TEXT NOT NULL, seed TEXT NOT NULL, result TEXT",
    "observations": "time TEXT, run TEXT, number INTEGER, finding TEXT, event TEXT, about TEXT, backend TEXT,"
    " failures INTEGER, PRIMARY KEY (run, number, finding, about)",
    # By the hash of the document, since most nights say of a finding what the night before did.
    "accounts": "key TEXT PRIMARY KEY, document TEXT NOT NULL, log TEXT NOT NULL",
    "backends": "name TEXT PRIMARY KEY, declaration TEXT NOT NULL",
}


class StoreError(DifftestError):
    """The store cannot be read or written."""


class Store:
    """Each change is one transaction, so a kill, a full disk or a second run leaves it whole."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        """Without `create`, it is a copy in memory: the file stays as it is, even in an earlier format."""
        self.path = folder / FILE_NAME
        self._numbers = itertools.count(1)
        self._author = uuid.uuid4().hex  # of what is noted outside a run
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
            self._prepare(create)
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
        """Add what `run` has seen of one way to fail."""
        with self.transaction():
            self._observe(run, finding.status, finding)
            if finding.part_of:
                self.note(finding.id, PART_OF, finding.part_of)

    def amend(self, finding: Finding) -> None:
        """Add a later account of a finding, which changes neither its status nor when it was last seen."""
        self._observe(self._author, NOTED, finding)

    def save_draft(self, run: str, backend: str, draft: Finding | None) -> None:
        """Keep the state of a reduction for the next run, in case this one is killed. None ends it."""
        if draft:
            self._observe(run, UNREPORTED, draft)
        else:
            self._append(Observation(now(), run, next(self._numbers), "", UNREPORTED, backend=backend))

    def note(self, identifier: str, event: str, other: str = "") -> None:
        """Add that a finding is withdrawn, or is the same as another or part of it."""
        self._append(Observation(now(), self._author, next(self._numbers), identifier, event, other))

    def take_log_of(self, other: Store) -> None:
        with self.transaction():
            for table in ("observations", "accounts"):
                for row in other._execute(f"SELECT * FROM {table}"):
                    self._insert(table, row)

    def history(self) -> History:
        with self.transaction(writing=False), self._parsing():
            rows = self._execute("SELECT id, started, seed, result FROM runs ORDER BY started, id")
            runs = {
                run: StoredRun(run, started, int(seed), result and dict(json.loads(result)))
                for run, started, seed, result in rows
            }
            log = [Observation(*row) for row in self._execute("SELECT * FROM observations")]
            backends = self._execute("SELECT name, declaration FROM backends ORDER BY name")
            return History(
                runs,
                records_in(log, lambda run: runs[run].night if run in runs else run, self._account),
                aliases_in(log),
                {name: Declaration.from_dict(json.loads(document)) for name, document in backends},
            )

    def findings(self) -> list[Finding]:
        """Each with its other ways, fixed and unfinished ones too, oldest first."""
        return grouped(self.history().ways)

    def finding(self, identifier: str) -> Finding:
        """By any id that it has had, or by a start of that which only one has. It may name a single way."""
        history = self.history()
        findings = {one.id: one for one in (*history.ways, *grouped(history.ways))}
        names = {**history.aliases, **{name: name for name in findings}}
        started = {names[name] for name in names if name.startswith(identifier.lower())}
        matches = [identifier] if identifier in findings else sorted(started & findings.keys())
        if len(matches) != 1:
            problem = "several findings that start with" if matches else "no finding"
            hint = suggest(identifier, matches or findings)
            raise InvalidInput(f"{self.path} has {problem} {identifier!r}. {hint}")
        return findings[matches[0]]

    def _prepare(self, may_write: bool) -> None:
        self._execute("PRAGMA trusted_schema = OFF")  # a store may come from another machine
        with self.transaction(writing=False):
            ((found,),) = self._execute("PRAGMA user_version")
            tables = {name for (name,) in self._execute("SELECT name FROM sqlite_master")}
        if found > FORMAT:
            raise InvalidInput(
                f"{self.path} is format {found}, and this difftest reads up to {FORMAT}. Upgrade difftest."
            )
        if tables and not (found and "runs" in tables and tables & {"findings", "observations"}):
            raise InvalidInput(f"{self.path} is another program's database. Name another state folder.")
        if not may_write:
            with self._errors(), contextlib.closing(self._database) as original:
                self._database = sqlite3.connect(":memory:", isolation_level=None)
                self._execute("PRAGMA trusted_schema = OFF")
                original.backup(self._database)
        if found == FORMAT:
            return
        with self.transaction(), self._parsing():
            for name, columns in _TABLES.items():
                self._execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
            migrate_store(self._database, self._append)
            self._execute(f"PRAGMA user_version = {FORMAT}")

    def _observe(self, run: str, event: str, finding: Finding) -> None:
        observation = Observation(
            now(), run, next(self._numbers), finding.id, event, "", finding.backend, finding.failures
        )
        account = dataclasses.replace(finding, failures=0, status=FIXED if finding.status == FIXED else NEW)
        log = finding.verdict.log.encode(errors="replace").decode()
        self._append(observation, json.dumps(account.to_dict()), log)

    def _append(self, observation: Observation, document: str = "", log: str = "") -> None:
        with self.transaction():
            if document:
                # An account that comes with a log must not give way to the same one without.
                key = hashlib.sha256(f"{bool(log)}{document}".encode()).hexdigest()[:32]
                self._insert("accounts", (key, document, log))
                observation = observation._replace(about=key)
            self._insert("observations", observation)

    def _insert(self, table: str, row: Sequence[object]) -> None:
        self._execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' for _ in row)})", *row)

    def _account(self, observation: Observation) -> Finding:
        ((document, log),) = self._execute(
            "SELECT document, log FROM accounts WHERE key = ?", observation.about
        )
        finding = read_finding(json.loads(document))
        if finding.attachment:
            finding = finding.with_files_in(attachment_folder(self.path.parent, finding.id))
        return dataclasses.replace(
            finding,
            verdict=dataclasses.replace(finding.verdict, log=log),
            status=finding.status if observation.event == NOTED else observation.event,
            failures=observation.failures,
        )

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
