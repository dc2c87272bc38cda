"""`Tested`: the backend of one suite, with its settings, as this pytest process sees it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import pytest

from difftest.backends.adapter import Declaration
from difftest.backends.specs import with_via
from difftest.campaign.session import Session
from difftest.findings.baseline import read_baseline
from difftest.pytest_plugin.locating import locate_adapter
from difftest.pytest_plugin.options import export_folder, suite_settings
from difftest.pytest_plugin.suites import Suite
from difftest.runtime.runner import Runner
from difftest.worker.loader import load_backend

# The one worker that is kept warm between tests, and whose it is.
_KEPT = pytest.StashKey[tuple["Tested", Runner, contextlib.ExitStack]]()


@contextlib.contextmanager
def where_started(config: pytest.Config) -> Iterator[None]:
    """Adapters, and the commands that we print, are named from there. A fixture may have moved elsewhere."""
    before = os.getcwd()
    os.chdir(config.invocation_params.dir)
    try:
        yield
    finally:
        os.chdir(before)


class Tested:
    def __init__(self, config: pytest.Config, suite: Suite, test: str) -> None:
        self.config = config
        self.test = test  # as pytest's command line takes it
        self.settings = settings = suite_settings(config, suite)
        self.export = export_folder(config, suite)
        spec, paths = locate_adapter(suite.backend, suite, config.rootpath)
        self.session = Session(settings, print).changed(scheduler=None, import_paths=paths)
        self.target = self.session.target(with_via(spec, suite.via) if suite.via else spec)
        self.declaration: Declaration = (
            self.runner().declaration
            if isinstance(suite.backend, str)
            or suite.via  # it may live in another environment, or crash on import
            else load_backend(suite.backend).declaration  # type: ignore[arg-type]
        )
        self.name = self.declaration.name
        self.known = tuple(bug for bug in read_baseline(settings.baseline) if bug.backend == self.name)
        declared = self.declaration.space
        self.required = declared.read_where(settings.require)
        self.space = declared.overridden(self.required).narrowed(declared.read_where(settings.where))

    def runner(self) -> Runner:
        """A warm worker for single cases."""
        kept = self.config.stash.get(_KEPT, None)
        if kept and kept[0] is self:
            return kept[1]
        self.release_worker()
        closing = contextlib.ExitStack()
        runner = closing.enter_context(self.session.changed(require=()).started(self.target))
        self.config.stash[_KEPT] = (self, runner, closing)
        self.config.add_cleanup(self.release_worker)
        return runner

    def release_worker(self) -> None:
        if kept := self.config.stash.get(_KEPT, None):
            del self.config.stash[_KEPT]
            kept[2].close()
