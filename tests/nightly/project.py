"""A user's folder with a planted backend, driven through the command line."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from difftest.findings.grouping import grouped
from difftest.findings.store import Store
from tests.support import difftest, difftest_command, difftest_json

TOY = ("-b", "planted.py:toy", "--workers", 1)


def wait_for(condition, what):
    """The limit is only there so that a failure is no hang."""
    deadline = time.monotonic() + 240
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return outcome


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {"DIFFTEST_CACHE_DIR": str(folder / "cache")}
        self.started = []
        shutil.copy(Path(__file__).with_name("planted.py"), folder)
        (folder / "planted_library.py").touch()

    def install(self, *faults, version="1.0"):
        (self.folder / "converter.json").write_text(json.dumps({"faults": faults, "version": version}))

    def command(self, *arguments):
        return difftest(*arguments, cwd=self.folder, variables=self.variables)

    def json(self, *arguments):
        process, result = difftest_json(*arguments, cwd=self.folder, variables=self.variables)
        return process.returncode, result

    def night(self, *more, seed=1, cases=25):
        return self.json("run", *TOY, "--seed", seed, "--max-cases", cases, *more)

    def start(self, *arguments, **keywords):
        (self.folder / "unforked").touch()  # so that each worker is one process, which notes its id
        process = subprocess.Popen(
            difftest_command(*arguments),
            cwd=self.folder,
            env={**os.environ, **self.variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **keywords,
        )
        self.started.append(process)
        return process

    def stall_after_a_finding(self, process):
        """The id of the first finding that `process` shows. Its backend hangs from then on."""
        line = next(line for line in process.stdout if "] found " in line)
        (self.folder / "stall").touch()
        wait_for((self.folder / "stalled").exists, "the backend to hang")
        return line.split()[2]

    def history(self, state=".difftest"):
        with Store(self.folder / state, create=False) as store:
            return store.history()

    def stored(self, state=".difftest"):
        return {finding.id: finding for finding in grouped(self.history(state).ways)}

    def live_workers(self):
        alive = []
        with contextlib.suppress(FileNotFoundError):
            for pid in (self.folder / "workers.txt").read_text().split():
                with contextlib.suppress(psutil.Error):
                    process = psutil.Process(int(pid))
                    if process.status() != psutil.STATUS_ZOMBIE and "boot.py" in " ".join(process.cmdline()):
                        alive.append(process)
        return alive

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            process.stdout.close()


def statuses(result):
    return {finding["id"]: finding["status"] for finding in (*result["findings"], *result["fixed"])}
