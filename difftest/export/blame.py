"""Which stage of a route is at fault: the first whose result is wrong, whoever runs it."""

from __future__ import annotations

import itertools

import numpy as np

from difftest.backends.catalogue import listing_of
from difftest.backends.stages import ONNX_MODEL
from difftest.campaign.recheck import as_found
from difftest.case import Case
from difftest.findings.blame import blamed, last_stage
from difftest.findings.finding import ALWAYS, Blame, Finding
from difftest.findings.signature import SLIGHT_ERROR
from difftest.judging.verdict import UNSUPPORTED, Verdict
from difftest.judging.wording import listed
from difftest.runtime.runner import Runner
from difftest.worker.second_opinion import ACCEPTED, CHECKER, FRAMEWORKS, OPINION, RUNTIMES

_SAME_NUMBERS = 1e-4
_USUAL = "ONNX Runtime"  # a maintainer will want to know if even that fails on a graph


def blame_of(finding: Finding, runner: Runner | None) -> Blame:
    """Without a `runner`, or for a failure that cannot be had at will, it is where the failure showed."""
    steady = finding.reproduces == ALWAYS and not finding.is_costly
    if not (runner and steady and finding.verdict.route):
        return finding.blame or last_stage(finding)
    opinions = _Opinions(finding, as_found(finding, runner))
    cleared: dict[str, str] = {}
    for name in FRAMEWORKS:
        if (verdict := opinions.of(name)).passed:
            cleared[verdict.route[-1]] = (
                f"The model that goes in is sound: called directly in {name}, it is right."
            )
        elif opinions.counts_against(name) and bool(verdict.fault) == bool(finding.verdict.fault):
            return blamed(finding, verdict.route[-1], f"It shows in {name} itself, with no converter.", True)
    checked = opinions.of(CHECKER)
    if checked.failed or checked.reason == ACCEPTED:
        stage = checked.route[-1]
        is_ours = stage == ONNX_MODEL  # right by construction, however many runtimes share a mistake
        if not is_ours and (evidence := _against_graph(opinions)):
            return blamed(finding, stage, evidence, True)
        *_, before, last = "", *finding.verdict.route
        if last == _USUAL and before not in ("", stage) and is_ours and opinions.of(last).passed:
            return blamed(finding, before, f"{last} is right on the graph that goes in.")
        right = [name for name in RUNTIMES if opinions.of(name).passed and name != finding.verdict.route[-1]]
        if right:
            verb = "give" if right[1:] else "gives"
            cleared[stage] = f"{listed(right)} {verb} the expected values for the same graph."
            if (
                is_ours
                and opinions.of(_USUAL).fault
                and _USUAL not in (*finding.verdict.route, finding.verdict.failed_in)
            ):
                cleared[stage] += f" {_USUAL} does not run it."
        else:
            doubt = (
                "No other runtime gave the expected values for this graph, so the exporter may be at fault."
            )
            cleared[stage] = "" if is_ours else doubt
    return last_stage(finding, cleared)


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

    def rejects_graph(self, name: str) -> bool:
        """A listed route rearranges nothing. Its passing case may have a wrong graph too."""
        is_listed = listing_of(self._finding.adapter) and self.of(name).fault
        return bool(is_listed) or self.counts_against(name)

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
        return "The exported graph is invalid: it breaks ONNX's specification."
    if any(opinions.of(name).passed for name in RUNTIMES):
        return None
    # Runtimes have bugs of their own, so two must fail alike.
    against = [name for name in RUNTIMES if opinions.rejects_graph(name)]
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
