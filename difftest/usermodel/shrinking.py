"""From a comparison that failed to a finding: an ordinary one wherever generated numbers will do."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from pathlib import Path

from difftest.campaign.labels import labelled
from difftest.case import Case
from difftest.case.own import OwnCase, generated, holding
from difftest.findings.attachment_folders import new_attachment_folder
from difftest.findings.finding import ALWAYS, FLAKY, Attachment, Finding, Trigger
from difftest.findings.known import KnownBugs
from difftest.findings.privacy import withheld
from difftest.findings.signature import Signature, message_of, says
from difftest.findings.store import Store
from difftest.judging.symptoms import akin, symptoms_in
from difftest.judging.verdict import INCONCLUSIVE, Verdict
from difftest.judging.whole import judge_whole
from difftest.judging.wording import listed
from difftest.modelfiles.sample import Sample
from difftest.runtime.attachments import attachment_verdict, save_graph, save_numbers
from difftest.triage.evidence import Effort, Evidence
from difftest.triage.moves import reseeded
from difftest.triage.subject import Probe
from difftest.usermodel import own_numbers
from difftest.usermodel.comparison import Comparison
from difftest.usermodel.original import Part
from difftest.usermodel.trial import Lifted, Trial


def reduced(found: Comparison, state: Path) -> Finding | Case:
    """A case needs nothing of the user's, and is left to the usual reduction."""
    trial, lifted = found.trial, found.lifted
    trial.progress.begin("making that part small, and swapping your numbers for generated ones")
    if not lifted:
        return _with_a_graph(found, state)
    rounded = holding(_with_a_round_clip(lifted.case), lifted.case.numbers)
    if rounded.clip != lifted.case.clip and _shows(
        trial, trial.case_verdict(rounded, lifted.required), lifted
    ):
        lifted = lifted._replace(case=rounded)
    return _with_generated_numbers(trial, lifted) or _with_own_numbers(trial, lifted, state)


def _shows(trial: Trial, verdict: Verdict, lifted: Lifted) -> bool:
    if verdict.fault or lifted.verdict.fault:
        return trial.own_failure(lifted.verdict).is_in_a_case(verdict)
    return verdict.failed and bool(symptoms_in(verdict) & akin(symptoms_in(lifted.verdict)))


def _with_a_round_clip(case: Case) -> Case:
    """It is the one setting of a layer that is no size and no choice."""
    return dataclasses.replace(generated(case), clip=float(f"{case.clip:.0e}"))


def _with_generated_numbers(trial: Trial, lifted: Lifted) -> Case | None:
    """The layer's case, if it fails without any of the user's."""
    cases = (plain := generated(lifted.case), *reseeded(plain, 2))
    verdicts = ((case, trial.case_verdict(case, lifted.required)) for case in cases)
    return next((case for case, verdict in verdicts if _shows(trial, verdict, lifted)), None)


def _with_own_numbers(trial: Trial, lifted: Lifted, state: Path) -> Finding | Case:
    """A case, if reduction has left none of the user's numbers after all."""
    space = trial.runner.as_found(lifted.required, None).space

    def shows(case: OwnCase) -> bool | None:
        if trial.is_over:
            return None
        verdict = trial.case_verdict(case, lifted.required)
        if _shows(trial, verdict, lifted):
            return True
        return False if verdict.passed or verdict.mismatches else None

    own = own_numbers.reduced(lifted.case, lambda case: bool(shows(case)), space)
    if not own.numbers:
        return generated(own)
    plain, minimal = generated(own), not trial.is_over

    trial.progress.begin("working out when it happens")
    trigger = _trigger_with(own, trial, lifted)
    count, names = own_numbers.count_of(own.numbers), listed(list(own.numbers))
    attachment = Attachment(
        trial.runner.declaration.source, private=f"{own_numbers.counted(count)}, in {names}" if count else ""
    )
    verdict = trial.runner.as_found(lifted.required, None).fresh_verdict([own])
    if not _shows(trial, verdict, lifted):
        verdict = withheld(lifted.verdict)
    elif attachment.private:
        verdict = withheld(verdict)
    required = tuple(map(str, lifted.required))
    finding = _finding(trial, plain, verdict, attachment, trigger, state, minimal, required)
    save_numbers(finding, own)
    return _confirmed(finding, trial, lifted)


