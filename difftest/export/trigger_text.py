"""A stated rule as the paragraphs of a report."""

from __future__ import annotations

from difftest.case.conditions import OPTION_PREFIX, is_erratic
from difftest.export.markdown import escaped
from difftest.export.stated_rule import StatedRule
from difftest.export.title import goes_without_saying
from difftest.export.words import Words
from difftest.findings.finding import Trigger
from difftest.judging.wording import listed

_TOO_FEW = 5  # random models, for their count to mean anything


def rule_paragraphs(words: Words, rule: StatedRule) -> list[str]:
    items = [escaped(one) for one in (*words.route_clauses(), *_clauses(words, rule.needed))]
    happens = "It happens" if rule.is_reliable else "It can happen"
    if items[1:]:
        statement = [f"{happens} when all of this holds:", "\n".join(f"- {item}" for item in items)]
    else:
        statement = [f"{happens} when {items[0]}." if items else f"{happens} with no special setting."]
    return [*statement, escaped(" ".join([*_counts(words, rule), *_doubts(words, rule)]))]


def _counts(words: Words, rule: StatedRule) -> list[str]:
    check = rule.check
    if check.inside < _TOO_FEW:
        return [
            "These conditions come from varying one model, and too few others could be tried to test them."
        ]
    counts = [f"Of {check.inside} random models of this kind, {check.failing} showed the bug."]
    if rule.is_whole and check.outside and not rule.doubtful:
        counts.append(f"Of {check.outside} that miss one condition, {check.failing_outside or 'none'} did.")
    if check.cells and words.has_layer and not any(one.axis == "cell" for one in rule.needed):
        cells = listed([words.cell(cell) for cell in check.cells])
        counts.append(f"It was seen with {cells}.")
    return counts if rule.is_whole else [*counts, "Other models may meet it too."]


def _doubts(words: Words, rule: StatedRule) -> list[str]:
    telling = tuple(one for one in rule.doubtful if not goes_without_saying(one, words.finding))
    if not (clauses := _clauses(words, telling)):
        return []
    return [
        f"In the models that were counted, {listed(clauses)}. That may not be needed: the smallest model "
        "fails without it too, though perhaps through another bug."
    ]


def _clauses(words: Words, conditions: Trigger) -> list[str]:
    erratic = {one.axis for one in conditions if is_erratic(one)}
    telling = [one for one in conditions if words.has_options or not one.axis.startswith(OPTION_PREFIX)]
    telling = words.without_implied(telling)
    return list(
        dict.fromkeys(words.clause(one) for one in telling if one.axis not in erratic or is_erratic(one))
    )
