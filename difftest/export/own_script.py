"""`repro.py` that imports difftest and the adapter, so that it follows the adapter's changes."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from difftest.backends.catalogue import listing_of
from difftest.case import Case
from difftest.export.endings import ending
from difftest.export.script import Script, assemble
from difftest.export.specialize import literal
from difftest.findings.finding import Finding
from difftest.runtime.target import Limits

_BODY = """ADAPTER = os.environ.get("DIFFTEST_ADAPTER", {adapter})
PROJECT = Path(__file__).resolve().parent / {project}
CASE = difftest.{case!r}

# The adapter is named from the folder in which it was tested; if this report has moved, from the current one.
if {found}:
    os.chdir(PROJECT)
sys.path[:0] = map(os.path.abspath, {paths})
{check}

def main(case=CASE):
    try:
        difftest.assert_matches(ADAPTER, case{require})
    except AssertionError as failure:
        if failure.__cause__:
            traceback.print_exception(failure.__cause__)
        print(f"WRONG: {{failure}}")
        return 1
    except (difftest.Unsupported, difftest.DifftestError) as error:
        print(f"Cannot run: {{error}}")
        sys.exit(2)
    print("It matches the reference.")
    return 0

"""
_CHECK = """if "DIFFTEST_ADAPTER" not in os.environ and not all(map(os.path.isdir, {paths})):
    print("Cannot run: it was found with", {paths}, "on the import path. Run it in that project.")
    sys.exit(2)
"""


def own_script(
    finding: Finding, spec: str, folder: Path, limits: Limits, paths: Sequence[str] = ()
) -> Script:
    spec = (
        listing.adapter if (listing := listing_of(spec)) else spec
    )  # a side environment has no entry points
    source, _, function = spec.rpartition(":")
    found = '"DIFFTEST_ADAPTER" not in os.environ and PROJECT.is_dir()'
    if source.endswith(".py"):
        source = os.path.relpath(source)
        spec = f"{source}:{function}"
        found = f'"DIFFTEST_ADAPTER" not in os.environ and (PROJECT / {literal(source)}).exists()'
    body = _BODY.format(
        adapter=literal(spec),
        project=literal(os.path.relpath(Path.cwd(), folder.resolve())),
        found=found,
        paths=literal([*(os.path.relpath(path) for path in paths), "."]),
        case=_explicit(finding.case, finding),
        require=f", require={literal(list(finding.required))}" if finding.required else "",
        check=_CHECK.format(paths=literal(list(finding.import_paths))) if finding.import_paths else "",
    )
    earlier = []
    for case in finding.sequence:
        name = "main" if case == finding.case else f"earlier_case_{finding.sequence.index(case) + 1}"
        if name != "main" and name not in earlier:
            body += f"\ndef {name}():\n    main(difftest.{_explicit(case, finding)!r})\n\n"
        earlier.append(name)
    needs = f"It needs lstm-difftest, and the adapter {spec} with what that imports. "
    needs += "If the adapter is elsewhere, set DIFFTEST_ADAPTER."
    return Script(
        assemble(
            finding,
            needs,
            [],
            {"difftest": "import difftest"},
            f"{body}\n{ending(finding, limits, earlier, None)}",
        )
    )


def _explicit(case: Case, finding: Finding) -> Case:
    """With the default options written out, since the adapter's may change."""
    return dataclasses.replace(case, options={**finding.options, **case.options})
