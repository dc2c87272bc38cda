"""`repro.py` that needs no difftest: it exits 1 while the bug is there, and 0 once it is fixed."""

from __future__ import annotations

import itertools
import re
import symtable
import sys
import textwrap
from dataclasses import dataclass, field

import numpy as np

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.hashed import Arrays
from difftest.case.rows import live_rows
from difftest.export.endings import docstring, ending
from difftest.export.literals import DATA_FILE, MOST_LITERAL_NUMBERS, Literals
from difftest.export.route import Route, names_in, route_source
from difftest.export.specialize import literal
from difftest.findings.finding import Finding
from difftest.judging.tolerance import Expectation
from difftest.network import data
from difftest.network.description import to_layout
from difftest.network.pytorch import module_source
from difftest.runtime.target import Limits

_IMPORTS = {
    **{
        name: f"import {name}"
        for name in (
            "faulthandler",
            "os",
            "resource",
            "subprocess",
            "sys",
            "threading",
            "time",
            "torch",
            "traceback",
        )
    },
    "np": "import numpy as np",
    "Path": "from pathlib import Path",
}


@dataclass
class Script:
    source: str
    stored: Arrays = field(default_factory=dict)  # for DATA_FILE, if the tensors are too large to print


def standalone_script(
    finding: Finding, spec: str, declaration: Declaration, limits: Limits, torch_expects: bool = True
) -> Script:
    """Imports nothing of difftest. Without `torch_expects`, it holds the reference's values as literals."""
    return _Writer(finding, spec, declaration, limits, torch_expects and finding.backend != "torch").script()


def assemble(finding: Finding, needs: str, prelude: list[str], imports: dict[str, str], body: str) -> str:
    """A whole script: its docstring, the imports that it uses, and `body`."""
    used = _free_names("\n".join([*prelude, body]))
    lines = {line for name, line in {**_IMPORTS, **imports}.items() if name.partition(".")[0] in used}
    groups = itertools.groupby(sorted(lines), key=lambda line: line.partition(" import ")[0])
    merged = (
        f"{start} import {', '.join(line.partition(' import ')[2] for line in group)}"
        if start.startswith("from")
        else start
        for start, group in groups
    )
    ordered = sorted(merged, key=lambda line: (line.startswith("from"), line))
    standard = [line for line in ordered if re.split("[ .]", line)[1] in sys.stdlib_module_names]
    guarded = [f"    {line}" for line in ordered if line not in standard]
    guard = [
        "try:",
        *guarded,
        "except ImportError as error:",
        '    print(f"Cannot run: {error}")',
        "    sys.exit(2)",
    ]
    head = [docstring(finding, needs), "\n".join(standard), "\n".join(prelude), "\n".join(guard)]
    return "\n\n".join(filter(None, head)) + f"\n\n\n{body.strip()}\n"


def _free_names(source: str) -> set[str]:
    """The global names that `source` reads; a local `time` needs no import."""
    tables, names = [symtable.symtable(source, "repro.py", "exec")], set()
    while tables:
        table = tables.pop()
        names |= {
            symbol.get_name()
            for symbol in table.get_symbols()
            if symbol.is_global() and not symbol.is_assigned()
        }
        tables += table.get_children()
    return names