def _trigger_with(own: OwnCase, trial: Trial, lifted: Lifted) -> Trigger:
    """As any other, from cases that hold the same numbers."""

    def judge(case: Case) -> Verdict:
        if trial.is_over:
            return Verdict(INCONCLUSIVE)
        return trial.case_verdict(holding(case, own.numbers), lifted.required)

    subject, case = trial.runner.as_found(lifted.required, None), generated(own)
    probe = Probe(subject, judge)
    verdict = probe(case) if probe(case).failed else lifted.verdict
    sought = Finding("", subject.name, case, verdict, Signature(symptoms_in(verdict), message_of(verdict)))
    evidence = Evidence(sought, probe, KnownBugs({}, subject.declaration), Effort.BRISK)
    evidence.explore()
    return evidence.triggers()[0]


def _with_a_graph(found: Comparison, state: Path) -> Finding:
    """For a failure that no case shows."""
    trial = found.trial
    failure = trial.own_failure(found.verdict)

    def fails(sample: Sample) -> bool | None:
        return trial.shows(sample, failure, as_it_stands=True)

    part = found.part
    if not (part and part.sample and (trial.is_over or fails(part.sample))):
        part = Part("", "the whole model", found.sample)
    assert part.sample is not None
    # The case of its first layer goes into the finding, though few adapters ask for it.
    plainer = (
        dataclasses.replace(part.sample, case=one) for one in (Case(), _with_a_round_clip(part.sample.case))
    )
    part = dataclasses.replace(part, sample=next(filter(fails, plainer), part.sample))
    part = trial.original.reduced(part, fails)
    sample = part.sample
    assert sample is not None
    truth, attachment = trial.truth(sample), Attachment(sample.source, part.kind, part.private)
    # A process that has seen the user's model might still print something of it.
    verdict = judge_whole(truth, trial.outcome(sample, fresh=True))
    if not verdict.failed:
        verdict = withheld(found.verdict, found.sample)
    elif attachment.private:
        verdict = withheld(verdict, sample)
    finding = _finding(trial, trial.as_run(sample.case), verdict, attachment, (), state, not trial.is_over)
    save_graph(finding, sample, truth)
    diagnosis = (
        found.precision
        and f"reduced precision: it computes with about the precision of {found.precision.name}"
    )
    return _confirmed(dataclasses.replace(finding, diagnosis=diagnosis), trial)


def _finding(
    trial: Trial,
    case: Case,
    verdict: Verdict,
    attachment: Attachment,
    trigger: Trigger,
    state: Path,
    minimal: bool,
    required: tuple[str, ...] = (),
) -> Finding:
    """`verdict` must be fit to be published."""
    name, symptoms = trial.runner.name, symptoms_in(verdict)
    # No number goes into the id, since a single one could be found again from its hash.
    identity = json.dumps([name, sorted(symptoms), attachment.graph or [case.to_dict(), attachment.private]])
    identifier = _unless_another_error_has_it(identity, verdict, state)
    finding = Finding(
        identifier,
        name,
        case,
        verdict,
        Signature(symptoms, data_dependent=True),
        (trigger,),
        minimal=minimal,
        failures=1,
        shrink_calls=trial.runner.activity.conversions,
        attachment=dataclasses.replace(
            attachment, folder=str(new_attachment_folder(state, identifier, bool(attachment.private)))
        ),
    )
    return labelled(finding, trial.runner, required)


def _unless_another_error_has_it(identity: str, verdict: Verdict, state: Path) -> str:
    """The id for `identity`. A finding replaces the stored one with its id, files and all."""
    with Store(state) as store:
        stored = store.history().records
    while True:
        identity = hashlib.sha256(identity.encode()).hexdigest()[:8]
        if identity not in stored or says(verdict, message_of(stored[identity].finding.verdict)):
            return identity


def _confirmed(finding: Finding, trial: Trial, lifted: Lifted | None = None) -> Finding:
    """From its own files, as `replay` will run it."""
    assert finding.attachment is not None
    subject = trial.runner.as_found(lifted.required if lifted else (), None)
    if attachment_verdict(finding, finding.attachment, subject).public.failed:
        return dataclasses.replace(finding, reproduces=ALWAYS)
    return dataclasses.replace(finding, reproduces=FLAKY, rate=(0, 1))
