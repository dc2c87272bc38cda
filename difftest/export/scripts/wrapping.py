"""From a `Program` to the block for an issue, and to `repro.py`, which adds the exit statuses."""

from __future__ import annotations

import io
import itertools
import re
import symtable
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from difftest.case.hashed import Arrays
from difftest.export.scripts.program import DATA_FILE, Brief, Program, literal
from difftest.export.specification import has_open_padding
from difftest.findings.finding import FLAKY, Finding
from difftest.judging.verdict import Verdict
from difftest.network.terms import positions
from difftest.network.text import enclosed, indented
from difftest.runtime.target import Limits
from difftest.triage.flakiness import passes_needed
from difftest.worker.outcome import OVERWRITTEN
from difftest.worker.validity import INVALID_GRAPH

# Beside the adapter's own: those of the lines that build a model, check the result and watch the process.
_MODULES = (
    "contextlib difftest faulthandler keras onnx os re resource subprocess sys tempfile threading time torch "
    "traceback"
)
_MEMBERS = {
    "pathlib": "Path",
    "types": "SimpleNamespace",
    "typing": "List Tuple",
    "torch": "Tensor",
    "onnx": "TensorProto helper numpy_helper",
}
_IMPORTS = {
    **{name: f"import {name}" for name in _MODULES.split()},
    **{name: f"from {module} import {name}" for module, names in _MEMBERS.items() for name in names.split()},
    "np": "import numpy as np",
}
_HEAD = (
    "# Exits 1 while the bug is there, 0 once it is fixed, and 2 if it cannot be set up or fails otherwise."
)
_IN_A_CHILD = """if "--child" not in sys.argv:  # so that its death can be reported
    status = subprocess.run([sys.executable, *sys.argv, "--child"]{silence}).returncode
    if status not in (10, 12):
        print(f"WRONG: the process ended with status {{status}}")
    sys.exit(status - 10 if status in (10, 12) else 1)
faulthandler.enable()"""
_WATCH_MEMORY = """def watch_memory():
    unit = 1 if sys.platform == "darwin" else 1024
    limit = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit + {limit}
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit < limit:
        time.sleep(0.02)
    print("WRONG: it took more than {gigabytes:.3g} GB of memory", flush=True)
    os._exit(1)

threading.Thread(target=watch_memory, daemon=True).start()"""
# What differs between a finding's own run and a script's: numbers, paths, and what stands in brackets.
_PARTICULARS = re.compile(r"\S*[\d/\\]\S*|[][(){}]|[^ -~]|[.,:] ")
_TELLING_WIDTH, _AMPLE_WIDTH, _SIGNATURE_WIDTH = 16, 30, 55


@dataclass(frozen=True)
class Script:
    source: str
    block: str
    files: dict[str, bytes]  # which it reads, beside it
    words: str
    oracle: str
    has_layer: bool = True  # False if a linear layer stands in its place
    replays: bool = False  # it only calls `difftest replay`
    shell_line: str = ""  # of a command: the same run without the script

    @property
    def imports_difftest(self) -> bool:
        return "import difftest" in self.block.splitlines()


def signature(verdict: Verdict) -> list[str]:
    """The texts that the traceback of this failure holds, and that of another does not."""
    if not (fault := verdict.fault) or not (fault.kind == "exception" or fault.program):
        return {"memory": ["MemoryError"], "overwrite": [OVERWRITTEN]}.get(verdict.kind or "", [])
    pieces = _PARTICULARS.split(fault.key_line or ("" if fault.program else fault.message.partition("\n")[0]))
    # A message goes from the general to the particular.
    phrase = max((piece.strip(" .,:") for piece in pieces[::-1]), key=lambda one: min(len(one), _AMPLE_WIDTH))
    if len(phrase) > _SIGNATURE_WIDTH:
        phrase = phrase[: _SIGNATURE_WIDTH + 1].rpartition(" ")[0] or phrase
    if fault.program:
        return [phrase] if phrase else []
    if len(phrase) >= _TELLING_WIDTH or fault.exception in ("Unsupported", INVALID_GRAPH):
        return [phrase]
    return list(filter(None, [fault.exception, phrase, fault.function and f" {fault.function}"]))


