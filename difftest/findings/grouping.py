"""Guess which ways to fail have one cause. That decides how they are shown, and never the exit status."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import replace

from difftest.case import switched_on
from difftest.case.axes import AXES, COUNTS, INCIDENTAL
from difftest.case.cost import nominal_seconds
from difftest.case.kinds import Choice
from difftest.case.rules import axes_in
from difftest.findings.finding import FIXED, FLAKY, Finding
from difftest.findings.signature import GROSSER, are_misshapen_apart, gist, is_grosser, likeness
from difftest.judging.symptoms import WRONG_NUMBERS, akin, symptoms_in

Feature = tuple[str, object]  # an axis or option, and its value

_WIDE_TOLERANCE = 1e-3
_PRESENTATION = {name for name, axis in AXES.items() if isinstance(axis, Choice) and axis.presentation}
_LEAST_LIKENESS = 0.9  # leaves room for the name of a node in a long line


def share_a_cause(first: Finding, second: Finding) -> bool:
    """For two findings of one backend."""
    stands_alone = any(one.attachment or one.regression for one in (first, second))
    if stands_alone or first.signature.contradicts(second.signature):
        return False
    ours, theirs = (_last_words(one) for one in (first, second))
    if ours and theirs:
        return _print_the_same(first, second, ours, theirs)
    if _raise_the_same(first, second):
        return True
    if not (first.complete and second.complete):
        return False
    return (
        _need_much_the_same(first, second)
        or _come_and_go_alike(first, second)
        or _outgrow_a_wide_tolerance(first, second)
        or _is_another_symptom(first, second)
        or _is_another_symptom(second, first)
        or _is_another_form(first, second)
        or _is_another_form(second, first)
    )


def _last_words(finding: Finding) -> str:
    fault = finding.verdict.fault
    return fault.key_line if fault and fault.program else ""


def _print_the_same(first: Finding, second: Finding, ours: str, theirs: str) -> bool:
    """A program's error has no line of code to go by, and a number in it may be all that tells two apart."""
    if first.signature.symptoms != second.signature.symptoms:
        return False
    axes = [{name for name, _ in features} | sizes for features, sizes in map(_needs, (first, second))]
    is_alike = likeness(gist(ours), gist(theirs)) >= _LEAST_LIKENESS
    return ours == theirs or (is_alike and bool(axes[0] & axes[1]))


def _raise_the_same(first: Finding, second: Finding) -> bool:
    """One line raised both, and said the same but for names and numbers."""
    one, other = first.verdict.fault, second.verdict.fault
    if not (one and other and one.kind == other.kind == "exception" and one.location == other.location):
        return False
    if one.program or other.program:  # without a word from both, nothing says that they are the same
        return False
    ours, theirs = ((fault.key_line, fault.message.rpartition("\n")[2]) for fault in (one, other))
    return first.signature.symptoms == second.signature.symptoms and all(
        likeness(*(gist(re.sub(r"\btmp\w{8}\b", "", line)) for line in lines)) >= _LEAST_LIKENESS
        for lines in zip(ours, theirs, strict=True)
    )


def _need_much_the_same(first: Finding, second: Finding) -> bool:
    """They look alike, and need the same. The more their looks tell, the more else they may need."""
    if not _look_alike(first, second):
        return False
    (few, few_sizes), (many, many_sizes) = sorted(map(_needs, (first, second)), key=lambda one: len(one[0]))
    if first.signature.variant and _with_stand_ins(few) <= _with_stand_ins(many):
        return True
    if _size_rules(first) != _size_rules(second) and first.verdict.kind == "value":
        return False
    if few == many:  # in another mix of sizes
        fewer, more = sorted((few_sizes, many_sizes), key=len)
        return fewer <= more and (len(more) > 1 or bool(few and fewer == more))
    if _with_stand_ins(few) | few_sizes == _with_stand_ins(many) | many_sizes:
        return True
    if few & many and few_sizes == many_sizes and _differ_in_one_value(first, second):
        return True
    # Many mistakes give wrong values. Other symptoms are rare enough to tell something.
    is_near = few <= many or len(few ^ many) == 2
    return bool(few & many) and is_near and first.verdict.kind not in ("value", "nonfinite")


def _come_and_go_alike(first: Finding, second: Finding) -> bool:
    """Unusual data decides what unset or damaged memory meets, and so may bring one bug out anywhere."""
    needs_unusual_data = any(name in INCIDENTAL for one in (first, second) for name, _ in _needs(one)[0])
    are_flaky = first.reproduces == second.reproduces == FLAKY
    return are_flaky and needs_unusual_data and bool(first.possible_symptoms & second.signature.symptoms)


