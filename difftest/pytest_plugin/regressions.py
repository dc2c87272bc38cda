"""Read a folder of regression cases: case files, and exported reports."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

from difftest.case import Case
from difftest.errors import InvalidInput
from difftest.export.folder import read_exported
from difftest.files import naming, read_text
from difftest.findings.finding import Finding


@dataclass(frozen=True)
class Regression:
    id: str
    path: Path  # a case file, or a report's folder

    def read(self) -> tuple[Case, Finding | None]:
        """The case; and for a report its finding, which says how the case must be run."""
        finding = read_exported(self.path) if self.path.is_dir() else None
        file = self.path / "case.json" if finding else self.path
        if finding and not file.exists():
            return finding.case, finding
        with naming(file):
            case = Case.from_json(read_text(file))
        return case, finding and dataclasses.replace(finding, case=case)


def regressions_in(folder: Path) -> list[Regression]:
    if not folder.is_dir():
        raise InvalidInput(
            f"There is no folder {folder}. Create it, or correct regressions= in difftest.suite."
        )
    files = [
        file
        for file in folder.rglob("*.json")
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    reports = {file.parent for file in files if file.name == "finding.json"}
    paths = reports | {file for file in files if file.parent not in reports}
    return [Regression(_name(path, folder), path) for path in sorted(paths)]


def _name(path: Path, folder: Path) -> str:
    name = path.relative_to(folder).as_posix().removesuffix("/case.json").removesuffix(".json")
    return "regression-" + re.sub(r"[^\w.+/-]", "_", folder.name if name == "." else name)
