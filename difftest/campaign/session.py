"""`Session`: what the command line and the pytest plugin do with a set of settings."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from difftest.backends.catalogue import install_advice, listing_of, locate
from difftest.campaign.events import Event, Finished, Found, Ready, Started
from difftest.campaign.plan import Plan
from difftest.campaign.recording import recorded
from difftest.campaign.result import RunResult
from difftest.campaign.run import Campaign
from difftest.campaign.setup import limits_of, plan_of, target_of
from difftest.case.space import check_where
from difftest.errors import DifftestError
from difftest.findings.finding import Finding
from difftest.findings.migrations import move_private_files_out
from difftest.findings.register import Register
from difftest.findings.store import Store
from difftest.runtime import launches
from difftest.runtime.pool import Pool
from difftest.runtime.progress import Progress
from difftest.runtime.runner import Runner
from difftest.runtime.target import Target
from difftest.settings import Settings

if TYPE_CHECKING:
    from difftest.campaign.cluster.campaign import ClusterCampaign


@dataclass(frozen=True)
class Session:
    settings: Settings
    notify: Callable[[str], None]  # is told of slow work, such as an installation
    progress: Progress = field(default_factory=Progress)

    def changed(self, **settings: Any) -> Session:
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **settings))

    def target(self, backend: str | Target) -> Target:
        return target_of(backend, self.settings, self.notify) if isinstance(backend, str) else backend

    @contextlib.contextmanager
    def started(self, backend: str | Target, workers: int = 1) -> Iterator[Runner]:
        """One backend, warm, with the conditions of --require in force."""
        with Pool(workers, limits_of(self.settings), self.progress) as pool:
            runner = Runner(pool, self.target(backend)).start()
            runner.require(runner.space.read_where(self.settings.require))
            yield runner

    def store(self) -> Store:
        """To be written to."""
        move_private_files_out(self.settings.state, self.notify)
        return Store(self.settings.state)

    def run(
        self,
        backends: Sequence[str | Target],
        stopped_by: Sequence[signal.Signals] = (),
        **plan_fields: Any,
    ) -> Generator[Event, None, None]:
        """A campaign's events, each once it is in the store."""
        settings = self.settings
        if settings.scheduler:  # each machine finds its own environments
            backends = [Target(spec) for spec in map(str, backends) if locate(spec)]
        plan = plan_of(settings, map(self.target, backends), **plan_fields)
        check_where([*settings.where, *settings.require])
        with contextlib.ExitStack() as stack:
            store = stack.enter_context(self.store())
            history = store.history()
            campaign = self._campaign(
                dataclasses.replace(plan, earlier=tuple(history.ways), aliases=history.aliases)
            )
            for number in stopped_by:
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: campaign.stop()))
            events = stack.enter_context(contextlib.closing(campaign.events()))
            for event in recorded(events, store, campaign.stop, fuzzed=plan.given_cases is None):
                if isinstance(event, Ready):
                    launches.remember(settings, event.backend, event.target)
                yield event

    def record(self, result: RunResult, runner: Runner) -> RunResult:
        """Store what was found without a campaign, as one would."""
        with self.store() as store:
            register = Register(store.history().ways)
            result.findings = list(map(register.enter, result.findings))
            ready = Ready(runner.target, runner.name, runner.versions, runner.declaration)
            events: list[Event] = [
                Started(0, (runner.target,)),
                ready,
                *map(Found, result.findings),
                Finished(result),
            ]
            list(recorded(events, store, lambda: None, fuzzed=False))
        launches.remember(self.settings, runner.name, runner.target)
        return result

    def for_finding(self, finding: Finding, named: Sequence[str], from_store: bool) -> Session:
        """Set to run a finding again: with one backend, or none if the user must name it.

        Only a single -b, in `named`, can send a finding to another backend than its own.
        """
        own = [
            spec
            for spec in self.settings.backend
            if len(named) == 1 or spec in (finding.backend, finding.adapter)
        ]
        settings = dataclasses.replace(self.settings, backend=tuple(own[:1]))
        settings = launches.recall(settings, finding.backend, finding) if from_store else settings
        return dataclasses.replace(self, settings=settings).changed(
            backend=settings.backend or ((finding.adapter,) if listing_of(finding.adapter) else ()),
            require=finding.required,
            timeout=settings.timeout or finding.timeout,
        )

    def _campaign(self, plan: Plan) -> Campaign | ClusterCampaign:
        if not self.settings.scheduler:
            return Campaign(plan, self.progress)
        if not find_spec("distributed"):
            raise DifftestError("--scheduler needs Dask. " + install_advice('pip install ".[dask]"'))
        from difftest.campaign.cluster.campaign import ClusterCampaign

        return ClusterCampaign(plan, self.settings, self.settings.scheduler, self.notify)