def _outgrow_a_wide_tolerance(first: Finding, second: Finding) -> bool:
    """Both need one feature. In low precision, what else they need may only make the error large enough."""
    is_wide = all(
        (wrong.tolerance or 0) >= _WIDE_TOLERANCE
        for one in (first, second)
        for wrong in one.verdict.mismatches
    )
    few, many = sorted((_needs(one)[0] for one in (first, second)), key=len)
    named = {condition.axis for condition in {*(first.trigger or ())} & {*(second.trigger or ())}}
    has_a_feature = any(name in named for name, _ in few)
    is_alike = first.verdict.kind == "value" and _look_alike(first, second)
    return is_alike and is_wide and few <= many and has_a_feature


def _is_another_symptom(inner: Finding, outer: Finding) -> bool:
    """`inner` lies inside the trigger of `outer`, and chance or a wrong shape accounts for how it differs."""
    if not (outer.trigger and _lies_inside(inner, outer)):
        return False
    (inner_features, _), (outer_features, _) = _needs(inner), _needs(outer)
    if outer_features and (outer.verdict.kind, inner.verdict.kind) == ("shape", "exception"):
        return True
    by_chance = inner.erratic or outer.erratic or _lies_inside(outer, inner)
    return by_chance and inner_features == outer_features


def _is_another_form(inner: Finding, outer: Finding) -> bool:
    """`inner` needs more than `outer`, spoils no other output, and has the same trigger or a way around it.

    With the same trigger, what more it needs only makes the numbers worse, as an unbounded activation does.
    A way around it differs only in how the same computation is presented.
    """
    (inner_features, _), (outer_features, _) = _needs(inner), _needs(outer)
    are_numbers = inner.signature.kinds | outer.signature.kinds <= {*WRONG_NUMBERS}
    if not (are_numbers and outer_features and outer_features < inner_features):
        return False
    if not inner.signature.outputs <= outer.signature.outputs or inner.signature.numbers:
        return False
    unmet = {one.axis for one in outer.trigger or () if not one.holds(inner.case, inner.options)}
    is_a_way_around = bool(unmet) and unmet <= _PRESENTATION
    return is_a_way_around or {*(inner.trigger or ())} == {*(outer.trigger or ())}


def _has_spread(narrow: Finding, wide: Finding) -> bool:
    same_numbers = narrow.signature.distortion == wide.signature.distortion
    is_grosser_now = is_grosser(wide.signature.error, narrow.signature.error)
    is_alike = _look_alike(narrow, wide) and same_numbers and not is_grosser_now
    return is_alike and _lies_inside(narrow, wide) and not (narrow.regression or wide.regression)


def _look_alike(first: Finding, second: Finding) -> bool:
    ours, theirs = first.signature, second.signature
    errors = sorted((ours.error or 0, theirs.error or 0))
    if first.damages_memory and second.damages_memory and (first.erratic or second.erratic):
        return True  # by whichever signal
    return (
        first.verdict.kind == second.verdict.kind != "exception"
        and bool(symptoms_in(first.verdict) & symptoms_in(second.verdict))
        and (ours.outputs == theirs.outputs or first.verdict.kind != "value" or bool(ours.variant))
        and ours.variant == theirs.variant
        and (first.reproduces == second.reproduces or first.damages_memory)
        # Each minimal case may be near the tolerance by chance, so their errors differ more.
        and not is_grosser(errors[1], errors[0], GROSSER**2)
        and not any(are_misshapen_apart(first.verdict, second.verdict, name) for name in ours.outputs)
    )


def _lies_inside(inner: Finding, outer: Finding) -> bool:
    return any(all(one.holds(inner.case, inner.options) for one in trigger) for trigger in outer.triggers)


def _needs(finding: Finding) -> tuple[set[Feature], set[str]]:
    """The features that its case has switched on, and the sizes that its trigger names."""
    sizes = {name for condition in finding.trigger or () for name in axes_in(condition, COUNTS)}
    return switched_on(finding.case), sizes


def _size_rules(finding: Finding) -> set[frozenset[str]]:
    """The sizes that a remainder or a relation ties down. More of another size cannot make up for these."""
    rules = (one for one in finding.trigger or () if " % " in one.axis or one.value in COUNTS)
    return {frozenset(axes_in(one, COUNTS)) for one in rules}


