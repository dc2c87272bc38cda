"""What a campaign came to, and its JSON form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.findings.documents import document_of, read_document
from difftest.findings.finding import FIXED, STILL_FAILING, Finding
from difftest.findings.grouping import grouped
from difftest.findings.refusal_result import RefusalResult
from difftest.findings.register import Unsettled
from difftest.findings.signature import gist
from difftest.judging.coverage import added
from difftest.judging.verdict import FAILED, PASSED, STATUSES, Verdict

FORMAT = 1
CUT_SHORT = "it was still running when the run ended"
CLEAN, FOUND, TROUBLE, INTERRUPTED = 0, 1, 2, 130


@dataclass
class BackendResult:
    counts: Counter[str] = field(default_factory=Counter)  # generated cases by status
    versions: dict[str, str] = field(default_factory=dict)
    declined: Counter[str] = field(default_factory=Counter)  # unsupported cases by reason
    coverage: dict[str, Any] = field(default_factory=dict)
    error: str | None = None  # why it could not be tested
    skipped: str | None = None  # why it was left out, where that is no error
    cut_short: int = 0  # of the inconclusive cases
    hidden: int = 0  # of the failed cases: those that only known bugs account for
    refusals: list[RefusalResult] = field(default_factory=list)
    recorded: dict[str, int] | None = None  # the recorded cases by what became of them, if there are any

    @classmethod
    def of(cls, backend: str, verdict: Verdict) -> BackendResult:
        """Of a user's model, as its one case."""
        unjudged = (
            f"{backend} was not judged on this model: it is {verdict.status}. `difftest compare` says why."
        )
        error = None if verdict.passed or verdict.failed else unjudged
        return cls(Counter([verdict.status]), dict(verdict.versions), error=error)

    @property
    def cases(self) -> int:
        return sum(self.counts.values())

    @property
    def judged(self) -> int:
        return self.counts[PASSED] + self.counts[FAILED]

    def to_dict(self) -> dict[str, Any]:
        details = {name: value for name, value in vars(self).items() if name != "counts"}
        details["refusals"] = list(map(document_of, self.refusals))
        return {"cases": self.cases, **{status: self.counts[status] for status in STATUSES}, **details}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> BackendResult:
        counts = Counter({status: int(document[status]) for status in STATUSES})
        details = {name: document[name] for name in ("versions", "coverage", "error", "skipped")}
        details |= {name: document[name] for name in ("cut_short", "hidden", "recorded") if name in document}
        refusals = [read_document(one, RefusalResult) for one in document.get("refusals", ())]
        return cls(counts, declined=Counter(document["declined"]), refusals=refusals, **details)

    def add(self, other: BackendResult) -> None:
        """Take in another run of the same backend."""
        self.counts.update(other.counts)
        self.declined.update(other.declined)
        self.cut_short += other.cut_short
        self.hidden += other.hidden
        self.recorded = self.recorded or other.recorded
        refusals = {gist(one.reason): one for one in self.refusals}
        for one in other.refusals:
            key = gist(one.reason)
            refusals[key] = refusals[key].joined(one) if key in refusals else one
        self.refusals = list(refusals.values())
        self.versions.update(other.versions)
        self.coverage = added(self.coverage, other.coverage)
        self.error, self.skipped = self.error or other.error, self.skipped or other.skipped


@dataclass
class RunResult:
    seed: int
    backends: dict[str, BackendResult] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    fixed: list[Finding] = field(default_factory=list)  # known before, and now passing
    unsettled: list[Unsettled] = field(default_factory=list)
    seconds: float = 0.0
    interrupted: bool = False
    error: str | None = None  # why the run as a whole could not go on

    def exit_status(self, only_new: bool = False) -> int:
        if self.interrupted:
            return INTERRUPTED
        if self.error:
            return TROUBLE
        results = self.backends.values()
        if any(result.error for result in results) or not any(result.judged for result in results):
            return TROUBLE
        ways = (way for finding in self.findings for way in finding.ways if not way.known)
        if any(way.status != STILL_FAILING or not only_new for way in ways):
            return FOUND
        # Nothing says that such a finding is gone, and it failed the run before.
        is_unchecked = any(one.out_of_time and not one.finding.known for one in self.unsettled)
        return FOUND if is_unchecked and not only_new else CLEAN

    def group(self, failing: list[Finding], fixed: list[Finding], earlier: Iterable[Finding]) -> None:
        """From single ways to fail. A stale entry is told every time, and any other fix once."""
        self.findings = grouped(failing)
        left = (*failing, *(one.finding for one in self.unsettled))
        unfixed = {way.part_of or way.id for way in left}
        told = {one.id for one in earlier if one.status == FIXED}
        news = (way for way in fixed if way.known or way.id not in told)
        self.fixed = grouped([way for way in news if (way.part_of or way.id) not in unfixed])

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "seed": self.seed,
            "seconds": round(self.seconds, 1),
            "interrupted": self.interrupted,
            "error": self.error,
            "backends": {name: result.to_dict() for name, result in self.backends.items()},
            "findings": [finding.to_dict() for finding in self.findings],
            "fixed": [finding.to_dict() for finding in self.fixed],
            "not_rechecked": [
                {**one.finding.to_dict(), "reason": one.reason, "out_of_time": one.out_of_time}
                for one in self.unsettled
            ],
        }


def left_aside(earlier: Iterable[Finding], tested: Container[str]) -> list[Unsettled]:
    """The open findings of other backends than those, less the ones that the baseline has."""
    return [
        Unsettled(finding, "this run did not test its backend")
        for finding in earlier
        if finding.backend not in tested and finding.status != FIXED and not finding.known
    ]
