"""The first and last lines of a script: what it shows, and how `main` is run so that the failure is seen."""

from __future__ import annotations

import itertools
import textwrap

from difftest.findings.facts import printable, title, versions_line
from difftest.findings.finding import FLAKY, Finding
from difftest.runtime.target import Limits
from difftest.triage.flakiness import passes_needed

_IN_A_CHILD = """if __name__ == "__main__":
    # In a child process, so that its death can be reported.
    if "--child" in sys.argv:
{child}
    status = subprocess.run([sys.executable, *sys.argv, "--child"]{silence}).returncode
    if status not in (10, 11):
        print(f"WRONG: the process ended with status {{status}}")
    sys.exit(status != 10)
"""

_WATCH_MEMORY = """def watch_memory():
    unit = 1 if sys.platform == "darwin" else 1024
    limit = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit + {limit}
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit < limit:
        time.sleep(0.02)
    print("WRONG: it took more than {gigabytes:.3g} GB of memory", flush=True)
    os._exit(1)


threading.Thread(target=watch_memory, daemon=True).start()"""


def docstring(finding: Finding, needs: str) -> str:
    paragraphs = [
        f"{title(finding)}.",
        f"Seen with {versions_line(finding.verdict.versions)}. {finding.note} {needs}",
        "Exits 1 while the bug is there, 0 once it is fixed, and 2 if it cannot be set up.",
    ]
    # Nothing that a converter said may end the string and become code.
    safe = (printable(" ".join(text.split())).replace("\\", "\\\\").replace('"', "'") for text in paragraphs)
    first, *rest = (textwrap.fill(text, 105, break_long_words=False, break_on_hyphens=False) for text in safe)
    return '"""' + first + "\n\n" + "\n".join(rest) + '\n"""'


def ending(finding: Finding, limits: Limits, earlier: list[str], warm_up: str | None) -> str:
    """Runs the functions named in `earlier`, then `main`, which returns the exit status."""
    kind, lines = finding.verdict.kind, []
    for name, group in itertools.groupby(earlier):
        attempt = [
            "try:",
            f"    {name}()  # the bug needs this to have run first",
            "except Exception:",
            "    traceback.print_exc()",
        ]
        count = len(list(group))
        lines += (
            attempt if count == 1 else [f"for _ in range({count}):", *(f"    {line}" for line in attempt)]
        )
    if kind in ("timeout", "flood"):
        lines += [f"{warm_up}()  # one-time work, which is not part of the problem"] if warm_up else []
        lines.append("# At the time limit, show where it is stuck and exit 1.")
        lines.append(f"faulthandler.dump_traceback_later({limits.seconds_for(finding.case):g}, exit=True)")
    elif kind == "memory":
        lines.append(_WATCH_MEMORY.format(limit=limits.memory, gigabytes=limits.memory / 2**30))
    status = "main()"
    if finding.reproduces == FLAKY and finding.rate:
        status = f"any(main() for _ in range({passes_needed(finding.rate)}))"
    if kind not in ("crash", "flood"):
        return "\n".join([*lines, f"sys.exit({status})"]) + "\n"
    child = textwrap.indent("\n".join(["faulthandler.enable()", *lines, f"sys.exit(10 + {status})"]), " " * 8)
    silence = ", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL" if kind == "flood" else ""
    return _IN_A_CHILD.format(child=child, silence=silence)
