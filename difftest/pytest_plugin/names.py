"""The plugin's flags, marker and property. Like its hooks, this imports nothing."""

from typing import Any

SUITE_ATTRIBUTE = "difftest_suite"  # of the test function that `suite` returns
MARKER = "difftest"
SUMMARY_PROPERTY = "difftest"  # a report's properties reach the main process under xdist, and JUnit files

# The name in `Settings`, the flag's value, and its help.
FLAGS = (
    ("max_cases", "N", "Generated cases per suite. Default: 100, unless a time is given."),
    ("max_time", "TIME", "Time per suite, such as 90s or 1h."),
    ("seed", "N|random", "Default: 0, so that a run repeats."),
    ("where", "CONDITION", "Generate only such cases, as in 'layers>=2'."),
    ("require", "CONDITION", "Like --difftest-where, but overrides `supports`, and a refusal fails."),
    ("case", "JSON|FILE", "Judge this one case, and nothing else."),
    ("export", "DIR", "Write a report and a script for each finding."),
    ("baseline", "FILE", "The list of known bugs. Default: difftest-baseline.toml."),
    ("state", "DIR", "Where runs and findings are kept. Default: .difftest."),
    ("workers", "N", "Cases to run at once. Default: from cores and memory."),
    ("timeout", "TIME", "The limit per case."),
    ("warm_up_timeout", "TIME", "The limit for starting a worker."),
    ("max_memory", "SIZE", "The memory that one case may take."),
    ("env", "NAME", "Run the backend in a side environment, or under another Python."),
    ("overlays", "NAME==VERSION|NAME@PATH", "Lay another release or a checkout over the environment."),
)


def given_flags(config: Any) -> dict[str, Any]:
    values = {name: config.getoption(f"difftest_{name}") for name, _, _ in FLAGS}
    return {name: value for name, value in values.items() if value is not None}
