"""How many published bugs of ONNX runtimes `difftest fix` cures in a large model, and whether rightly."""

import collections
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from difftest import Case, Model
from difftest.backends.catalogue import BUILT_IN
from difftest.campaign.session import Session
from difftest.case.edits import edited
from difftest.export.folder import read_exported
from difftest.findings.finding import Finding
from difftest.settings import Settings

REPORTS = Path(__file__).parent.parent / "reports"
SIZES = {"hidden_size": 96, "input_size": 40, "steps": 30, "batch": 4}
TARGET = 0.8
# The real adapter on the cured file. `check` holds it against the float64 reference, on other inputs.
ADAPTER = """
import dataclasses, pathlib
from difftest.backends.adapter import Backend
from difftest.backends.exported import run_exported
from {module} import {function} as real

graph = pathlib.Path(__file__).with_name("fixed.onnx").read_bytes()
declaration = dataclasses.replace(real.declaration, refusals=())
cured = Backend(lambda model: run_exported(real, model, graph), declaration, None, True)
"""


def enlarged(finding: Finding) -> Case | None:
    """With each size realistic, as far as the bug allows. None if it no longer shows."""
    with Session(Settings(), print).started(finding.backend) as runner:
        case = finding.case
        if not runner.fresh_verdict([case]).failed:
            return None
        for name, size in SIZES.items():
            larger = edited(case, runner.space, **{name: size})
            is_inside = larger and any(runner.space.meets(larger, one) for one in finding.triggers)
            if larger and is_inside and runner.fresh_verdict([larger]).failed:
                case = larger
        return case


def difftest(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "difftest", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def outcome_of(report: Path) -> str:
    finding = read_exported(report)
    if not (case := enlarged(finding)):
        return "no longer fails"
    listing, model = BUILT_IN[finding.backend], Model(case, source="onnx")
    options = [f"--option={name}={str(one).lower()}" for name, one in case.options.items() if name != "opset"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "model.onnx").write_bytes(model.onnx.SerializeToString())
        (folder / "case.json").write_text(json.dumps(case.to_dict()))
        np.savez(folder / "inputs.npz", **model.example_inputs)
        arguments = "model.onnx", "-b", finding.backend, "--inputs", "inputs.npz", *options
        process = difftest(folder, "fix", *arguments, "--out", "fixed.onnx", "--json", "result.json")
        result = json.loads((folder / "result.json").read_text()) if process.returncode < 2 else {}
        if result.get("status") == "fixed":
            module, _, function = listing.adapter.partition(":")
            (folder / "cured.py").write_text(ADAPTER.format(module=module, function=function))
            environment = ["--env", listing.environment] if listing.environment else []
            check = difftest(folder, "check", "case.json", "-b", "cured.py:cured", *environment)
            outcome = ("cured", "WRONG", "unconfirmed")[check.returncode]
            detail = ", ".join(result["rewrites"]) + (
                f"\n{check.stdout}{check.stderr}" if check.returncode else ""
            )
        elif result.get("status") == "needless":
            outcome, detail = "WRONG", "it is said to need no cure"
        elif result:
            outcome = "needs a flag" if result["would_help"] else "no cure"
            detail = " ".join(result["would_help"] or ())
        else:
            outcome, detail = "not verifiable", process.stderr.splitlines()[-1]
    sizes = "x".join(str(getattr(case, name)) for name in SIZES)
    print(f"{report.name:30} {sizes:12} {outcome:15} {detail}", flush=True)
    return outcome


def main(pattern: str = "onnx-to-*") -> bool:
    reports = [path for path in sorted(REPORTS.glob(pattern)) if "+" not in path.name]  # no exporter's route
    with ThreadPoolExecutor(2) as pool:
        counts = collections.Counter(pool.map(outcome_of, reports))
    total = counts.total() - counts["no longer fails"]
    print(f"{counts['cured']} of {total} cured (target {TARGET:.0%}): {dict(counts)}")
    return counts["cured"] >= TARGET * total and not counts["WRONG"]
