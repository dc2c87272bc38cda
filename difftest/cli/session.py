"""Running a campaign, or a single backend, on behalf of a command."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from difftest.backends import BUILT_IN
from difftest.campaign import launches
from difftest.campaign.events import Event, Ready
from difftest.campaign.plan import Plan
from difftest.campaign.recording import recorded
from difftest.campaign.result import RunResult
from difftest.campaign.run import Campaign
from difftest.campaign.settings import Settings
from difftest.campaign.setup import limits_of, plan_of, target_of
from difftest.case.space import check_where
from difftest.cli.output import complain, notify
from difftest.errors import DifftestError, InvalidInput
from difftest.findings.finding import Finding
from difftest.findings.store import Store
from difftest.reporting.console import Progress, Terminal
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.target import Target
from difftest.worker.loader import locate

if TYPE_CHECKING:
    from difftest.campaign.cluster.campaign import ClusterCampaign


def run_campaign(
    settings: Settings, specs: Sequence[str], terminal: Terminal, **plan_fields: Any
) -> RunResult:
    """Run with live progress, keeping everything in the store. Ctrl-C and SIGTERM end it with a result."""
    if settings.scheduler:  # each machine finds its own environments
        targets = [Target(spec) for spec in specs if locate(spec)]
    else:
        targets = [target_of(spec, settings, notify) for spec in specs]
    campaign_plan = plan_of(settings, targets, **plan_fields)
    check_where([*settings.where, *settings.require])
    with Store(settings.state) as store:
        campaign = _campaign(dataclasses.replace(campaign_plan, earlier=tuple(store.findings())), settings)
        stops = (signal.SIGINT, signal.SIGTERM)
        handlers = {number: signal.signal(number, lambda *_: campaign.stop()) for number in stops}
        try:
            with contextlib.closing(campaign.events()) as events:
                kept = recorded(events, store, campaign.stop, fuzzed=campaign_plan.given_cases is None)
                return Progress(terminal).follow(_remembering(kept, settings))
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _campaign(plan: Plan, settings: Settings) -> Campaign | ClusterCampaign:
    if not settings.scheduler:
        return Campaign(plan)
    if not find_spec("distributed"):
        raise DifftestError('--scheduler needs Dask. In a clone of difftest, run: pip install ".[dask]"')
    from difftest.campaign.cluster.campaign import ClusterCampaign

    return ClusterCampaign(plan, settings, settings.scheduler, notify)


def _remembering(events: Iterable[Event], settings: Settings) -> Iterator[Event]:
    for event in events:
        if isinstance(event, Ready):
            launches.remember(settings, event.backend, event.target)
        yield event


def show_errors(result: RunResult) -> None:
    for backend in result.backends.values():
        if backend.error:
            complain(backend.error)
    if result.error:
        complain(result.error)


def state_flags(settings: Settings) -> list[str]:
    return [] if settings.state == Path(".difftest") else ["--state", str(settings.state)]


@contextlib.contextmanager
def started(spec: str, settings: Settings) -> Iterator[Runner]:
    """One backend, warm, with the conditions of --require in force."""
    with Pool(1, limits_of(settings)) as pool:
        runner = Runner(pool, target_of(spec, settings, notify)).start()
        runner.require(runner.space.read_where(settings.require))
        yield runner


def settings_for(finding: Finding, settings: Settings, named: Sequence[str], from_store: bool) -> Settings:
    """The settings to run a finding again with: one backend, or none if the user must name it.

    Only a single -b, in `named`, can send a finding to another backend than its own.
    """
    own = [spec for spec in settings.backend if len(named) == 1 or spec in (finding.backend, finding.adapter)]
    settings = dataclasses.replace(settings, backend=tuple(own[:1]))
    if from_store:
        settings = launches.recall(settings, finding.backend)
    if not settings.backend and finding.adapter in BUILT_IN:
        settings = dataclasses.replace(settings, backend=(finding.adapter,))
    return dataclasses.replace(
        settings, require=finding.required, timeout=settings.timeout or finding.timeout
    )


def needs_backend(finding: Finding) -> InvalidInput:
    return InvalidInput(
        f"{finding.id} is a finding of {finding.backend}, which is not built in, and a report or store never "
        f"names code to run. Name the adapter with -b; it was found with {finding.adapter!r}."
    )