def checks(brief: Brief, program: Program) -> tuple[list[str], list[str]] | None:
    """The assertions on the wrong outputs, and their signature. None if the program lacks those outputs."""
    lines, texts = [], []
    mismatches = [one for one in brief.verdict.mismatches if one.output in (*program.actual, "")]
    if has_open_padding(brief.case, program.words):
        mismatches = [one for one in mismatches if one.output != "y"] or mismatches
    for wrong in mismatches:
        name = wrong.output
        if not name:
            count = len(positions(brief.declaration.source, brief.case))
            lines.append(f'assert len(actual) == {count}, f"the number of outputs is {{len(actual)}}"')
            texts.append("AssertionError: the number of outputs")
            continue
        actual, expected = program.actual[name], program.expected[name]
        if wrong.is_of_dtype:
            lines.append(
                f'assert (dtype := np.asarray({actual}).dtype) == "{brief.case.dtype}", f"dtype {{dtype}}"'
            )
            texts.append("AssertionError: dtype")
            continue
        if (judged := brief.judged_positions(name)) is not None:
            live = brief.array(judged)
            actual = f"{actual}[{live}]"
            expected = f"{expected}[{live}]" if isinstance(expected, str) else expected[judged]
        if not isinstance(expected, str):
            if not np.isfinite(expected).all():
                continue  # plain numbers can blow a layer up, and then prove nothing
            flat = wrong.kind != "shape"
            actual = f"np.ravel({actual})" if flat else actual
            expected = brief.values(expected) if flat else brief.array(expected.astype(brief.case.dtype))
            finite = (one[name] for one in program.other_readings if np.isfinite(one[name]).all())
            others = (brief.values(one) for one in finite if flat and judged is None)
            if len(readings := list(dict.fromkeys([expected, *others]))) > 1:
                lines += enclosed("readings = [", readings, "]  # the specification allows each")
                expected = f"min(readings, key=lambda one: abs({actual} - one).max())"
        tolerance = [
            *(["rtol=0"] if brief.case.dtype == "float64" else []),
            f"atol={brief.tolerance(name):g}",
        ]
        lines += enclosed("np.testing.assert_allclose(", [actual, expected, *tolerance], ")")
        texts.append("Not equal to tolerance")
    if brief.verdict.kind == "overwrite":
        comparing = [
            f"for now, then in zip({program.given}, before):",
            f'    np.testing.assert_array_equal(now, then, "{OVERWRITTEN}")',
        ]
        return (comparing, [f"\n{OVERWRITTEN}"]) if program.given else None
    if brief.verdict.fault:
        return [], signature(brief.verdict)
    return ([*program.truth, *lines], texts[:1]) if lines else None


def wrapped(
    finding: Finding,
    program: Program,
    earlier: Sequence[Program],
    assertions: list[str],
    texts: list[str],
    limits: Limits,
    prelude: Sequence[str] = (),
    stored: Arrays | None = None,
) -> Script:
    """The script exits 1 only on an error whose traceback has all of `texts`."""
    kind, fault, files = finding.verdict.kind, finding.verdict.fault, dict(program.files)
    body = _body(finding, program, earlier, assertions)
    if stored:
        np.savez_compressed(packed := io.BytesIO(), **stored)  # type: ignore[arg-type]
        files[DATA_FILE] = packed.getvalue()
        body[0].insert(0, f'stored = np.load("{DATA_FILE}")')
    settings = program.before_imports
    standard, others = _imports([*settings, *body[0], *body[1]], program)
    block = [*standard, *settings, *others, "", *body[0], *body[1]]
    head = [*prelude, *(["os.chdir(Path(__file__).parent)"] if files else [])]
    in_a_child = kind == "flood" or (kind == "crash" and not (fault and fault.program))
    if in_a_child:
        silence = ", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL" if kind == "flood" else ""
        head[:0] = _IN_A_CHILD.format(silence=silence).splitlines()
    found = " and ".join(f"{literal(text)} in traceback.format_exc()" for text in texts)
    exits = fault and fault.exception == "SystemExit"
    guarded = [
        "try:",
        *indented([*settings, *others, "", *body[0], *_limit(finding, program, limits), *body[1]]),
        f"except {'BaseException' if exits else 'Exception'}:",
        "    traceback.print_exc()",
        f"    sys.exit({12 if in_a_child else f'1 if {found} else 2' if found else 2})",
        *(["sys.exit(10)"] if in_a_child else []),
    ]
    source = [_HEAD, *_imports([*head, *guarded], program)[0], "", *head, *guarded]
    return Script(_joined(source), _joined(block), files, program.words, program.oracle, program.has_layer)


