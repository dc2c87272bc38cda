"""Which stage of a route is at fault: the first whose result is wrong, whoever runs it."""

from __future__ import annotations

import itertools

import numpy as np

from difftest.backends.catalogue import listing_of
from difftest.backends.projects import Owner, innermost, owner_of
from difftest.backends.stages import KERAS_MODEL, ONNX_MODEL
from difftest.campaign.recheck import as_found
from difftest.case import Case
from difftest.findings.finding import ALWAYS, Blame, Finding
from difftest.findings.manner import SLIGHT_ERROR
from difftest.judging.verdict import UNSUPPORTED, Verdict
from difftest.judging.wording import listed
from difftest.runtime.runner import Runner
from difftest.triage.explain import COSTLY_KINDS
from difftest.worker.second_opinion import ACCEPTED, CHECKER, FRAMEWORKS, OPINION, RUNTIMES

_SAME_NUMBERS = 1e-4


def evident_blame(finding: Finding) -> Blame | None:
    """That of a fault in the first stage, where nothing came before that could be wrong."""
    verdict = finding.verdict
    return _last_stage(finding) if verdict.failed_in and set(verdict.route) <= {ONNX_MODEL} else None


def blame_of(finding: Finding, runner: Runner | None) -> Blame:
    """Without a `runner`, or for a failure that cannot be had at will, it is where the failure showed."""
    steady = finding.reproduces == ALWAYS and finding.verdict.kind not in COSTLY_KINDS
    if not (runner and steady and finding.verdict.route):
        return finding.blame or _last_stage(finding)
    opinions = _Opinions(finding, as_found(finding, runner))
    cleared: dict[str, str] = {}
    for name in FRAMEWORKS:
        if (verdict := opinions.of(name)).passed:
            cleared[verdict.route[-1]] = f"The model that goes in is sound: {name} itself runs it correctly."
        elif opinions.counts_against(name) and bool(verdict.fault) == bool(finding.verdict.fault):
            return _blamed(finding, verdict.route[-1], f"It shows in {name} itself, with no converter.", True)
    checked = opinions.of(CHECKER)
    if checked.failed or checked.reason == ACCEPTED:
        stage = checked.route[-1]
        is_ours = stage == ONNX_MODEL  # right by construction, however many runtimes share a mistake
        if not is_ours and (evidence := _against_graph(opinions)):
            return _blamed(finding, stage, evidence, True)
        right = [name for name in RUNTIMES if opinions.of(name).passed and name != finding.verdict.route[-1]]
        cleared[stage] = (
            f"{listed(right)} {'give' if right[1:] else 'gives'} the expected values for the same graph."
            if right
            else "No other runtime gave the expected values for this graph, so the exporter may be at fault."
            * (not is_ours)
        )
    return _last_stage(finding, cleared)


class _Opinions:
    def __init__(self, finding: Finding, runner: Runner) -> None:
        self._finding, self._runner = finding, runner
        self._verdicts: dict[str, Verdict] = {}

    def of(self, name: str) -> Verdict:
        if name not in self._verdicts:
            self._verdicts[name] = self._asked(name, self._finding.case)
        return self._verdicts[name]

    def counts_against(self, name: str) -> bool:
        """Not if it fails a passing case too: the adapter may then rearrange what goes in or comes out."""
        verdict, passing = self.of(name), self._finding.nearest_passing
        if verdict.failed and passing:
            return not self._asked(name, passing).failed
        return verdict.failed and _agree(verdict, self._finding.verdict)

    def _asked(self, name: str, case: Case) -> Verdict:
        verdict = self._runner.asking(name).fresh_verdict([case])  # an exporter may do worse the second time
        fault = verdict.fault
        # The route itself may have died; and --require makes a fault of every refusal.
        if (
            fault
            and fault.stage == "convert"
            and (verdict.failed_in != OPINION or fault.exception == "Unsupported")
        ):
            return Verdict(UNSUPPORTED, reason=fault.message, route=verdict.route)
        return verdict


def _against_graph(opinions: _Opinions) -> str | None:
    if opinions.counts_against(CHECKER):
        return "The exported graph is invalid: onnx.checker rejects it."
    if any(opinions.of(name).passed for name in RUNTIMES):
        return None
    # Runtimes have bugs of their own, so two must fail alike.
    against = [name for name in RUNTIMES if opinions.counts_against(name)]
    pairs = (pair for pair in itertools.combinations(against, 2) if _agree(*map(opinions.of, pair)))
    alike = next(pairs, None)
    return (
        alike and f"The exported graph is wrong: neither {alike[0]} nor {alike[1]} gets the expected values."
    )


def _agree(first: Verdict, second: Verdict) -> bool:
    if first.fault or second.fault:
        return bool(first.fault and second.fault)
    errors = [verdict.error_in(verdict.outputs) for verdict in (first, second)]
    if all(error and error <= SLIGHT_ERROR for error in errors):  # each rounds in its own way
        return True
    pairs = [(array, second.actual.get(name)) for name, array in first.actual.items()]
    return bool(pairs) and all(
        other is not None and own.shape == other.shape and np.allclose(own, other, 0, _SAME_NUMBERS, True)
        for own, other in pairs
    )


def _last_stage(finding: Finding, cleared: dict[str, str] | None = None) -> Blame:
    verdict, cleared = finding.verdict, cleared or {}
    evidence = next(reversed(cleared.values()), "")
    if verdict.failed_in and verdict.fault:
        return _blamed(finding, innermost(verdict.failed_in, verdict.fault.location), evidence)
    # A listed route ends with its last stage. What any other adapter does after that is unknown.
    last = verdict.route[-1] if verdict.route else ""
    ends_it = owner_of(last) and last not in cleared and listing_of(finding.adapter)
    return _blamed(finding, last if ends_it else finding.backend, evidence)


def _blamed(finding: Finding, stage: str, evidence: str, wrong_model: bool = False) -> Blame:
    owner, fault = owner_of(stage), finding.verdict.fault
    if owner and not (wrong_model or listing_of(finding.adapter)):
        # A user's stage may bear a project's name, and still hold code of their own.
        raised_in = fault.location.partition("/")[0] if fault else ""
        owner = owner if any(raised_in in name.split("-") for name in owner.project.packages) else None
    return Blame(owner.project.name if owner else finding.backend, stage, evidence, wrong_model)


def owner_at_fault(finding: Finding) -> Owner | None:
    """None for a project that difftest does not know. Of a user's stage, only the name is known."""
    blame = finding.blame
    if not (blame and (owner := owner_of(blame.stage)) and owner.project.name == blame.project):
        return None
    if blame.stage == KERAS_MODEL and (own := owner_of(finding.adapter)) and own.project == owner.project:
        return own  # it names the framework that Keras runs on
    return owner if listing_of(finding.adapter) else Owner(owner.project, blame.stage)
