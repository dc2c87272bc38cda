"""Bisect each finding that the baseline lacks, from the pinned releases to those that it was found with."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from difftest.backends.catalogue import BUILT_IN
from difftest.export.markdown import escaped, fenced
from difftest.findings.facts import title
from difftest.findings.finding import FIXED, Finding
from difftest.findings.store import Store
from difftest.runtime.environments.recipes import RECIPES

CONSTRAINTS = Path(__file__).parent.parent / "constraints.txt"


def pins_of(backend: str) -> dict[str, Version]:
    recipe = RECIPES.get(BUILT_IN[backend].environment or "") if backend in BUILT_IN else None
    lines = recipe.packages if recipe else CONSTRAINTS.read_text().splitlines()
    pins = (line.split("==") for line in lines if "==" in line)
    return {canonicalize_name(name): Version(version) for name, version in pins}


def bisections(finding: Finding, pins: Mapping[str, Version]) -> Iterator[str]:
    """What `difftest bisect` says of each package that is not at its pin."""
    for name, text in finding.verdict.versions.items():
        pinned, used = pins.get(canonicalize_name(name)), text.partition("+")[0]
        if pinned is None or str(pinned) == used:
            continue
        with tempfile.TemporaryDirectory() as folder:
            (case := Path(folder, "case.json")).write_text(finding.case.to_json())
            command = [sys.executable, "-m", "difftest", "bisect", str(case), "-b", finding.adapter]
            command += ["--package", name, "--good", str(pinned), "--bad", used]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        yield fenced(done.stdout)


def main(state: str, out: str) -> None:
    with Store(Path(state), create=False) as store:
        new = [finding for finding in store.findings() if not finding.known and finding.status != FIXED]
    parts = ["# Bisections"] if new else []
    for finding in new:
        parts.append(f"## {escaped(f'{finding.id} {title(finding)}')}")
        parts += list(bisections(finding, pins_of(finding.backend))) or ["Its packages are at their pins."]
    Path(out).write_text("".join(f"{part}\n\n" for part in parts))


if __name__ == "__main__":
    main(*sys.argv[1:])