class _Writer:
    def __init__(
        self, finding: Finding, spec: str, declaration: Declaration, limits: Limits, torch_expects: bool
    ) -> None:
        self._finding = finding
        self._spec = spec
        self._declaration = declaration
        self._limits = limits
        self._torch_expects = torch_expects
        self._routes: list[Route] = []
        cases = {finding.case, *finding.sequence}
        numbers = sum(
            array.size
            for case in cases
            for arrays in (data.weights(case), data.inputs(case))
            for array in arrays.values()
        )
        self._literals = Literals(inline=numbers <= MOST_LITERAL_NUMBERS)

    def script(self) -> Script:
        finding = self._finding
        own = self._route(finding.case, with_warm_up=finding.verdict.kind in ("timeout", "flood"))
        definitions, earlier = [], []
        for number, (case, repeats) in enumerate(itertools.groupby(finding.sequence), start=1):
            name = "main" if case == finding.case else f"earlier_case_{number}"
            if case != finding.case:
                route = self._route(case, with_warm_up=False)
                block = self._program(
                    case, route, f"{route.function}()(**inputs)\n", {"inputs": data.FIRST_CALL}
                )
                definitions.append(
                    f"def {name}():\n{textwrap.indent(re.sub(chr(10) * 3, chr(10) * 2, block), '    ')}"
                )
            earlier += [name] * len(list(repeats))
        names = ["first_inputs", "inputs"][-len(finding.verdict.calls) :]
        program = self._program(
            finding.case, own, self._main(own), dict(zip(names, finding.verdict.calls, strict=True))
        )
        stored = (
            [] if self._literals.inline else [f'stored = np.load(Path(__file__).with_name("{DATA_FILE}"))\n']
        )
        body = "\n\n".join(
            [*stored, *definitions, program, ending(finding, self._limits, earlier, own.warm_up)]
        )
        prelude = list(dict.fromkeys(line for route in self._routes for line in route.prelude))
        imports = {name: line for route in self._routes for name, line in route.imports.items()}
        return Script(assemble(finding, "", prelude, imports, body), self._literals.stored)

    def _route(self, case: Case, with_warm_up: bool) -> Route:
        defaults = {**self._declaration.space.option_defaults, **self._finding.options}
        self._routes.append(route_source(self._spec, case, defaults, with_warm_up))
        return self._routes[-1]

    def _program(self, case: Case, route: Route, main: str, calls: dict[str, str]) -> str:
        """The model, the route and as much of the data as they use, then `main`."""
        literals, used = self._literals, names_in(f"{route.code}\n{main}")
        lines = []
        if used & {"weights", "module"}:
            lines.append(literals.assignment("weights", data.weights(case)))
        if "module" in used:
            lines.append("module = Net(weights).eval().requires_grad_(False)")
        if "example_inputs" in used:
            lines.append(literals.assignment("example_inputs", data.inputs(case, data.EXAMPLE)))
        if "example_args" in used:
            lines.append(literals.tensors("example_args", data.inputs(case, data.EXAMPLE)))
        lines += [literals.assignment(name, data.inputs(case, which)) for name, which in calls.items()]
        model = [module_source(case)] if "module" in used else []
        return "\n\n".join([*model, "\n".join(lines) + "\n", route.code, main])

    def _main(self, route: Route) -> str:
        case, verdict = self._finding.case, self._finding.verdict
        expectation = Expectation(case, data.weights(case), verdict.calls[-1], self._declaration.tolerance)
        deciding = verdict.outputs or case.output_names
        tolerance = max(expectation.tolerance(name) or expectation.base_tolerance(name) for name in deciding)
        if self._torch_expects:
            lines = ["expected = [tensor.numpy() for tensor in module(*map(torch.tensor, inputs.values()))]"]
        else:
            values = (
                self._literals.array(array.astype(case.dtype)) for array in expectation.outputs.values()
            )
            lines = [
                "expected = [  # from a float64 NumPy implementation",
                *(f"    {value}," for value in values),
                "]",
            ]
        if case.dtype == "float64":
            lines.append("np.set_printoptions(precision=16)")
        if len(verdict.calls) > 1:
            lines += [
                f"run = {route.function}()",
                "run(**first_inputs)  # only the next call goes wrong",
                "actual = run(**inputs)",
            ]
        else:
            lines.append(f"actual = {route.function}()(**inputs)")
        if len(case.output_names) == 1:
            lines.append("actual = actual if isinstance(actual, (list, tuple)) else [actual]")
        if not verdict.outputs and not verdict.fault:
            lines += [
                "if len(actual) != len(expected):",
                '    print(f"WRONG: {len(actual)} outputs instead of {len(expected)}")',
                "    return 1",
            ]
        lines += [
            "status = 0",
            f"for name, want, got in zip({literal(list(case.output_names))}, expected, actual):",
        ]
        loop = ["got = np.asarray(got)", *self._ignore_padding()]
        if skipped := list(verdict.also_wrong):
            loop[:0] = [f"if name in {literal(skipped)}:  # wrong for another reason", "    continue"]
        loop += [
            "ok = (got.shape, got.dtype) == (want.shape, want.dtype)"
            f" and np.abs(got - want).max() <= {tolerance:.2g}",
            'print(name, "is right" if ok else f"is WRONG\\nexpected {want!r}\\nactual   {got!r}")',
            "status |= not ok",
        ]
        lines += [*(f"    {line}" for line in loop), "return status"]
        return "def main():\n" + textwrap.indent("\n".join(lines), "    ") + "\n"

    def _ignore_padding(self) -> list[str]:
        case = self._finding.case
        if (
            self._declaration.padding != "unspecified"
            or case.masking == "none"
            or "y" not in case.output_names
        ):
            return []
        live = to_layout(case, "y", np.array(live_rows(case), bool).T[..., None])[..., 0]
        return [
            'if name == "y" and got.shape == want.shape:  # padded positions may hold anything',
            f"    got, want = (array[{self._literals.array(live)}] for array in (got, want))",
        ]
