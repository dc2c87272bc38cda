"""`difftest bisect`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import Version

from difftest.cli.options import (
    backend_options,
    case_argument,
    json_option,
    named_backends,
    read_case,
    require_option,
)

if TYPE_CHECKING:
    from difftest.campaign.bisect import Boundary
    from difftest.judging.verdict import Verdict


@click.command()
@case_argument
@click.option("--package", metavar="NAME", required=True, help="The package to vary, as pip names it.")
@click.option(
    "--good", metavar="VERSION", type=Version, required=True, help="A release where the case passes."
)
@click.option("--bad", metavar="VERSION", type=Version, required=True, help="A release where it fails.")
@require_option
@backend_options
@json_option
def bisect(
    case_path: Path, package: str, good: Version, bad: Version, json_path: Path | None, **flags: Any
) -> None:
    """Find the release that broke a case, or fixed it.

    Either of --good and --bad may be the older one. Releases that cannot be tested are skipped.
    """
    from difftest.campaign import bisect as search
    from difftest.cli.shared import notify, save_json, session_from
    from difftest.reporting.console import Terminal
    from difftest.runtime.environments.overlays import lay_over, parse_request

    session, case, terminal = session_from(flags), read_case(case_path), Terminal()
    settings = session.settings
    spec, *others = named_backends(settings)
    if others:
        raise click.UsageError("Bisect one backend at a time. Name it with -b.")
    try:
        varied = canonicalize_name(package, validate=True)
    except InvalidName:
        raise click.UsageError(f"--package takes a name alone, such as returnn, not {package!r}.") from None
    fixed = tuple(
        text for text in settings.overlays if canonicalize_name(parse_request(text).package) != varied
    )
    target = session.changed(overlays=fixed).target(spec)
    releases = search.releases_to_search(target.environment.python, package, good, bad)
    terminal.say(f"Bisecting {len(releases)} releases of {package} on {spec}", "bold")
    styles = {search.PASSES: "green", search.FAILS: "red", search.SKIPPED: "yellow"}

    def show(attempt: search.Attempt) -> None:
        terminal.say(
            f"  {attempt.release} {attempt.result}{attempt.detail and ': '}{attempt.detail}",
            styles[attempt.result],
        )

    def judge(release: Version) -> Verdict:
        environment = lay_over(target.environment, [f"{package}=={release}"], notify)
        with session.started(dataclasses.replace(target, environment=environment)) as runner:
            return runner.verdict(case)

    boundary = search.bisect(package, releases, good, bad, judge, show)
    terminal.say(_conclusion(boundary), "bold")
    save_json(json_path, boundary.to_dict())


def _conclusion(boundary: Boundary) -> str:
    before, after = sorted((boundary.failing, boundary.passing))
    change, earlier = ("Fixed", "fails") if boundary.is_fix else ("Broken", "passes")
    suspects = f" or a skipped release before it ({', '.join(map(str, boundary.untested))})"
    return (
        f"{change} by {boundary.package} {after}{suspects if boundary.untested else ''}; {before} {earlier}."
    )