def _differ_in_one_value(first: Finding, second: Finding) -> bool:
    """Their triggers name the same axes, and the two cases differ on one of those, as by the kind of cell."""
    ours, theirs = ({condition.axis for condition in one.trigger or ()} for one in (first, second))
    named = [{name: value for name, value in _needs(one)[0] if name in ours} for one in (first, second)]
    is_alike = ours == theirs and named[0].keys() == named[1].keys()
    return is_alike and len(named[0].items() ^ named[1].items()) == 2


def _with_stand_ins(features: set[Feature]) -> set[Feature | str]:
    return {
        (name in AXES and AXES[name].stands_in_for.get(value)) or (name, value) for name, value in features
    }


def linked(
    ways: Sequence[Finding], settled: Sequence[Collection[str]], failing: Container[str]
) -> list[Finding]:
    """`ways`, oldest first. Each of the `failing` joins those with which it seems to share a cause.

    Each of `settled` holds ids that were grouped before. Two of their groups are never joined, so that a
    finding keeps its id. A new group takes that of its simplest case.
    Nor is a way that the baseline lacks ever joined to one that it has.
    """
    roots = _roots(ways)
    older = {way.id: way for way in ways if any(way.id in names for names in settled)}
    newer = sorted((way for way in ways if way.id not in older), key=_simplicity)
    order = list(dict.fromkeys(roots[way.id] for way in (*older.values(), *newer)))
    for first, second in itertools.combinations((way for way in ways if way.id in failing), 2):
        kept, absorbed = sorted((roots[first.id], roots[second.id]), key=order.index)
        if kept == absorbed or (first.backend, first.known) != (second.backend, second.known):
            continue
        if any({kept, absorbed} <= {roots.get(name) for name in names} for names in settled):
            continue
        if share_a_cause(first, second) or (first.id in older and _has_spread(first, second)):
            roots = {name: kept if root == absorbed else root for name, root in roots.items()}
    return [replace(way, part_of="" if roots[way.id] == way.id else roots[way.id]) for way in ways]


def _simplicity(way: Finding) -> tuple[bool, int, float]:
    return not way.complete, len(switched_on(way.case)), nominal_seconds(way.case)


def _roots(ways: Sequence[Finding]) -> dict[str, str]:
    parents = {way.id: way.part_of for way in ways if way.part_of}

    def root(name: str) -> str:
        chain = [name]
        while chain[-1] in parents and parents[chain[-1]] not in chain:
            chain.append(parents[chain[-1]])
        # Two jobs may each have made the other's finding a part of their own.
        return min(chain[chain.index(parents[chain[-1]]) :]) if chain[-1] in parents else chain[-1]

    return {way.id: root(way.id) for way in ways}


def grouped(ways: Sequence[Finding]) -> list[Finding]:
    """One finding for each group, under the id of its first way. It is fixed only once all of them are."""
    roots, known = _roots(ways), {way.id: way.known for way in ways}
    groups: dict[str, list[Finding]] = defaultdict(list)
    for way in ways:
        root = roots[way.id]
        groups[root if known.get(root, way.known) == way.known else way.id].append(way)
    findings = []
    for root, members in groups.items():
        failing = [way for way in members if way.status != FIXED]
        lead, *others = sorted(failing or members, key=lambda way: (not way.complete, way.id != root))
        if lead.id != root:
            others = [replace(way, id=lead.id) if way.id == root else way for way in others]
        failures = sum(way.failures for way in members)
        others = [replace(way, part_of=root) for way in others]
        resembles = next(filter(None, (way.resembles for way in (lead, *others))), "")
        findings.append(
            replace(
                lead, id=root, part_of="", failures=failures, resembles=resembles, other_ways=tuple(others)
            )
        )
    return findings


def resembled(finding: Finding, entries: Iterable[Finding]) -> str:
    """The id of the baseline's entry that a new finding is most like, if any."""

    def resemblance(way: Finding) -> tuple[bool, bool, bool, int]:
        same_symptom = bool(akin(way.signature.symptoms) & finding.signature.symptoms)
        inside = bool(way.trigger) and _lies_inside(finding, way)
        shared = len(_needs(way)[0] & _needs(finding)[0])
        return share_a_cause(way, finding), same_symptom, inside, shared if same_symptom or inside else 0

    best = max(entries, key=resemblance, default=None)
    may_join = not (finding.attachment or finding.regression)
    return (best.part_of or best.id) if best and any(resemblance(best)) and may_join else ""