def _joined(lines: list[str]) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines) + "\n")


def _body(
    finding: Finding, program: Program, earlier: Sequence[Program], assertions: list[str]
) -> tuple[list[str], list[str]]:
    """What comes before a limit starts to count, and the rest."""
    verdict, before = finding.verdict, []
    alone = all(other.setup == program.setup for other in earlier)
    for _, group in itertools.groupby(earlier, key=lambda one: (one.setup, one.conversion)):
        other, *repeats = group
        work = _work(program, verdict) if alone else [*other.setup, *_work(other)]
        lines = [
            "with contextlib.suppress(Exception):  # the bug needs this to have run first",
            *indented(work),
        ]
        before += [f"for _ in range({1 + len(repeats)}):", *indented(lines)] if repeats else lines
    work = [*_work(program, verdict), *assertions]
    if finding.reproduces == FLAKY and finding.rate:
        work = [
            f"for _ in range({passes_needed(finding.rate)}):  # it fails only now and then",
            *indented(work),
        ]
    return [*program.setup, *before] if alone else [*before, *program.setup], work


def _work(program: Program, verdict: Verdict | None = None) -> list[str]:
    """As far as the failure."""
    lines = [*program.conversion]
    if verdict and verdict.fault and verdict.stage == "convert":
        return lines or program.call
    if not program.call:
        return lines
    count = len(verdict.calls) if verdict else 1 + len(program.later_inputs)
    *earlier, last = program.later_inputs or [[]]
    if program.later_inputs:
        lines += [*(line for binding in earlier for line in (*program.call, *binding)), *program.call]
    elif count > 1:
        lines += [f"for _ in range({count - 1}):", *indented(program.call)] if count > 2 else program.call
    if verdict and count > 1:
        lines.append("# Up to here, all is right.")
    lines += last
    if verdict and verdict.kind == "overwrite":
        lines.append(f"before = [np.asarray(one).copy() for one in {program.given}]")
    return lines + program.call


def _limit(finding: Finding, program: Program, limits: Limits) -> list[str]:
    if finding.verdict.kind == "memory":
        return _WATCH_MEMORY.format(limit=limits.memory, gigabytes=limits.memory / 2**30).splitlines()
    if finding.verdict.kind not in ("timeout", "flood"):
        return []
    stop = f"faulthandler.dump_traceback_later({limits.seconds_for(finding.case):g}, exit=True)"
    return [*program.warm_up, f"{stop}  # shows where it is stuck, and exits 1"]


def _imports(lines: list[str], program: Program) -> tuple[list[str], list[str]]:
    """Of the names that `lines` use: those of the standard library, and the others."""
    known, used = {**_IMPORTS, **program.imports}, _free_names(lines)
    wanted = sorted({line for name in used & known.keys() for line in known[name].splitlines()})
    merged = [
        f"{start} import {', '.join(line.partition(' import ')[2] for line in group)}"
        if start[:4] == "from"
        else start
        for start, group in itertools.groupby(wanted, key=lambda line: line.partition(" import ")[0])
    ]
    ordered = sorted(merged, key=lambda line: (line.startswith("from"), line))
    standard = [line for line in ordered if re.split("[ .]", line)[1] in sys.stdlib_module_names]
    plain = [line.removeprefix("import ") for line in standard if line.startswith("import ")]
    first = ([f"import {', '.join(plain)}"] if plain else []) + standard[len(plain) :]
    return first, [line for line in ordered if line not in standard]


def _free_names(lines: list[str]) -> set[str]:
    """The global names that are read and never bound; a local `time` needs no import."""
    top = symtable.symtable("\n".join(lines), "repro.py", "exec")
    bound = {one.get_name() for one in top.get_symbols() if one.is_assigned() or one.is_imported()}
    tables, names = [top], set()
    while tables:
        table = tables.pop()
        names |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
        tables += table.get_children()
    return names - bound
