"""Every published script, on the real converter."""

import pytest

from difftest.campaign.settings import Settings
from difftest.campaign.setup import target_of
from difftest.export.folder import read_exported
from difftest.export.trial_run import run_script
from difftest.runtime.target import Limits
from tests.support import ROOT

pytestmark = pytest.mark.converter


@pytest.mark.parametrize("script", sorted(ROOT.glob("reports/*/repro.py")), ids=lambda path: path.parent.name)
def test_a_published_script_fails_for_its_stated_reason(script):
    finding, source = read_exported(script.parent), script.read_text()
    assert "import difftest" not in source and source in script.with_name("report.md").read_text()
    trial = run_script(script, finding, target_of(finding.backend, Settings(), print), Limits(), [])
    assert trial.same_failure, trial.output
