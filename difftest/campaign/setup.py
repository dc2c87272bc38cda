"""From settings to a plan. The command line and the pytest plugin share this."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from difftest.backends.catalogue import listing_of, locate
from difftest.campaign.plan import Plan
from difftest.findings.baseline import read_baseline
from difftest.findings.outcome_record import OutcomeRecords
from difftest.runtime.environments.choose import choose_environment
from difftest.runtime.machine import default_workers
from difftest.runtime.target import Limits, Target
from difftest.settings import Settings


def limits_of(settings: Settings) -> Limits:
    return Limits(
        settings.timeout,
        settings.warm_up_timeout or Limits.warm_up_timeout,
        settings.max_memory or Limits.memory,
    )


def target_of(spec: str, settings: Settings, notify: Callable[[str], None]) -> Target:
    located = locate(spec)  # a misspelt name is refused before anything starts
    environment = choose_environment(spec, settings.env, settings.overlays, settings.environments, notify)
    # A side environment does not have this one's entry points.
    registered = ":" not in spec and not listing_of(spec)
    return Target(located if registered and environment.name else spec, environment, settings.import_paths)


def plan_of(settings: Settings, targets: Iterable[Target], **more: Any) -> Plan:
    return Plan(
        targets=tuple(targets),
        seed=settings.seed_or_random(),
        max_cases=settings.max_cases,
        max_time=settings.max_time,
        where=settings.where,
        require=settings.require,
        workers=settings.workers or default_workers(),
        limits=limits_of(settings),
        records=OutcomeRecords(settings.baseline),
        **{"baseline": read_baseline(settings.baseline), **more},
    )
