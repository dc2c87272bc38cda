"""Every published script and trigger, on the real converter."""

import json
import statistics

import pytest

from difftest.campaign.recheck import known_bugs
from difftest.campaign.session import Session
from difftest.export.folder import read_exported, read_findings
from difftest.export.script_run import run_script
from difftest.export.trigger_check import TriggerTester
from difftest.findings.baseline import read_baseline
from difftest.runtime.generator import Generator
from difftest.runtime.target import Limits
from difftest.settings import Settings
from tests.support import ROOT

pytestmark = pytest.mark.converter
FOLDERS = [path.parent for path in sorted(ROOT.glob("reports/*/repro.py"))]
each_report = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
SESSION = Session(Settings(), print)
ANOTHER_SEED = 1_000_000  # export counts up from 0


def summary(folder):
    return json.loads((folder / "finding.json").read_text())["report"]


def test_the_scripts_are_short():
    lines = {folder: len((folder / "repro.py").read_text().splitlines()) for folder in FOLDERS}
    assert statistics.median(lines.values()) <= 30
    assert statistics.median(lines[folder] for folder in FOLDERS if summary(folder)["label"] == "bug") <= 30


@each_report
def test_a_published_script_fails_for_its_stated_reason(folder, tmp_path):
    finding = read_exported(folder)
    (tmp_path / "difftest.py").write_text("raise ImportError('a script must do without difftest')")
    trial = run_script(
        folder / "repro.py", finding, SESSION.target(finding.backend), Limits(), [str(tmp_path)]
    )
    assert trial.same_failure, trial.output


@each_report
def test_a_published_trigger_holds_on_other_cases(folder):
    if not summary(folder)["trigger_test"]:
        pytest.skip("the report gives no trigger")
    lead, *joined = read_findings(folder)
    own = [lead, *(finding for finding in joined if finding.backend == lead.backend)]
    with SESSION.started(lead.backend) as runner, Generator() as generator:
        known = known_bugs(read_baseline(ROOT / "difftest-baseline.toml"), runner.declaration)
        others = known.without(*(finding.id for finding in own))
        trial = TriggerTester(own, others, runner, generator, ANOTHER_SEED).measured()
    print(f"inside {trial.failing}/{trial.inside}, outside {trial.failing_outside}/{trial.outside}")
    assert trial.holds(), trial
