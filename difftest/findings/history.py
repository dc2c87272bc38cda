"""`History`: all that a store holds at one moment, as plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from difftest.backends.adapter import Declaration
from difftest.findings.finding import Finding
from difftest.findings.log import Record


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class StoredRun:
    id: str
    started: str  # ISO 8601 in UTC, so that text order is time order
    seed: int
    result: Mapping[str, Any] | None  # the JSON result without its findings; None until it has counted a case

    @property
    def finished(self) -> bool:
        """False if it was killed, or is still going."""
        return self.result is not None and not self.result.get("unfinished")

    @property
    def ended(self) -> str:
        """When it was last known to be going."""
        return str((self.result or {}).get("ended", self.started))

    @property
    def night(self) -> str:
        """What the runs of separate jobs share once they have been merged."""
        return str((self.result or {}).get("night", self.id))

    @property
    def backends(self) -> Mapping[str, Mapping[str, Any]]:
        return dict((self.result or {}).get("backends", {}))

    @property
    def fuzzed(self) -> bool:
        """False for `difftest shrink`, which says nothing about a backend's other findings."""
        return bool((self.result or {}).get("fuzzed", True))


@dataclass(frozen=True)
class History:
    runs: Mapping[str, StoredRun]  # by id, oldest first
    records: Mapping[str, Record]  # of each way to fail, by id, oldest first
    aliases: Mapping[str, str]  # from an id that was shown once to the finding that it turned out to be
    declarations: Mapping[str, Declaration]  # by backend

    @property
    def ways(self) -> list[Finding]:
        return [record.finding for record in self.records.values()]
