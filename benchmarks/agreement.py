"""Does the reference agree with ONNX Runtime and Keras? Each disagreement must have a known cause."""

from __future__ import annotations

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from difftest.campaign.session import Session
from difftest.findings.finding import Finding
from difftest.findings.matching import JudgedCase
from difftest.findings.signature import Signature
from difftest.runtime.generator import Generator
from difftest.settings import Settings

CASES = {"onnx-to-onnxruntime": 3000, "keras": 1000}
# Elsewhere the library raises, or has bugs that no variant simulates.
COMPARED = {
    "onnx-to-onnxruntime": "not omits_hidden_size",
    "keras": "not options.unroll and not options.signature and stateful_with != reset "
    "and idle_setting != zero_output_for_mask",
}
# The library's bugs: where each can occur, and the variant that must then give its very numbers.
CAUSES = {
    "onnx-to-onnxruntime": {
        "zero-activation-parameters": "activations = thresholded_relu and activation_parameters = omitted"
    },
    "keras": {
        "no-lengths": "mask_from != argument and initial_state != none",
        "masked-once": "mask_from != argument and layers >= 2",
    },
}


def tally(backend: str, count: int) -> Counter[str]:
    """Statuses, with each failure under its cause or as `untraced`."""
    counts: Counter[str] = Counter()
    with Session(Settings(), print).started(backend) as runner, Generator() as generator:
        space = runner.space.narrowed(runner.space.read_where([COMPARED[backend]]))
        for case in islice(generator.cases(space, 0), count):
            verdict = runner.verdict(case)
            if not verdict.failed:
                counts[verdict.status] += 1
                continue
            failure = JudgedCase(case, verdict, runner.declaration)
            causes = (
                name
                for name, where in CAUSES[backend].items()
                if space.meets(case, space.read_where([where]))
                and failure.is_reproduced_by(
                    Finding("", "", case, verdict, Signature(failure.symptoms, variant=name))
                )
            )
            counts[cause := next(causes, "untraced")] += 1
            if cause == "untraced":
                print(f"  untraced on {backend}, {verdict.kind}: {case.to_json()}", flush=True)
    return counts


def main() -> bool:
    with ThreadPoolExecutor() as threads:
        tallies = dict(zip(CASES, threads.map(tally, CASES, CASES.values()), strict=True))
    for backend, counts in tallies.items():
        print(f"{backend}: " + ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return not any(counts["untraced"] for counts in tallies.values())
