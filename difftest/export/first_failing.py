"""Since which release does a script fail? This asks the package index, and installs into difftest's cache."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from difftest.campaign.bisect import next_release
from difftest.errors import DifftestError
from difftest.export.script_run import ScriptRun
from difftest.findings.blame import owner_at_fault
from difftest.findings.finding import Finding
from difftest.runtime.environments.cache import Notify
from difftest.runtime.environments.installer import published_releases
from difftest.runtime.environments.overlays import lay_over
from difftest.runtime.target import Target

_MOST_RELEASES = 12  # back from the one in use. Older ones seldom run beside today's other packages
_MOST_TRIES = 6


class History(NamedTuple):
    package: str
    failing: str  # the oldest release that was seen to fail in the same way
    passing: str | None = None  # the newest before it that passes
    untested: int = 0  # releases between the two, on which the script could not be run

    @property
    def text(self) -> str:
        if not self.passing:
            return f"It fails in the same way as far back as {self.package} {self.failing}."
        gap = ", and the releases between could not be tried" if self.untested else ""
        return (
            f"It is a regression: the script passes on {self.package} {self.passing} and fails on "
            f"{self.failing}{gap}. Please check whether that change was meant to have this effect."
        )


def history_of(
    finding: Finding, target: Target, run: Callable[[Target], ScriptRun], notify: Notify
) -> History | None:
    """`run` runs the script, which fails under `target`. None if no older release tells anything."""
    owner = owner_at_fault(finding)
    used = {canonicalize_name(name): version for name, version in finding.verdict.versions.items()}
    # The index may hold a stranger's package under the name of a user's own.
    package = next((name for name in owner.project.packages if name in used), None) if owner else None
    if not package:
        return None
    try:
        now = Version(Version(used[canonicalize_name(package)]).public)
        older = [one for one in published_releases(target.environment.python, package) if one < now]
    except (DifftestError, ValueError):
        return None

    def trial(release: Version) -> ScriptRun | None:
        try:
            environment = lay_over(target.environment, [f"{package}=={release}"], notify)
        except DifftestError:
            return None
        return run(dataclasses.replace(target, environment=environment))

    releases, failing, passing = older[-_MOST_RELEASES:], now, None
    floor, tried = None, set[Version]()  # nothing at or below the floor is tried again
    release: Version | None = releases[0] if releases else None
    while release and len(tried) < _MOST_TRIES:
        tried.add(release)
        if (ran := trial(release)) and ran.same_failure:
            failing = release
        elif ran and ran.status == 0:
            floor = passing = release
        elif not passing:
            floor = release  # what does not run is too old, as a rule
        release = (
            next_release(releases, floor, failing, tried) if floor and (passing or failing == now) else None
        )
    if not passing:
        return History(package, str(failing)) if failing < now else None
    return History(package, str(failing), str(passing), sum(passing < one < failing for one in releases))
