"""`report.md`: a cause as an issue for the tracker of the project at fault."""

from __future__ import annotations

import platform
import re
import signal

from difftest import __version__
from difftest.backends.catalogue import listing_of
from difftest.case import is_in_a_graph
from difftest.case.axes import COUNTS
from difftest.case.sources import ONNX, PYTORCH, SOURCES
from difftest.export import machine
from difftest.export.attachment_text import attachment_parts
from difftest.export.causes import deprecation
from difftest.export.harm import is_negligible
from difftest.export.markdown import escaped, fenced, prose, table
from difftest.export.reach_text import reach_paragraphs
from difftest.export.report import FIXED, Report
from difftest.export.scripts.from_onnx import GRAPH_FILE
from difftest.export.scripts.program import DATA_FILE
from difftest.export.scripts.wrapping import Script, signature
from difftest.export.specification import documents, silences
from difftest.export.templates import template_of
from difftest.export.title import (
    HEDGE,
    api_of,
    circumstances,
    effect,
    makes_a_broken_model,
    on_which_call,
    title,
)
from difftest.export.trigger_text import rule_paragraphs
from difftest.export.words import Words, with_article
from difftest.findings.blame import owner_at_fault
from difftest.findings.entry import MISSING_FEATURE, NEGLIGIBLE
from difftest.findings.facts import replay_command, timing_rows
from difftest.findings.finding import FLAKY, SEQUENCE, Finding
from difftest.judging.wording import evidence, listed
from difftest.worker.key_line import key_line

LOG_FILE = "log.txt"
# NumPy's ends with the two arrays. Whatever a library prints as it shuts down may follow.
_ASSERTION = re.compile(
    r"^AssertionError(?:(?s:.*?)^ (?:DESIRED|y): (?s:.*?)(?:\)|\.\.\.)$|.*)", re.MULTILINE
)
_ENDED = re.compile(r"^WRONG: the process ended with status -(\d+)$", re.MULTILINE)
_OWN_FRAME = re.compile(r'^  File "difftest/.*\n(?:    .*\n)*', re.MULTILINE)
_SHELL_NOTE = (
    "`inputs/` holds its inputs, and `expected/` the outputs that it should give. "
    "`repro.py` runs the same command and checks the result."
)
# The packages that a script uses without importing them by that name.
_USED_BY = {"dynamo=True": "onnxscript", "torch.onnx": "onnx", "cv2": "opencv", 'format="onnx"': "tf2onnx"}
_TRACEBACK_LINES, _LINE_WIDTH = 80, 300
_MOST_OTHER_WAYS = 6


def issue_text(report: Report, folder: str) -> str:
    finding, owner = report.cause.lead, owner_at_fault(report.cause.lead)
    versions, shown = finding.verdict.versions, report.words._replace(finding=report.shown)
    version = next(
        (
            versions[name]
            for name in versions
            if owner and name.lower().replace("_", "-") in owner.project.packages
        ),
        "",
    )
    parts = {
        "summary": _summary(report),
        "script": _script(report),
        "model": f"The attached `{GRAPH_FILE}`."
        if GRAPH_FILE in report.script.files
        else "The script builds it.",
        "expected": " ".join(filter(None, [_expected(report), documents(shown), *silences(shown)])),
        "actual": _actual(report),
        "traceback": _traceback(report),
        "when": _when(report),
        "cause": _cause(report),
        "environment": _environment(report),
        "version": escaped(version),
        "installation": "Built from Source" if "commit" in version else "Released Package",
        "platform": platform.system(),
        "system": escaped(machine.system()),
        "machine": platform.machine(),
        "framework": SOURCES.get(report.script.words, SOURCES[PYTORCH]).title,
    }
    if finding.attachment:
        parts |= attachment_parts(finding, finding.attachment, report.script.files)
    sections = []
    for heading, layout in template_of(owner.project.name if owner else "", report.cause.label).items():
        if texts := [text for part in layout.split("\n\n") if (text := part.format_map(parts))]:
            sections += [f"### {heading}", *texts]
    names = listed([one.id for one in report.cause.findings])
    noun = "findings" if report.cause.findings[1:] else "finding"
    credit = [f"Found by differential testing with difftest {__version__}, as {noun} {escaped(names)}."]
    if not listing_of(finding.adapter):
        credit.append(fenced(replay_command(finding, folder), "sh"))
    address = _address(report) + (f"\n>\n> {escaped(finding.note)}" if finding.note else "")
    return "\n\n".join([f"# {escaped(report.title)}", address, *sections, *credit]) + "\n"


