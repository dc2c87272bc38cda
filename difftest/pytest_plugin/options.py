"""A suite's settings. Flags win over the keywords of `suite`, and those over the project's settings file."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from difftest.case import Case
from difftest.case.space import check_where
from difftest.errors import DifftestError
from difftest.files import naming, read_text
from difftest.pytest_plugin.names import given_flags
from difftest.pytest_plugin.suites import ModelSuite, Suite
from difftest.settings import Settings, load_settings

# A pull request should fail for what it changed, and not for a lucky draw.
DEFAULT_SEED = 0
DEFAULT_CASES = 100


def check_flags(config: pytest.Config) -> None:
    try:
        settings = _overlaid(Settings(), given_flags(config), "--difftest-")
        check_where([*settings.where, *settings.require])
        given_case(config)
    except DifftestError as error:
        raise pytest.UsageError(str(error)) from None


def given_case(config: pytest.Config) -> Case | None:
    if (text := config.getoption("difftest_case")) is None:
        return None
    with naming("--difftest-case"):
        if not text.lstrip().startswith("{"):
            path = config.invocation_params.dir / text
            text = read_text(path / "case.json" if path.is_dir() else path)
        return Case.from_json(text)


def export_folder(config: pytest.Config, suite: Suite) -> Path | None:
    flag = config.getoption("difftest_export")
    return config.invocation_params.dir / flag if flag else suite.export


def suite_settings(config: pytest.Config, suite: Suite | ModelSuite) -> Settings:
    """Call it in the folder where pytest was started. A seed of None stands for a random one."""
    settings = load_settings(config.rootpath)
    # Without a settings file, paths start from pytest's root, so they do not depend on where it is started.
    home = config.rootpath if settings == Settings() else Path.cwd()
    settings = dataclasses.replace(
        settings,
        state=home / settings.state,
        baseline=home / settings.baseline,
        seed=DEFAULT_SEED if settings.seed is None else settings.seed,
    )
    with naming("difftest.suite"):
        settings = _overlaid(settings, suite.keywords, "")
    settings = _overlaid(settings, given_flags(config), "--difftest-")
    return dataclasses.replace(
        settings,
        state=settings.state.absolute(),
        baseline=settings.baseline.absolute(),
        max_cases=settings.max_cases or (None if settings.max_time else DEFAULT_CASES),
    )


def _overlaid(settings: Settings, given: Mapping[str, Any], prefix: str) -> Settings:
    values = {name: value for name, value in given.items() if name not in ("case", "export")}
    if "max_cases" in values or "max_time" in values:  # or a small count would cut the nightly hour short
        settings = dataclasses.replace(settings, max_cases=None, max_time=None)
    if values.get("seed") == "random":
        settings, values["seed"] = dataclasses.replace(settings, seed=None), None
    return settings.with_flags(values, prefix)
