"""`report.md`: a finding as an issue for the converter's tracker."""

from __future__ import annotations

import platform
import re

from difftest import __version__
from difftest.backends.catalogue import listing_of
from difftest.case import changed_fields
from difftest.case.axes import AXES
from difftest.case.rows import TRAITS
from difftest.export.literals import DATA_FILE
from difftest.export.script import Script
from difftest.export.trial_run import TrialRun
from difftest.findings.facts import facts, printable, replay_command, timing_rows, title
from difftest.findings.finding import Finding
from difftest.judging.wording import evidence, symptom

LOG_FILE = "log.txt"
# A report's reader has not read our manual. Each is explained if the case or the trigger uses it.
_TERMS = {
    **{name: axis.meaning for name, axis in AXES.items() if axis.meaning},
    **{name: trait.meaning for name, trait in TRAITS.items()},
    "traced_at": "the shape of the example that is converted. The result is run at the case's own",
    "options": "switches of the route, as the script sets them",
}


def escaped(text: str) -> str:
    """Text that Markdown shows as it is, on one line. An underscore inside a word needs nothing."""
    return re.sub(
        r"[\\`*\[\]<&|~#@$]|(?<!\w)_+|_+(?!\w)",
        lambda match: "".join(f"\\{char}" for char in match[0]),
        " ".join(printable(text).split()),
    )


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def table(headings: tuple[str, ...], rows: list[tuple[str, ...]] | list[tuple[str, str]]) -> str:
    lines = [headings, tuple("---" for _ in headings), *(tuple(map(escaped, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report(finding: Finding, script: Script, trial: TrialRun | None, folder_name: str) -> str:
    """`trial` is None if the script could not be tried."""
    verdict = finding.verdict
    route = f" Route: {listing.route}." if (listing := listing_of(finding.adapter)) else ""
    expectation = (
        "It should convert, run and match the PyTorch model." if verdict.fault else "No error is raised."
    )
    what = symptom(verdict)
    parts = [
        f"# {escaped(title(finding))}",
        escaped(f"Symptom: {what}. {expectation}{route}"),
        "## Expected and actual",
        fenced("\n".join(evidence(verdict))),
    ]
    if verdict.log.strip():
        parts.append(f"The full output is in `{LOG_FILE}`.")
    if finding.timings:
        parts.append(table(("size", "time"), timing_rows(finding)))
    parts += [
        "## When it happens",
        "\n".join(
            f"- {label.capitalize()}: {escaped(text)}"
            for label, text in facts(finding)
            if label != "changed since"
        ),
        "What a case does not mention is at its simplest: one forward `torch.nn.LSTM` layer with biases, "
        "every size 1, float32, time-major, no initial state.",
        _glossary(finding),
        "## Versions",
        table(("package", "version"), [*verdict.versions.items(), ("platform", _platform())]),
        "## Script",
        _about(script, trial),
        fenced(script.source, "python"),
        f"Found and reduced by difftest {__version__}. With it installed:",
        fenced(replay_command(finding, folder_name), "sh"),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _glossary(finding: Finding) -> str:
    axes = (condition.axis.partition(".")[0] for trigger in finding.pattern.triggers for condition in trigger)
    used = {*changed_fields(finding.case), *axes}
    return "\n".join(f"- `{term}`: {meaning}." for term, meaning in _TERMS.items() if term in used)


def _platform() -> str:
    return " ".join(
        filter(None, (platform.system(), platform.machine(), *platform.libc_ver(), platform.mac_ver()[0]))
    )


def _about(script: Script, trial: TrialRun | None) -> str:
    needs = f" It reads its tensors from `{DATA_FILE}`, beside it." if script.stored else ""
    if trial is None:
        return f"**`repro.py` was not run when this report was made.**{needs}"
    if trial.same_failure:
        return f"`repro.py` was run when this report was made, and failed as described.{needs}"
    return f"**`repro.py` did not fail in the same way when this report was made: {trial.problem}.**{needs}"
