"""A finding in words. Every kind of report is put together from these."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from difftest.backends.catalogue import listing_of
from difftest.backends.specs import flags_for
from difftest.case import Case, describe
from difftest.case.axes import SIZE_NAMES
from difftest.case.conditions import Condition, is_erratic, phrase
from difftest.case.edits import edited
from difftest.case.kinds import show
from difftest.case.space import Space
from difftest.findings.finding import FLAKY, SEQUENCE, UNTRIED, Finding, Regression
from difftest.judging.formats import IF_INTENDED
from difftest.judging.verdict import FAILED, INCONCLUSIVE, PASSED, UNSUPPORTED
from difftest.judging.wording import first_difference, listed, symptom

_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_OTHERS = {
    PASSED: "passes on",
    FAILED: "fails, for whatever reason, on",
    INCONCLUSIVE: "inconclusive on",
    UNSUPPORTED: "unsupported by",
    UNTRIED: "no time was left for",
}
_SEQUENCE_SHOWN = 3
_TITLE_CONDITIONS = 3


def printable(text: str) -> str:
    """Text from a converter, with nothing left that a terminal or an XML parser would act on."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def title(finding: Finding) -> str:
    return f"{finding.backend}: {headline(finding)}"


def headline(finding: Finding) -> str:
    conditions = (finding.trigger or ()) if finding.attachment else finding.sure_conditions
    if len(conditions) > _TITLE_CONDITIONS:  # keep to those that set it apart from the default case
        conditions = tuple(one for one in conditions if is_erratic(one) or is_unusual(one, finding))
    when = f" when {_phrase(conditions)}" if conditions else ""
    how = {SEQUENCE: ", after earlier cases in the same process", FLAKY: ", now and then"}.get(
        finding.reproduces or "", ""
    )
    what = (finding.diagnosis or "").partition(IF_INTENDED)[0] or symptom(finding.verdict)
    if finding.regression:
        was_right = finding.regression.was.outcome == PASSED
        is_refused = finding.verdict.fault and finding.verdict.fault.exception == "Unsupported"
        what = "newly refused" if is_refused else what
        what = f"{'regression' if was_right else 'changed failure'}: {what}"
    if finding.attachment and finding.attachment.graph:
        when += f" of {finding.attachment.graph}"
    if finding.attachment and finding.attachment.private:
        when += ", with your numbers"
    return f"{what}{when}{how}"


def is_unusual(condition: Condition, finding: Finding) -> bool:
    """Whether it sets a case apart from the default one, whose sizes are equal only because all are 1."""
    compares_sizes = condition.axis in SIZE_NAMES and condition.value in SIZE_NAMES
    return compares_sizes or not condition.holds(Case(), finding.options)


def _phrase(conditions: Sequence[Condition]) -> str:
    """A list of sizes says only which were tried."""
    erratic = list(dict.fromkeys(one.axis for one in conditions if is_erratic(one)))
    rest = phrase(one for one in conditions if one.axis not in erratic)
    return f"{rest} (it depends on {listed(erratic)})".strip() if erratic else rest


