"""From a comparison that failed to a finding: an ordinary one wherever generated numbers will do."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
from pathlib import Path

from difftest.campaign.labels import labelled
from difftest.campaign.pieces import piece_verdict, save_graph, save_numbers
from difftest.case import Case
from difftest.case.own import OwnCase, generated, holding
from difftest.findings.finding import ALWAYS, FLAKY, Finding, Pattern, Piece, Trigger
from difftest.findings.privacy import withheld
from difftest.findings.store import piece_folder
from difftest.inquiry import own_numbers
from difftest.inquiry.comparison import Comparison
from difftest.inquiry.original import Part
from difftest.inquiry.trial import Lifted, Trial
from difftest.judging.signs import akin, signs_of
from difftest.judging.verdict import Verdict
from difftest.judging.whole import judge_whole
from difftest.judging.wording import listed
from difftest.triage.explain import reseeded
from difftest.triage.trigger import find_trigger


def reduced(trial: Trial, found: Comparison, state: Path) -> Finding | Case:
    """A case needs nothing of the user's, and is left to the usual reduction."""
    if not found.lifted:
        return _with_a_graph(trial, found, state)
    return _with_generated_numbers(trial, found.lifted) or _with_own_numbers(trial, found.lifted, state)


def _shows(verdict: Verdict, lifted: Lifted) -> bool:
    return verdict.failed and bool(signs_of(verdict) & akin(signs_of(lifted.verdict)))


def _with_generated_numbers(trial: Trial, lifted: Lifted) -> Case | None:
    """The layer's case, if it fails without any of the user's."""
    cases = (plain := generated(lifted.case), *reseeded(plain, 2))
    return next((case for case in cases if _shows(trial.case_verdict(case, lifted.required), lifted)), None)


def _with_own_numbers(trial: Trial, lifted: Lifted, state: Path) -> Finding | Case:
    """A case, if reduction has left none of the user's numbers after all."""
    space = trial.runner.as_found(lifted.required, None).space

    def shows(case: OwnCase) -> bool | None:
        if trial.is_over:
            return None
        verdict = trial.case_verdict(case, lifted.required)
        return True if _shows(verdict, lifted) else False if verdict.passed or verdict.mismatches else None

    own = own_numbers.reduced(lifted.case, lambda case: bool(shows(case)), space)
    if not own.numbers:
        return generated(own)
    plain, minimal = generated(own), not trial.is_over

    @functools.cache
    def shows_with_them(case: Case | None) -> bool | None:
        return None if case is None else case == plain or shows(holding(case, own.numbers))

    trigger = find_trigger(plain, shows_with_them, space)
    count, names = own_numbers.count_of(own.numbers), listed(list(own.numbers))
    piece = Piece(
        trial.runner.declaration.source, private=f"{own_numbers.counted(count)}, in {names}" * bool(count)
    )
    verdict = trial.case_verdict(own, lifted.required)
    verdict = verdict if _shows(verdict, lifted) else withheld(lifted.verdict)
    finding = _finding(
        trial, plain, verdict, piece, trigger, state, minimal, tuple(map(str, lifted.required))
    )
    save_numbers(piece_folder(state, finding.id), own)
    return _confirmed(finding, trial, lifted)


def _with_a_graph(trial: Trial, found: Comparison, state: Path) -> Finding:
    """For a failure that no case shows."""
    part = found.part if found.part and found.part.sample else Part("", "the whole model", found.sample)
    part = trial.original.reduced(part, lambda sample: trial.shows(sample, found.verdict))
    assert part.sample is not None
    truth = trial.truth(part.sample)
    verdict = judge_whole(truth, trial.outcome(part.sample))
    piece = Piece(part.sample.source, part.kind, part.private)
    verdict = verdict if verdict.failed else withheld(found.verdict)
    finding = _finding(trial, part.sample.case, verdict, piece, (), state, not trial.is_over)
    save_graph(piece_folder(state, finding.id), part.sample, truth)
    diagnosis = (
        found.precision
        and f"reduced precision: it computes with about the precision of {found.precision.name}"
    )
    return _confirmed(dataclasses.replace(finding, diagnosis=diagnosis), trial)


def _finding(
    trial: Trial,
    case: Case,
    verdict: Verdict,
    piece: Piece,
    trigger: Trigger,
    state: Path,
    minimal: bool,
    required: tuple[str, ...] = (),
) -> Finding:
    name, signs = trial.runner.name, signs_of(verdict)
    # No number goes into the id, since a single one could be found again from its hash.
    identity = json.dumps([name, sorted(signs), piece.graph or [case.to_dict(), piece.private]])
    identifier = hashlib.sha256(identity.encode()).hexdigest()[:8]
    finding = Finding(
        identifier,
        name,
        case,
        withheld(verdict) if piece.private else verdict,
        Pattern(signs, (trigger,), data_dependent=True),
        minimal=minimal,
        failures=1,
        shrink_calls=trial.conversions,
        piece=dataclasses.replace(piece, folder=str(piece_folder(state, identifier))),
    )
    return labelled(finding, trial.runner, required)


def _confirmed(finding: Finding, trial: Trial, lifted: Lifted | None = None) -> Finding:
    """From its own files, as `replay` will run it."""
    assert finding.piece is not None
    subject = trial.runner.as_found(lifted.required if lifted else (), None)
    if piece_verdict(finding, finding.piece, subject).failed:
        return dataclasses.replace(finding, reproduces=ALWAYS)
    return dataclasses.replace(finding, reproduces=FLAKY, rate=(0, 1))
