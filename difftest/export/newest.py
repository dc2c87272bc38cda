"""Does the newest release still fail? This asks the package index, and may install into difftest's cache."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from packaging.utils import canonicalize_name

from difftest.backends.projects import owner_of
from difftest.errors import DifftestError
from difftest.export.script_run import ScriptRun
from difftest.findings.blame import owner_at_fault
from difftest.findings.finding import Blame, Finding
from difftest.judging.wording import listed
from difftest.runtime.environments.cache import Notify
from difftest.runtime.environments.installer import published_releases
from difftest.runtime.environments.overlays import with_whole_releases
from difftest.runtime.target import Target


class Newest(NamedTuple):
    text: str
    fails: bool | None = None
    cured_by: tuple[str, ...] = ()  # the packages whose newer releases make the script pass


UNTRIED = Newest("Whether the newest release still fails was not checked.")


def blame_after(newest: Newest, finding: Finding) -> Blame | None:
    """A bug that goes away with another project's release alone was that project's."""
    blame, owner = finding.blame, owner_at_fault(finding)
    if not (blame and owner and newest.cured_by) or owner.project.packages[0] in newest.cured_by:
        return blame
    for stage in finding.verdict.route:
        if (other := owner_of(stage)) and other.project.packages[0] in newest.cured_by:
            return Blame(other.project.name, stage, blame.evidence, blame.wrong_model)
    return blame


def try_newest(
    finding: Finding, target: Target, run: Callable[[Target], ScriptRun], notify: Notify
) -> Newest:
    """`run` runs the script, which fails under `target`."""
    # The index may hold a stranger's package under the name of a user's own.
    if not (owner := owner_at_fault(finding)):
        return UNTRIED
    used: dict[str, str] = {
        canonicalize_name(name): version.partition("+")[0]
        for name, version in finding.verdict.versions.items()
    }
    packages = [name for name in owner.project.packages if name in used] or owner.project.packages[:1]
    try:
        newest = {name: published_releases(target.environment.python, name)[-1].public for name in packages}
        newer = {name: version for name, version in newest.items() if used.get(name) != version}
        names = listed([f"{name} {version}" for name, version in (newer or newest).items()])
        if not newer:
            return Newest(f"It fails on the newest release, {names}.", True)
        pins = [f"{name}=={version}" for name, version in newer.items()]
        ran = run(
            dataclasses.replace(target, environment=with_whole_releases(target.environment, pins, notify))
        )
    except DifftestError as error:
        notify(str(error))
        return Newest("The newest release could not be installed, so it was not checked.")
    if ran.same_failure:
        return Newest(f"It still fails on the newest release, {names}.", True)
    if ran.status == 0:
        return Newest(f"It is fixed in the newest release, {names}.", False, tuple(newer))
    return Newest(f"On the newest release, {names}, the script stops for another reason: {ran.last_error}")