def versions_line(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def facts(finding: Finding) -> list[tuple[str, str]]:
    """Labels and what is known under each, leaving out what is not."""
    nearest = finding.nearest_passing
    changes = (f"{name} {old} -> {new}" for name, (old, new) in finding.changed_versions.items())
    rows = {
        **_what_fails(finding),
        "regression": finding.regression and _regression(finding.regression),
        "not known for": _unknown(finding),
        "nearest passing": nearest and _difference(finding.case, nearest),
        "diagnosis": finding.diagnosis,
        "first differs at": first_difference(finding.verdict),
        "also wrong here": finding.verdict.also_wrong
        and f"{listed(finding.verdict.also_wrong)}, by another bug",
        "related": finding.within
        and f"it lies inside the trigger of {listed(finding.within)}, and may share a cause",
        "resembles": finding.resembles and f"{finding.resembles} of the baseline, which does not cover it",
        "reproduces": _reproduction(finding),
        "other backends": _other_backends(finding),
        "changed since": ", ".join(changes),
        "note": finding.note,
    }
    others = [("also fails with", _other_way(way, finding)) for way in finding.other_ways]
    return [*((label, text) for label, text in rows.items() if text), *others]


def _regression(regression: Regression) -> str:
    first, *others = regression.cases
    before = "passed" if regression.was.outcome == PASSED else "failed in another way"
    versions = f" with {versions_line(regression.versions)}" if regression.versions else ""
    more = f"; {len(others)} more recorded case{'s have' if others[1:] else ' has'} changed" if others else ""
    return f"{describe(first)} {before} when it was recorded{versions}{more}"


def _other_way(way: Finding, finding: Finding) -> str:
    text = symptom(way.verdict) if way.triggers == finding.triggers else headline(way)
    if error := way.verdict.error_in(way.signature.outputs):
        text += f" (off by {error:.2g})"
    status = "" if way.status == finding.status else f", {way.status}"
    return f"{text}. Case: {describe(way.case)} ({way.id}{status})"


def _what_fails(finding: Finding) -> dict[str, str]:
    attachment, ending = finding.attachment, "" if finding.minimal else " (not fully reduced)"
    if attachment and attachment.graph:
        text = f"{attachment.graph}. No recurrent layer shows it as a case"
        rows = {f"smallest failing subgraph{ending}": text}
    else:
        rows = {
            f"case{ending}" if ending else "minimal case": describe(finding.case),
            "trigger": _trigger(finding),
        }
    if attachment and attachment.private:
        rows["needs"] = f"{attachment.private}. They stay on this machine, unless you export them"
    return rows


def timing_rows(finding: Finding) -> list[tuple[str, str]]:
    return [
        (f"{axis} = {size}", "over the limit" if seconds is None else f"{seconds:.2f} s")
        for axis, size, seconds in finding.timings
    ]


def replay_command(finding: Finding, subject: str, *more: str) -> str:
    backend = [] if not finding.adapter or listing_of(finding.adapter) else flags_for(finding.adapter)
    return shlex.join(["difftest", "replay", subject, *backend, *finding.flags, *more])


def _difference(case: Case, other: Case) -> str:
    changes = [f"{name}={show(value)}" for name, value in vars(other).items() if value != getattr(case, name)]
    return f"the same with {', '.join(changes)}"


def _trigger(finding: Finding) -> str:
    if finding.trigger is None:
        return "not worked out: the time ran out, or --max-cases was reached. The next run goes on with it."
    if not finding.trigger and finding.reproduces == FLAKY:
        return "none is known"
    if not finding.trigger:
        explored = finding.reproduces == "always" and not finding.is_costly
        text = (
            "every variation that was tried"
            if explored
            else "no feature or size beyond the simplest is needed"
        )
    else:
        text = "; or ".join(_phrase(trigger) or "the simplest case" for trigger in finding.triggers)
    if finding.attachment:
        return f"{text} (with those numbers)"
    if finding.erratic:
        return f"{text} (sizes decide the symptom)"
    cause = "the numbers" if finding.signature.data_dependent else "how the calls differ"
    return f"{text} (a rough guide: it depends on {cause})" if finding.has_rough_trigger else text


def _unknown(finding: Finding) -> str:
    """Simpler values that the trigger admits. Had they shown this bug, reduction would have taken them."""
    if not (finding.minimal and finding.trigger) or finding.signature.data_dependent:
        return ""
    space = Space(options={name: (None, value) for name, value in finding.case.options.items()})
    own = [condition for condition in finding.trigger if condition.holds(finding.case, {})]
    values = [
        f"{axis.name}={show(axis.default)}"
        for axis in Space().choice_axes
        if (other := edited(finding.case, space, **{axis.name: axis.default}))
        and other != finding.case
        and space.meets(other, own)
    ]
    return f"{listed(values)}, where this case is declined or fails in another way" if values else ""


def _reproduction(finding: Finding) -> str:
    if finding.reproduces == FLAKY and finding.rate:
        failures, tries = finding.rate
        return (
            f"flaky: {failures} of {tries} tries"
            if failures
            else f"flaky: seen once, and not in {tries} more tries"
        )
    if finding.reproduces != SEQUENCE:
        return "always, in a fresh process" if finding.reproduces else "not yet tried in a fresh process"
    sequence = finding.sequence
    if sequence == (finding.case,):
        return "only the second time in a process; the first time it does not fail in this way"
    if len(set(sequence)) == 1:
        return f"only after the process has run {describe(sequence[0])}" + (
            f", {len(sequence)} times" if len(sequence) > 1 else ""
        )
    more = f"; and {len(sequence) - _SEQUENCE_SHOWN} more" if len(sequence) > _SEQUENCE_SHOWN else ""
    return (
        f"only after the process has run: {'; then '.join(map(describe, sequence[:_SEQUENCE_SHOWN]))}{more}"
    )


def _other_backends(finding: Finding) -> str:
    groups = {
        words: [name for name, found in finding.other_backends.items() if found == status]
        for status, words in _OTHERS.items()
    }
    return "; ".join(f"{words} {listed(names)}" for words, names in groups.items() if names)
