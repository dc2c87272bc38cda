"""The three episodes that motivate difftest, on the real converters. Run with `tox -e episodes`.

Each bug has to be found by a seeded run that is told nothing about it.
"""

import json

from tests.support import difftest_json


def fuzz(folder, backend, cases, *flags, seed=1):
    """The JSON summary of one run."""
    process, result = difftest_json(
        "run", "-b", backend, "--seed", seed, "--max-cases", cases, *flags, cwd=folder
    )
    assert process.returncode == (1 if result["findings"] else 0), process.stdout + process.stderr
    return result


def found_at(result, **case):
    """The one finding that was reduced to exactly `case`."""
    matching = [finding for finding in result["findings"] if finding["case"] == case]
    assert len(matching) == 1, [finding["case"] for finding in result["findings"]]
    return matching[0]


def bisect(folder, finding, *flags):
    (folder / "case.json").write_text(json.dumps(finding["case"]))
    process, result = difftest_json("bisect", "case.json", "-b", finding["backend"], *flags, cwd=folder)
    assert process.returncode == 0, process.stdout + process.stderr
    return result
