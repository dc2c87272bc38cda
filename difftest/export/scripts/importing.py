"""A script that imports difftest and the adapter, so that it follows the adapter's changes."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from difftest.backends.catalogue import listing_of
from difftest.backends.specs import adapter_file
from difftest.case import Case
from difftest.case.sources import PYTORCH
from difftest.export.scripts.program import Program, literal
from difftest.export.scripts.wrapping import Script, signature, wrapped
from difftest.findings.finding import Finding
from difftest.runtime.target import Limits


def importing_script(
    finding: Finding, spec: str, folder: Path, limits: Limits, paths: Sequence[str] = (), words: str = PYTORCH
) -> Script:
    listing = listing_of(spec)
    spec = listing.adapter if listing else spec  # a side environment has no entry points
    found = "project.is_dir()"
    if file := adapter_file(spec):
        source = os.path.relpath(file)
        spec, found = source + spec.removeprefix(file), f"(project / {literal(source)}).exists()"
    project = os.path.relpath(Path.cwd(), folder.resolve())
    prelude = [
        "# The adapter is named from the folder where it was tested, or else from the current one.",
        f"project = Path(__file__).resolve().parent / {literal(project)}",
        f'if "DIFFTEST_ADAPTER" not in os.environ and {found}:',
        "    os.chdir(project)",
        f"sys.path[:0] = map(os.path.abspath, {literal([*map(os.path.relpath, paths), '.'])})",
    ]
    if finding.import_paths:
        needed = literal(list(finding.import_paths))
        prelude += [
            f'if "DIFFTEST_ADAPTER" not in os.environ and not all(map(os.path.isdir, {needed})):',
            f'    print("Cannot run: it was found with", {needed}, "on the import path.")',
            "    sys.exit(2)",
        ]
    require = f", require={literal(list(finding.required))}" if finding.required else ""

    def program(case: Case) -> Program:
        # With the default options written out, since the adapter's may change.
        explicit = dataclasses.replace(case, options={**finding.options, **case.options})
        setup = [
            f'adapter = os.environ.get("DIFFTEST_ADAPTER", {literal(spec)})',
            f"case = difftest.{explicit!r}",
        ]
        return Program(words, setup, [f"difftest.assert_matches(adapter, case{require})"], [])

    verdict = finding.verdict
    wrong = [f"{one.output} {one.detail.split(' by up to')[0]}".strip() for one in verdict.mismatches[:1]]
    if verdict.fault and verdict.fault.program:
        wrong = [f"({verdict.fault.exception})", *signature(verdict)]
    earlier = [program(case) for case in finding.sequence]
    return wrapped(finding, program(finding.case), earlier, [], wrong or signature(verdict), limits, prelude)
