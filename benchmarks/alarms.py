"""Are right routes left alone over many cases, and is a fault behind half precision still found?"""

from __future__ import annotations

from difftest.campaign.events import Finished, Judged
from difftest.campaign.plan import Plan
from difftest.campaign.run import Campaign
from difftest.case import describe
from difftest.case.cost import is_large
from difftest.findings.facts import title
from difftest.findings.finding import Finding
from difftest.judging.verdict import INCONCLUSIVE
from difftest.runtime.target import Target

HALF = "benchmarks.half_routes:"
RIGHT = {"torch": 20_000, HALF + "float16": 2_000, HALF + "bfloat16": 2_000}
WITH_BUGS = {"onnx-to-onnxruntime": 5_000}  # its findings are listed, for a person to follow up
MOST_INCONCLUSIVE = 0.03


def findings_of(backend: str, count: int, seed: int = 0) -> tuple[list[Finding], float]:
    """And the share of inconclusive cases."""
    inconclusive, large, seconds = 0, 0, {False: 0.0, True: 0.0}
    for event in Campaign(Plan((Target(backend),), seed, max_cases=count, workers=2)).events():
        if isinstance(event, Judged):
            inconclusive += event.verdict.status == INCONCLUSIVE
            large += is_large(event.case)
            seconds[is_large(event.case)] += event.verdict.seconds
    assert isinstance(event, Finished)
    print(
        f"{backend}: {count} cases, {len(event.result.findings)} findings, {inconclusive / count:.1%} "
        f"inconclusive; {large} large cases took {seconds[True] / sum(seconds.values()):.0%} of its time"
    )
    for finding in event.result.findings:
        print(f"  {title(finding)}\n    {describe(finding.case)}", flush=True)
    return event.result.findings, inconclusive / count


def main() -> bool:
    held = []
    for backend, count in {**RIGHT, **WITH_BUGS}.items():
        findings, inconclusive = findings_of(backend, count)
        is_sharp = inconclusive < MOST_INCONCLUSIVE or backend.startswith(HALF)
        held.append(is_sharp and (backend in WITH_BUGS or not findings))
    for precision in ("float16", "bfloat16"):
        findings, _ = findings_of(f"{HALF}swapped_{precision}", 200)
        held.append([finding.signature.variant for finding in findings] == ["gates-figo"])
    return all(held)
