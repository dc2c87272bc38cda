"""A contributor's repository, and what pytest made of it."""

import re
import subprocess
from xml.etree import ElementTree

import difftest.pytest_plugin.running  # noqa: F401  (pytester unloads what a run imports, and NumPy loads once)
from difftest import Case
from tests.plugin.planted import ADAPTER, plant


class Project:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def toy(self, *faults, keywords="max_cases=20"):
        self.write("test_toy.py", f"{ADAPTER}\ntest_toy = difftest.suite(toy, {keywords})\n")
        plant(self.path, *faults)

    def converted(self):
        """The cases that the toy has been given since its faults were last set."""
        return [Case.from_json(line) for line in (self.path / "calls.txt").read_text().splitlines()]

    def pytest(self, *arguments, apart=False):
        """With `apart`, in a process of its own, which takes a second longer."""
        junit = self.path / "junit.xml"
        junit.unlink(missing_ok=True)
        run = self.pytester.runpytest_subprocess if apart else self.pytester.runpytest_inprocess
        return Run(run(f"--junitxml={junit}", *arguments), junit)

    def shell(self, command):
        return subprocess.run(command, shell=True, cwd=self.path, capture_output=True, text=True)


class Run:
    def __init__(self, result, junit):
        self.status = result.ret
        self.text = "\n".join(result.outlines + result.errlines)
        self.outcomes, self.messages = {}, {}
        for test in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
            name = re.sub(r"test_toy\[(.*)\]", r"\1", test.get("name", ""))
            end = next((child for child in test if child.tag != "properties"), None)
            self.outcomes[name] = "passed" if end is None else _OUTCOMES[end.get("type") or end.tag]
            self.messages[name] = "" if end is None else end.get("message")

    def having(self, outcome):
        return {name for name, own in self.outcomes.items() if own == outcome}

    def command(self, label):
        """The first that a failure prints under `label`."""
        return re.search(rf"^  {label}: +(.*)$", self.text, re.MULTILINE)[1]


_OUTCOMES = {"failure": "failed", "error": "error", "pytest.skip": "skipped", "pytest.xfail": "xfailed"}
