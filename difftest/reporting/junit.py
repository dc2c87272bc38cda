"""A digest as JUnit XML: a suite per backend, a test per finding, and one for the fuzzing itself."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from difftest.findings.facts import printable, replay_command, title, versions_line
from difftest.reporting.console import finding_lines
from difftest.reporting.digest import FIXED_EARLIER, KNOWN, Digest, Entry


def junit(digest: Digest) -> str:
    root = Element("testsuites", name="difftest")
    entries = [entry for entry in digest.entries if entry.group != FIXED_EARLIER]
    names = dict.fromkeys([*digest.backends, *digest.problems, *(entry.finding.backend for entry in entries)])
    for name in names:
        suite = _child(root, "testsuite", name=name)
        if name in digest.backends or name in digest.problems:
            _fuzzing(suite, name, digest)
        for entry in entries:
            if entry.finding.backend == name:
                _finding(suite, entry)
    for element in (root, *root):
        for total, tag in {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }.items():
            element.set(total, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # the schema has it only on a suite
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _fuzzing(suite: Element, name: str, digest: Digest) -> None:
    test = _child(suite, "testcase", classname=f"difftest.{name}", name="fuzzing")
    backend = digest.backends.get(name)
    if problem := digest.problems.get(name) or (backend and backend.error):
        _child(test, "error", problem, message=problem.partition("\n")[0])
    elif backend and not backend.judged:
        _child(test, "skipped", message=backend.skipped or "No case was judged.")
    if backend and backend.cases:
        counts = ", ".join(f"{count} {status}" for status, count in backend.counts.items())
        _child(test, "system-out", f"{counts}\n{versions_line(backend.versions)}")


def _finding(suite: Element, entry: Entry) -> None:
    finding = entry.finding
    # Named by id alone: CI systems follow a test by its name, and a title may change.
    test = _child(suite, "testcase", classname=f"difftest.{finding.backend}", name=finding.id)
    message = f"{entry.group}: {title(finding)}"
    if entry.needs_attention:
        lines = finding_lines(finding, replay_command(finding, finding.id))
        _child(test, "failure", "\n".join(lines), message=message, type=str(finding.verdict.kind))
    elif entry.group == KNOWN:
        _child(test, "skipped", message=message)
    else:
        _child(test, "system-out", message)


def _child(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """XML has no way to write most control characters, even escaped."""
    element = SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = printable(text) or None
    return element