def _address(report: Report) -> str:
    owner, project = owner_at_fault(report.cause.lead), escaped(report.blame.project)
    reasons = {FIXED: report.newest.text, NEGLIGIBLE: "an error this small is unlikely to matter"}
    reason = reasons.get(report.label, "")
    if report.label != FIXED:
        reason = "; ".join(filter(None, [reason, deprecation(report.cause.lead)]))
    kind = f"**{report.label.capitalize()}**" + (f" ({escaped(reason.rstrip('.'))})" if reason else "")
    address = f"> {kind}, for {f'[{project}]({owner.project.tracker})' if owner else project}"
    if reason:
        return (
            f"{address}. {'Do not file it' if report.label in reasons else 'It is unlikely to be acted on'}."
        )
    tracker = owner.project.tracker if owner else ""
    linked = any(entry.link and entry.link.startswith(tracker) for entry in report.cause.entries)
    return address + (
        ". If the related thread is open and about the same bug, comment there instead." if linked else ""
    )


def _summary(report: Report) -> str:
    finding, words = report.cause.lead, report.words
    api, clauses = words.api, circumstances(words)
    model = with_article(words.layer()) + (f" when {listed(clauses)}" if clauses else "")
    if not finding.verdict.fault:
        silence = ", with no error or warning," if report.is_silent else ""
        result = "a wrong result" if finding.verdict.outputs else "the wrong number of outputs"
        if is_negligible(shown := report.shown.verdict):
            error = shown.error_in(shown.outputs)
            result, silence = f"a result that is off by about {error:.0e}", ""
        what = f"{api} gives {result}{silence} for {model}."
        if finding.signature.variant:
            what += f" The numbers are exactly those of a layer that {effect(words)}."
    elif finding.verdict.kind == "overwrite":
        what = f"{api} writes to an input array of its caller, for {model}."
    elif makes_a_broken_model(finding):
        what = f"{api} raises no error for {model}, but its result cannot be run."
    else:
        what = f"{api} fails {'to run' if finding.verdict.stage == 'run' else 'on'} {model}."
        what += f" The first call works, and it fails{call}." if (call := on_which_call(finding)) else ""
    if not words.has_layer:
        what += " It was found in a recurrent model, and does not need one."
    # Other runtimes cannot tell whose fault it is that a number was rounded.
    vouching = "" if report.label == NEGLIGIBLE else report.blame.evidence
    paragraphs = [escaped(f"{re.sub('^the ', 'The ', what)} {vouching}".strip())]
    if words.has_layer and (finding.case.form != "fused" or is_in_a_graph(finding.case)) and _reason(report):
        summary = prose(_reason(report).partition(". ")[0].rstrip("."))
        paragraphs.append(f"The recurrent model is where it was found. In short: {summary}.")
    if warning := report.warning:
        anyway = ", which a model that comes out right gets too" if warning.is_indiscriminate else ""
        paragraphs += [f"It raises no error. It prints this warning{anyway}:", fenced(warning.line)]
    paragraphs += reach_paragraphs(report.reach, is_in_the_script=report.script.words != ONNX)
    return "\n\n".join(
        [*paragraphs, *([escaped(report.history.text)] if report.history and report.history.passing else [])]
    )


def _attached_graph(report: Report) -> str:
    finding, words = report.shown, report.words
    if GRAPH_FILE not in report.script.files or finding.attachment:
        return ""
    model = f"{with_article(words.layer())} ({words.shape(finding.case)})"
    torch = finding.verdict.versions.get("torch")
    origin = f", as exported by torch {torch}" if torch else ""
    return f"The attached `{GRAPH_FILE}` holds {escaped(model + origin)}."


