"""Find the release of a package that broke a case, or fixed it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from difftest.errors import BackendError, DifftestError, InvalidInput
from difftest.findings.signature import fail_alike
from difftest.judging.verdict import Verdict
from difftest.judging.wording import symptom
from difftest.runtime.environments.installer import InstallError, published_releases

FORMAT = 1
PASSES, FAILS, SKIPPED = "passes", "fails", "skipped"
# Raises InstallError or BackendError for a release that cannot be tested.
JudgeRelease = Callable[[Version], Verdict]


@dataclass(frozen=True)
class Attempt:
    release: Version
    result: str
    detail: str = ""  # the symptom, or why it was skipped


@dataclass(frozen=True)
class Boundary:
    package: str
    failing: Version
    passing: Version
    attempts: tuple[Attempt, ...]

    @property
    def is_fix(self) -> bool:
        return self.passing > self.failing

    @property
    def untested(self) -> list[Version]:
        """The skipped releases between the two, any of which may hold the change."""
        low, high = sorted((self.failing, self.passing))
        return sorted(attempt.release for attempt in self.attempts if low < attempt.release < high)

    def to_dict(self) -> dict[str, Any]:
        skipped = sorted(attempt.release for attempt in self.attempts if attempt.result == SKIPPED)
        return {
            "format": FORMAT,
            "package": self.package,
            "failing": str(self.failing),
            "passing": str(self.passing),
            "skipped": list(map(str, skipped)),
            "untested_between": list(map(str, self.untested)),
        }


def releases_to_search(python: str, package: str, good: Version, bad: Version) -> list[Version]:
    """The published releases from one end to the other; pre-releases only if an end is one."""
    published = published_releases(python, package, prereleases=good.is_prerelease or bad.is_prerelease)
    for flag, end in (("--good", good), ("--bad", bad)):
        if end not in published:
            place = sum(release < end for release in published)
            nearest = ", ".join(map(str, published[max(0, place - 1) : place + 1])) or "none"
            raise InvalidInput(f"{flag}: {package} has no release {end} for this Python. Nearest: {nearest}.")
    return [release for release in published if min(good, bad) <= release <= max(good, bad)]


def bisect(
    package: str,
    releases: Sequence[Version],
    good: Version,
    bad: Version,
    judge: JudgeRelease,
    on_attempt: Callable[[Attempt], None],
) -> Boundary:
    """Narrow `good` and `bad`, in either order, down to neighbours among `releases`."""
    if good == bad:
        raise InvalidInput(
            f"--good and --bad are both {good}. Name a release that passes and one that fails."
        )
    attempts: list[Attempt] = []

    def record(attempt: Attempt) -> str:
        attempts.append(attempt)
        on_attempt(attempt)
        return attempt.result

    failure = _judge_end(package, bad, "--bad", judge)
    record(Attempt(bad, FAILS, symptom(failure)))
    _judge_end(package, good, "--good", judge)
    record(Attempt(good, PASSES))
    while release := next_release(releases, good, bad, {attempt.release for attempt in attempts}):
        result = record(_try(release, failure, judge))
        if result == PASSES:
            good = release
        elif result == FAILS:
            bad = release
    return Boundary(package, bad, good, tuple(attempts))


def _judge_end(package: str, release: Version, flag: str, judge: JudgeRelease) -> Verdict:
    try:
        verdict = judge(release)
    except (InstallError, BackendError) as error:
        raise DifftestError(f"{flag} {release} cannot be tested. {error}") from error
    if not (verdict.passed or verdict.failed):
        raise DifftestError(f"The case is {verdict.status} with {package} {release}: {verdict.reason}.")
    if verdict.failed != (flag == "--bad"):
        found = f"fails ({symptom(verdict)})" if verdict.failed else "passes"
        raise DifftestError(
            f"The case {found} with {package} {release}, which was given as {flag}. "
            "--good is a release where it passes and --bad one where it fails, whichever is older."
        )
    return verdict


def next_release(
    releases: Sequence[Version], good: Version, bad: Version, tried: set[Version]
) -> Version | None:
    """The middle of the longest untried stretch, since releases that cannot be tested come in runs."""
    between = sorted(release for release in releases if min(good, bad) < release < max(good, bad))
    stretches = [list(run) for skipped, run in itertools.groupby(between, tried.__contains__) if not skipped]
    longest = max(stretches, key=len, default=None)
    return longest[len(longest) // 2] if longest else None


def _try(release: Version, failure: Verdict, judge: JudgeRelease) -> Attempt:
    try:
        verdict = judge(release)
    except InstallError as error:
        return Attempt(release, SKIPPED, f"it does not install: {error.reason}")
    except BackendError as error:
        return Attempt(release, SKIPPED, f"the backend does not start: {str(error).splitlines()[0]}")
    if verdict.passed:
        return Attempt(release, PASSES)
    if not verdict.failed:
        return Attempt(release, SKIPPED, f"the case is {verdict.status}: {verdict.reason}")
    if not fail_alike(failure, verdict):
        return Attempt(release, SKIPPED, f"it fails in another way: {symptom(verdict)}")
    return Attempt(release, FAILS, symptom(verdict))
