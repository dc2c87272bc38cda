"""Make a backend's record of outcomes, or bring a part of it up to date."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from difftest.campaign.outcomes.trying import WARM_REPEATS, verdicts_of, with_measured_slack
from difftest.case import Case
from difftest.case.axes import SIZE_NAMES
from difftest.case.covering import feature_names, outside, standard_cases, varied_cases
from difftest.case.edits import edited
from difftest.case.space import Space
from difftest.errors import DifftestError
from difftest.findings.finding import ALWAYS, SEQUENCE, Finding, Trigger, converter_versions
from difftest.findings.known import KnownBugs
from difftest.findings.matching import JudgedCase
from difftest.findings.outcome import REFUSED, UNSTEADY, CaseOutcome, Change, agreed, change_between
from difftest.findings.outcome_record import OutcomeRecord
from difftest.judging.symptoms import WRONG_NUMBERS
from difftest.judging.verdict import FAILED, PASSED, Verdict
from difftest.runtime.runner import Runner

# Inside each trigger. Wrong numbers leave room for a second bug, and an error hides all that comes after it.
_VARIED_BEHIND_NUMBERS, _VARIED_BEHIND_AN_ERROR = 9, 3
_MOST_NEIGHBOURS = 14

Accepts = Callable[[JudgedCase, Change], bool]


@dataclass(frozen=True)
class Recorded:
    record: OutcomeRecord
    added: int
    accepted: Counter[Change]


def cases_to_record(runner: Runner, ways: Iterable[Finding], with_standard: bool) -> list[Case]:
    """The standard ones, and some inside each trigger. A hang would cost its time limit in every run."""
    space, ways = runner.space, list(ways)
    refused = [refusal.conditions for refusal in runner.declaration.refusals]
    cases = standard_cases(space, refused) if with_standard else []
    taken, quick = outside(space, refused), [way for way in ways if not way.is_costly]
    counts: dict[Trigger, int] = {}
    for way in quick:
        cases += _around(way, taken)
        count = _VARIED_BEHIND_NUMBERS if _has_outputs(way) else _VARIED_BEHIND_AN_ERROR
        counts |= {region: max(count, counts.get(region, 0)) for region in (*way.triggers, *way.excuses)}
    cases += (
        case for region, count in counts.items() for case in varied_cases(taken.narrowed(region), count)
    )
    return [case for case in dict.fromkeys(cases) if not may_hang(case, ways, space)]


def may_hang(case: Case, ways: Iterable[Finding], space: Space) -> bool:
    return any(way.is_costly and way.trigger_met_by(case, space) is not None for way in ways)


def _has_outputs(way: Finding) -> bool:
    return not way.signature.kinds.isdisjoint((*WRONG_NUMBERS, "shape"))


def _around(way: Finding, space: Space) -> list[Case]:
    """Its own case and its neighbours. Without the old converter, a change cannot be reduced past these."""
    if not (space.offers(way.case.options) and space.admits(way.case)):
        return []
    changes = [{name: getattr(way.case, name) + 1} for name in SIZE_NAMES]
    changes += [{name: space.values(name)[-1]} for name in feature_names(space) if name not in SIZE_NAMES]
    near = (edited(way.case, space, **change) for change in changes)
    inside = (one for one in near if one and one != way.case and way.trigger_met_by(one, space) is not None)
    return [way.case, *itertools.islice(filter(space.admits, inside), _MOST_NEIGHBOURS * _has_outputs(way))]


def recorded(
    old: OutcomeRecord | None,
    new_cases: Iterable[Case],
    accepts: Accepts,
    runner: Runner,
    ways: Sequence[Finding],
) -> Recorded:
    """`old`, with the new cases and the changes that are accepted. Every other line stays as it is."""
    mistakes: list[str] = []
    runner.on_mistake = lambda case, mistake: mistakes.append(mistake)
    runner.damages_memory = KnownBugs({way.id: way for way in ways}, runner.declaration).may_damage_memory
    outcomes = dict(old.for_space(runner.space).outcomes) if old else {}
    cases = [one for one in dict.fromkeys([*outcomes, *new_cases]) if not may_hang(one, ways, runner.space)]
    due: dict[Case, Verdict] = {}
    runner.activity.begin("running the cases to record")
    for case, verdict in _counted(runner, cases):
        was, judged = outcomes.get(case), JudgedCase(case, verdict, runner.declaration)
        if not was or ((change := _news(was, CaseOutcome.of(verdict))) and accepts(judged, change)):
            due[case] = verdict
    steady = _steady_outcomes(due, runner, ways)
    changes = {case: _news(outcomes[case], steady[case]) for case in steady if case in outcomes}
    # A case that is unsteady now must lose its line too, or a chance outcome would be held against it.
    news = {
        case: now
        for case, now in steady.items()
        if changes.get(case) or (now.outcome == UNSTEADY) == (case in outcomes)
    }
    outcomes |= news
    if not any(one.outcome in (PASSED, FAILED) for one in outcomes.values()):
        reasons = (*mistakes, *(one.message for one in outcomes.values() if one.outcome == REFUSED))
        raise DifftestError(
            f"No case of {runner.name} could be judged: {next(iter(reasons), 'none is steady')}"
        )
    versions = old.versions if old and not news else dict(converter_versions(runner.versions))
    record = OutcomeRecord(versions, runner.space.option_defaults, outcomes)
    return Recorded(record, len(news.keys() - changes.keys()), Counter(filter(None, changes.values())))


def _counted(runner: Runner, cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict]]:
    for number, judged in enumerate(verdicts_of(runner, cases), start=1):
        runner.activity.detail = f"{number} of {len(cases)}"
        yield judged


def _news(was: CaseOutcome, now: CaseOutcome) -> Change | None:
    """A case that was unsteady, and passes now, must be held to that from here on."""
    return Change.FIXED if (was.outcome, now.outcome) == (UNSTEADY, PASSED) else change_between(was, now)


def with_notes(result: Recorded, notes: Mapping[Case, str]) -> Recorded:
    outcomes = {
        case: replace(one, note=notes.get(case) or one.note) for case, one in result.record.outcomes.items()
    }
    return replace(result, record=replace(result.record, outcomes=outcomes))


def _steady_outcomes(
    first: Mapping[Case, Verdict], runner: Runner, ways: Sequence[Finding]
) -> dict[Case, CaseOutcome]:
    """Each case again in another process, after other cases and with other bytes in its unset memory."""
    outcomes = {case: CaseOutcome.of(verdict) for case, verdict in first.items()}
    judged = [case for case, outcome in outcomes.items() if outcome.outcome != UNSTEADY]
    unsteady = [way for way in ways if way.reproduces != ALWAYS or way.erratic or way.damages_memory]
    by_chance = [trigger for way in unsteady for trigger in (*way.triggers_without_sizes, *way.excuses)]
    fresh_is_worth_it = runner.forks or any(way.reproduces == SEQUENCE for way in ways)
    wavering = []
    runner.activity.begin("running them a second time")
    seconds = list(_counted(runner.scribbled(), judged[::-1]))
    for number, (case, second) in enumerate(seconds):
        runner.activity.begin("seeing whether they are steady", f"{number} of {len(seconds)}")
        tries = [outcomes[case], CaseOutcome.of(second)]
        first_two = agreed(tries)
        if tries[0].outcome != tries[1].outcome:  # an earlier case may have spoilt one
            tries = [
                CaseOutcome.of(one.fresh_verdict([case])) for one in (runner, runner.scribbled(), runner)
            ]
        elif tries[0].outcome == FAILED and fresh_is_worth_it:
            tries.append(CaseOutcome.of(runner.fresh_verdict([case])))
        if not tries[0].fault and any(runner.space.meets(case, trigger) for trigger in by_chance):
            tries += (CaseOutcome.of(runner.verdict(case)) for _ in range(WARM_REPEATS))
        outcomes[case] = agreed([with_measured_slack(tries[0], case, runner), *tries[1:]])
        wavering += [case] if not (first_two.is_exact and outcomes[case].is_exact) else []
    return outcomes | dict.fromkeys(
        _at_the_mercy_of_damage(judged, wavering, runner, ways), CaseOutcome(UNSTEADY)
    )


def _at_the_mercy_of_damage(
    cases: Sequence[Case], wavering: Sequence[Case], runner: Runner, ways: Sequence[Finding]
) -> Iterator[Case]:
    """If chance decides whether a known crash ends one case, it may do so for the others in its region."""
    for region in (region for way in ways if way.damages_memory for region in (*way.triggers, *way.excuses)):
        if any(runner.space.meets(case, region) for case in wavering):
            yield from (case for case in cases if runner.space.meets(case, region))