def _script(report: Report) -> str:
    script, ran = report.script, report.script_run
    notes = [
        _attached_graph(report),
        _SHELL_NOTE if script.shell_line else "",
        f"It reads the attached `{DATA_FILE}`."
        if DATA_FILE in script.files and not script.shell_line
        else "",
    ]
    if not ran:
        notes.append("**This script was not run when the report was made.**")
    elif not ran.same_failure:
        notes.append(f"**This script did not fail in the same way when the report was made: {ran.problem}.**")
    block = fenced(script.shell_line, "sh") if script.shell_line else fenced(script.block, "python")
    return "\n\n".join([block, *filter(None, notes)])


def _expected(report: Report) -> str:
    finding = report.cause.lead
    if not finding.verdict.fault:
        return f"The outputs should match {report.script.oracle}, up to rounding."
    if finding.verdict.kind == "overwrite":
        return "A call should leave its inputs as they were."
    valid = "The model runs in eager PyTorch" if report.script.words == "pytorch" else "The model is valid"
    if report.cause.label == MISSING_FEATURE:
        return f"{valid}. Please support it."
    return f"{valid}, so it should work here."


def _actual(report: Report) -> str:
    """The numbers are the script's, which may have other weights than the finding."""
    finding, output = report.shown, report.output
    fault, lines = finding.verdict.fault, evidence(finding.verdict)
    shown_alone = output and not report.script.imports_difftest
    if fault and fault.kind == "exception" and not fault.program:
        message = _as_printed(machine.without_folders(fault.key_line or fault.message), report)
        lines = [": ".join(filter(None, (fault.exception, message)))]
        # The script may reach the same error by another call.
        file, _, number = fault.location.rpartition(":")
        if file and not file.startswith("difftest/") and (not output or f'{file}", line {number},' in output):
            lines.append(f"  at {fault.location}, in {fault.function}")
    elif fault and fault.kind == "crash" and shown_alone and not fault.program:
        ended = _ENDED.search(output)  # the script may have met another signal than the finding
        lines = [f"The process ended with {signal.Signals(int(ended[1])).name}." if ended else fault.message]
    elif not fault and shown_alone and (found := _ASSERTION.search(output)):
        lines = found[0].splitlines()[:_TRACEBACK_LINES]
    block = fenced(machine.without_folders("\n".join(line.rstrip() for line in lines if line.strip())))
    return f"{block}\n\n{table(('size', 'time'), timing_rows(finding))}" if finding.timings else block


def _as_printed(message: str, report: Report) -> str:
    """An error may name things that the script calls otherwise."""
    if not report.output or message in report.output:
        return message
    telling, *others = signature(report.cause.lead.verdict)
    lines = [line for line in report.output.splitlines() if telling in line and not others]
    return key_line(re.sub(r"^[\w.]+: ", "", lines[-1])) if lines else message


def _renumbered(output: str, script: Script) -> str:
    """The issue shows the script without the lines for its exit status."""
    source, block = ([line.strip() for line in text.splitlines()] for text in (script.source, script.block))

    def in_block(match: re.Match[str]) -> str:
        number = int(match[0])
        same = [index for index, line in enumerate(block, start=1) if [line] == source[number - 1 : number]]
        return str(max((index for index in same if index <= number), default=number))

    return re.sub(r'(?<=File "repro.py", line )\d+', in_block, output)


def _traceback(report: Report) -> str:
    verdict = report.cause.lead.verdict
    output = report.output or verdict.log
    start = re.search(r"^(Traceback \(|Fatal Python error|Timeout \()", output, re.MULTILINE)
    if not (verdict.fault and start) or report.script.shell_line:
        return ""
    lines = [
        line if len(line) <= _LINE_WIDTH else f"{line[:_LINE_WIDTH]} [...]"
        for line in _renumbered(_OWN_FRAME.sub("", output[start.start() :]), report.script).splitlines()
        if line.strip(" ^~") and not _ENDED.match(line)
    ]
    if len(lines) > _TRACEBACK_LINES:
        lines[_TRACEBACK_LINES // 2 : -_TRACEBACK_LINES // 2] = [
            f"[...] (all of it is in the attached {LOG_FILE})"
        ]
    return f"<details><summary>Traceback</summary>\n\n{fenced(chr(10).join(lines))}\n\n</details>"


