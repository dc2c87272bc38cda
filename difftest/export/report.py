"""`Report`: all that export has learnt of one cause."""

from __future__ import annotations

from dataclasses import dataclass, replace

from difftest.export.causes import Cause
from difftest.export.first_failing import History
from difftest.export.harm import is_negligible, shows_harm
from difftest.export.newest import UNTRIED, Newest
from difftest.export.reach import NOT_TRIED, Reach
from difftest.export.script_run import ScriptRun
from difftest.export.scripts.wrapping import Script
from difftest.export.stated_rule import StatedRule
from difftest.export.title import api_of, fitting, title
from difftest.export.trigger_check import TriggerCheck
from difftest.export.warning import Warned
from difftest.export.words import Words
from difftest.export.workaround import Workaround
from difftest.findings import facts
from difftest.findings.entry import BUG, DEPRECATED, NEGLIGIBLE
from difftest.findings.finding import Blame, Finding

FIXED = "fixed"


@dataclass(frozen=True)
class Report:
    cause: Cause
    shown: Finding  # its first finding, with the case and the verdict that the script has
    script: Script
    script_run: ScriptRun | None = None  # None if the script was not run
    triggers: TriggerCheck | None = None  # None if none was found to hold
    ran_out_of_time: bool = False  # in their test
    rule: StatedRule | None = None  # None if the finding cannot be tried on other cases
    warning: Warned | None = None
    reach: Reach = NOT_TRIED
    workaround: Workaround | None = None
    newest: Newest = UNTRIED
    history: History | None = None

    @property
    def label(self) -> str:
        if self.newest.fails is False:
            return FIXED
        verdicts = (self.shown.verdict, *(one.verdict for one in self.cause.findings[1:]))
        is_said = any(entry.label for entry in self.cause.entries)
        return (
            NEGLIGIBLE
            if self.cause.label in (BUG, DEPRECATED) and not is_said and all(map(is_negligible, verdicts))
            else self.cause.label
        )

    @property
    def is_silent(self) -> bool:
        """Whether the script gets wrong numbers, with no error and no warning about it."""
        verdict = self.shown.verdict
        is_only_reshaped = verdict.kind == "shape" and not shows_harm(verdict)
        return (
            self.verified
            and bool(verdict.outputs)
            and not (verdict.fault or self.warning or is_only_reshaped)
        )

    @property
    def words(self) -> Words:
        lead = replace(self.cause.lead, triggers=(self.rule.needed,)) if self.rule else self.cause.lead
        return Words(lead, self.script.words, self.script.has_layer, api_of(self.cause.findings))

    @property
    def title(self) -> str:
        if self.cause.lead.attachment:
            return fitting(
                facts.title(self.cause.lead).replace(", with your numbers", ", with trained numbers")
            )
        return title(self.words, self.cause.label, is_tested=bool(self.rule and self.rule.is_reliable))

    @property
    def verified(self) -> bool:
        return bool(self.script_run and self.script_run.same_failure)

    @property
    def output(self) -> str:
        """What the converter printed under the script, if that failed as it should."""
        return self.script_run.output if self.script_run and self.verified and not self.script.replays else ""

    @property
    def withholds(self) -> bool:
        return bool(self.cause.lead.attachment and not self.script.files)

    @property
    def blame(self) -> Blame:
        lead = self.cause.lead
        return lead.blame or Blame(lead.backend, lead.backend)