def _when(report: Report) -> str:
    finding = report.cause.lead
    paragraphs = [_steadiness(finding)]
    paragraphs += rule_paragraphs(report.words, report.rule) if report.rule else []
    paragraphs += [report.workaround.text] if report.workaround else []
    return "\n\n".join(filter(None, paragraphs))


def _steadiness(finding: Finding) -> str:
    if finding.reproduces == FLAKY and finding.rate:
        return "It does not happen every time: it showed in {} of {} tries.".format(*finding.rate)
    if finding.reproduces == SEQUENCE:
        return "It needs an earlier conversion in the same process, as in the script."
    cause = (
        "the numbers in the weights or inputs" if finding.signature.data_dependent else "how the calls differ"
    )
    return f"It depends on {cause}." if finding.has_rough_trigger else ""


def _reason(report: Report) -> str:
    return next((entry.reason for entry in report.cause.entries if entry.reason), "")


def _cause(report: Report) -> str:
    entries, reason = report.cause.entries, _reason(report)
    links = dict.fromkeys(entry.link for entry in entries if entry.link)
    paragraphs = [f"Likely cause: {prose(reason)}"] if reason else []
    paragraphs += [
        f"Related: <{link}>" if re.fullmatch(r"https?://[^\s<>]+", link) else f"Related: {escaped(link)}"
        for link in links
    ]
    if items := [f"- {escaped(one)}" for one in _other_ways(report)]:
        paragraphs += ["The same cause seems to show in other ways too, such as these:", "\n".join(items)]
    return "\n\n".join(paragraphs)


def _other_ways(report: Report) -> list[str]:
    """The titles of the joined findings that fail otherwise, or have conditions of their own."""
    lead, titles = report.cause.lead, []
    features = [one for one in report.words.finding.trigger or () if one.axis not in COUNTS]
    for other in report.cause.findings[1:]:
        is_alike = (other.verdict.kind, other.signature.variant) == (
            lead.verdict.kind,
            lead.signature.variant,
        )
        is_new = other.backend == lead.backend and not all(
            one.holds(other.case, other.options) for one in features
        )
        if is_new or not is_alike:
            words = Words(other, report.script.words, api=api_of([other]))
            titles.append(title(words))
    own = title(report.words).removesuffix(HEDGE)
    return [one for one in dict.fromkeys(titles) if one.removesuffix(HEDGE) != own][:_MOST_OTHER_WAYS]


def _environment(report: Report) -> str:
    finding, block = report.cause.lead, report.script.block
    # A route's later stages, or its exporter, may have no part in the script.
    whole = report.script.imports_difftest or report.script.replays or not listing_of(finding.adapter)
    imports = " ".join(line for line in block.splitlines() if line.startswith(("import ", "from ")))
    uses = {*re.split(r"\W+|_", imports.lower()), *re.findall(r"KERAS_BACKEND\W+(\w+)", block)}
    uses |= {name for text, names in _USED_BY.items() if text in block for name in names.split()}
    shown = [
        f"{name} {version}"
        for name, version in finding.verdict.versions.items()
        if whole or name in ("python", "numpy") or {*re.split("[-_]", name.lower())} & uses
    ]
    listing = None if owner_at_fault(finding) else listing_of(finding.adapter)
    lines = [
        f"Route: {listing.route}" if listing else "",
        ", ".join(shown),
        f"{machine.system()}, on {machine.processor()}",
        report.newest.text,
        report.history.text if report.history and not report.history.passing else "",
    ]
    return "\n".join(f"- {escaped(line)}" for line in lines if line)
